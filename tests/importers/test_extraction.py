import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import execute

from perfkit.errors import PerfkitError
from perfkit.importers.extraction import figure, mapped, number, select

OUTPUT = b"step time 1.5\nother\nstep time 2.5D+00\nstep time 0:01:00\n"


@pytest.mark.parametrize(("match", "expected"), [("first", 1.5), ("last", 60), ("sum", 64)])
def test_match_settles_several_values(match, expected):
    assert figure(r"time (\S+)", OUTPUT, match) == expected


def test_without_match_all_values_must_agree():
    assert figure(r"time (\S+)", b"time 2\ntime 2\n") == 2
    assert figure(r"time (\S+)", b"nothing") is None
    with pytest.raises(PerfkitError, match=r"both 1\.5 and 2\.5"):
        figure(r"time (\S+)", OUTPUT)
    with pytest.raises(PerfkitError, match="found 'time'"):
        figure(r"step (\S+)", OUTPUT, "first")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-3", 0.001), ("1-02:00:30", 93630), ("2h 9m", 7740), ("1m 3.5s", 63.5)],
        *[("1d2", 100), ("250 ms", 0.25), ("nan", None), ("-1", None), ("1,5", None), ("", None)],
    ],
)
def test_numbers_and_durations(text, value):
    assert number(text) == value


@given(
    pieces=st.lists(
        st.sampled_from(["time ", "12", " s", "\n", "x" * 400, " ", "total"]), max_size=30
    ),
    pattern=st.sampled_from(
        [
            r"time (\d+)",
            r"^\s*time (\d+)",
            r"(\d+) s\s*total",
            r"(?i)TIME (\d+)$",
            r"(\w+)time ",
            "time|total",
        ]
    ),
)
def test_skipping_ahead_finds_what_a_plain_search_does(pieces, pattern):
    text = "".join(pieces).encode()
    plain = [found.span() for found in re.finditer(pattern.encode(), text, re.MULTILINE)]
    for match, expected in [(None, plain), ("first", plain[:1]), ("last", plain[-1:])]:
        assert [found.span() for found in select(pattern, text, match)] == expected


def test_a_file_is_searched_from_an_offset(tmp_path):
    (tmp_path / "out").write_bytes(OUTPUT)
    assert figure(r"time (\S+)", mapped(tmp_path / "out"), "first", start=14) == 2.5
    (tmp_path / "empty").touch()
    assert figure(r"time (\S+)", mapped(tmp_path / "empty"), "last", start=14) is None


def test_it_is_quick_to_import():
    script = "import sys, perfkit.importers.extraction; print({'pandas', 'numpy'} & {*sys.modules})"
    assert execute(sys.executable, "-c", script).stdout.strip() == "set()"
