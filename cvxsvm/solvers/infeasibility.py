"""The infeasibility certificate of a hard margin: a point in the convex hulls of both classes."""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Array, estimate_sum_error
from ..duality.dual_feasibility import restore_dual_equalities
from ..duality.standard_form import StandardForm
from ..functions.capabilities import ProxJacobian
from ..functions.penalties import ZeroPenalty
from ..operators.design import InMemoryMatrix
from .kkt import factor_kkt_system

DIVERGENCE_RATIO = 0.98
MAX_PROJECTIONS = 12


def is_dual_diverging(problem: StandardForm, alpha: Array, residual: Array) -> bool:
    """Return whether α grows while w does not. At an optimum, Σ α t is zero instead."""
    return problem.loss.is_indicator and np.vdot(alpha, residual) > DIVERGENCE_RATIO * alpha.sum()


def find_infeasibility_certificate(problem: StandardForm, alpha: Array) -> Array | None:
    """Return a ray near ``alpha`` with Σ α y x = 0 and Σ α y = 0 up to rounding, if one exists."""
    zeros = np.zeros(problem.margin.intercept_count)
    problem = replace(
        problem, intercept_penalty=ZeroPenalty(), offset_linear_term=zeros, linear_term=0.0
    )
    for _ in range(MAX_PROJECTIONS):
        indices = np.flatnonzero(alpha > 1e-10 * alpha.max())
        if not 0 < len(indices) <= problem.design.max_gathered_samples:
            return None
        reduced = problem.select_samples(indices)
        ray = restore_dual_equalities(reduced, alpha[indices] / alpha.max())
        alpha = np.zeros(problem.sample_count)
        alpha[indices] = ray
        if ray.any() and _has_zero_adjoint(reduced, ray, problem.design.diagonal_shift):
            return alpha
        # Project onto the equalities, in a norm that measures each change relative to its entry.
        jacobian = ProxJacobian.from_diagonal(ray.clip(1e-30) * 1e30)
        g_w, g_u = -reduced.apply_adjoint(ray), -reduced.apply_offset_adjoint(ray)
        system = factor_kkt_system(reduced, [jacobian], 1.0, zeros, g_u)
        alpha[indices] += system.compute_correction(g_w, g_u, np.zeros(len(indices)))[2]
    return None


def _has_zero_adjoint(problem: StandardForm, alpha: Array, diagonal_shift: float) -> bool:
    """Return whether every coordinate of Σ α y x is within the rounding error of its terms."""
    design, v = problem.design, problem.apply_adjoint(alpha)
    if design.is_linear:
        error = estimate_sum_error(len(alpha)) * InMemoryMatrix(abs(design.X)).rmatvec(alpha)
    else:
        error = design.estimate_matvec_error(v) + diagonal_shift * abs(v).max()
    return bool(np.all(abs(design.apply_gram(v)) <= 4 * error))
