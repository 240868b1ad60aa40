"""Formulas, as in `round(100*ranks**(1/3))` or `1 if ranks > 4 else 0`. They run no other code."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, NameNotDefined, SimpleEval

from perfkit.errors import PerfkitError, unknown

LONGEST = 200  # characters
LARGEST = 1e18

FUNCTIONS: dict[str, Callable[..., float]] = {
    **{function.__name__: function for function in (abs, int, max, min)},
    "round": lambda number, digits=0: round(number, max(-20, digits)),
    **{name: getattr(math, name) for name in ("cbrt", "ceil", "floor", "log", "log2", "sqrt")},
}
OPERATORS: dict[Any, Callable[..., float]] = {
    **{kind: DEFAULT_OPERATORS[kind] for kind in (ast.Add, ast.Sub, ast.Mult, ast.Div)},
    **{kind: DEFAULT_OPERATORS[kind] for kind in (ast.FloorDiv, ast.Mod, ast.USub, ast.UAdd)},
    ast.Pow: math.pow,
}
CONDITIONS: dict[Any, Callable[..., bool]] = {
    kind: DEFAULT_OPERATORS[kind]
    for kind in (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Not)
}
_TEXT_OR_CARET = re.compile(r"""("[^"]*"|'[^']*')|\^""")


def _whole(number: Any) -> Any:
    """64**(1/3) is 3.9999999999999996, which int() and floor() would make 3."""
    if not isinstance(number, int | float):
        raise TypeError(f"{number!r} is not a number")
    if not abs(number) <= LARGEST:
        raise OverflowError(f"it passes {LARGEST:g}")
    return round(number) if math.isclose(number, round(number), rel_tol=1e-14) else number


def _checked(functions: Mapping[Any, Callable[..., float]]) -> dict[Any, Callable[..., float]]:
    def check(function: Callable[..., float]) -> Callable[..., float]:
        return lambda *numbers: _whole(function(*map(_whole, numbers)))

    return {key: check(function) for key, function in functions.items()}


class Formula:
    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > LONGEST:
            raise PerfkitError(f"The formula {text[:30]!r}... is over {LONGEST} characters long.")
        try:
            python = _TEXT_OR_CARET.sub(lambda match: match[1] or "**", text)
            self.tree = ast.parse(python.strip(), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise self._refusal("is not well formed") from error
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.names = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}
        self.has_words = any(isinstance(n, ast.IfExp | ast.BoolOp | ast.Compare) for n in nodes)

    def __str__(self) -> str:
        text = ast.unparse(self.tree)
        return text if self.has_words else text.replace(" ", "")

    def value(self, known: Mapping[str, Any]) -> int | float | str:
        """A result that is whole, to rounding, is an integer."""
        evaluator = SimpleEval(_checked(OPERATORS) | CONDITIONS, _checked(FUNCTIONS), dict(known))
        try:
            found = evaluator.eval(self.text, previously_parsed=self.tree)
            result: int | float | str = found if isinstance(found, str | bool) else _whole(found)
        except NameNotDefined as error:
            refusal = unknown(f"name in {self.text!r}:", error.name, known)
            raise PerfkitError(f"{refusal} Text goes in quotes.") from None
        except InvalidExpression:
            raise self._refusal("is not arithmetic") from None
        except (ArithmeticError, TypeError, ValueError) as error:
            raise self._refusal(f"has no value at {known['ranks']} ranks ({error})") from error
        return result

    def _refusal(self, cause: str) -> PerfkitError:
        return PerfkitError(
            f"The formula {self.text!r} {cause}. Use numbers, ranks, nodes, threads, other "
            f"parameters, + - * / // % **, {', '.join(FUNCTIONS)}, and conditions as in "
            "\"'-parallel' if ranks > 1 else ''\". To pass it as text, put it in quotes."
        )
