"""Measures real throughput in the test's own process, which saves starting perfkit each time."""

from types import SimpleNamespace

import perfkit
from perfkit.ensemble.request import Request
from perfkit.ensemble.throughput import Throughput
from perfkit.report.sections.throughput import trials
from perfkit.sweep.plan.options import make_plan


def throughput(*command, ranks=1, timeout=60, **request):
    """The study in the working folder, and its last trial."""
    options = {"command": list(map(str, command)), "ranks": ranks, "timeout": timeout}
    Throughput(make_plan({"out": "study", **options}), Request(**request)).run()
    study = perfkit.load("study")
    return study, last_trial(study)


def last_trial(study):
    trial, instances = trials(study, latest=False)[-1]
    return SimpleNamespace(**trial._asdict(), instances=instances)
