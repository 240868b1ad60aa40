from dataclasses import replace

import pytest

from perfkit import PerfkitError
from perfkit.emulation.machine import SHIPPED, find_machine

SMALLEST = "cores_per_node = 8\n[inside]\nlatency_us = 0.5\ngigabytes_per_second = 10\n"


def read(folder, text):
    (folder / "mine.toml").write_text(text, encoding="utf-8")
    return find_machine(str(folder / "mine.toml"))


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_machines_are_written_as_they_are_read(tmp_path, name):
    machine = find_machine(name)
    assert machine.between and read(tmp_path, machine.as_toml()) == replace(machine, name="mine")


def test_spelling_does_not_matter(tmp_path):
    typed = "\ufeff" + SMALLEST.upper().replace("_", "-").replace("8", "8.0")
    assert read(tmp_path, typed) == read(tmp_path, SMALLEST)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cores_per_node", "core_per_node", "Did you mean 'cores_per_node'"),
        ("8", "2.5", "a whole number"),
        ("8", "true", "a whole number"),
        ("0.5", '"0.5 us"', "without quotes"),
        ("0.5", "nan", "latency_us cannot be nan"),
        ("10", "10e9", "gigabytes_per_second cannot be"),
        ("latency_us = 0.5", "", r"\[inside\] lacks latency_us"),
        ("[inside]", "between = 1\n[inside]", "Give a table"),
        ("0.5", "0,5", "not TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(PerfkitError, match=message):
        read(tmp_path, SMALLEST.replace(old, new))


def test_several_nodes_need_a_network(tmp_path):
    with pytest.raises(PerfkitError, match="describes no network"):
        read(tmp_path, SMALLEST).per_node(9)


def test_memory_slows_work_once_the_cores_saturate_it(tmp_path):
    machine = read(tmp_path, "memory_slowdown = 4\ncore_speed = 2\n" + SMALLEST)
    assert [machine.work_scale(cores, 1) for cores in (1, 2, 4, 8)] == [0.5, 0.5, 1, 2]
    assert machine.work_scale(8, recorded_cores=8) == 0.5
