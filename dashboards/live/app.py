"""Shows the pages with Dash, and keeps them up to date."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from io import BytesIO
from threading import Thread
from typing import Any

import flask
from dash import Dash, Input, Output, State, ctx, dcc, html, no_update

from perfkit.dashboards.live.library import Library
from perfkit.dashboards.live.pages import LIST, page
from perfkit.dashboards.markup import Node, Plot
from perfkit.dashboards.report import render_report
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import file_name
from perfkit.errors import PerfkitError

POLL_MILLISECONDS = 400
PLOTLY = "_dash-component-suites/plotly/package_data/plotly.min.js"
_UNUSED_SCRIPT = re.compile(r'<script src="[^"]*/(?:deps/polyfill|dash_table/)[^"]*"></script>')


class _Dash(Dash):
    """Without its tables and its stand-ins for old browsers, which slow every other script."""

    def interpolate_index(self, *parts: Any, **named: Any) -> str:
        index = super().interpolate_index(*parts, **named)  # type: ignore[no-untyped-call]
        return _UNUSED_SCRIPT.sub("", index)


def build_app(library: Library, prefix: str = "/") -> Dash:
    app = _Dash(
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

    def opened(view: View) -> View:
        only = not view.study and view.tab != LIST and len(names := library.names()) == 1
        return replace(view, study=names[0]) if only else view

    def prepare(view: View) -> None:
        Thread(target=lambda: page(library, opened(view)), daemon=True).start()

    @server.before_request
    def analyse_early() -> None:
        """The analyses are made while the browser is still loading its scripts."""
        if flask.request.path == "/":
            prepare(_requested())

    def stamp(view: View) -> list[str]:
        names = [view.study, view.against or view.study] if view.study else library.names()
        return [name + library.stamp(name) for name in dict.fromkeys(names)]

    @app.callback(
        [Output(part, "children") for part in ("masthead", "tabs", "content")],
        [Output("shown", "data"), Output("predict", "value")],
        [Input("location", "search"), Input("changed", "data"), State("shown", "data")],
    )
    def show(query: str, _: Any, shown: Any) -> list[Any]:
        view = opened(_view(query, shown))
        shown = {"study": view.study, "stamp": stamp(view)}  # first, so that no run is missed
        built = page(library, view)
        parts: list[Sequence[Node]] = [[built.masthead], built.tabs, built.content]
        typed = no_update if ctx.triggered_id == "changed" else view.predict
        return [*([_component(node, view) for node in part] for part in parts), shown, typed]

    @app.callback(
        Output("changed", "data"),
        Input("clock", "n_intervals"),
        [State("location", "search"), State("shown", "data"), State("changed", "data")],
        prevent_initial_call=True,
    )
    def watch(_: int, query: str, shown: Any, changed: Any) -> Any:
        if not shown or (now := stamp(_view(query, shown))) in (shown["stamp"], changed):
            return no_update
        return now

    @app.callback(
        Output("location", "search"),
        Input("predict", "n_submit"),
        [State("predict", "value"), State("location", "search"), State("shown", "data")],
        prevent_initial_call=True,
    )
    def ask(_: int, typed: str | None, query: str, shown: Any) -> str:
        return _view(query, shown).link(tab="", predict=typed or "")

    @server.get("/report")
    def report() -> flask.Response:
        view = _requested()
        try:
            studies = [library.open(name) for name in (view.against, view.study) if name]
            whole = render_report(studies, View(series=view.series, predict=view.predict))
            name = file_name(f"{library.open(view.study).source.name} report")
        except (PerfkitError, OSError) as error:
            return flask.Response(str(error), 400, mimetype="text/plain")
        return flask.send_file(BytesIO(whole), as_attachment=True, download_name=f"{name}.html")

    prepare(View())  # while the user is opening the browser
    return app


def _requested() -> View:
    return View.parse(flask.request.query_string.decode(errors="replace"))


def _view(query: str, shown: Any) -> View:
    """A folder's only study opens without being named, and stays open when a second appears."""
    view = View.parse(query)
    return replace(view, study=shown["study"]) if shown and view == View() else view


def _component(node: Node, view: View) -> Any:
    if isinstance(node, str):
        return node
    if isinstance(node, Plot):
        # While `uirevision` stays the same, Plotly keeps the zoom and the hidden lines.
        axes = node.linear if view.axes == "linear" else {}
        plot = node.element(**axes, uirevision=view.link())
        node = replace(plot, attributes=plot.attributes | {"id": f"plot {node.name}"})
    named: dict[str, Any] = dict(node.attributes)
    named["className"] = named.pop("class", None)
    if "style" in named:
        named["style"] = dict([named["style"].split(":")])
    children = [_component(child, view) for child in node.children]
    return getattr(html, node.tag.capitalize())(children, **named)
