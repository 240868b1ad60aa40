"""Sampled stacks in the file format of speedscope."""

import json
from collections.abc import Iterable, Mapping, Sequence

SCHEMA = "https://www.speedscope.app/file-format-schema.json"

Weighted = tuple[Sequence[tuple[str, str]], float]
"""A stack's frames, each a name and a library, and its seconds."""


def to_speedscope(name: str, profiles: Mapping[str, Iterable[Weighted]]) -> str:
    frames: dict[tuple[str, str], int] = {}
    listed = []
    for title, stacks in profiles.items():
        paths, weights = zip(*sorted(stacks), strict=True)
        samples = [[frames.setdefault(frame, len(frames)) for frame in path] for path in paths]
        span = {"unit": "seconds", "startValue": 0, "endValue": sum(weights)}
        listed.append(
            {"type": "sampled", "name": title, **span, "samples": samples, "weights": weights}
        )
    shared = {"frames": [{"name": function, "file": library} for function, library in frames]}
    return (
        json.dumps({"$schema": SCHEMA, "name": name, "shared": shared, "profiles": listed}) + "\n"
    )
