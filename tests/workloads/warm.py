"""Runs both workloads and `minimize`, and fails on an import or a compilation in timed work."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
from mpi4py import MPI

import perfkit

events = []
sys.addaudithook(lambda event, details: event == "import" and events.append(details[0]))
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **__: event.endswith("backend_compile_duration") and events.append(event)
)
perfkit.ready = lambda: events.append("ready")
MPI.Pcontrol = lambda level: events.append(f"Pcontrol({level})")


def workload(settings):
    events.clear()
    with tempfile.TemporaryDirectory() as folder:
        settings.run(perfkit.Job(Path(folder), timed=True))
    assert events.index("ready") > 0
    assert events[events.index("ready") + 1] == "Pcontrol(0)", events[events.index("ready") :]


def minimize():
    from perfkit import adjoint

    @contextmanager
    def region(name, category=None):
        yield
        if category == "startup":
            events.append("started")

    def objective(x):
        return adjoint.allreduce((x**4).sum())

    adjoint._minimize.region = region
    for method in ("trust-krylov", "COBYQA"):
        events.clear()
        adjoint.minimize(objective, np.ones(2), method=method, max_evaluations=4)
        assert events[0] != events[-1] == "started", events
        events.clear()
        adjoint.minimize(objective, np.ones(2), method=method, max_evaluations=4)
        assert events == ["started"], events


if __name__ == "__main__":
    if sys.argv[1] == "poisson":
        from perfkit.workloads.poisson import Poisson

        workload(Poisson(grid=8, steps=3))
        minimize()
    else:
        from perfkit.workloads.cosmoflow import CosmoFlow

        workload(CosmoFlow(size=8, batch=2, steps=2))
