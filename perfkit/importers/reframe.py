"""ReFrame's performance logs: a line per figure before version 4, and a table since."""

import csv
import io
import re
from collections.abc import Iterator

from perfkit.errors import PerfkitError
from perfkit.importers.tables.headings import scale_unit
from perfkit.importers.tables.table import RawTable

_LINE = re.compile(r"^[^|\n]*\|reframe \d[^|\n]*\|", re.MULTILINE)
_TEST = re.compile(r"(.+?)(?: /\w+)? (?:on |@)([^\s+]+)(?: using |\+)(\S+)")
_HEADER = re.compile(r"[^\n]*\bjob_completion_time\b[^\n]*_value\b")
_KEPT = ("system", "partition", "environ", "num_tasks", "num_cpus_per_task", "num_tasks_per_node")
_RESULTS = ("name", "metric", "value", "unit", "result", "jobid")


def is_perflog(text: str) -> bool:
    return bool(_HEADER.match(text[:20_000]) or _LINE.search(text[:2000]))


def read(text: str) -> RawTable:
    rows = list(_table_rows(text) if _HEADER.match(text[:20_000]) else _line_rows(text))
    return RawTable.of_rows(rows, _RESULTS)


def _line_rows(text: str) -> Iterator[dict[str, str]]:
    """As in `DATE|reframe 3.2|TEST on SYSTEM using ENV|jobid=1|wall=2.5|ref=0 (…)|s`."""
    for line in filter(_LINE.match, text.splitlines()):
        test, *fields = line.split("|")[2:]
        reference = next((at for at, field in enumerate(fields) if field.startswith("ref=")), 0)
        figure = max((at for at in range(reference) if "=" in fields[at]), default=None)
        if figure is None:
            raise PerfkitError(f"this line of ReFrame's lacks NAME=VALUE|ref=…: {line:.100}")
        metric, _, value = fields.pop(figure).partition("=")
        named = _TEST.fullmatch(test)
        row = _test(named[1] if named else test)
        row |= {"system": named[2], "environ": named[3]} if named else {}
        pairs = (pair.partition("=") for field in fields for pair in field.split(","))
        row |= {
            key: given for key, _, given in pairs if given and (scale_unit(key) or key == "jobid")
        }
        unit = next((field for field in fields[figure:] if "=" not in field), "")
        yield row | {"metric": metric, "value": value, "unit": unit}


def _table_rows(text: str) -> Iterator[dict[str, str]]:
    separator = "|" if "|" in text.partition("\n")[0] else ","
    for cells in csv.DictReader(io.StringIO(text), delimiter=separator, restval=""):
        name = next(filter(None, map(cells.get, ("display_name", "info", "name"))), "")
        row = _test(named[1] if (named := _TEST.fullmatch(name)) else name)
        kept = (*_KEPT, "result", "jobid")
        row |= {key: cells[key] for key in kept if cells.get(key) not in (None, "", "null", "None")}
        for key in (key for key in cells if key and key.endswith("_value")):
            stem = key.removesuffix("_value")
            metric = cells.get(f"{stem}_var") or stem
            yield row | {
                "metric": metric,
                "value": cells[key],
                "unit": cells.get(f"{stem}_unit", ""),
            }


def _test(name: str) -> dict[str, str]:
    """A test's name and parameters, from `Heat %size=100 %nodes=2`."""
    test, *parameters = name.split(" %")
    return {
        "name": test,
        **{key: value for key, _, value in (p.partition("=") for p in parameters)},
    }
