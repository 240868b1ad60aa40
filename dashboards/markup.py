"""Page content as a tree. The report writes it as HTML, and the dashboard as Dash components.

A string in the tree is always text, so nothing that a user named can become markup.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeAlias

from plotly.io.json import to_json_plotly

Figure: TypeAlias = dict[str, Any]
"""Plotly's `data` and `layout`, as plain values: its own classes are slow to build."""


CONFIG: dict[str, Any] = {
    "displaylogo": False,
    "showSendToCloud": False,
    "showTips": False,
    "responsive": True,
    "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d"]],
}


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    figure: Figure
    linear: dict[str, Any] = field(default_factory=dict)
    """For a figure with logarithmic axes: the parts of its layout that make them linear."""

    def element(self, **layout: Any) -> "Element":
        """What assets/plots.js draws, with any changes to the layout."""
        layout = self.figure["layout"] | layout
        drawing = {**self.figure, "layout": layout, "linear": self.linear, "config": CONFIG}
        style = f"height:{layout['height']}px"
        return element("div.plot", style=style, data_figure=to_json_plotly(drawing))


@dataclass(frozen=True)
class Element:
    tag: str
    attributes: dict[str, str]
    children: list["Node"]


Node: TypeAlias = Element | Plot | str
Content: TypeAlias = Node | Iterable["Content"] | None


def element(selector: str, *content: Content, **attributes: str) -> Element:
    """`selector` is a tag and its classes, as in "p.note". Nested content is flattened."""
    tag, *classes = selector.split(".")
    named = {name.replace("_", "-"): value for name, value in attributes.items()}
    if classes:
        named["class"] = " ".join(classes)
    return Element(tag, named, flatten(content))


def flatten(content: Content) -> list[Node]:
    if isinstance(content, Element | Plot | str):
        return [content]
    return [node for part in content or () for node in flatten(part)]


def plots_in(content: Content) -> Iterator[Plot]:
    for node in flatten(content):
        if isinstance(node, Plot):
            yield node
        elif isinstance(node, Element):
            yield from plots_in(node.children)


def to_html(node: Node) -> str:
    if isinstance(node, str):
        return escape(node, quote=False)
    if isinstance(node, Plot):
        node = node.element()
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in node.attributes.items())
    closing = "" if node.tag == "input" else f"</{node.tag}>"
    return f"<{node.tag}{attributes}>{''.join(map(to_html, node.children))}{closing}"
