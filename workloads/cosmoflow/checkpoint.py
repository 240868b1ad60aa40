"""All that training needs to continue, on any number of ranks, as a NumPy archive."""

import os
from dataclasses import dataclass
from math import prod, sqrt
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow.architecture import weight_shapes


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seed: int
    settings: dict[str, int]
    """What must not change, since it gives `step` its meaning."""
    weights: list[NDArray[np.float32]]
    """In the order and layout of Keras's `get_weights`."""
    velocities: list[NDArray[np.float32]]

    @classmethod
    def initial(cls, seed: int, settings: dict[str, int]) -> "Checkpoint":
        """Step zero, as Keras starts: Glorot's uniform weights, and zero biases."""
        random, weights = np.random.default_rng(seed), []
        for shape in weight_shapes(settings["size"]):
            *taps, inputs, outputs = shape
            limit = sqrt(6 / (prod(taps) * (inputs + outputs)))
            uniform = 2 * random.random(shape, np.float32) - 1
            weights += [uniform * np.float32(limit), np.zeros(outputs, np.float32)]
        velocities = [np.zeros(array.shape, np.float32) for array in weights]
        return cls(0, seed, settings, weights, velocities)

    def save(self, path: Path) -> None:
        """An earlier file stays whole until this one is."""
        content: dict[str, Any] = {"step": self.step, "seed": self.seed, **self.settings}
        for name, arrays in [("weight", self.weights), ("velocity", self.velocities)]:
            content |= {f"{name}_{i}": array for i, array in enumerate(arrays)}
        partial = path.with_name(f"{path.name}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.savez(file, **content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
        except OSError as error:
            raise PerfkitError(
                f"Cannot save {path}: {error.strerror}. Set checkpoint to a writable place."
            ) from None

    @classmethod
    def load(cls, path: Path, settings: dict[str, int]) -> "Checkpoint":
        try:
            with np.load(path) as saved:
                for name, value in settings.items():
                    if saved[name] != value:
                        raise PerfkitError(
                            f"{path} was trained with {name}={saved[name]}, and this run has "
                            f"{name}={value}. Resume it with the same."
                        )
                arrays = range(2 * len(weight_shapes(settings["size"])))
                weights = [saved[f"weight_{i}"] for i in arrays]
                velocities = [saved[f"velocity_{i}"] for i in arrays]
                return cls(int(saved["step"]), int(saved["seed"]), settings, weights, velocities)
        except (OSError, EOFError, BadZipFile, ValueError, TypeError, KeyError):
            raise PerfkitError(
                f"{path} is damaged or is not a CosmoFlow checkpoint. "
                "Set resume to a run's checkpoint.npz."
            ) from None
