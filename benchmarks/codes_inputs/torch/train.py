"""Data-parallel training of a small network, with a timer around each part of a step."""

import time
from collections import Counter

import torch
import torch.distributed as dist

import perfkit

dist.init_process_group("gloo")
layers = [torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.Adam(model.parameters())
batch, seconds = torch.randn(256 // dist.get_world_size(), 1024), Counter()
perfkit.ready()
for _ in range(40):
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    start = time.perf_counter()
    loss.backward()
    middle = time.perf_counter()
    optimizer.step()
    seconds.update(backward=middle - start, optimizer=time.perf_counter() - middle)
if dist.get_rank() == 0:
    print(dict(seconds))
dist.destroy_process_group()
