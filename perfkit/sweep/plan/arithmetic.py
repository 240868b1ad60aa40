"""Arithmetic on parameters, as in `round(100*ranks**(1/3))`. It never runs other code."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from perfkit.errors import PerfkitError, unknown

LONGEST = 200  # characters
LARGEST = 1e18

FUNCTIONS: dict[str, Callable[..., float]] = {
    **{function.__name__: function for function in (abs, int, max, min, round)},
    **{name: getattr(math, name) for name in ("cbrt", "ceil", "floor", "log", "log2", "sqrt")},
}
OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Formula:
    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > LONGEST:
            raise PerfkitError(f"The formula {text[:30]!r}... is over {LONGEST} characters long.")
        try:
            self.tree = ast.parse(text.replace("^", "**").strip(), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise self._refusal("is not well formed") from error
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.names = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}

    def __str__(self) -> str:
        return ast.unparse(self.tree).replace(" ", "")

    def value(self, known: Mapping[str, Any]) -> int | float:
        """A result that is whole, to rounding, is an integer."""
        try:
            return self._value(self.tree, known)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise self._refusal(f"has no value at {known['ranks']} ranks ({error})") from error

    def _value(self, node: ast.expr, known: Mapping[str, Any]) -> float:
        match node:
            case ast.Constant(value=int() | float() as constant):
                result = constant
            case ast.Name(id=name):
                if name not in known:
                    raise unknown(f"name in {self.text!r}:", name, known)
                result = known[name]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                result = OPERATORS[type(op)](self._value(operand, known))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                result = OPERATORS[type(op)](self._value(left, known), self._value(right, known))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
                values = [self._value(argument, known) for argument in args]
                if name == "round" and any(abs(digits) > 20 for digits in values[1:]):
                    raise OverflowError("too many digits")
                result = FUNCTIONS[name](*values)
            case _:
                raise self._refusal(f"holds {ast.unparse(node)!r}, which is not arithmetic")
        if not isinstance(result, int | float):
            raise TypeError(f"{result!r} is not a number")
        if not abs(result) <= LARGEST:
            raise OverflowError(f"it passes {LARGEST:g}")
        # 64**(1/3) is 3.9999999999999996, which int() and floor() would make 3.
        return round(result) if math.isclose(result, round(result), rel_tol=1e-14) else result

    def _refusal(self, cause: str) -> PerfkitError:
        return PerfkitError(
            f"The formula {self.text!r} {cause}. Use numbers, ranks, nodes, threads, other "
            f"parameters, + - * / // % ** and {', '.join(FUNCTIONS)}; or put text in quotes."
        )
