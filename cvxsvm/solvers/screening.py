"""Screening: the choice of a working set, outside which the dual variables stay at a bound.

The rule is heuristic. A sample that it misjudges violates the KKT conditions and is added again.
"""

import numpy as np

from .._utils.arrays import Array, Value
from ..duality.standard_form import StandardForm
from ..reductions.fixed_duals import FixedDuals
from .iterate import OuterIterate

CONSTRAINTS_PER_SAMPLE = 3  # how many multiclass constraints a reduced problem keeps, on average


def compute_sample_scores(
    problem: StandardForm, iterate: OuterIterate, residual_change: Value = 0.0
) -> Array:
    """Return each sample's least screening score, after subtracting ``residual_change``."""
    scores = problem.loss.compute_screening_scores(iterate.point.alpha, iterate.residual)
    scores = scores - residual_change
    return scores.min(axis=0) if scores.ndim > 1 else scores


def select_working_set(problem: StandardForm, iterate: OuterIterate, extra_count: int) -> Array:
    """Return the samples whose dual variables may move, and the ``extra_count`` next closest."""
    scores = compute_sample_scores(problem, iterate)
    count = np.count_nonzero(scores <= 0) + extra_count
    if count >= len(scores):
        return np.arange(len(scores))
    return np.sort(np.argpartition(scores, count)[:count])


def reduce_to_working_set(
    problem: StandardForm, iterate: OuterIterate, indices: Array
) -> FixedDuals:
    """Return the reduction to ``indices``, without the multiclass constraints that are slack."""
    point, residual = iterate.point, iterate.residual
    if not problem.design.is_linear:
        w = problem.apply_adjoint(point.alpha)
        residual = residual - problem.margin.apply_to(w - point.w, np.zeros_like(point.u))
        point = point._replace(w=w)
    reduction = FixedDuals(problem, indices, point, residual)
    reduced, alpha = reduction.reduced, reduction.start.alpha
    if (mask := reduced.margin.constraint_mask) is not None:
        scores = reduced.loss.compute_screening_scores(alpha, iterate.residual[..., indices])
        cutoff = np.sort(scores[mask])[min(CONSTRAINTS_PER_SAMPLE * len(indices), mask.sum() - 1)]
        mask = mask & ((alpha > 0) | (scores <= cutoff))
        reduction.reduced = reduced.replace_margin(constraint_mask=mask)
    return reduction
