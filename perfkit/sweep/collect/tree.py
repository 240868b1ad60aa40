"""One rank's regions, with the path, category and self time of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.schema import UNMARKED
from perfkit.sweep.collect.raw import AWAITED, FIRST_TIMER, OTHER_THREAD, RawRank, is_automatic

SHUTDOWN = 0  # the interposer's region once Python has exited; in other programs, the root


@dataclass(eq=False)
class Branch:
    name: str
    category: str | None = None
    """As given; then, once placed, as inherited. None is the run's default for unmarked time."""
    automatic: bool = False
    """Not marked by the program: an import, a compilation, MPI time, or a PETSc event."""
    calls: float = 0
    seconds: float = 0
    """Inclusive, within the timed part of the run."""
    other_calls: float = 0
    other_seconds: float = 0
    """Inclusive, before MPI_Init returned and after MPI_Finalize began."""
    children: list["Branch"] = field(default_factory=list)
    path: str = ""
    depth: int = 0
    thread: str | None = None
    default: str | None = None
    """Its category if it inherits none."""


Row = tuple[str, str | None, float, float]
"""A path, its category, calls and self time."""


class RankTree:
    def __init__(self, raw: RawRank, *, with_times: bool = True) -> None:
        """Without times, it serves to name the regions of a rank that was killed."""
        self.root = Branch("")
        self.threads: list[Branch] = []
        self.branches: dict[int, Branch] = {}
        self.mpi_branches: dict[tuple[int, bool], Branch] = {}
        self.awaited = 0.0
        self.start, self.end = raw.facts["start"], raw.facts.get("end", raw.facts["start"])
        if raw.mpi:
            self.start = raw.mpi.head["init_end"] / 1e9
            self.end = raw.mpi.head["finalize_start"] / 1e9 or self.end
        parents = self._add_python(raw, with_times) if raw.python and raw.python.nodes else {}
        self.branches.setdefault(SHUTDOWN, self.root)
        if raw.mpi:
            parents |= self._add_interposed(raw)
        for child, parent in parents.items():
            self.branches.get(parent, self.root).children.append(self.branches[child])
        self.root.seconds = max(0, self.end - self.start)
        for top in (self.root, *self.threads):
            _place(top)

    def _add_python(self, raw: RawRank, with_times: bool) -> dict[int, int]:
        assert raw.python
        self.branches[SHUTDOWN] = Branch("startup", "startup", path="startup")
        for number, node in raw.python.nodes.items():
            if "parent" in node:
                name = node["name"].strip("/").encode(errors="replace").decode()
                self.branches[number] = Branch(name, node["category"], is_automatic(node))
            else:
                self.branches[number] = (
                    self._thread(node["thread"]) if node["thread"] else self.root
                )

        snapshots = raw.python.snapshots
        first = snapshots.get("init") or snapshots.get("start")
        last = snapshots.get("finalize") or snapshots.get("exit")
        if first and last:
            self.start, self.end = max(self.start, first["time"]), min(self.end, last["time"])
            for snapshot, timed, other in (
                (first, -1, 1),
                (last, 1, -1),
                (snapshots.get("exit", last), 0, 1),
            ):
                for number, calls, seconds in snapshot["totals"]:
                    branch = self.branches[number]
                    branch.calls += timed * calls
                    branch.seconds += timed * seconds
                    branch.other_calls += other * calls
                    branch.other_seconds += other * seconds
        elif with_times:  # it ended in compiled code, and its totals with it
            self.branches = {
                n: b if b in self.threads else self.root for n, b in self.branches.items()
            }
            return {}
        return {n: node["parent"] for n, node in raw.python.nodes.items() if "parent" in node}

    def _add_interposed(self, raw: RawRank) -> dict[int, int]:
        assert raw.mpi
        self.branches[OTHER_THREAD] = self._thread("other threads")
        parents = {}
        for index, (parent, calls, ns, _, name) in enumerate(raw.mpi.timers.tolist()):
            text = name.decode(errors="replace").strip("/") or "stage"
            self.branches[FIRST_TIMER - index] = Branch(
                text, None, True, calls, ns / 1e9, default="solve"
            )
            parents[FIRST_TIMER - index] = parent
        for region, function, _, calls, threads_ns, ns in raw.mpi.totals.tolist():
            if function >= 0 or function == AWAITED:
                branch = self.mpi_branch(region, function)
                branch.calls += calls
                branch.seconds += ns / 1e9
                self.awaited += threads_ns / 1e9 * (function == AWAITED)
        return parents

    def _thread(self, name: str) -> Branch:
        self.threads.append(Branch("", thread=name))
        return self.threads[-1]

    def mpi_branch(self, region: int, function: int) -> Branch:
        """The child of a region that holds its time in a function."""
        is_io = function >= 0 and FUNCTIONS[function].kind == "FILE_IO"
        if (region, is_io) not in self.mpi_branches:
            branch = Branch(*(("MPI-IO", "io") if is_io else ("MPI", "communication")), True)
            self.mpi_branches[region, is_io] = branch
            self.branches.get(region, self.root).children.append(branch)
        return self.mpi_branches[region, is_io]

    def timed_rows(self) -> Iterator[Row]:
        """Self times that add up to the timed part of the run."""
        return _self_times(self.root, self.root.seconds, timed=True)

    def other_rows(self) -> Iterator[Row]:
        """Regions that ran before or after the timed part, and so are startup."""
        for top in self.root.children:
            for path, _, calls, seconds in _self_times(top, top.other_seconds, timed=False):
                inside = path if path.partition("/")[0] == "startup" else f"startup/{path}"
                yield inside, "startup", calls, seconds

    def overlapped_mpi(self) -> float:
        """What its threads spent in MPI while the main thread did not wait for them."""
        calls = (branch for (_, is_io), branch in self.mpi_branches.items() if not is_io)
        return max(0, sum(branch.seconds for branch in calls if branch.thread) - self.awaited)

    def thread_rows(self) -> Iterator[tuple[str, Row]]:
        for thread in self.threads:
            for top in thread.children:
                yield from (
                    (thread.thread or "", row) for row in _self_times(top, top.seconds, True)
                )


def _place(top: Branch) -> None:
    """Give every branch its path and category. Inside startup, all is startup."""
    pending = [top]
    while pending:
        parent = pending.pop()
        for child in parent.children:
            child.thread, child.depth = parent.thread, parent.depth + 1
            child.path = f"{parent.path}/{child.name}".lstrip("/")
            if parent.category != "startup":
                child.category = child.category or parent.category or child.default
            elif child.automatic:  # keep only the program's own regions apart in startup
                child.path, child.category, child.calls = parent.path, "startup", 0
                child.name, child.other_calls = parent.name, 0
            elif not (parent.automatic and parent.name == "import" and child.category):
                child.category = "startup"  # though a module may do marked work as it is imported
            pending.append(child)


def _self_times(top: Branch, seconds: float, timed: bool) -> Iterator[Row]:
    pending = [(top, seconds)]
    while pending:
        branch, seconds = pending.pop()
        spent = [max(0, c.seconds if timed else c.other_seconds) for c in branch.children]
        # Children can exceed their parent where a PETSc stage outlives the region that pushed it.
        scale = min(1, seconds / sum(spent)) if sum(spent) > 0 else 1
        calls = branch.calls if timed else branch.other_calls
        if seconds > 1e-9 or calls:
            yield (
                branch.path or UNMARKED,
                branch.category,
                calls,
                max(0, seconds - scale * sum(spent)),
            )
        pending += reversed([(c, scale * s) for c, s in zip(branch.children, spent, strict=True)])
