import csv
import json
import tarfile

import pytest
from click.testing import CliRunner
from support import SHARED_DATA

import perfkit
from perfkit import mllog
from perfkit.cli import main
from perfkit.ensemble.rates import as_they_finish


def write_log(path, minutes, error=0.12, start=0, **more):
    events = {"submission_benchmark": "cosmoflow", "number_of_nodes": 4, **more}
    lines = [mllog.line(key, value) for key, value in events.items()]
    lines += [mllog.line("run_start", time_ms=start * 60_000), mllog.line("eval_error", error)]
    if minutes:
        lines.append(mllog.line("run_stop", time_ms=(start + minutes) * 60_000, status="success"))
    path.write_text("\n".join(lines))


@pytest.fixture
def ten(tmp_path_factory):
    """Runs of 11 to 20 minutes, in a folder whose name says nothing."""
    folder = tmp_path_factory.mktemp("logs")
    for number in range(1, 11):
        write_log(folder / f"result_{number}.txt", 10 + number, seed=number)
    return folder


def score(folder, *options, status=0):
    result = CliRunner().invoke(main, ["score", str(folder), "--json", *options])
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else json.loads(result.stdout)


def reasons(result):
    return {entry["file"]: entry["reason"] for entry in result["dropped"]}


def test_a_report_leads_with_the_score_and_says_why_runs_were_dropped(ten, tmp_path):
    CliRunner().invoke(main, ["report", str(ten), "-o", str(tmp_path / "a.html")])
    text = (tmp_path / "a.html").read_text().partition('class="key-figures"')[2]
    assert text.startswith("><div><b>15.50</b><small>minutes to train")
    assert ">the fastest run</td>" in text


def test_strong_drops_the_extremes_and_allows_one_failure(ten):
    assert score(ten)["minutes"] == 15.5
    write_log(ten / "result_1.txt", 1, error=0.12438)
    result = score(ten)
    assert (result["minutes"], result["models"]) == (16.5, 8)
    assert "0.12438" in reasons(result)["result_1.txt"]
    assert reasons(result)["result_2.txt"] == "the fastest run"
    (ten / "result_5.txt").write_text("")
    assert score(ten, status=1)["minutes"] is None


def test_weak_prunes_and_is_a_source(ten):
    write_log(ten / "result_11.txt", 19, seed=3)
    write_log(ten / "result_12.txt", 60, seed=12)
    write_log(ten / "result_13.txt", None, start=-5)
    write_log(ten / "result_14.txt", 2, error=0)
    write_log(ten / "result_15.txt", 20, start=1)
    result = score(ten)
    assert (result["models"], result["minutes"]) == (11, 21)
    said = ["result_3.txt finished first", "39.00 minutes after", "unfinished", "not converge"]
    assert all(part in why for part, why in zip(said, reasons(result).values(), strict=True))

    study = perfkit.load(ten)
    instances = study.table("instances")
    assert instances["instance"][~instances["counted"]].tolist() == [11, 12, 13, 14]
    assert study.throughput()[["models", "minutes"]].values.tolist() == [[11, 21]]
    assert list(study.instances()["late"]).count(True) == 1
    assert as_they_finish(instances[instances["counted"]])["minutes"].iloc[0] == 11
    assert study.scaling()["seconds"].tolist() == [21 * 60]


def test_weak_keeps_ten_runs_at_least(ten):
    write_log(ten / "result_10.txt", 500)
    assert score(ten, "--weak")["models_per_minute"] == 10 / 500
    write_log(ten / "result_10.txt", None)
    assert score(ten, "--weak", status=1)["models_per_minute"] is None


@pytest.mark.parametrize("rules", ["--weak", "--strong"])
def test_synthetic_data_earns_no_score(ten, rules):
    for path in ten.iterdir():
        write_log(path, 5, **{mllog.SYNTHETIC: True})
    result = score(ten, rules, status=1)
    assert result["models"] == 0 and all("synthetic" in why for why in reasons(result).values())
    assert set(perfkit.load(ten, weak=rules == "--weak").runs["status"]) == {"failed"}


def test_bad_folders(ten, tmp_path):
    assert "no MLLOG" in score(tmp_path, status=2)
    assert "not a folder" in score(ten / "result_1.txt", status=2)
    write_log(ten / "result_1.txt", 5, number_of_nodes=8)
    assert "differ in number_of_nodes" in score(ten, status=2)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the MLPerf HPC v1.0 logs")
def test_real_results(tmp_path_factory):
    with (SHARED_DATA / "mlperf" / "expected_scores.csv").open() as file:
        expected = [r for r in csv.DictReader(file) if r["selection"].startswith(("best", "drop"))]
    assert len(expected) == 6
    for row in expected:
        folder = tmp_path_factory.mktemp("logs")
        with tarfile.open(SHARED_DATA / "mlperf" / f"{row['set']}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        result = score(folder)
        assert (result["kind"], result["models"]) == (row["metric"], int(row["logs_scored"]))
        assert result["minutes"] == pytest.approx(float(row["minutes"]), abs=1e-6)


def test_a_weak_score_is_also_given_with_every_submitted_run(ten):
    assert score(ten, "--weak")["as_submitted"] is None
    write_log(ten / "result_11.txt", 44, seed=11)
    result = score(ten)
    assert (result["models"], result["minutes"]) == (10, 20)
    assert result["as_submitted"] == {"models": 11, "minutes": 44, "models_per_minute": 0.25}
    (ten / "pruned_results").mkdir()
    (ten / "result_11.txt").rename(ten / "pruned_results" / "result_11.txt")
    assert score(ten)["as_submitted"] is None
