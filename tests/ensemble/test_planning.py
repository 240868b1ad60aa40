import json
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from perfkit.cli import main
from perfkit.ensemble.collect import latest_sync_point, spans
from perfkit.ensemble.slots import on_nodes
from perfkit.store.records import Rank

small = st.integers(1, 9)


@given(small, st.integers(1, 3), st.lists(small, min_size=1, max_size=4), small, st.booleans())
def test_no_core_has_two_ranks(ranks, threads, sizes, room, as_jobs):
    slots = on_nodes(ranks, threads, sizes, room, as_jobs, exclusive=True)
    assert Counter(slot.job for slot in slots) == dict(enumerate(sizes))
    taken = Counter(
        (slot.job * as_jobs, slot.nodes[rank // room], slot.first_core + rank % room * threads + t)
        for slot in slots
        for rank in range(ranks)
        for t in range(threads)
    )
    assert set(taken.values()) == {1}
    assert max(core for _, _, core in taken) < room * threads


def test_fugaku_takes_its_82944_nodes():
    slots = on_nodes(128, 48, [54] * 12, room=1, as_jobs=True, exclusive=True)
    assert len({(slot.job, node) for slot in slots for node in slot.nodes}) == 82_944


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
def test_spans_do_not_depend_on_the_hosts_clocks(first, second):
    def rank(host, clock, start, end):
        times = {"start": -5, "not_yet": -0.001, "passed_mpi": start, "end": end}
        return Rank(0, {"host": host, **{name: clock + at for name, at in times.items()}})

    across = [rank("a", first, 0.002, 10), rank("b", second, 0.003, 12)]
    found = spans([across, [rank("b", second, 0.052, 7)], []], "mpi")
    assert found[0] == pytest.approx((0, 11.998), abs=1e-6)
    assert found[1] == pytest.approx((0.05, 6.998), abs=1e-6)
    assert found[2] == (None, None)


def test_ranks_are_held_only_where_all_of_them_come():
    both = SimpleNamespace(facts={"passed_launch": 0, "passed_mpi": 1, "passed_ready": 2})
    one = SimpleNamespace(facts={"passed_launch": 0, "passed_mpi": 1})
    assert [latest_sync_point(r) for r in ([both], [both, one], [])] == ["ready", "mpi", "launch"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--instances 1 -- true", "2 or more"),
        ("--instances 2 --jobs 3 -- true", "counts those of all jobs"),
        ("--instances 90000 -- true", "would swamp"),
        ("--instances 2 --ranks 1,2 -- true", "one value of each"),
        ("--instances 2 --nodes 2 --ranks-per-node 1 -- true", "--launcher slurm"),
        ("--instances 2 --set seed=1 -- echo {seed}", "Use --seed"),
        ("--instances 2 --start-timeout soon -- true", "number of seconds"),
        ("--instances 2 --stage . -- true", "does not name the data"),
        ("--instances 2 --stage data=missing -- ls {data}", "cannot be read"),
        ("--instances 2 --stage data=. -- ls {date}", "never used"),
        ("--instances 2 --stage dat=. cosmoflow", "Did you mean 'data'"),
        ("--instances 2 --stage data=. cosmoflow", "no .tfrecord files"),
        ("--instances 2 --local /tmp -- true", "Give --stage"),
        ("--instances 2 --full -- true", "for workloads"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(here, line, message):
    result = CliRunner().invoke(main, ["throughput", *line.split()])
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert not list(here.iterdir())


def test_a_workload_takes_an_archive_that_it_cannot_check_yet(here):
    (here / "set.tgz").touch()
    line = "throughput cosmoflow --instances 2 --stage data=set.tgz --dry-run"
    result = CliRunner().invoke(main, [*line.split(), "--set", "checkpoint=at{instance}.npz"])
    settings = [json.loads(row.split("'")[-2]) for row in result.stdout.splitlines()]
    assert [one["parameters"]["checkpoint"] for one in settings] == ["at0.npz", "at1.npz"]
