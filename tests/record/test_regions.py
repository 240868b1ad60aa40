"""Regions and counters, recorded in real sweeps of one rank."""

import sys

import pytest
from support import execute
from sweeping import by_region, succeeded, sweep_python

import perfkit
from perfkit.record.timeline import Steps


def close(seconds):
    return pytest.approx(seconds, abs=0.025)


def test_outside_a_sweep_regions_only_run_their_code():
    @perfkit.region("double", "solve")
    def double(value):
        perfkit.count("calls")
        return 2 * value

    with perfkit.region("outer"):
        assert double(21) == 42
    assert double.__name__ == "double"


def test_a_misspelt_category_is_refused_even_outside_a_sweep():
    with pytest.raises(perfkit.PerfkitError, match="Did you mean 'solve'"):
        perfkit.region("amg", "solver")
    with pytest.raises(TypeError, match="needs a name"):
        perfkit.region(print)


def test_importing_perfkit_loads_nothing_heavy():
    code = "import sys, perfkit; print(*sys.modules)"
    loaded = set(execute(sys.executable, "-c", code).stdout.split())
    assert not loaded & {"jax", "petsc4py", "pandas", "numpy", "dash", "mpi4py"}


def test_self_times_nest_survive_exceptions_and_add_up_to_the_wall_time(here):
    study = sweep_python(
        """
        import contextlib

        @perfkit.region("inner")
        def fail():
            time.sleep(0.1)
            perfkit.count("tries", 2)
            raise KeyError

        with perfkit.region("outer", "solve"):
            time.sleep(0.05)
            for _ in range(2):
                with contextlib.suppress(KeyError):
                    fail()
        with contextlib.ExitStack() as stack:
            stack.enter_context(perfkit.region("write", "io"))
            time.sleep(0.06)
        with perfkit.region("warm", "startup"), perfkit.region("outer", "solve"):
            time.sleep(0.1)
        time.sleep(0.07)
        """,
        ranks=1,
    )
    seconds, category = by_region(study), by_region(study, "category")
    expected = {"outer": 0.05, "outer/inner": 0.2, "write": 0.06, "(unmarked)": 0.07}
    assert {name: seconds[name] for name in expected} == close(expected)
    assert [category[name] for name in expected] == ["solve", "solve", "io", "overhead"]
    assert category["warm/outer"] == "startup"
    assert by_region(study, "calls")["outer/inner"] == 2
    assert sum(seconds.values()) == pytest.approx(study.runs["wall_seconds"][0])
    assert study.runs["seconds"][0] == close(0.38)
    counters = study.table("counters")[["region", "name", "calls", "value"]]
    assert counters.to_numpy().tolist() == [["outer/inner", "tries", 2, 4]]


def test_concurrent_threads_are_kept_apart(here):
    study = sweep_python(
        """
        from threading import Thread
        shared = perfkit.region("read", "io")

        def prefetch():
            with shared:
                time.sleep(0.1)

        with perfkit.region("train", "solve"):
            threads = [Thread(target=prefetch) for _ in range(3)]
            [thread.start() for thread in threads]
            time.sleep(0.15)
        """,
        ranks=1,
    )
    assert by_region(study)["train"] == close(0.15)
    assert not any("read" in region for region in by_region(study))
    threads = study.table("threads")
    assert (threads["region"].item(), threads["calls"].item()) == ("read", 3)
    assert threads["seconds"].item() == close(0.3)


def test_generators_and_imports(here):
    (here / "slow_module.py").write_text("import time; time.sleep(0.1)")
    study = sweep_python(
        """
        @perfkit.region("make", "io")
        def batches():
            for index in range(2):
                time.sleep(0.03)
                yield index

        def holding():
            with perfkit.region("held"):
                yield

        assert [time.sleep(0.05) or index for index in batches()] == [0, 1]
        held = holding()
        with perfkit.region("first"):
            next(held)
            import slow_module
        time.sleep(0.04)
        held.close()
        """,
        ranks=1,
    )
    seconds = by_region(study)
    assert (seconds["make"], seconds["held"]) == close((0.06, 0.04))
    assert seconds["first/held/import"] == close(0.1)
    assert study.runs["seconds"][0] == close(0.2)


def test_jax_work_stays_in_its_region_and_compilation_is_startup(here):
    study = sweep_python(
        """
        import jax, jax.numpy as jnp, numpy as np

        def on_host(x):
            with perfkit.region("callback"):
                time.sleep(0.1)
            return np.asarray(x)

        x = jnp.ones((900, 900))
        work = jax.jit(lambda x: jnp.tanh(x @ x @ x))
        like_x = jax.ShapeDtypeStruct(x.shape, x.dtype)
        calling = jax.jit(lambda x: jax.pure_callback(on_host, like_x, x @ x))
        for _ in range(3):
            with perfkit.region("step", "solve"):
                y = work(x)
            with perfkit.region("after"):
                y.block_until_ready()
        with perfkit.region("host"):
            calling(x)
        """,
        ranks=1,
    )
    seconds = by_region(study)
    assert seconds["after"] < seconds["step"] / 20
    assert by_region(study, "category")["step/compile"] == "startup"
    assert seconds["host/callback"] == close(0.1)
    assert study.table("steps")["seconds"].sum() == pytest.approx(seconds["step"], abs=2e-3)


def test_regions_wait_for_a_backend_that_stays_asynchronous(here):
    study = sweep_python(
        """
        import jax, jax.numpy as jnp
        jax.config.update("jax_cpu_enable_async_dispatch", True)
        x = jnp.ones((900, 900))
        work = jax.jit(lambda x: jnp.tanh(x @ x @ x))
        for _ in range(3):
            with perfkit.region("work", "solve"):
                y = work(x)
            with perfkit.region("after"):
                y.block_until_ready()
        """,
        ranks=1,
    )
    assert by_region(study)["after"] < by_region(study)["work"] / 5


def test_memory_stays_flat_over_ten_million_regions(here):
    study = sweep_python(
        """
        import resource
        def regions(count):
            for _ in range(count // 100):
                with perfkit.region("step"):
                    for _ in range(99):
                        with perfkit.region("inner"):
                            pass
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        before = regions(10_000)
        assert regions(10_000_000) - before < 1024  # KiB
        """,
        ranks=1,
    )
    assert by_region(study, "calls")["step/inner"] == 99 * 100_100
    assert study.table("steps")["steps"].sum() == 100_100


def test_long_runs_of_steps_keep_their_total():
    steps = Steps()
    for index in range(5000):
        steps.add(index, index)
    assert len(steps.sums) <= Steps.LIMIT
    assert list(steps.sums) == [sum(range(start, start + 4)) for start in range(0, 5000, 4)]


def test_endless_new_names_are_refused(here):
    study = sweep_python(
        "for n in range(10**7):\n  with perfkit.region(f'step {n}'): pass", ranks=1
    )
    assert "Give every pass of a loop the same name" in study.source.last_output(1)


def test_forks_and_sudden_exits_lose_nothing(here):
    study = sweep_python(
        """
        import multiprocessing, os, subprocess, sys
        def child():
            with perfkit.region("child"):
                pass
        with perfkit.region("parent"):
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start(), process.join()
            subprocess.run([sys.executable, "-c", "import json"], check=True)
        os._exit(0)
        """,
        ranks=1,
    )
    calls = by_region(succeeded(study), "calls")
    assert calls["parent"] == 1
    assert not any("child" in region for region in calls)
