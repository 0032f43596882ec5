"""Exact changes of variable that bring a problem to the scale on which backends are accurate."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils.arrays import to_dense
from ..duality.standard_form import PrimalDualPoint, StandardForm, Term
from ..functions.capabilities import HasL1Split, has_capabilities
from ..operators.design import InMemoryMatrix
from .base import Reduction, build_basis

MAX_DENSIFIED_ENTRIES = 200_000  # sparse features up to this size are whitened too
MAX_DENSE_BASIS = 1000  # the most variables for which whitening may fill in the constraints
MAX_SCALED_C = 1e4  # once Σ α is about 1, no larger upper bound on α is active
MAX_NORM_RATIO = 30  # of a sample's norm to that which the median feature suggests


class Conditioning(Reduction):
    """Centers, rotates and scales explicit features, margins and the objective to be near 1.

    Args:
        problem: A problem whose features are in memory.
        objective_scale: An estimate of the optimal objective.
        margin_scale: An estimate of a margin.
        whiten: Whether to rotate onto the principal axes, if the penalty allows it.
        is_extended: Whether something besides the loss depends on the variables. Directions that
            no sample spans must then be kept.
    """

    def __init__(
        self,
        problem: StandardForm,
        objective_scale: float,
        margin_scale: float,
        whiten: bool,
        is_extended: bool = False,
    ) -> None:
        self.original = problem
        self.objective_scale, self.margin_scale = objective_scale, margin_scale
        design, penalty, n = problem.design, problem.penalty, problem.sample_count
        has_unit_margins = problem.margin_scale == 1 and not (problem.constant or is_extended)
        is_extended |= len(problem.terms) > 1
        can_eliminate = not is_extended and has_capabilities(penalty, HasL1Split)
        is_used = design.column_max_abs > 0
        self.columns = np.flatnonzero(is_used | (not (can_eliminate and is_used.any())))
        X, linear_term = design.X[:, self.columns], np.full(problem.w_shape, problem.linear_term)

        whiten &= penalty.is_rotation_invariant
        whiten &= not design.is_sparse or n * X.shape[1] <= MAX_DENSIFIED_ENTRIES
        whiten &= can_eliminate or X.shape[1] < n and problem.variable_count <= MAX_DENSE_BASIS
        self.mean, self.axes = np.zeros(X.shape[1]), None
        if problem.has_free_intercept and (whiten or not design.is_sparse):
            X = to_dense(X)
            self.mean = X.mean(axis=0)
            X = X - self.mean
            intercept_term = problem.blocks["b"].linear_term
            linear_term[..., self.columns] -= np.multiply.outer(intercept_term, self.mean)

        # In the directions that no sample spans, the optimal w has a closed form.
        self.eliminated_w = np.zeros(problem.w_shape)
        if can_eliminate:
            self.eliminated_w = penalty.compute_conjugate_gradient(-linear_term)
        spanned, linear_term = self.eliminated_w[..., self.columns], linear_term[..., self.columns]
        if whiten:
            left, singular_values, self.axes = np.linalg.svd(to_dense(X), full_matrices=False)
            X, linear_term = left * singular_values, linear_term @ self.axes.T
            if len(self.axes) < len(self.columns):
                spanned = spanned @ self.axes.T @ self.axes
        self.eliminated_w[..., self.columns] -= spanned

        relative = penalty.apply_scaling(margin_scale, 1 / objective_scale)
        curvature = getattr(relative, "l2_weight", 0.0) + getattr(relative, "l1_weight", 0.0) ** 2
        squared_norms = np.ravel((X * X).sum(axis=0)) / n + curvature
        feature_scales = 1 / np.sqrt(np.where(squared_norms > 0, squared_norms, 1.0))
        self.weight_scales, X = feature_scales * margin_scale, X * feature_scales

        loss = problem.loss.apply_scaling(margin_scale, 1 / objective_scale)
        if problem.loss.degree == 1 and has_unit_margins:
            loss = replace(loss, C=np.minimum(loss.C, MAX_SCALED_C))
        design = InMemoryMatrix(X.tocsr() if sparse.issparse(X) else X)
        terms = [Term(loss, replace(problem.margin, design=design), problem.target / margin_scale)]
        self.residual_scales = [margin_scale]
        for function, operator, target in problem.terms[1:]:
            operator = operator.change_variables(self.basis, linear_term.shape)
            self.residual_scales.append(norms := operator.compute_row_norms())
            operator = replace(operator, matrix=sparse.csr_array(operator.matrix / norms[:, None]))
            function = function.apply_scaling(norms, 1 / objective_scale)
            terms.append(Term(function, operator, target / norms))
        self.reduced = StandardForm(
            penalty.apply_scaling(self.weight_scales, 1 / objective_scale),
            tuple(terms),
            problem.intercept_penalty.apply_scaling(margin_scale, 1 / objective_scale),
            problem.offset_linear_term * margin_scale / objective_scale,
            linear_term * self.weight_scales / objective_scale,
        )

    @cached_property
    def basis(self) -> sparse.csr_array:
        """The matrix that maps the reduced θ to the original one, if nothing was eliminated."""
        scaling = sparse.diags_array(self.weight_scales)
        weight_basis = scaling if self.axes is None else self.axes.T @ scaling
        return build_basis(self.original, weight_basis, self.mean, self.margin_scale)

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        scaled, count = point.w * self.weight_scales, self.original.margin.intercept_count
        w, u = self.eliminated_w.copy(), point.u * self.margin_scale
        w[..., self.columns] += scaled if self.axes is None else scaled @ self.axes
        u[:count] -= w[..., self.columns] @ self.mean if count else 0.0
        pairs = zip(point.duals, self.residual_scales, strict=True)
        return PrimalDualPoint.from_duals(w, u, [y * self.objective_scale / s for y, s in pairs])


def estimate_scales(problem: StandardForm) -> tuple[float, float]:
    """Return estimates of the optimal objective and of a margin, before any solve."""
    n, squared_norm = problem.sample_count, problem.design.mean_squared_norm or 1.0
    if problem.design.is_linear and not problem.margin_scale:
        # Where the classes overlap in a dominant feature, the other features determine ρ.
        typical_squared_norm = np.median(problem.design.column_scales) ** 2 * problem.w_shape[-1]
        squared_norm = min(squared_norm, MAX_NORM_RATIO**2 * typical_squared_norm)
    margin = problem.margin_scale or problem.loss.C.sum() * squared_norm / 100
    loss = problem.loss.compute_value(np.full((1, n), margin)).sum()
    return float(min(loss / 4, 1e3 * n * margin**2 / squared_norm)), float(margin)
