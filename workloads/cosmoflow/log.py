"""What an MLPerf HPC log states about a run before it starts."""

import os
import platform

from perfkit import mllog
from perfkit.workloads.cosmoflow import schedule
from perfkit.workloads.cosmoflow.dataset import Dataset
from perfkit.workloads.cosmoflow.settings import REAL_SIZE

OFFICIAL_SAMPLES = (524_288, 65_536)


def describe(
    log: mllog.Writer, data: Dataset, peak: float, dropout: float, seed: int, resumed: int
) -> None:
    """A run on synthetic data, or resumed part way, names a benchmark that MLPerf refuses."""
    samples = len(data.train), len(data.validation)
    official = data.layout.size == REAL_SIZE and samples == OFFICIAL_SAMPLES and not data.synthetic
    benchmark = "cosmoflow" + "_synthetic" * data.synthetic + "_resumed" * bool(resumed)
    if data.synthetic:
        log(mllog.SYNTHETIC, True)
    for key, value in {
        "submission_benchmark": benchmark,
        "submission_org": os.environ.get("MLPERF_SUBMISSION_ORG") or "unnamed",
        "submission_division": "closed" if official else "open",
        "submission_status": os.environ.get("MLPERF_SUBMISSION_STATUS") or "research",
        "submission_platform": os.environ.get("MLPERF_SUBMISSION_PLATFORM") or platform.machine(),
        "seed": seed,
        "number_of_ranks": data.layout.ranks,
        "train_samples": samples[0],
        "eval_samples": samples[1],
        "global_batch_size": data.layout.batch,
        "dropout": dropout,
        "opt_name": "SGD",
        "opt_weight_decay": 0.0,
        "opt_base_learning_rate": peak,
        "opt_learning_rate_warmup_epochs": schedule.WARMUP_EPOCHS,
        "opt_learning_rate_warmup_factor": peak / schedule.FIRST_RATE,
        "opt_learning_rate_decay_boundary_epochs": list(schedule.DECAY),
        "opt_learning_rate_decay_factor": list(schedule.DECAY.values()),
    }.items():
        log(key, value)
