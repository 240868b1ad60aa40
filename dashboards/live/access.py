"""Who may open the dashboard. On a login node, every user shares its loopback address."""

import os
import secrets
import socket
import sys
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import flask

Address = tuple[str, int]
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
SOCKETS = Path("/proc/net/tcp")
"""Linux lists the owner of each socket here. Elsewhere, everyone needs the token."""


class Access:
    """Lets in the user who started the dashboard, and whoever has its token."""

    def __init__(self, address: Address, prefix: str, hosts: Collection[str]) -> None:
        self.address = address
        self.prefix = prefix
        self.hosts = {_host_name(host) for host in (*LOOPBACK, *hosts)}
        self.token = secrets.token_urlsafe(24)
        self.cookie = f"perfkit-{address[1]}"

    def guard(self, app: flask.Flask) -> None:
        app.before_request_funcs.setdefault(None, []).insert(0, self._refusal)
        app.after_request(self._remember)

    def _refusal(self) -> flask.Response | None:
        request = flask.request
        # A web page can point a name of its own at loopback, but cannot forge this header.
        if _host_name(request.headers.get("Host", "")) not in self.hosts:
            return _forbidden(
                "This host name is not allowed. Behind a proxy, start the dashboard with "
                "--allow-host and the proxy's name."
            )
        if self._is_token(request.args.get("token"), request.cookies.get(self.cookie)):
            return None
        client = request.environ["REMOTE_ADDR"], int(request.environ["REMOTE_PORT"])
        if _is_own(client, self.address, request.environ["waitress.client_disconnected"]):
            return None
        return _forbidden(
            "This dashboard is another user's, or cannot tell that it is yours. Open the address "
            "with ?token= that it printed as it started."
        )

    def _remember(self, response: flask.Response) -> flask.Response:
        if self._is_token(flask.request.args.get("token")):
            path = self.prefix or "/"
            response.set_cookie(self.cookie, self.token, path=path, httponly=True, samesite="Lax")
        return response

    def _is_token(self, *given: str | None) -> bool:
        return any(secrets.compare_digest(t.encode(), self.token.encode()) for t in given if t)


@lru_cache(maxsize=64)
def _is_own(client: Address, server: Address, connection: object) -> bool:
    """Looked up once for each `connection`: the list is long, and a port soon has a new owner."""
    return _owner(client, server) == os.geteuid()


def _owner(client: Address, server: Address) -> int | None:
    """The user whose socket is the client's end of a connection on this machine."""
    (own, own_port), (other, other_port) = (
        (f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}", f"{port:04X}")
        for host, port in (client, server)
    )
    mapped = f"{int.from_bytes(bytes([0, 0, 255, 255]), sys.byteorder):024X}"  # ::ffff:
    for table, start in ((SOCKETS, ""), (SOCKETS.with_name("tcp6"), mapped)):
        ends = f" {start}{own}:{own_port} {start}{other}:{other_port} "
        for line in table.read_text().splitlines() if table.exists() else ():
            # A closed socket lingers with no inode, and may be listed as root's.
            if ends in line and (fields := line.split())[9] != "0":
                return int(fields[7])
    return None


def _forbidden(message: str) -> flask.Response:
    return flask.Response(message, 403, mimetype="text/plain")


def _host_name(host: str) -> str:
    """Without the port, which an SSH tunnel changes."""
    name, _, port = host.lower().rpartition(":")
    return name if port.isdecimal() else host.lower()
