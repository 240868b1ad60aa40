"""Serves the dashboard on loopback, to the host names that the user means."""

import errno
import logging
import socket
from collections.abc import Collection
from typing import Any

import flask
import waitress

from perfkit.dashboards.live.app import build_app
from perfkit.dashboards.live.library import Library
from perfkit.errors import PerfkitError

ADDRESS = "127.0.0.1"
LOOPBACK = (ADDRESS, "localhost", "[::1]")


def create_server(
    library: Library, port: int, prefix: str = "", hosts: Collection[str] = ()
) -> Any:
    """A waitress server that is listening, and answers once it is `run`.

    A proxy in front may strip `prefix` from the paths that it passes on, or leave it.
    """
    prefix = f"/{prefix.strip('/')}".rstrip("/")
    app = build_app(library, f"{prefix}/").server
    allowed = {_host_name(host) for host in (*LOOPBACK, *hosts)}

    def refuse_foreign_hosts() -> flask.Response | None:
        """A web page can point a name of its own at loopback, but cannot forge this header."""
        if _host_name(flask.request.headers.get("Host", "")) in allowed:
            return None
        remedy = "Behind a proxy, start the dashboard with --allow-host and the proxy's name."
        return flask.Response(
            f"This host name is not allowed. {remedy}", 403, mimetype="text/plain"
        )

    app.before_request_funcs.setdefault(None, []).insert(0, refuse_foreign_hosts)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page loads in a burst
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = "is taken" if error.errno == errno.EADDRINUSE else f"is not available ({error})"
        raise PerfkitError(
            f"Port {port} {cause}. Give another with --port, or --port 0 for any free one."
        ) from error
    return waitress.create_server(app, sockets=[listener], url_prefix=prefix, threads=6)


def _host_name(host: str) -> str:
    """Without the port, which an SSH tunnel changes."""
    name, _, port = host.lower().rpartition(":")
    return name if port.isdecimal() else host.lower()
