"""The indicator function of linear constraints."""

from dataclasses import dataclass
from typing import Self

import cvxpy as cp
import numpy as np

from .._utils.arrays import Array, Value
from .base import ConvexFunction, Declaration, Formula
from .capabilities import ProxJacobian


@dataclass(frozen=True, eq=False)
class ConstraintIndicator(ConvexFunction):
    """The indicator of t = 0 in the entries ``is_equality``, and of t ≤ 0 in the others."""

    is_equality: Array

    primal_formula = Formula(constraints=("A θ ≥ h",))
    conjugate_formula = Formula(constraints=('μ ≥ 0 "for each inequality"',))
    is_indicator = True
    rounding_count = 0
    dual_upper_bound = np.inf

    def build_primal(self, residual: cp.Expression) -> Declaration:
        return 0, [residual[~self.is_equality] <= 0, residual[self.is_equality] == 0]

    def build_conjugate(self, mu: cp.Expression) -> Declaration:
        return 0, [mu[~self.is_equality] >= 0]

    def compute_value(self, residual: Array) -> Array:
        return np.where(self.compute_violation(residual) > 0, np.inf, 0.0)

    def compute_conjugate(self, mu: Array) -> Value:
        return 0.0

    compute_conjugate_gradient = compute_conjugate

    def compute_violation(self, residual: Array) -> Array:
        return np.where(self.is_equality, abs(residual), np.maximum(residual, 0.0))

    def project_dual(self, mu: Array) -> Array:
        return np.where(self.is_equality, mu, np.maximum(mu, 0.0))

    def recover_dual(self, multipliers: list[Array]) -> Array:
        mu = np.empty(len(self.is_equality))
        mu[~self.is_equality], mu[self.is_equality] = multipliers
        return mu

    def apply_scaling(self, argument_scale: Value, value_scale: float) -> Self:
        return self

    def compute_conjugate_prox(self, mu: Array, residual: Array, sigma: Value) -> Array:
        return self.project_dual(mu + sigma * residual)

    def compute_prox_jacobian(self, mu: Array, sigma: Value) -> ProxJacobian:
        return ProxJacobian.from_diagonal((self.is_equality | (mu > 0)) * sigma)
