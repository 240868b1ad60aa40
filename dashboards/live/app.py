"""Shows the pages with Dash, and keeps them up to date."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from io import BytesIO
from threading import Thread
from typing import Any

import flask
from dash import Dash, Input, Output, State, ctx, dcc, html, no_update

from perfkit.dashboards.blocks import file_name
from perfkit.dashboards.live.address import Address
from perfkit.dashboards.live.pages import LIST, page
from perfkit.dashboards.markup import Node, plot_element
from perfkit.dashboards.report import render_report
from perfkit.errors import PerfkitError
from perfkit.report.document import Chart
from perfkit.study_index import StudyIndex

POLL_MILLISECONDS = 400
PLOTLY = "_dash-component-suites/plotly/package_data/plotly.min.js"


def build_app(index: StudyIndex, prefix: str, include_output: bool) -> Dash:
    app = Dash(
        __name__,
        title="perfkit",
        update_title="",
        assets_folder=str(files("perfkit.dashboards") / "assets"),
        requests_pathname_prefix=prefix,
        routes_pathname_prefix="/",
        external_scripts=[{"src": f"{prefix}{PLOTLY}", "async": "async"}],  # text comes first
    )
    server: flask.Flask = app.server
    predict = dcc.Input(id="predict", className="count", debounce=True, placeholder="a count")
    app.layout = [
        dcc.Location(id="location", refresh=False),
        dcc.Interval(id="clock", interval=POLL_MILLISECONDS),
        dcc.Store(id="shown"),  # the study on the page, and its stamp at the time
        dcc.Store(id="changed"),
        html.Div(id="masthead"),
        html.Nav([html.Div(id="tabs"), html.Label(["Predict on", predict])]),
        html.Main(id="content"),
    ]

    def opened(address: Address) -> Address:
        only = not address.study and address.tab != LIST and len(names := index.names()) == 1
        return replace(address, study=names[0]) if only else address

    def prepare(address: Address) -> None:
        Thread(target=lambda: page(index, opened(address)), daemon=True).start()

    @server.before_request
    def analyse_early() -> None:
        """The analyses are made while the browser is still loading its scripts."""
        if flask.request.path == "/":
            prepare(_requested())

    def stamp(address: Address) -> list[str]:
        names = (
            [address.study, address.against or address.study] if address.study else index.names()
        )
        return [name + index.stamp(name) for name in dict.fromkeys(names)]

    @app.callback(
        [Output(part, "children") for part in ("masthead", "tabs", "content")],
        [Output("shown", "data"), Output("predict", "value")],
        [Input("location", "search"), Input("changed", "data"), State("shown", "data")],
    )
    def show(query: str, _: Any, shown: Any) -> list[Any]:
        address = opened(_address(query, shown))
        shown = {"study": address.study, "stamp": stamp(address)}  # first, so that no run is missed
        built = page(index, address)
        parts: list[Sequence[Node]] = [[built.masthead], built.tabs, built.content]
        typed = no_update if ctx.triggered_id == "changed" else address.predict
        return [*([_component(node, address) for node in part] for part in parts), shown, typed]

    @app.callback(
        Output("changed", "data"),
        Input("clock", "n_intervals"),
        [State("location", "search"), State("shown", "data"), State("changed", "data")],
        prevent_initial_call=True,
    )
    def watch(_: int, query: str, shown: Any, changed: Any) -> Any:
        if not shown or (now := stamp(_address(query, shown))) in (shown["stamp"], changed):
            return no_update
        return now

    @app.callback(
        Output("location", "search"),
        Input("predict", "n_submit"),
        [State("predict", "value"), State("location", "search"), State("shown", "data")],
        prevent_initial_call=True,
    )
    def ask(_: int, typed: str | None, query: str, shown: Any) -> str:
        return _address(query, shown).link(tab="", predict=typed or "")

    @server.get("/report")
    def report() -> flask.Response:
        address = _requested()
        try:
            studies = [index.open(name) for name in (address.against, address.study) if name]
            whole = render_report(
                studies, replace(address, point="").view(include_output=include_output)
            )
            name = file_name(f"{index.open(address.study).name} report")
        except (PerfkitError, OSError) as error:
            return flask.Response(str(error), 400, mimetype="text/plain")
        return flask.send_file(BytesIO(whole), as_attachment=True, download_name=f"{name}.html")

    prepare(Address())  # while the user is opening the browser
    return app


def _requested() -> Address:
    return Address.parse(flask.request.query_string.decode(errors="replace"))


def _address(query: str, shown: Any) -> Address:
    """A folder's only study opens without being named, and stays open when a second appears."""
    address = Address.parse(query)
    return replace(address, study=shown["study"]) if shown and address == Address() else address


def _component(node: Node, address: Address) -> Any:
    if isinstance(node, str):
        return node
    if isinstance(node, Chart):
        # While `uirevision` stays the same, Plotly keeps the zoom and the hidden lines.
        axes = node.linear if address.axes == "linear" else {}
        plot = plot_element(node, **axes, uirevision=address.link())
        node = replace(plot, attributes=plot.attributes | {"id": f"plot {node.name}"})
    named: dict[str, Any] = dict(node.attributes)
    named["className"] = named.pop("class", None)
    if "style" in named:
        named["style"] = dict([named["style"].split(":")])
    children = [_component(child, address) for child in node.children]
    return getattr(html, node.tag.capitalize())(children, **named)
