"""The examples of the page on importing run."""

import pandas as pd
import pytest
from click.testing import CliRunner
from manual import blocks, commands
from studies import write_study

import perfkit
from perfkit.cli import main


def test_reading_and_exporting(here):
    (here / "timings.csv").write_text(blocks("importing.md", "csv")[0])
    rows = [(s, p, ms + p, 9e3) for s, ms in (("cg", 2e3), ("gmres", 5e3)) for p in (1, 2, 4, 8)]
    table = pd.DataFrame(rows, columns=["Solver", "Ranks", "Solve (ms)", "Total (ms)"])
    table.to_excel(here / "results.xlsx", index=False, engine="openpyxl")
    write_study(here / "runs" / "poisson", repeat=1)
    (here / "heat.toml").write_text(blocks("importing.md", "toml")[0])
    (here / "logs").mkdir()
    for ranks in (1, 2):
        lines = f"Heat solver v1\nRunning on {ranks} ranks\ntimer halo 1\nElapsed: {9 / ranks}\n"
        (here / "logs" / f"np{ranks}.log").write_text(lines)

    done = [CliRunner().invoke(main, words) for words in commands("importing.md")]
    assert [result.exit_code for result in done] == [0] * 6
    shown, fitted, by_patterns, by_file, points, extrap = (result.stdout for result in done)
    assert "On 4 ranks it takes 33.9 s" in shown
    assert "weak scaling" in fitted and "512" in fitted
    assert all("On 2 ranks it takes 4.5" in text for text in (by_patterns, by_file))
    regions = perfkit.load("logs", programs="heat.toml").regions
    assert regions.query("region == 'halo'")["self_mean"].tolist() == [1, 1]
    for name, text in (("points.csv", points), ("input.txt", extrap)):
        (here / name).write_text(text)
        assert perfkit.load(name).scaling()["seconds"].tolist() == [42, 22, 12, 7]

    study = perfkit.load("results.xlsx", time_column="Solve (ms)", where={"solver": "cg"})
    assert study.runs["seconds"].tolist() == pytest.approx([2.001, 2.002, 2.004, 2.008])
