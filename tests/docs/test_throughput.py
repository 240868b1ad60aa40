"""The examples of the page on throughput run, and print what it shows."""

import re
import tarfile

import pytest
from manual import blocks, commands
from support import SHARED_DATA
from support import perfkit as typed


def shown(page, block):
    return [line for line in blocks(page, "console")[block].splitlines()[1:] if line != "..."]


@pytest.mark.slow
def test_two_instances(here):
    def without_figures(lines):
        return [re.sub(r"[ \d.,]+", " ", line) for line in lines]

    printed = typed(*commands("throughput.md")[0]).stdout.strip().splitlines()
    assert without_figures(printed[:3]) == without_figures(shown("throughput.md", 0))


def test_a_clusters_instances(here):
    for part in ("train", "validation"):
        (here / "cosmo" / part).mkdir(parents=True)
        (here / "cosmo" / part / "0.tfrecord").touch()
    words = [word.replace("/scratch", str(here)) for word in commands("throughput.md")[1]]
    assert re.findall(r"--nodes=(\d+)", typed(*words, "--dry-run").stdout) == ["64"] * 4


def test_fugakus_score(here):
    if not (archive := SHARED_DATA / "mlperf" / "fugaku_weak.tar.xz").exists():
        pytest.skip("needs Fugaku's logs")
    with tarfile.open(archive) as logs:
        logs.extractall("weak", filter="data")
    (here / "weak/fugaku_weak").rename("weak/cosmoflow")
    printed = typed(*commands("throughput.md")[2]).stdout.splitlines()
    assert set(shown("throughput.md", 2)) <= set(printed)


def test_placement(here):
    printed = typed(*commands("throughput.md")[3]).stdout.splitlines()
    assert printed == shown("throughput.md", 3)
    assert len(list(here.glob("ranks/job*/instance*.vcoord"))) == 648
