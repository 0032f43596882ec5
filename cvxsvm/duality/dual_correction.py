"""Corrections of α that are smaller than its rounding error. The dual bound verifies them."""

import numpy as np
import scipy
from scipy import sparse

from .._utils.arrays import Array, Value, to_dense
from ..rounding.ball import ROUNDOFF, Ball, split_summands
from ..rounding.rational import (
    bound_entries,
    convert_rows,
    multiply_vectors,
    solve_exactly,
    to_fractions,
)
from .primal_bound import WEIGHT_ROUNDINGS, Evaluation
from .standard_form import StandardForm

NEGLIGIBLE_GAP = 1e-12  # a relative gap that is not worth reducing
MAX_CORRECTION_ENTRIES = 4_000_000  # in the least-squares problem


def compute_l1_subgradient(penalty: object, v: Array) -> Array:
    """Return the subgradient of the penalty's L1 part nearest to v, or 0 if it has no such part."""
    return getattr(penalty, "project_l1_subgradient", np.zeros_like)(v)


def _get_correction_limits(problem: StandardForm, alpha: Array) -> tuple[Array, Array]:
    """Return how far each α may decrease and increase. Without ρ, scaling restores α ≤ C."""
    if not problem.margin.has_rho:
        return alpha / 2, alpha / 2
    rows = np.atleast_2d(alpha)
    distance = problem.loss.C - (rows.sum(axis=0) if problem.loss.shares_slack else alpha)
    return alpha / 2, np.broadcast_to(distance.clip(0) / (2 * len(rows)), alpha.shape)


def correct_dual(
    problem: StandardForm,
    alpha: Array,
    correction: Array,
    point: Evaluation,
    v: Array,
    equalities: Array,
) -> Array:
    """Improve the low-order correction of α, so that v ∈ ∂g(w) and the equalities hold.

    In a feature as large as a timestamp, rounding α to float64 leaves v without a correct digit.
    """
    design, penalty, is_free = problem.design, problem.penalty, problem.is_free_offset
    w, margin_scale = point.w, problem.get_margin_scale(point.u)
    decrease, increase = _get_correction_limits(problem, alpha)
    error = ROUNDOFF * alpha.sum() * design.column_max_abs
    subgradient = compute_l1_subgradient(penalty, v)
    target = penalty.l2_weight * w + np.where(w != 0, penalty.l1_weight * np.sign(w), subgradient)
    tolerance = np.sqrt(NEGLIGIBLE_GAP * penalty.l2_weight * alpha.sum() * margin_scale)
    is_affected = (error > tolerance + NEGLIGIBLE_GAP * penalty.l1_weight) & (
        (w != 0) | (abs(v) + 1e3 * error > penalty.l1_weight)
    )
    classes, features = np.nonzero(np.atleast_2d(is_affected))
    widths = np.maximum(decrease, increase)
    count = MAX_CORRECTION_ENTRIES // (len(classes) + len(equalities) + 1)
    count = min(count, int(np.count_nonzero(widths)), design.max_gathered_samples)
    if not count or not len(classes):
        return correction
    entries = np.argsort(-widths, axis=None)[:count]
    coefficients, offset_matrix, indices = _restrict_to_entries(problem, entries)
    X = to_dense(design.select_samples(indices).X[:, features]).T
    A = np.vstack([X * coefficients[classes], offset_matrix.T[is_free]])
    rhs = np.append((target - v)[is_affected], -equalities[is_free])
    updated = correction.copy()
    updated.flat[entries] += _solve_for_steps(
        A, rhs, decrease.flat[entries], increase.flat[entries]
    )
    return updated.clip(-decrease, increase)


def _solve_for_steps(A: Array, rhs: Array, decrease: Array, increase: Array) -> Array:
    """Return a small x with A x ≈ ``rhs``, whose entries move only where their limit is not 0."""
    norms = abs(A * np.maximum(decrease, increase)).max(axis=1)
    norms[norms == 0] = np.inf
    A, rhs = A / norms[:, None], np.nan_to_num(rhs / norms)
    if np.array_equal(decrease, increase):
        return increase * np.linalg.lstsq(A * increase, rhs, rcond=1e-11)[0]
    # Every α of a class may be at a bound, and can then move only inward.
    scale = abs(rhs).max() or 1.0
    steps = scipy.optimize.nnls(np.hstack([A * increase, -A * decrease]), rhs / scale)[0]
    up, down = np.split(steps, 2)
    return scale * (up * increase - down * decrease)


def _restrict_to_entries(problem: StandardForm, entries: Array) -> tuple[Array, Array, Array]:
    """Return the class coefficients, offset coefficients and samples of α's flat ``entries``."""
    components, indices = np.divmod(entries, problem.sample_count)
    directions = np.eye(len(np.atleast_2d(problem.target)))[:, components]
    operator = problem.margin.restrict_to(
        indices, directions.reshape(*problem.target.shape[:-1], -1)
    )
    return operator.coefficients, operator.offset_matrix, indices


def has_coupled_equalities(problem: StandardForm) -> bool:
    """Return whether a constraint involves a free offset, and so enters the dual equalities."""
    columns = np.prod(problem.w_shape) + np.flatnonzero(problem.is_free_offset)
    return any(term.operator.original[:, columns].nnz for term in problem.terms[1:])


def solve_coupled_equalities(
    problem: StandardForm, alpha: Array, mu: Array
) -> tuple[float, float, Value]:
    """Correct (α, μ) in rationals. Return α's change, its relative growth, and μ's changes."""
    term, margin, is_free = problem.terms[1], problem.margin, problem.is_free_offset
    limits = np.minimum(*_get_correction_limits(problem, alpha))
    # Entries of one row and one group have equal coefficients, so the freest of them will do.
    keys = np.arange(alpha.size) // problem.sample_count * alpha.size + margin.groups.ravel()
    order = np.argsort(-limits, axis=None)
    entries = order[np.unique(keys[order], return_index=True)[1]]
    A = sparse.vstack(
        [_restrict_to_entries(problem, entries)[1], term.operator.original[:, -len(is_free) :]],
        "csr",
    )
    rows = convert_rows(sparse.csr_array(A[:, is_free].T))
    exact_mu = dict(enumerate(to_fractions(mu), len(entries)))
    residuals = np.array([multiply_vectors(row, exact_mu) for row in rows])
    remainder = alpha
    while remainder.any():
        high, remainder = split_summands(remainder)
        residuals += to_fractions(margin.apply_offset_adjoint(high)[is_free])
    scales = np.append(
        limits.flat[entries], np.where(term.function.is_equality, abs(mu) + alpha.max(), mu)
    )
    q, radii = Ball.from_rounded(problem.offset_linear_term[is_free], WEIGHT_ROUNDINGS), 0 * scales
    for end in (q.lower, q.upper):  # every q between them has a solution between theirs
        solution = solve_exactly(rows, to_fractions(end) - residuals, scales)
        if solution is None or any(abs(x) > scales[j] for j, x in solution.items()):
            return np.inf, 0.0, 0.0
        radii = np.maximum(radii, bound_entries(solution, len(scales)))
    changes, mu_radius = np.split(radii, [len(entries)])
    return changes.sum(), np.max(changes / (alpha + (alpha == 0)).flat[entries]), mu_radius
