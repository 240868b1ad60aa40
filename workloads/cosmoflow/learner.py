"""One rank's part of a training step: forward, backward, allreduce and update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mpi4py import MPI

from perfkit import region
from perfkit.workloads.cosmoflow import network
from perfkit.workloads.cosmoflow.dataset import Batch
from perfkit.workloads.cosmoflow.kernels.simd import Floats, scratch
from perfkit.workloads.cosmoflow.layers import blocked, unblocked
from perfkit.workloads.cosmoflow.layout import Partition

MOMENTUM = 0.9


class Learner:
    """Holds the weights and their velocities, which are the same on all ranks."""

    def __init__(self, layout: Partition, precision: str, world: MPI.Intracomm) -> None:
        self.layout = layout
        self.overlap = False
        """Whether a stage's gradients are summed while the earlier stages' are computed."""
        replica, member = divmod(world.rank, layout.members)
        stages = network.stages(layout, world.Split(replica), precision)
        self._forwards = [jax.jit(partial(_forward, stage)) for stage in stages]
        # All of a replica's ranks compute its loss, and the stages on whole samples. So those
        # stages' gradients are summed over replicas only, and the others' come out that many
        # times too large.
        peers = world.Split(member)
        split = [index < layout.split_convolutions for index in range(len(stages))]
        self._comms = [world if is_split else peers for is_split in split]
        self._shares = [1 / layout.members if is_split else 1.0 for is_split in split]
        self._sums: dict[int, list[Floats]] = {}

    def load(self, weights: Sequence[Floats], velocities: Sequence[Floats]) -> None:
        """Take each layer's weights and bias, and their velocities, in Keras's layout."""
        self._weights, self._velocities = (
            network.by_stage(
                [jnp.array(blocked(a) if a.ndim > 2 else a) for a in arrays], self.layout.size
            )
            for arrays in (weights, velocities)
        )

    def state(self) -> list[list[Floats]]:
        """Copies of the weights and the velocities, as `load` takes them."""
        return [
            [unblocked(a) if a.ndim > 2 else a for a in map(np.array, jax.tree.leaves(arrays))]
            for arrays in (self._weights, self._velocities)
        ]

    def estimate(self, counts: Any, masks: network.Masks, tape: list[Any] | None = None) -> Floats:
        """The four parameters of each sample. `tape` collects what the backward pass needs."""
        x = counts
        for forward, weights in zip(self._forwards, self._weights, strict=True):
            x, pullback = forward(weights, x, masks)
            if tape is not None:
                tape.append(pullback)
        return np.asarray(x)

    def step(self, batch: Batch, masks: network.Masks, rate: float) -> float:
        """Train on this rank's part of a batch. Returns its replica's term of the loss."""
        tape: list[Any] = []
        with region("forward"):
            errors = self.estimate(batch.counts, masks, tape) - batch.targets
            terms = self.layout.batch * errors.shape[1]
        gradients: dict[int, Any] = {}
        requests: list[MPI.Request] = []
        with region("backward"):
            dx = 2 / terms * errors
            for stage in reversed(range(len(tape))):
                gradients[stage], dx = _backward(tape.pop(), self._weights[stage], dx)
                if self.overlap:
                    with region("allreduce"):
                        requests += self._sum(stage, gradients, self._comms[stage].Iallreduce)
                        MPI.Request.Testall(requests)  # most MPIs advance only within a call
            jax.block_until_ready(gradients)
        with region("allreduce"):
            if self.overlap:
                MPI.Request.Waitall(requests)
            else:
                for stage in gradients:
                    self._sum(stage, gradients, self._comms[stage].Allreduce)
        with region("update"):
            summed = [(self._sums.get(stage) or gradients[stage]) for stage in sorted(gradients)]
            rates = [rate * share for share in self._shares]
            updated = _update(self._weights, self._velocities, summed, rates)
            self._weights, self._velocities = jax.block_until_ready(updated)
        return float(np.square(errors).sum() / terms)

    def _sum(self, stage: int, gradients: dict[int, Any], allreduce: Any) -> list[Any]:
        if self._comms[stage].size == 1:
            return []
        parts = gradients[stage] = [np.asarray(part) for part in gradients[stage]]
        if stage not in self._sums:  # aligned, so that JAX on a CPU takes them without a copy
            self._sums[stage] = [scratch(*part.shape) for part in parts]
        return [allreduce(*pair) for pair in zip(parts, self._sums[stage], strict=True)]


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Weight:
    """Stands for a weight in a pullback, since `jit` would copy an argument to return it."""

    index: int


def _forward(stage: Callable[..., jax.Array], weights: Any, x: jax.Array, masks: Any) -> Any:
    y, pullback = jax.vjp(lambda weights, x: stage(weights, x, masks), weights, x)
    stand_ins = {id(weight): _Weight(index) for index, weight in enumerate(weights)}
    return y, jax.tree.map(lambda saved: stand_ins.get(id(saved), saved), pullback)


@jax.jit
def _backward(pullback: Any, weights: Any, dy: jax.Array) -> Any:
    def restore(saved: Any) -> Any:
        return weights[saved.index] if isinstance(saved, _Weight) else saved

    dw, dx = jax.tree.map(restore, pullback, is_leaf=lambda saved: isinstance(saved, _Weight))(dy)
    return dw, None if dx.dtype == jax.dtypes.float0 else dx


@partial(jax.jit, donate_argnums=(0, 1))
def _update(weights: Any, velocities: Any, gradients: Any, rates: list[float]) -> Any:
    velocities = [
        [MOMENTUM * velocity - rate * gradient for velocity, gradient in zip(*stage, strict=True)]
        for rate, *stage in zip(rates, velocities, gradients, strict=True)
    ]
    return jax.tree.map(jnp.add, weights, velocities), velocities
