"""The examples of the pages on prediction and proposals run."""

import pytest
from manual import blocks, commands
from studies import write_study
from support import perfkit as typed

import perfkit


def test_prediction_from_python(here):
    write_study(here / "runs" / "poisson")
    names = {"perfkit": perfkit}
    exec(blocks("prediction.md", "python")[0], names)
    assert names["fit"].predict(40)["seconds"].item() == pytest.approx(3, rel=0.02)


def test_the_proposal(here):
    (here / "old.csv").write_text(blocks("proposal.md", "csv")[0])
    shown, fitted, table, _ = (typed(*words).stdout for words in commands("proposal.md"))
    assert "On 64 nodes it takes 645 s" in shown
    assert "400 runs on 128 nodes would cost" in fitted and "node-hours" in fitted
    assert table.startswith(r"\begin{tabular}")
    assert "predicted" in (here / "scaling.html").read_text()
