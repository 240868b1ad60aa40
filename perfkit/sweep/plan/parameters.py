"""The values of `--set`, and the placeholders that they fill."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.arithmetic import FUNCTIONS, Formula

SCALE = ("ranks", "nodes", "threads")
_PLACEHOLDER = re.compile(r"(?<!\$)(?:\{\{(\w+)\}\}|\{(\w+)\})")
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.])")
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
    """A formula, if the text looks like one, well formed or not; otherwise the value as typed."""
    if not isinstance(value, str):
        return value
    if _QUOTED.fullmatch(value):
        return value[1:-1]
    if value in ("threads", "nodes"):
        raise PerfkitError(
            f"{name}={value} may mean the count or the word. Write {name}={{{value}}} for the "
            f"count, or \"{name}='{value}'\" for the word."
        )
    known = {*SCALE, *declared} - {name}
    formula = re.sub(f"{_QUOTED.pattern}|{_PLACEHOLDER.pattern}", lambda m: m[2] or m[0], value)
    code = _QUOTED.sub("0", formula)
    words = set(_NAME.findall(code))
    named = {word for word in words - placeholders(value) if _is_like(word, known)}
    arithmetic = re.fullmatch(r"[-+*/%^()\w. ]+", code)
    signs = (
        re.search(r"\w\(|[\w)] ?\*+ ?[\w(]", code),
        "if" in words and (named or "else" in words),
        named and re.search(r"[<>]|[=!]=", code),
        named and arithmetic and re.match(r"[\w(].*([+/%^]| - )", code),
        arithmetic and words & known and words <= known | set(FUNCTIONS),
    )
    return Formula(formula) if any(signs) else value


def _is_like(word: str, known: set[str]) -> bool:
    return word in known or bool(get_close_matches(word.lower(), SCALE, cutoff=0.8))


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
            value = value.value({key: typed(item) for key, item in values.items()})
        values[name] = fill(value, values) if isinstance(value, str) else value
    return {name: values[name] for name in chosen}


def depends_on(value: Value | Formula) -> set[str]:
    return placeholders(str(value)) | (value.names if isinstance(value, Formula) else set())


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
