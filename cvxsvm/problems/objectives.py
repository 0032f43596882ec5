"""The primal and dual objectives at a user's point."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.threads import configure_numerics
from .._utils.validation import check_number
from ..duality.dual_feasibility import satisfies_dual_equalities
from ..duality.standard_form import StandardForm
from ..exceptions import InputError
from .arguments import validate_alpha, validate_intercept, validate_per_sample, validate_shape
from .specification import Specification

FEASIBILITY_TOL = 1e-8


class Objectives(Specification):
    def compute_objective(
        self, w: Any, b: Any = None, *, rho: float | None = None, tol: float = FEASIBILITY_TOL
    ) -> float:
        """Return the primal objective, with optimal slack variables, in one pass over the data.

        Args:
            w: The weights, or the ``dual_coef`` of a kernel model.
            b: The intercept, 0 by default.
            rho: The ρ of ``NuMargin`` or ``NuRegression``, as in ``Solution.rho``.
            tol: The largest violation of a hard margin that does not make the objective ∞.
        """
        form, tol = self.standard_form, check_number("tol", tol, zero=True)
        score_shape = form.margin.score_shape
        if self.kernel is None:
            w = validate_shape(w, form.w_shape, "w")
        else:
            w = validate_per_sample(self, w, score_shape, "w, which is dual_coef with a kernel,")
        u, is_set = validate_intercept(self, w, np.zeros(score_shape) if b is None else b)
        if is_set.all() != (rho is None):
            raise InputError(f"{self!r} {'needs' if rho is None else 'takes no'} rho.")
        if rho is not None:
            u[-1] = validate_shape(rho, (), "rho")
        with configure_numerics():
            scores = form.design.matvec(w)
            residual = form.compute_residual(w, u, scores) - tol * form.loss.is_indicator
            loss = float(form.loss.compute_value(residual).sum())
            return self.scale * (form.compute_regularizer(w, u, scores) + loss)

    def compute_dual_objective(self, alpha: Any, *, tol: float = FEASIBILITY_TOL) -> float:
        """Return the dual objective in one pass over the data, or −∞ if ``alpha`` is infeasible.

        Unlike a certificate, the value has no allowance for rounding error or for ``tol``.

        Args:
            alpha: The multipliers, as in ``Solution.alpha``.
            tol: The largest relative violation of a dual constraint that counts as feasible.
        """
        form, tol = self.standard_form, check_number("tol", tol, zero=True)
        with configure_numerics():
            return self.scale * _compute_dual_objective(form, validate_alpha(self, alpha), tol)


def _compute_dual_objective(form: StandardForm, given: Array, tol: float) -> float:
    mask, penalty = form.margin.constraint_mask, form.penalty
    alpha = form.loss.project_dual(given if mask is None else given * mask)
    if abs(alpha - given).max() > tol * abs(given).max():
        return -np.inf
    v, z = form.apply_adjoint(alpha), form.apply_offset_adjoint(alpha)[~form.is_free_offset]
    factor = penalty.compute_dual_scaling_factor(v, 0.0)
    if factor > 1 + tol or not satisfies_dual_equalities(form, alpha, tol=tol):
        return -np.inf
    conjugates = (
        form.loss.compute_conjugate(alpha),
        penalty.compute_conjugate(form.get_coordinates(v / factor)),
        form.intercept_penalty.compute_conjugate(z),
    )
    return float(np.vdot(alpha, form.target) + form.constant - sum(map(np.sum, conjugates)))
