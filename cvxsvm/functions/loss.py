"""Base classes of the losses."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._utils.arrays import EPS, Array, Value
from .base import ConvexFunction, Formula
from .capabilities import ProxJacobian


@dataclass(frozen=True, eq=False)
class Loss(ConvexFunction):
    """Σ_i C_i ℓ(t_i), for a nondecreasing ℓ of the residuals t = target − margin.

    Samples are the last axis of every array. The first constraint of ``build_primal`` is the
    margin constraint, whose multipliers are α. Its slack variable, if any, is named "slack",
    and is free or, where ℓ is constant for t ≤ 0, nonnegative.
    The formulas state one summand, in the symbols ξ, α and C.
    """

    C: Array

    primal_formula = Formula(("ℓ(ξ)",))
    conjugate_formula = Formula(("C ℓ*(α/C)",), ("α ≥ 0",))
    degree: ClassVar[int | None] = None  # p, if ℓ(k t) = k^p ℓ(t) for k > 0
    shares_slack: ClassVar[bool] = False  # whether one slack serves all constraints of a sample

    @property
    def dual_upper_bound(self) -> Value:
        """The largest slope of the loss, which bounds ``sum_duals(alpha)``."""
        return np.inf

    def sum_duals(self, alpha: Array) -> Array:
        """Return, for each slack variable, the sum of the dual variables of its constraints."""
        return alpha

    @property
    def infimum(self) -> float:
        """The constant that each sample adds to the objective, per unit of C."""
        return 0.0

    def merge_duals(self, alpha: Array) -> Array:
        """Return the multipliers that ``Solution.alpha`` reports for these dual variables."""
        return alpha

    def split_duals(self, multipliers: Array) -> Array:
        """Return the best dual variables for which ``merge_duals`` gives ``multipliers``."""
        return multipliers

    def is_at_upper_bound(self, alpha: Array) -> Array:
        """Return whether each sample has a multiplier at its upper bound."""
        is_at_bound = self.sum_duals(alpha) >= self.dual_upper_bound * (1 - 64 * EPS)
        return np.asarray(np.atleast_2d(is_at_bound).any(axis=0))

    def compute_slack(self, residual: Array) -> Array:
        """Return the optimal value of the slack variable."""
        at_zero, below = (self.compute_value(np.full(self.C.shape, t)) for t in (0.0, -1.0))
        return np.maximum(residual, 0.0) if np.array_equal(at_zero, below) else residual

    def project_dual(self, alpha: Array) -> Array:
        projected = np.maximum(alpha, 0.0)
        return np.minimum(projected, self.dual_upper_bound, out=projected)

    def is_dual_feasible(self, alpha: Array) -> bool:
        return bool(alpha.min() >= 0 and np.all(self.sum_duals(alpha) <= self.dual_upper_bound))

    def compute_distance_to_bounds(self, alpha: Array) -> Array:
        """Return how far each dual variable can move in both directions."""
        return np.minimum(alpha, self.dual_upper_bound - alpha)

    def compute_gaps(self, alpha: Array, residual: Array) -> Array:
        """Return each sample's Fenchel-Young gap ℓ(t) + ℓ*(α) − α t, which is nonnegative."""
        values = np.atleast_2d(self.compute_value(residual)).sum(axis=0)
        return values + np.atleast_2d(self.compute_conjugate(alpha) - alpha * residual).sum(axis=0)

    def select_samples(self, indices: Array) -> Self:
        return replace(self, C=self.C[indices])

    def apply_scaling(self, argument_scale: Value, value_scale: Value) -> ConvexFunction:
        if self.degree is None and argument_scale != 1:
            return super().apply_scaling(argument_scale, value_scale)
        return replace(self, C=self.C * (value_scale * argument_scale ** (self.degree or 1)))


class SmoothLoss(Loss):
    """A differentiable loss. Its derivatives provide what Newton's method and polishing require."""

    is_smooth = True

    @abstractmethod
    def compute_subgradient(self, residual: Array) -> Array:
        """Return the derivative α = C ℓ′(t)."""

    @abstractmethod
    def compute_conjugate_gradient(self, alpha: Array) -> Array:
        """Return the residual t at which the derivative is α."""

    @abstractmethod
    def compute_curvature(self, alpha: Array) -> Array:
        """Return the second derivative C ℓ″(t) at the point where the first is α."""

    def compute_conjugate_prox(self, alpha: Array, residual: Array, sigma: Value) -> Array:
        return self.compute_subgradient(residual)  # the limit σ → ∞: no smoothing is needed

    def compute_prox_jacobian(self, alpha: Array, sigma: Value) -> ProxJacobian:
        return ProxJacobian.from_diagonal(self.compute_curvature(alpha))

    def compute_screening_scores(self, alpha: Array, residual: Array) -> Array:
        return np.zeros_like(residual)


class BoxQuadraticLoss(Loss):
    """A loss with the conjugate ½ Σ ``dual_diagonal`` α² on 0 ≤ α ≤ ``dual_upper_bound``."""

    def compute_slack(self, residual: Array) -> Array:
        return np.maximum(residual, 0.0)

    @property
    def dual_diagonal(self) -> Value:
        return 0.0

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether all of ``dual_diagonal`` is 0."""
        return not self.is_smooth

    def compute_conjugate(self, alpha: Array) -> Value:
        return 0.0 if self.is_piecewise_linear else self.dual_diagonal / 2 * alpha * alpha

    def compute_conjugate_gradient(self, alpha: Array) -> Value:
        return 0.0 if self.is_piecewise_linear else self.dual_diagonal * alpha

    def compute_conjugate_prox(self, alpha: Array, residual: Array, sigma: Value) -> Array:
        step = alpha + sigma * residual
        return self.project_dual(
            step if self.is_piecewise_linear else step / (1 + sigma * self.dual_diagonal)
        )

    def compute_prox_jacobian(self, alpha: Array, sigma: Value) -> ProxJacobian:
        free = ProxJacobian.from_diagonal(mask := (alpha > 0) & (alpha < self.dual_upper_bound))
        diagonal = 0.0 * free.weights
        if not self.is_piecewise_linear:
            diagonal = np.broadcast_to(self.dual_diagonal, alpha.shape)[mask]
        return free._replace(weights=1 / (diagonal + 1 / sigma))

    def compute_screening_scores(self, alpha: Array, residual: Array) -> Array:
        gradient = residual if self.is_piecewise_linear else residual - self.dual_diagonal * alpha
        at_upper, at_lower = alpha >= self.dual_upper_bound, alpha <= 0
        return gradient * (at_upper.view(np.int8) - at_lower.view(np.int8))
