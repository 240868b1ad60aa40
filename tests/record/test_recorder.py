"""The recorder on a clock that the test moves, read back through the collector."""

import contextlib
import marshal
import threading

import pyarrow as pa
import pytest

from perfkit.record.packing import pack
from perfkit.record.recorder import Recorder
from perfkit.sweep.collect.raw import read_ranks
from perfkit.sweep.collect.tables import RunTables


class Program:
    """Its process starts at 0 s, and its script at 1 s."""

    def __init__(self, folder):
        self.folder, self.now, self.entries = folder, 1.0, []
        self.recorder = Recorder(self.entries.append, lambda: self.now)

    def work(self, seconds):
        self.now += seconds

    def region(self, name, category=None):
        return self.recorder.region(name, category)

    def spend(self, seconds, name, category=None):
        with self.region(name, category):
            self.work(seconds)

    def end(self):
        self.recorder.finish()
        facts = {
            "rank": 0,
            "host": "a",
            "pid": 7,
            "start": 0,
            "end": self.now + 0.5,
            "exit_code": 0,
        }
        facts |= {"cores": [0], "cpu_seconds": 0, "peak_bytes": 0}
        (self.folder / "a.rank").write_text(f"{facts}\n")
        written = (marshal.dumps(marshal.dumps(entry)) for entry in self.entries)
        (self.folder / "a.7.regions").write_bytes(b"".join(written))
        pack(self.folder, self.folder / "a.node")
        self.run = RunTables(read_ranks(self.folder), wall_seconds=self.now + 1)
        rows = pa.table(self.run.timings.columns()).to_pylist()
        return {row["region"]: (row["category"], row["calls"], row["seconds"]) for row in rows}


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def test_self_times_nest_and_survive_exceptions(program):
    @program.region("inner")
    def fail():
        program.work(4)
        program.recorder.count("tries", 2)
        raise KeyError

    with program.region("outer", "solve"):
        program.work(2)
        for _ in range(2):
            with contextlib.suppress(KeyError):
                fail()
    with contextlib.ExitStack() as stack:
        stack.enter_context(program.region("write", "io"))
        program.work(3)
    program.work(7)
    assert program.end() == {
        "startup": ("startup", 1, 0.5),
        "interpreter": ("overhead", 0, 1.5),
        "(unmarked)": ("overhead", 0, 7),
        "outer": ("solve", 1, 2),
        "outer/inner": ("solve", 2, 8),
        "write": ("io", 1, 3),
    }
    assert (program.run.window.timer, program.run.window.seconds) == ("whole", 21.5)
    assert list(program.run.columns()["counters"].values()) == [
        (0,),
        ("outer/inner",),
        ("tries",),
        (2,),
        (4,),
    ]


def test_a_generator_is_timed_without_its_consumer_and_may_hold_a_region_open(program):
    @program.region("make", "io")
    def batches():
        for index in range(2):
            program.work(3)
            yield index

    def holding():
        with program.region("held"):
            yield

    assert [program.work(5) or index for index in batches()] == [0, 1]
    held = holding()
    with program.region("first"):
        next(held)
        program.work(1)
    program.work(4)
    held.close()
    seconds = {path: row[2] for path, row in program.end().items()}
    assert [seconds[path] for path in ("make", "first/held", "held", "(unmarked)")] == [6, 1, 4, 10]


def test_a_thread_is_kept_apart(program):
    def prefetch():
        program.recorder.start_thread()
        program.spend(2, "read", "io")

    with program.region("train", "solve"):
        thread = threading.Thread(target=prefetch, name="loader-1")
        thread.start(), thread.join()
    assert program.end()["train"] == ("solve", 1, 2)
    [row] = pa.table(program.run.columns()["threads"]).to_pylist()
    assert list(row.values()) == [0, "loader", "read", "io", 1, 2]


def test_a_region_that_runs_while_jax_traces_is_overhead(program):
    with program.recorder.compiling:
        program.spend(2, "kernel", "solve")
    program.work(3)
    rows = program.end()
    assert (rows["compile/kernel"], rows["(unmarked)"]) == (("overhead", 1, 2), ("solve", 0, 3))


# S is a startup region, R another region, U unmarked code, I an import and ! is ready().
# They take 1, 2, 4... seconds in turn, so a sum tells which of them it holds.
@pytest.mark.parametrize(
    ("script", "inside"),
    [
        ("SR", "-R"),
        ("SU", "-U"),
        ("ISISU", "----U"),
        ("USUSR", "----R"),
        ("SUS", "-U-"),
        ("SRSS", "-R--"),
        ("SUSU", "-USU"),
        ("SRSRS", "-RSR-"),
        ("SRSU", "-RSU"),
        ("U!U", "--U"),
        ("R!SIR!R", "--SIR-R"),
        ("S!USR", "--USR"),
        ("R!RS", "--R-"),
    ],
)
def test_the_window(program, script, inside):
    play(program, script)
    rows, window = program.end(), program.run.window
    expected = sum(2**at for at, letter in enumerate(inside) if letter != "-")
    assert (window.timer, window.seconds) == ("window", expected)
    assert sum(seconds for kind, _, seconds in rows.values() if kind != "startup") == expected
    assert sum(seconds for *_, seconds in rows.values()) == program.now + 1


@pytest.mark.parametrize("script", ["U", "IR", "RSR", "USU"])
def test_without_one_nothing_is_left_out(program, script):
    play(program, script)
    program.end()
    assert (program.run.window.timer, program.run.window.seconds) == ("whole", program.now + 0.5)


def test_a_trailing_region_alone_only_closes_it(program):
    play(program, "US")
    assert program.end()["set up"] == ("startup", 1, 2)
    assert program.run.window.seconds == 1 + 1


def test_steps_of_the_warm_up_are_left_out(program):
    program.spend(9, "step")
    program.recorder.mark("ready")
    program.spend(1, "step"), program.spend(2, "step")
    rows = program.end()
    assert (rows["step"], rows["startup/step"]) == (("solve", 2, 3), ("startup", 1, 9))
    assert program.run.columns()["steps"]["seconds"].tolist() == [1, 2]


def play(program, script):
    regions = {"S": program.region("set up", "startup"), "R": program.region("solver", "solve")}
    regions |= {"I": program.recorder.importing, "U": contextlib.nullcontext()}
    for at, letter in enumerate(script):
        if letter == "!":
            program.recorder.mark("ready")
        else:
            with regions[letter]:
                program.work(2**at)
