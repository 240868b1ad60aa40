"""Commands on a user's own table."""

import json

import pytest
from click.testing import CliRunner

from perfkit.cli import main


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def table(tmp_path):
    rows = [f"{case};{nodes};{8 + nodes},5" for case in "ab" for nodes in (1, 2, 4)]
    (tmp_path / "a.csv").write_text("\n".join(["case;Nodes;Dauer", *rows]))
    return tmp_path / "a.csv", "--time-column", "dauer", "--time-unit", "min", "--weak"


def test_an_export_keeps_what_the_options_said(table, tmp_path):
    (tmp_path / "b.csv").write_text(run("show", *table, "--where", "case=b", "--csv"))
    shown = json.loads(run("show", tmp_path / "b.csv", "--json"))
    assert shown["unit"] == "nodes"
    assert [(p["kind"], p["seconds"]) for p in shown["points"]] == [
        ("weak", seconds) for seconds in (570, 630, 750)
    ]


def test_a_table_without_regions_gives_a_report(table, tmp_path):
    run("report", *table, "-o", tmp_path / "report.html")
    assert "case=b" in (tmp_path / "report.html").read_text()
