"""The margins of a loss that is a sum of K pieces."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils.algebra import multiply_elementwise
from .._utils.arrays import Array, Value
from .._utils.text import format_values
from ..rounding.ball import ROUNDOFF
from .base import OperatorFormula
from .margins import MarginOperator, parenthesize_sum


@dataclass(frozen=True, eq=False, kw_only=True)
class StackedMargin(MarginOperator):
    """m_k = σ_k y f, for labels y = ±1. The residual of piece k is σ_k (−y f − t_k)."""

    signs: Array  # σ, (K, 1)
    knots: Array  # t, (K, 1)

    @classmethod
    def from_data(cls, labels: Array, signs: Array, knots: Array) -> tuple[Self, Array]:
        """Return the operator and its target."""
        operator = cls(signs * labels, signs=signs, knots=knots)
        return operator, np.repeat(-signs * knots, len(labels), axis=1)

    @property
    def is_two_sided(self) -> bool:  # type: ignore[override]
        return not (self.signs > 0).all() or bool(self.knots.min() >= 0)  # or w = 0 has no loss

    def compute_margins(self, scores: Value) -> Value:
        return multiply_elementwise(self.y, scores[None, :])

    def compute_coefficients(self, alpha: Value) -> Value:
        return multiply_elementwise(self.y, alpha).sum(axis=0)

    def bound_target_error(self, target: Array) -> Value:
        return ROUNDOFF * abs(self.knots)  # each is a rounded rational

    def summarize_samples(self, margins: Array, target: Array, slack: Array) -> tuple[Array, Array]:
        return self.signs[0] * margins[0], slack.max(axis=0)

    def format_margins(self, score: str, target: Array) -> OperatorFormula:
        return self._format_pieces(
            f"σ_k y_i {parenthesize_sum(score)} ≥ σ_k t_k −", "α_i y_i", "t_k", -self.knots
        )

    def _format_pieces(
        self, constraint: str, coefficient: str, target: str, knots: Array
    ) -> OperatorFormula:
        return OperatorFormula(
            constraints=(constraint,),
            coefficient=coefficient,
            target_term=f"Σ_i Σ_k σ_k {target} α_{{ik}}",
            slacks=("ξ_{ik}",),
            duals=("α_{ik}",),
            summation="Σ_i Σ_k",
            definitions=(f"σ = {format_values(self.signs)},  t = {format_values(knots)}",),
            dual_definitions=("α_i = Σ_k σ_k α_{ik}",),
        )


class StackedRegressionMargin(StackedMargin):
    """m_k = σ_k f. The residual of piece k is σ_k (y − f − t_k), for target values y."""

    is_two_sided = True

    @classmethod
    def from_data(cls, values: Array, signs: Array, knots: Array) -> tuple[Self, Array]:
        return cls(signs * np.ones_like(values), signs=signs, knots=knots), signs * (values - knots)

    def bound_target_error(self, target: Array) -> Value:
        return ROUNDOFF * (abs(self.knots) + abs(target) * (self.knots != 0))

    def summarize_samples(self, margins: Array, target: Array, slack: Array) -> tuple[Array, Array]:
        return (margins - target).min(axis=0), slack.max(axis=0)

    def format_margins(self, score: str, target: Array) -> OperatorFormula:
        constraint = f"σ_k (y_i − {parenthesize_sum(score)}) ≤ σ_k t_k +"
        return self._format_pieces(constraint, "α_i", "(y_i − t_k)", self.knots)
