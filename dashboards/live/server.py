"""Serves the dashboard on loopback."""

import errno
import logging
import socket
from collections.abc import Collection

import waitress

from perfkit.dashboards.live.access import SOCKETS, Access
from perfkit.dashboards.live.app import build_app
from perfkit.errors import PerfkitError
from perfkit.study_index import StudyIndex

ADDRESS = "127.0.0.1"


class Server:
    """It listens from the start, and answers once it is `run`.

    A proxy in front may strip `prefix` from the paths that it passes on, or leave it.
    """

    def __init__(
        self,
        index: StudyIndex,
        port: int,
        prefix: str,
        hosts: Collection[str],
        include_output: bool,
    ) -> None:
        try:
            listener = socket.create_server((ADDRESS, port))
        except OSError as error:
            cause = "is taken" if error.errno == errno.EADDRINUSE else f"is not available ({error})"
            raise PerfkitError(
                f"Port {port} {cause}. Give another with --port, or --port 0 for any free one."
            ) from error
        self.port: int = listener.getsockname()[1]
        prefix = f"/{prefix.strip('/')}".rstrip("/")
        app = build_app(index, f"{prefix}/", include_output).server
        access = Access((ADDRESS, self.port), prefix, hosts)
        access.guard(app)
        plain = f"http://{ADDRESS}:{self.port}{prefix}/"
        self.shared_url = f"{plain}?token={access.token}"
        self.url = plain if SOCKETS.exists() else self.shared_url
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page loads in a burst
        self._waitress = waitress.create_server(
            app, sockets=[listener], url_prefix=prefix, threads=6
        )

    def run(self) -> None:
        self._waitress.run()
