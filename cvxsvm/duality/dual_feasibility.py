"""Repair of approximate dual points. The certificate checks the result independently."""

import numpy as np

from .._utils.arrays import EPS, Array
from .standard_form import StandardForm

MAX_SCALING_ALLOWANCE = 2e-9


def satisfies_dual_equalities(problem: StandardForm, *duals: Array, tol: float = 0.0) -> bool:
    """Return whether the dual equalities, such as Σ α y = 0, hold up to rounding or ``tol``."""
    if not (problem.is_free_offset.any() or len(problem.penalty.unpenalized_directions)):
        return True
    residual = _compute_equality_residual(problem, *duals)
    return bool(abs(residual).max() <= (tol + 16 * EPS) * duals[0].sum())


def _compute_equality_residual(problem: StandardForm, *duals: Array) -> Array:
    """Return the adjoint along each free offset, and then each unpenalized direction of w."""
    residual = problem.apply_offset_adjoint(*duals)[problem.is_free_offset]
    if not len(directions := _scale_unpenalized_directions(problem)):
        return residual
    v = problem.apply_adjoint(*duals)
    return np.append(residual, np.tensordot(directions, v, v.ndim))


def _scale_unpenalized_directions(problem: StandardForm) -> list[Array]:
    """Return those directions, scaled to change no score by more than 1, as an offset does."""
    directions = problem.penalty.unpenalized_directions
    return [w / (np.sum(abs(w) * problem.design.column_max_abs) or 1.0) for w in directions]


def restore_dual_feasibility(problem: StandardForm, *duals: Array) -> list[Array]:
    """Return dual variables near ``duals`` at which every conjugate is finite."""
    mask = problem.margin.constraint_mask
    alpha, *others = duals
    others = [t.function.project_dual(y) for t, y in zip(problem.terms[1:], others, strict=True)]
    alpha = restore_dual_equalities(problem, alpha if mask is None else alpha * mask, *others)
    if problem.penalty.is_strongly_convex:  # then its conjugate is finite everywhere
        return [alpha, *others]
    v, error = problem.apply_adjoint(alpha, *others), problem.estimate_adjoint_error(alpha, *others)
    safe, least = (problem.penalty.compute_dual_scaling_factor(v, k * error) for k in (2, -1))
    # Where an allowance for rounding error would be costly, the dual bound corrects α instead.
    return [y / (safe if safe < least + MAX_SCALING_ALLOWANCE else least) for y in (alpha, *others)]


def restore_dual_equalities(problem: StandardForm, alpha: Array, *others: Array) -> Array:
    """Return an α near ``alpha`` that satisfies its bounds and the equalities of the dual."""
    alpha = problem.loss.project_dual(alpha)
    if satisfies_dual_equalities(problem, alpha, *others):
        return alpha
    candidate = _project_free_duals(problem, alpha, others)
    for _ in range(2):  # the second pass removes the rounding error of the first
        if satisfies_dual_equalities(problem, candidate, *others):
            break
        candidate = alpha = _scale_groups(problem, alpha, others)
    return candidate


def _project_free_duals(problem: StandardForm, alpha: Array, others: tuple[Array, ...]) -> Array:
    """Correct only the variables strictly inside their bounds, so that the rest stay exact."""
    is_free, distances = problem.is_free_offset, problem.loss.compute_distance_to_bounds(alpha)
    indices = np.flatnonzero(np.atleast_2d(distances).any(axis=0))
    margin = problem.margin.select_samples(indices)
    zeros = np.zeros((*margin.score_shape, len(indices)))
    equality_matrix = np.array(
        [margin.apply_to_scores(zeros, u).ravel() for u in np.eye(len(is_free))[is_free]]
        + [
            margin.compute_margins(problem.design.matvec(w)[..., indices]).ravel()
            for w in _scale_unpenalized_directions(problem)
        ]
    )
    directions = equality_matrix * distances[..., indices].ravel()
    residual = _compute_equality_residual(problem, alpha, *others)
    steps = np.linalg.lstsq(directions @ equality_matrix.T, residual)[0]
    corrected = alpha.copy()
    corrected[..., indices] -= (steps @ directions).reshape(*alpha.shape[:-1], len(indices))
    return problem.loss.project_dual(corrected)


def _scale_groups(problem: StandardForm, alpha: Array, others: tuple[Array, ...]) -> Array:
    """Multiply the dual variables of each class by one factor, chosen to meet the equalities."""
    is_free, margin, groups = problem.is_free_offset, problem.margin, problem.margin.groups
    required = -problem.apply_offset_adjoint(0 * alpha, *others)[is_free]
    members = [groups == group for group in range(groups.max() + 1)]
    sums = np.array([margin.apply_offset_adjoint(alpha * mask)[is_free] for mask in members]).T
    factors = 1 + np.linalg.lstsq(sums, required - sums.sum(axis=1), rcond=1e-13)[0]
    if not required.any():
        factors /= max(factors.max(), EPS)
    scaled = alpha * factors.clip(0, 1)[groups]
    # A ν problem fixes the sum over each class, which may have to grow towards the upper bounds.
    for group in np.flatnonzero(factors > 1):
        upper_bound = np.minimum(problem.loss.dual_upper_bound, alpha.sum())
        distances = np.where(members[group], upper_bound - alpha, 0.0)
        increase = (factors[group] - 1) * alpha[members[group]].sum()
        scaled += distances * (increase / max(distances.sum(), EPS))
    return problem.loss.project_dual(scaled)
