"""A loss of any shape, as a sum of nondecreasing pieces.

A convex ℓ that is bounded below is its infimum plus Σ_k ℓ_k(σ_k (t − t_k)), for signs σ_k, knots
t_k and nondecreasing ℓ_k with the infimum 0. Each piece has a margin constraint and a dual variable
α_k ≥ 0, so solvers and the certificate treat it like a hinge. The multiplier of ℓ is Σ_k σ_k α_k.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils.arrays import EPS, Array
from ..exceptions import InputError
from .loss import Loss

UNBOUNDED_MESSAGE = "loss must be bounded below, but it decreases without bound."


class Pieces(NamedTuple):
    """The pieces as columns, (K, 1). Those of each sign are in order of increasing slope."""

    signs: Array
    knots: Array
    max_slopes: Array
    infimum: float
    description: str  # the user's expression

    @classmethod
    def from_rows(cls, rows: list, infimum: float, description: str) -> "Pieces":
        """Build the columns from one (sign, knot, largest slope) for each piece."""
        if not rows:
            raise InputError(f"loss is constant: {description}.")
        signs, knots, max_slopes = np.array(rows, float).T[:, :, None]
        return cls(signs, knots, max_slopes, float(infimum), description)


@dataclass(frozen=True, eq=False)
class SumLoss(Loss):
    """Σ_i C_i Σ_k ℓ_k(t_ki), for residuals of shape (K, n)."""

    pieces: Pieces

    @cached_property
    def dual_upper_bound(self) -> Array:
        return np.where(self.C > 0, self.pieces.max_slopes, 0.0) * self.C

    @property
    def definition(self) -> str:  # type: ignore[override]
        return f"loss = {self.pieces.description}"

    @property
    def infimum(self) -> float:
        return self.pieces.infimum

    def merge_duals(self, alpha: Array) -> Array:
        return (self.pieces.signs * alpha).sum(axis=0) + 0.0

    def split_duals(self, multipliers: Array) -> Array:
        # The pieces of one side cover consecutive intervals of slopes.
        alpha, remainder = np.zeros_like(self.dual_upper_bound), multipliers.copy()
        for k, sign in enumerate(signs := self.pieces.signs[:, 0]):
            alpha[k] = np.clip(sign * remainder, 0.0, self.dual_upper_bound[k])
            remainder -= sign * alpha[k]
        # A multiplier that is out of range stays so, in the last piece of its side if there is one.
        remainder[abs(remainder) <= len(signs) * EPS * abs(multipliers)] = 0.0
        for side in (1, -1):
            k = np.flatnonzero(signs == side)[-1] if side in signs else 0
            alpha[k] += signs[k] * remainder * (side * remainder > 0)
        return alpha

    def is_at_upper_bound(self, alpha: Array) -> Array:
        signs = self.pieces.signs[:, 0]
        totals = [self.dual_upper_bound[signs == side].sum(axis=0) for side in (1, -1)]
        multipliers = self.merge_duals(alpha)
        return (multipliers != 0) & (
            abs(multipliers) >= np.where(multipliers > 0, *totals) * (1 - 64 * EPS)
        )
