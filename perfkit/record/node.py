"""The folder, on a node's own storage, in which that node's ranks keep their records.

The last rank to leave it sends it to the study as one file; see packing.py. The rank's supervisor
loads this file, so it imports nothing of perfkit.
"""

import fcntl
import os
import sys

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable

PLACES = ("/dev/shm", "/tmp")
LEAST_ROOM = 1 << 16


def candidates(token: str) -> list[str]:
    """Where this node's folder may be, for the run that `token` stands for."""
    places = filter(None, [*PLACES, os.environ.get("TMPDIR")])
    name = f"perfkit-{token}-{os.uname().nodename}"
    return [f"{place}/{name}" for place in places if os.access(place, os.W_OK)]


def _free_bytes(folder: str) -> int:
    sizes = os.statvfs(os.path.dirname(folder))
    return sizes.f_bavail * sizes.f_frsize


def choose_folder(token: str, room: int) -> str:
    """The one that another rank has made; or else the first with `room`, or the roomiest."""
    if not (folders := candidates(token)):
        sys.exit(f"error: neither {' nor '.join(PLACES)} is writable. Name a folder in TMPDIR.")
    return max(folders, key=lambda path: (os.path.isdir(path), min(room, _free_bytes(path))))


class NodeFolder:
    """Each rank holds a shared lock on the folder, which ends with the rank however it ends."""

    def __init__(self, path: str, raw: str, pack: "Callable[[str, str], None]") -> None:
        self.path, self.raw, self.pack = path, raw, pack
        self.after_leaving: Callable[[], object] = bool
        own = f"{os.uname().nodename.replace('.', '_')}-{os.getpid()}"
        self.stem = f"{path}/{own}"
        while not self._join(own):  # all ranks so far have just left
            pass

    def _join(self, own: str) -> bool:
        try:  # noqa: SIM105  # every rank would pay for importing `contextlib`
            os.mkdir(self.path, 0o700)
        except FileExistsError:
            pass
        try:
            self.member = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return False
        if os.fstat(self.member).st_uid != os.geteuid():
            sys.exit(f"error: {self.path} belongs to another user. Run the sweep again.")
        fcntl.flock(self.member, fcntl.LOCK_SH)
        if not self.exists():
            os.close(self.member)
            return False
        self.is_first("name", own)
        self.name = os.readlink(f"{self.path}/name")
        return True

    def exists(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.member), os.stat(self.path))
        except FileNotFoundError:
            return False

    def is_first(self, what: str, text: str = "taken") -> bool:
        """True for only one of the node's ranks."""
        try:
            os.symlink(text, what, dir_fd=self.member)
        except FileExistsError:
            return False
        return True

    def ticket(self) -> int:
        """A number from 0 that no other rank of the node has."""
        number = 0
        while not self.is_first(f"ticket-{number}"):
            number += 1
        return number

    def turn(self, what: str) -> int:
        """Wait until no other rank is doing `what`. Close the result to let the next one."""
        file = os.open(what, os.O_RDWR | os.O_CREAT, 0o600, dir_fd=self.member)
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def note(self, **facts: object) -> None:
        try:
            with open(f"{self.stem}.rank", "ab", buffering=0) as file:
                file.write(f"{facts!r}\n".encode())
        except OSError:  # the program goes on, and a run with notes missing does not count
            return

    def is_full(self) -> bool:
        return _free_bytes(self.path) < LEAST_ROOM

    def stems(self, suffix: str) -> list[str]:
        names = os.listdir(self.path)
        return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]

    def send_so_far(self, reason: str) -> None:
        """Send what all ranks have recorded until now, once for each reason."""
        self._in_turn(lambda: self._send() if self.is_first(reason) else None)

    def leave(self) -> None:
        self._in_turn(self._leave)
        self.after_leaving()

    def _in_turn(self, action: "Callable[[], object]") -> None:
        try:
            turn = self.turn("sending")
        except FileNotFoundError:  # the folder has been sent and removed
            return
        try:
            if self.exists():
                action()
        finally:
            fcntl.flock(turn, fcntl.LOCK_UN)  # a forked process may hold a copy
            os.close(turn)

    def _leave(self) -> None:
        fcntl.flock(self.member, fcntl.LOCK_UN)
        try:
            fcntl.flock(self.member, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        self._send(succeeded=len(self.stems(".succeeded")))
        os.rename(self.path, gone := f"{self.path}-{os.getpid()}")
        fcntl.flock(self.member, fcntl.LOCK_UN)
        for name in os.listdir(gone):
            os.unlink(f"{gone}/{name}")
        os.rmdir(gone)

    def _send(self, succeeded: int = 0) -> None:
        try:
            if self.stems(".rank"):
                self.pack(self.path, f"{self.raw}/{self.name}.node")
            if succeeded:
                open(f"{self.raw}/succeeded/{self.name}.{succeeded}", "w").close()
        except OSError as error:
            print(f"error: perfkit cannot write to {self.raw}: {error.strerror}", file=sys.stderr)


def succeeded_ranks(raw: str) -> dict[str, int]:
    """Of each node whose ranks have all ended, how many succeeded."""
    names = (name.rpartition(".") for name in os.listdir(f"{raw}/succeeded"))
    return {node: int(count) for node, _, count in names}
