"""Times regions in a process that a sweep started. Importing it starts the recording.

The raw file is a series of marshalled dictionaries: nodes as they appear, and snapshots of their
totals at the start, as MPI_Init returns, as MPI_Finalize begins and at exit.

Each `threading` thread has its own line. Any other thread, such as one on which XLA runs a
callback, works for the main thread and shares its line.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from array import array
from collections.abc import Callable

from perfkit.record import hooks, imports
from perfkit.record.link import Link
from perfkit.record.regions import Region
from perfkit.record.timeline import Lease, Line, Node, StartupLog, Steps, Tree

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

STEM = f"{os.environ['PERFKIT_RECORD']}.{os.getpid()}"
TRACE_CAPACITY = int(os.environ.get("PERFKIT_TRACE", 0))


def make_region(name: str, category: str | None) -> Region:
    if (name, category) not in regions:
        tree.grow()
        regions.setdefault((name, category), timed_region(name, category))
    return regions[name, category]


def timed_region(name: str, category: str | None) -> Region:
    """A region with a class of its own, since `with` calls static methods fastest.

    Every line of `enter` and `leave` shows in a region's cost. They take a spare argument
    because `contextlib.ExitStack` passes the instance.
    """
    region: Any = type("Region", (Region,), {"name": name, "category": category})()
    nodes: dict[object, Node] = {}  # by what is open around it

    def enter(_: object = None) -> None:
        try:
            line = only_line or local.line
        except AttributeError:
            line = main
        around = (line.timer[0], line.open) if line.timer[0] else line.open
        try:
            node = nodes[around]
        except KeyError:
            node = nodes[around] = add_node(line, region)
        node.start = clock()
        line.open = node

    def leave(kind: object, error: object, traceback: object, _: object = None) -> None:
        now = clock()
        try:
            line = only_line or local.line
        except AttributeError:
            line = main
        node = line.open
        if node.region is not region:
            return leave_out_of_order(line, region)
        node.seconds += now - node.start
        node.calls += 1.0
        line.open = node.outer

    def enter_startup(_: object = None) -> None:
        enter()
        if current_line() is main:
            startup.begin(main.open.start)

    def leave_noting_call(*exception: object) -> None:
        line = current_line()
        node = line.open
        before = node.seconds
        leave(None, None, None)
        if node.region is region:
            note_call(line, node, node.seconds - before)

    single_calls_matter = TRACE_CAPACITY or name == "step" or category == "startup"
    type(region).__enter__ = staticmethod(enter_startup if category == "startup" else enter)
    type(region).__exit__ = staticmethod(leave_noting_call if single_calls_matter else leave)
    made: Region = region
    return made


def add_node(line: Line, region: Any) -> Node:
    described = {
        "parent": link.region(line),
        "name": str(region.name),
        "category": region.category and str(region.category),
    }
    return tree.add(line.open, region, **described)


def note_call(line: Line, node: Node, seconds: float) -> None:
    if node.region.category == "startup" and line is main:
        startup.end(node.start + seconds)
    if node.region.name == "step":
        node.steps = node.steps or Steps()
        node.steps.add(node.start, seconds)
    if len(spans) < 3 * TRACE_CAPACITY:
        spans.extend((id(node), node.start, node.start + seconds))


def leave_out_of_order(line: Line, region: Region) -> None:
    """A generator or a task holds other regions open inside this one: carry them over."""
    held = []
    node = line.open
    while node.region is not region:
        if node.region is None:
            return
        held.append(node)
        node = node.outer
    for node in held:
        node.region.__exit__(None, None, None)
        node.calls -= 1
    region.__exit__(None, None, None)
    for node in reversed(held):
        node.region.__enter__()


def add_count(name: str, amount: float) -> None:
    key = (link.region(current_line()), name)
    if key not in counters:
        tree.grow()
        counters[key] = [0, 0.0]
    counters[key][1] += float(amount)
    counters[key][0] += 1


def current_line() -> Line:
    return only_line or getattr(local, "line", main)


def start_line() -> None:
    """Give the calling thread its own line."""
    global only_line
    only_line = None
    local.lease = Lease(tree, threading.current_thread().name)
    local.line = Line(local.lease.root)
    link.follow(local.line)


def snapshot(moment: str) -> None:
    now = link.clock()
    totals = {id(node): [node.calls, node.seconds] for node in tree.nodes}
    node = main.open
    while node.region:
        totals[id(node)][0] += moment != "init"
        totals[id(node)][1] += now - node.start
        node = node.outer
    tree.write(
        snapshot=moment,
        time=now,
        totals=[[node, *total] for node, total in totals.items()],
        counters=[[node, str(name), *sums] for (node, name), sums in list(counters.items())],
        steps=[[id(n), n.calls, *n.steps.stored()] for n in tree.nodes if n.steps],
        startup=startup.entries,
    )
    if moment == "init":
        startup.restart(now)
    elif spans and tree.file is not None:
        with open(f"{STEM}.spans", "wb") as file:
            spans.tofile(file)


def finish() -> None:
    snapshot("exit")
    tree.write(sources=imports.own_sources())
    link.detach()


def fail_at_once(status: int) -> None:
    """Skip a shutdown that would wait for ranks that wait for this one.

    The interposer can skip MPI's by itself, but not petsc4py's.
    """
    would_wait = ["petsc4py.PETSc", *([] if link.attached else ["mpi4py.MPI"])]
    if tree.file is not None and any(module in sys.modules for module in would_wait):
        hooks.flush_open_files()
        os._exit(status)


def leave_files_to_parent() -> None:
    tree.file = None


def wait_before_reading_clock(wait: Callable[[], object]) -> None:
    """Make the main thread's regions cover work that runs asynchronously."""
    global clock

    def waiting_clock() -> float:
        if getattr(local, "line", None) is main and main.open.region is not compiling:
            wait()
        return link.clock()

    clock = waiting_clock


local = threading.local()
regions: dict[tuple[str, str | None], Region] = {}
counters: dict[tuple[int, str], list[float]] = {}
spans = array("d")  # a trace's node, start and end, in threes
startup = StartupLog()
tree = Tree(f"{STEM}.regions")
main = local.line = Line(tree.add(None, None, thread=None))
only_line: Line | None = main  # until a second thread starts, which saves looking in `local`
link = Link(lambda finalizing: snapshot("finalize" if finalizing else "init"))
link.follow(main)
clock = link.clock
compiling = make_region("compile", "startup")

snapshot("start")
atexit.register(finish)
hooks.on_failing_exit(fail_at_once)
hooks.on_sudden_exit(finish)
os.register_at_fork(after_in_child=leave_files_to_parent)
hooks.on_thread_start(start_line)
hooks.watch_wait(threading.Condition, "wait", link.await_threads)  # events, queues and futures
hooks.watch_wait(threading.Thread, "join", link.await_threads)
hooks.watch_wait(threading, "_shutdown", link.await_threads)  # for those that outlast the script
imports.watch_imports(
    make_region("import", "startup"),
    after={
        "jax": lambda jax: hooks.watch_jax(jax, compiling, wait_before_reading_clock),
        "asyncio.selector_events": lambda loops: hooks.watch_wait(
            loops.selectors.DefaultSelector, "select", link.await_threads
        ),
    },
)
