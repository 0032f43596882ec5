"""What an iterative method carries from one outer iteration to the next."""

from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array, Value
from ..duality.standard_form import PrimalDualPoint, StandardForm


@dataclass(frozen=True, eq=False)
class OuterIterate:
    point: PrimalDualPoint
    residual: Array
    sigma: float  # the step size of the dual variables
    l1_subgradient: Value = 0.0
    gap: float = np.inf  # an estimate of the relative gap, not a bound
    objective_scale: float = 0.0
    residual_change: Value = np.inf  # how far the residuals may still move, overall or each
    trust_radius: float = np.inf  # the largest mean change of a residual; 0 once it was exceeded
    epoch_count: float = 0.0
    is_stalled: bool = False
    is_ray: bool = False  # whether ``point.alpha`` is an infeasibility certificate


def compute_dual_scale(alpha: Array) -> float:
    """Return the magnitude of the significant dual variables, Σ α² / Σ α."""
    return float(np.vdot(alpha, alpha) / total) if (total := alpha.sum()) > 0 else 0.0


def create_cold_start(problem: StandardForm) -> OuterIterate:
    """Return the origin, with a σ so small that the smoothed loss is nearly quadratic."""
    point, squared_norm = problem.create_zero_point(), problem.design.mean_squared_norm or 1.0
    if not problem.margin_scale:
        point.u[-1] = problem.loss.C.sum() * squared_norm / 100
    bound = float(np.mean(problem.loss.dual_upper_bound))
    sigma = min(bound / problem.get_margin_scale(point.u) / 2, 10 / squared_norm)
    scores = np.zeros((*problem.margin.score_shape, problem.sample_count))
    return OuterIterate(point, problem.compute_residual(point.w, point.u, scores), sigma)


def create_warm_start(problem: StandardForm, point: PrimalDualPoint) -> OuterIterate:
    """Return an iterate at the solution of a nearby problem."""
    alpha = problem.loss.project_dual(point.alpha)
    if not alpha.any():
        return create_cold_start(problem)
    w = point.w if problem.design.is_linear else problem.apply_adjoint(alpha)
    sigma, l1_subgradient = 10 * compute_dual_scale(alpha) / problem.get_margin_scale(point.u), 0.0
    if not problem.penalty.is_smooth:
        step = sigma * problem.design.column_scales**2 * w
        l1_subgradient = problem.penalty.project_l1_subgradient(step)
    residual = problem.compute_residual(w, point.u)
    return OuterIterate(PrimalDualPoint(w, point.u, alpha), residual, sigma, l1_subgradient)
