"""How the study was made, and what went wrong in it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import card, facts, group
from perfkit.units import plural

MOST_FAILURES, MOST_WARNINGS, MOST_COMMANDS = 12, 30, 6


def byline(findings: Findings) -> str:
    """The study in one line."""
    statuses = findings.study.runs["status"].value_counts()
    made = findings.source.sweeps[-1].get("provenance", {}) if findings.source.sweeps else {}
    parts = [
        plural(statuses.get("ok", 0), "runs"),
        f"{statuses['failed']:,} failed" if "failed" in statuses else None,
        made.get("host"),
        made.get("cpu"),
        str(made.get("date") or "")[:10],
    ]
    return " · ".join(_spelt(part) for part in parts if part)


def provenance(findings: Findings, view: View) -> Iterator[Content]:
    by_command: dict[str, list[dict[str, Any]]] = {}  # one study file can hold several sweeps
    for sweep in findings.source.sweeps:
        command = _spelt(sweep.get("provenance", {}).get("command_line", ""))
        by_command.setdefault(command, []).append(sweep)
    cards = []
    for count, (command, sweeps) in list(enumerate(by_command.items(), 1))[-MOST_COMMANDS:]:
        made = sweeps[-1].get("provenance", {}) | {"command_line": None}
        plans = (facts(_pairs(sweep.get("plan", {}))) for sweep in sweeps)
        content = [
            element("pre.command", command) if command else None,
            facts(_pairs(made)),
            element("details", element("summary", "Plan"), plans),
        ]
        which = f": command {count} of {len(by_command)}" if len(by_command) > 1 else ""
        cards.append(card(f"To repeat this study{which}", content))
    yield group("", cards)


def failures(findings: Findings, view: View) -> Iterator[Content]:
    source = findings.source
    failed = source.runs["run"][source.runs["status"] == "failed"]
    for run in source.only(failed.tail(MOST_FAILURES)).records:
        output = source.last_output(run.run)
        yield card(
            f"Run {run.run} failed: {run.series}, {plural(run.ranks, source.unit)}",
            [element("p.cause", run.cause), element("pre", _plain(output)) if output else None],
        )
    if len(failed) > MOST_FAILURES:
        earlier = plural(len(failed) - MOST_FAILURES, "earlier runs")
        logs = " The study's output folder has their logs." if source.sweeps else ""
        yield element("p.note", f"{earlier} failed too.{logs}")

    if doubted := findings.doubts:
        left = len(doubted) - MOST_WARNINGS
        lines = (element("p", line) for line in doubted[:MOST_WARNINGS])
        yield card("Warnings", lines, caption=f"And {left:,} more." if left > 0 else "")


def _pairs(record: Mapping[str, Any]) -> dict[str, str]:
    filled = {name: value for name, value in record.items() if value not in (None, "", [], {})}
    return {name.replace("_", " "): _spelt(value) for name, value in filled.items()}


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_spelt(item)}" for name, item in value.items())
    if isinstance(value, list):
        return " ".join(map(_spelt, value))
    return value if isinstance(value, str) else json.dumps(value)


def _plain(output: str) -> str:
    """Without a terminal's colour codes."""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", output)
