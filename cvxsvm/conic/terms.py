"""CVXPY expressions that carry their mathematical notation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from .._utils.arrays import Array


class Term(NamedTuple):
    """``factor`` times ``expression``, which ``text`` denotes. A number has no text."""

    factor: float
    expression: Any = 1.0
    text: str = ""

    def multiply_by(self, factor: float) -> "Term":
        return self._replace(factor=self.factor * factor)


def build_sum(terms: Sequence[Term]) -> cp.Expression:
    """Return the sum as a balanced tree, since a chain of additions takes quadratic time."""
    if len(terms) > 1:
        return build_sum(terms[: len(terms) // 2]) + build_sum(terms[len(terms) // 2 :])
    factor, expression, text = terms[0] if terms else Term(0.0)
    return (expression if factor == 1 else factor * expression) if text else cp.Constant(factor)


def format_sum(terms: Sequence[Term]) -> str:
    parts = []
    for factor, _, text in terms:
        magnitude = {0.5: "½", 1: "" if text else "1"}.get(abs(factor), f"{abs(factor):g}")
        parts.append(f"{'−' if factor < 0 else '+'} {magnitude} {text}".replace("  ", " ").strip())
    total = " ".join(parts).removeprefix("+ ") or "0"
    return "−" + total[2:] if total.startswith("−") else total


class Legend:
    """The symbols of a printed program, with their definitions."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._constant_count = 0

    def define_symbol(self, symbol: str, shape: tuple[int, ...], description: str) -> None:
        size = f" ({' × '.join(map(str, shape))})" if shape else ""
        self.lines.append(f"{symbol}{size}: {description}")

    def define_constant(self, letter: str, shape: tuple[int, ...], description: str) -> str:
        self._constant_count += 1
        self.define_symbol(symbol := f"{letter}{self._constant_count}", shape, description)
        return symbol

    def create_vector_terms(self, letter: str, values: Array, description: str) -> list[Term]:
        """Return no term for zeros, a number for equal ``values``, and otherwise a new symbol."""
        if np.ptp(values) == 0:
            return [Term(values[0])] if values[0] else []
        symbol = self.define_constant(letter, values.shape, description)
        return [Term(1.0, cp.Constant(values, name=symbol), symbol)]
