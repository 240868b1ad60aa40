"""Which function is named, from profiles that are written by hand or drawn at random."""

import numpy as np
import pandas as pd

from perfkit.analysis.breakdown.functions import call_tree, is_basic, with_frames
from perfkit.analysis.diagnosis.culprits import culprits, trunk_of, unseen_as_now
from perfkit.analysis.diagnosis.excess import Excess
from perfkit.frames import rows

TICK = 0.004
LIBRARIES = {"memcpy": "libc.so.6", "dgemm": "libopenblas.so.0"}
LIBRARIES |= dict.fromkeys(["fftw_execute", "fftw_plan"], "libfftw3.so.3")


def table(profile):
    functions = [path.split() for path in profile]
    libraries = [[LIBRARIES.get(name, "solver") for name in path] for path in functions]
    columns = {"functions": functions, "libraries": libraries, "seconds": list(profile.values())}
    same = {"series": "s", "concurrent": False, "region": "step", "activity": "native"}
    return with_frames(pd.DataFrame(columns | same | {"category": "solve"}))


def stacks(profile):
    return rows(table(profile))


def search(one, four):
    """From the seconds on 1 rank, and per rank on 4."""
    parts = [Excess(s, s.seconds, 0, s.seconds * TICK / 4) for s in stacks(four)]
    parts += [Excess(s, 0, s.seconds / 4, s.seconds * TICK / 16, s.seconds) for s in stacks(one)]
    return culprits(parts, trunk_of(stacks(four)), least=0.01 * sum(four.values()))


def named(one, four):
    return [(c.total.function[0], round(c.total.excess, 2), c.under) for c in search(one, four)]


def test_neither_main_nor_memcpy_is_named():
    one = {"main run pack memcpy": 4, "main run relax dgemm": 16}
    four = {"main run pack memcpy": 4, "main run relax dgemm": 4}
    assert named(one, four) == [("pack", 3, "run")]


def test_a_private_python_module_is_the_developers_own_but_an_extension_is_not():
    assert not is_basic("step", "_solver.py")
    assert is_basic("array_add", "_multiarray_umath.cpython-312-x86_64-linux-gnu.so")


def test_a_set_up_of_many_small_parts_is_named_as_a_whole():
    set_up = {f"main run initialise table_{n}": 0.5 for n in range(8)}
    assert named(set_up | {"main run step": 16}, set_up | {"main run step": 4}) == [
        ("initialise", 3, "run")
    ]


def test_two_large_losses_under_one_caller_are_named_apart():
    losses = {"main step partition": 5, "main step write": 4}
    found = named(losses | {"main other": 20}, losses | {"main other": 5})
    assert [name for name, *_ in found] == ["partition", "write"]


def test_a_helper_with_many_callers_and_the_own_code_of_main():
    one = {f"main phase_{n} {name}": s for n in range(5) for name, s in (("find", 1), ("add", 8))}
    four = {path: seconds / 4 if "add" in path else seconds for path, seconds in one.items()}
    found = named(one | {"main": 2}, four | {"main": 2})
    assert [row[:2] for row in found] == [("find", 3.75), ("main", 1.5)]


def test_code_that_only_takes_the_place_of_other_code_is_no_loss():
    one = {"main step transform serial_fft fftw_execute": 16, "main mesh": 1}
    four = {"main step transform parallel_fft fftw_execute": 4, "main mesh": 1}
    assert named(one, four) == [("mesh", 0.75, "")]


def test_a_loss_is_named_although_a_gain_beside_it_hides_it_from_their_caller():
    one = {"main start tables": 4, "main start plan": 12, "main solve": 16}
    four = {"main start tables": 4, "main solve": 4}
    assert named(one, four) == [("tables", 3, "start")]


def test_a_shared_routine_is_named_with_the_caller_that_its_loss_comes_through():
    """As in Quantum ESPRESSO: only the first transform is slow, and its code differs."""
    first, later = "main run start potential to_grid fft", "main run iterate apply fft"
    one = {f"{first} serial fftw_plan": 4, f"{later} serial": 16, "main run start guess": 8}
    four = {f"{first} parallel along_{axis} fftw_plan": 1 for axis in "wxyz"}
    four |= {f"{later} parallel": 4, "main run start guess": 2}
    [found] = search(one, four)
    assert (found.total.function[0], found.total.excess, found.under) == ("fft", 3, "potential")
    assert found.total.basic_callee() == ("fftw_plan", "libfftw3.so.3")
    assert found.beside == "iterate"


def test_a_workers_loop_does_not_make_the_code_that_it_calls_new():
    one = {"main drive evaluate relax": 8, "main drive evaluate assemble": 8}
    four = {"main drive evaluate relax": 1, "main drive evaluate assemble": 0.5}
    four |= {"main drive serve evaluate relax": 3, "main drive serve evaluate assemble": 1.5}
    [found] = search(one, four)
    assert (found.total.function[0], found.total.seconds, found.total.reference) == ("relax", 4, 2)


def test_a_new_step_that_is_a_small_part_of_its_caller_keeps_its_own_name():
    one = {"main mesh number": 12, "main solve": 16}
    four = {"main mesh number": 3, "main mesh partition": 2, "main solve": 4}
    assert named(one, four) == [("partition", 2, "mesh")]


def test_the_call_tree_shows_no_loss_in_code_that_takes_the_place_of_other_code():
    ideal = table({"main serial_fft": 4, "main mesh": 1})
    now = table({"main parallel_fft pack": 1, "main parallel_fft": 4, "main mesh": 3})
    losses = call_tree(now, ideal).set_index("name")["loss"].round(9).to_dict()
    assert losses == {"step": 3, "main": 3, "parallel_fft": 1, "pack": 0.2, "mesh": 2}


def test_the_call_tree_shows_no_loss_where_workers_reach_the_solver_by_another_path():
    ideal = table({"main drive solve": 4})
    now = table({"main drive solve": 1, "main serve solve": 3})
    assert call_tree(now, ideal)["loss"].tolist() == [0] * 6


def test_a_region_without_samples_at_the_baseline_is_credited_to_the_functions_that_it_has_later():
    def of(profile):
        return rows(table(profile).assign(slowest_seconds=0, variance=0))

    before = of({"main multiply": 1})
    before.append(before[0]._replace(frames=(("(not sampled)", ""),), chain=(), seconds=8))
    shared = unseen_as_now(before, of({"main multiply": 3, "main pack": 1}))
    found = [(stack.chain[-1][0], stack.seconds) for stack in shared]
    assert found == [("multiply", 6), ("pack", 2)]


def test_sampling_noise_is_seldom_a_finding():
    random, alarms = np.random.default_rng(1), 0
    paths = [f"main phase_{n % 5} kernel_{n}" for n in range(30)]
    for _ in range(200):
        shares, ticks = random.dirichlet(np.ones(len(paths))), random.integers(100, 3000)
        one, four = (random.multinomial(ticks, shares) * TICK / ranks for ranks in (1, 4))
        alarms += bool(named(*(dict(zip(paths, own, strict=True)) for own in (one, four))))
    assert alarms <= 2


def test_of_functions_that_only_pass_a_call_on_the_innermost_is_named():
    waits = {f"main {caller} apply relax finish": 1 for caller in ("forward", "backward", "update")}
    parts = [Excess(stack, stack.seconds, 0, 0) for stack in stacks(waits)]
    (found,) = culprits(parts, trunk=set(), least=0.1)
    assert (found.total.function[0], found.total.seconds, found.callers[0][0]) == (
        "finish",
        3,
        "relax",
    )
