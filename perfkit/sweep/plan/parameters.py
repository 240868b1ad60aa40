"""The values of `--set`, and the placeholders that they fill."""

import re
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.arithmetic import FUNCTIONS, Formula

SCALE = ("ranks", "nodes", "threads")
_PLACEHOLDER = re.compile(r"(?<!\$)(?:\{\{(\w+)\}\}|\{(\w+)\})")
_VALUE = re.compile(r"""(?:"[^"]*"|'[^']*'|\((?:[^()]|\([^()]*\))*\)|[^,])+""")

Value = str | int | float | bool


def split_setting(setting: str) -> tuple[str, list[str]]:
    """`n=100,max(2,ranks)` has two values: commas in brackets or quotes do not separate."""
    name, _, text = setting.partition("=")
    values = [value.strip() for value in _VALUE.findall(text) if value.strip()]
    if not values:
        raise PerfkitError(f"--set {setting} gives no value. Write it as in --set n=100,200.")
    return name.strip(), values


def interpret(value: Value, name: str, declared: Iterable[str]) -> Value | Formula:
    """A formula, if the text is arithmetic; otherwise the value as it was typed."""
    if not isinstance(value, str):
        return value
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return value[1:-1]
    known = {*SCALE, *declared} - {name}
    bare = _PLACEHOLDER.sub(lambda match: match[2] or match[0], value)
    words = set(re.findall(r"(?<![\w.])[A-Za-z_]\w*(?![\w.])", bare))
    if re.search(r"\w\(|[\w)] ?\*+ ?[\w(]", bare):
        return Formula(bare)
    if words & known and words <= known | set(FUNCTIONS) and re.fullmatch(r"[-+/%^()\w. ]+", bare):
        return Formula(bare)
    return value


def evaluate(chosen: Mapping[str, Value | Formula], scale: Mapping[str, int]) -> dict[str, Value]:
    """Each parameter's value at one point. Text may hold placeholders too."""
    needs = {name: depends_on(value) & set(chosen) for name, value in chosen.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = " and ".join(dict.fromkeys(error.args[1]))
        raise PerfkitError(f"The value of {cycle} depends on itself. Give it a number.") from None
    values: dict[str, Value] = dict(scale)
    for name in order:
        value = chosen[name]
        if isinstance(value, Formula):
            values[name] = value.value({key: typed(item) for key, item in values.items()})
        else:
            values[name] = fill(value, values) if isinstance(value, str) else value
    return {name: values[name] for name in chosen}


def depends_on(value: Value | Formula) -> set[str]:
    return value.names if isinstance(value, Formula) else placeholders(str(value))


def typed(value: Value) -> Value:
    """A number where the text spells one."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", value):
        return int(value) if value.lstrip("+-").isdecimal() else float(value)
    return value


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def placeholders(text: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(text) if match[2]}


def fill(text: str, values: Mapping[str, Value]) -> str:
    """Fill `{name}`, and turn `{{name}}` into `{name}`. Other braces and `${name}` stay."""

    def replacement(match: re.Match[str]) -> str:
        if match[1] in values:
            return f"{{{match[1]}}}"
        return as_text(values[match[2]]) if match[2] in values else match[0]

    return _PLACEHOLDER.sub(replacement, text)
