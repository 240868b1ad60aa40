"""Tells a file's format from its content."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.importers import caliper, extrap, hyperfine, petsc, text_tables
from perfkit.importers.options import ImportOptions
from perfkit.importers.profile import Profile
from perfkit.importers.tables.table import RawTable

MAX_BYTES = 200 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NOT_BLANK = re.compile(r"\S")


def read_file(path: Path, options: ImportOptions) -> RawTable:
    if path.stat().st_size > MAX_BYTES:
        raise PerfkitError(f"it is over {MAX_BYTES // 2**20} MiB. Give a row per run, no more.")
    if path.suffix.lower() in WORKBOOKS:
        from perfkit.importers import workbook

        return workbook.read(path, options)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PerfkitError("it is neither UTF-8 text nor a workbook. Save it as CSV (UTF-8).")
    if profiled := _profiled_runs(text, options):
        return _of_runs(profiled)
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(?:\[\s*)?\{", text):
        return _read_json(text)
    if extrap.is_text(text):
        return extrap.read_text(text)
    return text_tables.read(text, options)


def read_files(paths: Iterable[Path], options: ImportOptions) -> RawTable | None:
    """The runs in those of the files that Caliper or PETSc wrote."""
    profiled = []
    for path in paths:
        if path.stat().st_size <= MAX_BYTES:
            try:
                profiled += _profiled_runs(path.read_text("utf-8-sig", "replace"), options)
            except PerfkitError as error:
                raise PerfkitError(f"{path.name}: {error}") from error
    return _of_runs(profiled) if profiled else None


def _profiled_runs(text: str, options: ImportOptions) -> list[tuple[dict[str, object], Profile]]:
    if text.lstrip().startswith(caliper.MAGIC):
        return [caliper.run(text, options.assume_ranks)]
    return list(petsc.runs(text))


def _of_runs(runs: list[tuple[dict[str, object], Profile]]) -> RawTable:
    profiles = [profile for _, profile in runs]
    overlap = any(region.self_mean is None for p in profiles for region in p.values())
    return RawTable.of_rows([row for row, _ in runs], ["seconds"], profiles, [petsc.NOTE] * overlap)


def _read_json(text: str) -> RawTable:
    try:
        if not (documents := _documents(text)):
            raise ValueError("it is empty")
        first = documents[0]
        if "results" in first:
            return hyperfine.read({"results": [r for d in documents for r in d["results"]]})
        if "measurements" in first and len(documents) == 1:
            return extrap.read_json(first)
        if "params" in first:
            return extrap.read_lines(documents)
        if any(isinstance(value, dict | list) for value in first.values()):
            raise ValueError("it is neither Extra-P's, nor hyperfine's, nor a list of flat records")
        return RawTable.of_rows(documents)
    except KeyError as error:
        raise PerfkitError(f"its JSON lacks {error}. Correct it, or give a CSV table.") from error
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise PerfkitError(
            f"its JSON cannot be read: {error}. Correct it, or give a CSV table."
        ) from error


def _documents(text: str) -> list[Any]:
    """The objects of a list, or of JSON Lines, or the only one."""
    documents, position, decoder = [], 0, json.JSONDecoder()
    while found := _NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, found.start())
        documents += document if isinstance(document, list) else [document]
    return documents
