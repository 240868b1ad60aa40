"""Formats that perfkit does not read, and what to give in their place."""

import re
from collections.abc import Sequence
from pathlib import Path

from perfkit.errors import PerfkitError

_TABLE = "Give a table of each run's rank count and time."
_CSV = "Save it as CSV."
_PROFILERS = [
    # What it is, the remedy, the ending of its name, and how its content starts.
    ("an OTF2 trace", "Give Score-P's profile.cubex.", r"\.otf2", None),
    ("a Cube 3 profile", "Convert it with cube3to4.", r"\.cube(?:\.gz)?", None),
    ("an Extra-P experiment", "Give the files that it was made from.", r"\.extra-p", None),
    ("an Nsight report", _TABLE, r"\.(?:nsys-rep|qdrep|ncu-rep)", None),
    ("a Darshan log", _TABLE, r"\.darshan", None),
    ("a Paraver trace", _TABLE, r"\.prv", rb"#Paraver"),
    ("a TAU profile", _TABLE, r"\.ppk", rb"\d+ templated_functions"),
    ("an mpiP report", _TABLE, r"\.mpip", rb"@ mpiP"),
    ("an IPM report", _TABLE, None, rb"(?s:.{0,200})(?:<ipm_job_profile|##IPMv)"),
    ("an HPCToolkit measurement", _TABLE, r"\.hpc(?:run|trace)", rb"HPCTOOLKIT|HPCRUN"),
    ("a gprof profile", _TABLE, None, rb"gmon|Flat profile:"),
    ("a perf recording", _TABLE, None, rb"PERFILE2"),
    ("a Chrome or Perfetto trace", _TABLE, r"\.pftrace", rb'(?s:.{0,400})"traceEvents"'),
]
_CONTAINERS = [
    ("an HDF5 file", _CSV, None, rb"\x89HDF"),
    ("a NetCDF file", _CSV, None, rb"CDF[\x01\x02\x05]"),
    ("a Parquet file", _CSV, None, rb"PAR1"),
    ("an SQLite database", _CSV, None, rb"SQLite format 3"),
    ("a NumPy array", _CSV, r"\.npz", rb"\x93NUMPY"),
    ("a Python pickle", _CSV, r"\.(?:pkl|pickle)", None),
    ("a Jupyter notebook", "Save its table as CSV.", r"\.ipynb", None),
    (
        "a PDF file or a picture",
        "Copy its table to a CSV file.",
        None,
        rb"%PDF|\x89PNG|\xff\xd8\xff",
    ),
    ("an HTML or XML file", "Save its table as CSV.", None, rb"(?i:\s*<(?:\?xml|!doctype|html))"),
    ("an archive", "Unpack it.", r"\.(?:tar|t?gz|zip|xz|bz2|zst)", rb"\x1f\x8b|PK\x03\x04"),
]


def profiler_format(path: Path, content: bytes) -> str | None:
    """What another tool's file is, and the remedy."""
    return _described(path, content, _PROFILERS)


def refuse_unsupported(path: Path, content: bytes) -> None:
    if what := _described(path, content, [*_PROFILERS, *_CONTAINERS]):
        raise PerfkitError(f"it is {what}")


def _described(
    path: Path, content: bytes, formats: Sequence[tuple[str, str, str | None, bytes | None]]
) -> str | None:
    for what, remedy, ending, start in formats:
        named = ending and re.search(f"{ending}$", path.name, re.IGNORECASE)
        if named or (start and re.match(start, content[:1000])):
            return f"{what}, which perfkit does not read. {remedy}"
    return None
