"""Plans, parameters and the refusals that come before anything starts."""

import json
import math
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit import PerfkitError
from perfkit.sweep import machine
from perfkit.sweep.plan import values
from perfkit.sweep.plan.arithmetic import Formula
from perfkit.sweep.plan.options import make_plan, read_study_file
from perfkit.sweep.plan.parameters import fill
from perfkit.sweep.plan.points import expand
from perfkit.sweep.sweep import Sweep

terms = st.recursive(
    st.integers(1, 50).map(str) | st.just("ranks"),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("max({}, {})".format, inner, inner)
        | st.builds("{} / ranks".format, inner)
    ),
    max_leaves=6,
)


@given(terms, st.integers(1, 100))
def test_formulas_agree_with_python(text, ranks):
    expected = eval(text, {"ranks": ranks})
    assert math.isclose(Formula(text).value({"ranks": ranks}), expected, abs_tol=1e-9)


@given(st.text().filter(lambda text: "{n}" not in text))
def test_text_without_a_placeholder_is_unchanged(text):
    assert fill(text, {"n": 1}) == text


def commands(setting, ranks=(1, 64), **options):
    plan = make_plan({"command": ["echo", "{n}"], "set": setting, "ranks": list(ranks), **options})
    return [point.command[1] for point in expand(plan)]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("n=round(100*ranks**(1/3))", ["100", "400"]),
        ("n=int(ranks**(1/3))", ["1", "4"]),
        ("n=max(2,ranks),5", ["2", "64", "5", "5"]),
        (["n=1", "n=2"], ["1", "1", "2", "2"]),
        ("n=128/ranks", ["128", "2"]),
        ("n=10*{ranks}", ["10", "640"]),
        ("n=mesh-{ranks}.h5", ["mesh-1.h5", "mesh-64.h5"]),
        ("n=1e-8", ["1e-8"] * 2),
        ("n=007", ["007"] * 2),
        ("n=2024-01-05", ["2024-01-05"] * 2),
        ("n=data/run-1", ["data/run-1"] * 2),
        ("n='ILU(0),a'", ["ILU(0),a"] * 2),
        (["m=ranks+1", "n=2*m"], ["4", "130"]),
        ("n=ranks", ["1", "64"]),
        ("n={threads}", ["1", "1"]),
        ("n='threads'", ["threads"] * 2),
        ("n=by-ranks", ["by-ranks"] * 2),
        ("n='a^b,c' if 1 < ranks <= 64 and not nodes > 1 else 'serial'", ["serial", "a^b,c"]),
        ("n='-np={ranks}' if {ranks} != 1 else 0", ["0", "-np=64"]),
        (["m=cg", "n=ranks if m == 'cg' else 1"], ["1", "64"]),
        ("n=ranks>1", ["false", "true"]),
    ],
)
def test_values(setting, expected):
    assert commands(setting, strong=True) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("n=__import__('os').getpid()", "not arithmetic"),
        ("n=9**9**9**9", "has no value"),
        ("n=1/(ranks-1)", "has no value at 1 ranks"),
        ("n=100*rnaks", "Did you mean 'ranks'"),
        ("n=" + "1*" * 200 + "1", "over 200 characters"),
        (["n=2*m", "m=2*n"], "depends on itself"),
        ("nn=4", r"never used.*has \{n\}"),
        ("n=-parallel if ranks>1 else ''", "Unknown name.*Text goes in quotes"),
        ("n='-parallel' if ranks>1", "not well formed"),
        ("n=ranks>1 ? 2 : 3", "not well formed"),
        ("n=1000/rank", "Did you mean 'ranks'"),
        ("n=ranks+offset", "Unknown name"),
        ("n='a' * ranks", "has no value"),
        ("n=threads", "the count or the word"),
        ("n", "gives no value"),
        ("ranks=4", "Use --ranks"),
    ],
)
def test_bad_values(setting, expected):
    with pytest.raises(PerfkitError, match=expected):
        commands(setting)


def test_an_argument_that_a_condition_leaves_empty_is_left_out():
    options = {"command": "echo {par} {name}", "ranks": "1,2"}
    points = expand(make_plan(options | {"set": ["par='-parallel' if ranks>1 else ''", "name=''"]}))
    assert [point.command for point in points] == [["echo", ""], ["echo", "-parallel", ""]]
    assert len({point.series for point in points}) == 1


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("n=100*ranks", {}),
        ("n=100*ranks", {"ranks": [64]}),
        (["m=sqrt(ranks)", "n=round(50*m)"], {}),
        ("n=100*threads", {"ranks": [1], "threads": "1,2"}),
    ],
)
def test_a_growing_size_is_never_strong_scaling_by_default(setting, options):
    with pytest.raises(PerfkitError, match=r"grows with the scale.*--weak.*--strong"):
        commands(setting, **options)
    assert commands(setting, **options, weak=True) == commands(setting, **options, strong=True)


def test_a_process_grid_and_a_share_per_rank_are_not_growth():
    assert commands(["p=2**floor(log2(ranks)/2)", "n=ranks//p"], ranks=(1, 2, 8)) == ["1", "2", "4"]
    assert commands("n=640/ranks") == ["640", "10"]
    assert commands("n=100*threads", threads=2) == ["200", "200"]


def shapes(**options):
    points = expand(make_plan({"command": "true", **options}))
    return [(p.series, p.nodes, p.ranks, p.threads) for p in points]


def test_layouts_fill_the_cores():
    assert shapes(cores=6) == [
        ("strong", 1, 6, 1),
        ("strong, 2 threads", 1, 3, 2),
        ("strong, 3 threads", 1, 2, 3),
        ("strong, 6 threads", 1, 1, 6),
    ]
    assert shapes(cores=128, nodes="1,2", threads=32, launcher="slurm") == [
        ("strong, 32 threads", 1, 4, 32),
        ("strong, 32 threads", 2, 8, 32),
    ]
    assert [shape[2:] for shape in shapes(threads="1,2")] == [(1, 1), (1, 2)]


def test_weak_needs_growth():
    with pytest.raises(PerfkitError, match="grows with the threads"):
        commands("n=100*ranks", ranks=[2], threads="1,2", weak=True)
    with pytest.raises(PerfkitError, match="--per-rank"):
        commands("n=100", weak=True)
    assert commands("n=100", weak=True, per_rank=True) == ["100", "100"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"workload": "poison"}, "Did you mean 'poisson'"),
        ({"workload": "poisson", "set": "gird=10"}, "Did you mean 'grid'"),
        ({"workload": "poisson", "set": "grid=large"}, "Give a whole number"),
        ({"workload": "poisson", "repeats": 2}, "Did you mean 'repeat'"),
        ({"workload": "poisson", "ranks": "1,two"}, "ranks cannot be '1,two'"),
        ({"workload": "poisson", "ranks": 0}, "from 1 to"),
        ({"workload": "poisson", "account": "a"}, "Add --launcher slurm"),
        ({"command": "./no-such-solver"}, "was not found"),
        ({"command": "true", "ranks": 10_000}, "need 10000 cores"),
        ({"command": "true", "nodes": 2, "ranks-per-node": 1}, "this is one machine"),
        ({"command": "true", "repeat": 10**6}, "100,000 at most"),
        ({"command": "true", "time-regex": "time .*"}, "exactly one group"),
        ({"command": "true", "scalene": True}, "python script.py"),
        ({"command": "true", "input": "deck"}, "does not exist"),
        ({"command": "true", "cores": 2, "ranks": 1}, "Leave out --ranks"),
        ({"command": "true", "cores": 2, "threads": 3}, "cannot fill 2 cores"),
        ({"command": "true", "metric": "speed"}, "needs a name, and a pattern with one group"),
        ({"command": "true", "metric": "speed=("}, "not a regular expression"),
        ({"command": "true", "metric": ["a=(1)", "a=(2)"]}, "Two metrics"),
        ({"command": "true", "metric": "a=(1)", "match": "mean"}, "first, last or sum"),
        ({"command": "true", "log": "out.txt"}, "are for --time-regex and --metric"),
        ({}, "either a workload or a command"),
    ],
)
def test_refusals_write_nothing(here, options, expected):
    with pytest.raises(PerfkitError, match=expected):
        Sweep([make_plan(options)])
    assert not list(here.iterdir())


def test_a_missing_scalene_is_refused_at_once_in_perfkits_own_python(here, monkeypatch):
    monkeypatch.setitem(sys.modules, "scalene", None)
    with pytest.raises(PerfkitError, match=r"needs Scalene\. Run pip install .*\[scalene\]"):
        expand(make_plan({"command": [sys.executable, "a.py"], "scalene": True}))
    (here / "python").symlink_to(sys.executable)  # as in another virtual environment
    assert expand(make_plan({"command": "./python a.py", "scalene": True}))


def test_a_study_file_as_windows_saves_it(here):
    text = (
        'Workload = "poisson"\nranks = "1, 2"\nset.steps = 2\n[[sweep]]\n[[sweep]]\nweak = true\n'
    )
    (here / "a.toml").write_text(
        text + 'set = {grid = [8, "8*ranks"]}', "utf-8-sig", newline="\r\n"
    )
    strong, weak = read_study_file(here / "a.toml", {"repeat": "5"})
    assert (strong.ranks, strong.weak, weak.repeat) == ((1, 2), False, 5)
    parameters = [json.loads(point.parameters) for point in expand(weak)]
    assert [(p["grid"], p["steps"]) for p in parameters] == [(8, 2), (8, 2), (8, 2), (16, 2)]


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("30", 30), ("10:30", 10.5), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470)],
)
def test_slurm_times(text, minutes):
    assert values.slurm_time(text) == 60 * minutes


def test_cores_respect_affinity_and_quota(here):
    allowed = os.sched_getaffinity(0)
    assert machine.usable_cores(here) == len(allowed)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        assert machine.usable_cores(here) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    (here / "cpu.max").write_text("150000 100000\n")
    assert machine.usable_cores(here) == 1
