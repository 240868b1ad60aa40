"""Tells a file's format from its content, and hands it to that format's reader."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.importers import (
    caliper,
    cube,
    extrap,
    google_benchmark,
    hyperfine,
    logs,
    petsc,
    reframe,
    talp,
    text_tables,
)
from perfkit.importers.extraction import select
from perfkit.importers.options import ImportOptions
from perfkit.importers.programs import LogFormat
from perfkit.importers.tables.table import RawTable
from perfkit.importers.unsupported import refuse_unsupported

MAX_BYTES = 200 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NOT_BLANK = re.compile(r"\S")
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*\"")
_NOT_A_LOG = re.compile(r"(?i)^readme|\.(?:md|rst|[ct]sv|py|ipynb|sh|slurm|sbatch|pbs|toml)$")


@dataclass
class RunFile:
    """The runs in a file that a program or a profiler wrote."""

    format: str
    runs: list[logs.LoggedRun]
    notes: Sequence[str] = ()


def file_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise PerfkitError(f"it is over {MAX_BYTES // 2**20} MiB. Give the lines with its timings.")
    return path.read_bytes()


def may_be_log(path: Path, content: bytes) -> bool:
    """Documents and scripts may quote a log, and are none."""
    return not _NOT_A_LOG.search(path.name) and b"\0" not in content[:1000]


def read_runs(
    path: Path, content: bytes, programs: Sequence[LogFormat], options: ImportOptions
) -> RunFile | None:
    """None unless the file is a known program's log, or a profile."""
    if path.suffix.lower() == ".cubex":
        return RunFile("Score-P profiles", [cube.run(path)])
    if content[:100].lstrip().startswith(caliper.MAGIC.encode()):
        text = content.decode(errors="replace").replace("\r\n", "\n")
        return RunFile("Caliper profiles", [caliper.run(text, options.assume_ranks)])
    if _JSON.match(content) and b'"elapsedTime"' in content:
        with _json_errors():
            if talp.is_talp(document := json.loads(content)):
                return RunFile("TALP reports", [talp.run(document)])
    if not may_be_log(path, content):
        return None
    if program := logs.recognise(content, programs):
        return RunFile("logs", list(logs.runs(content, program, options)))
    if not options.time_regex and (banner := next(select(petsc.BANNER, content, "first"), None)):
        text = content[banner.start() :].decode(errors="replace")
        return RunFile("logs", list(petsc.runs(text)), petsc.notes(text))
    return None


def read_table(path: Path, content: bytes, options: ImportOptions) -> tuple[str, RawTable]:
    """The format's name and the table, for any file that `read_runs` leaves."""
    if path.suffix.lower() in WORKBOOKS:
        from perfkit.importers import workbook

        return "tables", workbook.read(path, options)
    refuse_unsupported(path, content)
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PerfkitError("it is neither UTF-8 text nor a workbook. Save it as CSV (UTF-8).")
    if path.suffix.lower() in (".json", ".jsonl") or _JSON.match(content):
        with _json_errors():
            return _read_json(text)
    if reframe.is_perflog(text):
        return "ReFrame logs", reframe.read(text)
    if extrap.is_text(text):
        return "Extra-P inputs", extrap.read_text(text)
    return "tables", text_tables.read(text, options)


@contextmanager
def _json_errors() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise PerfkitError(f"its JSON lacks {error}. Correct it, or give a CSV table.") from error
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise PerfkitError(
            f"its JSON cannot be read: {error}. Correct it, or give a CSV table."
        ) from error


def _read_json(text: str) -> tuple[str, RawTable]:
    if re.match(r'\s*\{"parameters":\{[^{}]*\};', text):  # TaLPas has semicolons for commas
        text = text.replace(';"', ',"')
    if not (documents := _documents(text)):
        raise ValueError("it is empty")
    first = documents[0]
    lists = [key for key, value in first.items() if value and isinstance(value, list)]
    records = {key: first[key][0] for key in lists if isinstance(first[key][0], dict)}
    if "command" in records.get("results", ()):
        results = [result for document in documents for result in document["results"]]
        return "hyperfine results", hyperfine.read({"results": results})
    if "benchmarks" in first and (
        "context" in first or "real_time" in records.get("benchmarks", ())
    ):
        return "Google Benchmark results", google_benchmark.read(first)
    if "measurements" in first and "parameters" in first and len(documents) == 1:
        return "Extra-P inputs", extrap.read_json(first)
    if ("params" in first or "parameters" in first) and "value" in first:
        return "Extra-P inputs", extrap.read_lines(documents)
    if len(documents) == 1 and len(records) == 1:  # as in {"machine": …, "runs": […]}
        documents = first[next(iter(records))]
    rows = [_flat(document) for document in documents]
    if any(isinstance(value, dict | list) for value in rows[0].values()):
        raise PerfkitError(
            "it is JSON of a kind that perfkit does not read. It reads a list of records, and the "
            "JSON of Extra-P, Google Benchmark, hyperfine and TALP. Give a CSV table."
        )
    return "tables", RawTable.of_rows(rows)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """An object inside a record gives a column for each of its keys."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            {f"{key} {k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return flat


def _documents(text: str) -> list[Any]:
    """The objects of a list, or of JSON Lines, or the only one."""
    documents, position, decoder = [], 0, json.JSONDecoder()
    while found := _NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, found.start())
        documents += document if isinstance(document, list) else [document]
    return documents
