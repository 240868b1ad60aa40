"""Trains with PyTorch's DDP on gloo. Each rank prints its wait for gloo, by PyTorch's profiler.

DDP sums gradients while the backward pass goes on, so only the part of an all-reduce in which the
main thread runs no operator is a wait.
"""

import numpy as np
import torch
import torch.distributed as dist

import perfkit

STEPS = 30


def covers(spans, moments):
    starts, ends = (np.sort([getattr(s, side) for s in spans]) for side in ("start", "end"))
    return np.searchsorted(starts, moments) > np.searchsorted(ends, moments)


def waited(events):
    main = next(event.thread for event in events if event.name.startswith("aten::linear"))
    sums = [event.time_range for event in events if event.name == "gloo:all_reduce"]
    own = [e.time_range for e in events if e.thread == main and e.name.startswith("aten::")]
    moments, step = np.linspace(0, max(span.end for span in own), 10**6, retstep=True)
    return step * np.sum(covers(sums, moments) & ~covers(own, moments)) / 1e6


def step():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


dist.init_process_group("gloo")
layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
batch = torch.randn(128 // dist.get_world_size(), 1024)
step()
step()
profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
profile.start()
dist.barrier()
perfkit.ready()
with perfkit.region("train"):
    for _ in range(STEPS):
        step()
with perfkit.region("report", "startup"):
    profile.stop()
    print(f"profiler: {waited(profile.events())}")
    dist.destroy_process_group()
