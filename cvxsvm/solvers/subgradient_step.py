"""One step of the subgradient method.

With s a subgradient of the loss, the textbook step is w ← w − γ (w − Σ s y x). The rest of this
module handles the variables that ½‖w‖² does not regularize: free offsets, and weights under L1.
"""

import numpy as np

from .._utils.arrays import Array
from ..duality.standard_form import PrimalDualPoint, StandardForm


class SubgradientIterate:
    """The iterate (w, u) for features centered on their mean. It starts at zero."""

    def __init__(self, problem: StandardForm) -> None:
        design, penalty, C, n = (
            problem.design,
            problem.penalty,
            problem.loss.C,
            problem.sample_count,
        )
        self.problem = problem
        self.w, self.u = problem.create_zero_point()[:2]
        self.v = np.zeros_like(self.w)  # curvature · w, plus an L1 subgradient

        # A free intercept allows centering, which shortens the subgradients.
        self.mean = design.rmatvec(np.full(n, problem.has_free_intercept / n))
        self.gram_mean = design.apply_gram(self.mean)
        self.initial_objective, self.has_diverged = self._compute_objective(), False

        # The slope of a squared loss is unbounded, so the first steps would diverge. It is clipped
        # where one sample alone has the initial objective as its loss, which no optimum reaches.
        bound = problem.loss.dual_upper_bound
        self.max_slope = np.where(np.isinf(bound), 2 * np.sqrt(C * self.initial_objective), bound)

        # A step is γ over the curvature of the penalty. L1 and a free offset have none, so they get
        # a proximal term: the offset moves like one more feature, and far enough even for a tiny C.
        variance = design.mean_squared_norm - float(self.mean @ self.gram_mean)
        variance, margin_scale = variance if variance > 0 else 1.0, problem.margin_scale
        l1_curvature = 0.1 * penalty.l1_weight * variance**0.5 / (margin_scale or 1.0)
        self.curvature = max(penalty.l2_weight, l1_curvature)
        offset_step = max(0.3 * variance / self.curvature, 4 * margin_scale / C.sum())
        self.offset_steps = np.where(problem.is_free_offset, offset_step, 1.0)

    def take_step(self, gamma: float, indices: Array | None = None) -> Array:
        """Take a step on a batch, or on all samples, and return the subgradient of the loss."""
        problem, penalty = self.problem, self.problem.penalty
        batch = problem if indices is None else problem.select_samples(indices)
        residual = batch.compute_residual(self.w, self.u, self._compute_scores(batch, indices))
        max_slope = self.max_slope if indices is None else self.max_slope[..., indices]
        slopes = np.minimum(batch.loss.compute_subgradient(residual), max_slope)

        alpha = slopes * (problem.sample_count / batch.sample_count)  # an unbiased estimate
        coefficients = batch.margin.compute_coefficients(alpha)
        offset_adjoint = batch.margin.split_offset_adjoint(alpha, coefficients).sum(axis=1)
        adjoint = -coefficients.sum(axis=-1, keepdims=True) * self.mean
        entries = slice(None) if indices is None or batch.design.is_linear else indices
        adjoint[..., entries] += batch.design.rmatvec(coefficients)

        proximal_weight = 0.0 if self.has_diverged else self.curvature - penalty.l2_weight
        offset_weights = 1 / self.offset_steps if self.has_diverged else problem.offset_l2_weights
        offset_gradient = offset_weights * self.u + problem.offset_linear_term - offset_adjoint
        self.v = self.v - gamma * (self.v - proximal_weight * self.w - adjoint)
        self.u = self.u - gamma * self.offset_steps * offset_gradient
        smooth_part = (
            self.v if penalty.is_smooth else self.v - penalty.project_l1_subgradient(self.v)
        )
        self.w = smooth_part / self.curvature
        return slopes

    def check_divergence(self) -> None:
        """Center the proximal terms on zero for as long as the iterate is worse than zero.

        The first steps move an offset far, and the short later steps could not undo that.
        """
        self.has_diverged = self._compute_objective() > self.initial_objective

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        """Return the point with its intercepts for the uncentered features."""
        u = point.u.copy()
        if self.problem.has_free_intercept:
            u[: self.problem.margin.intercept_count] -= point.w @ self.gram_mean
        return point._replace(u=u)

    def _compute_objective(self) -> float:
        w, u, *_ = self.invert_point(PrimalDualPoint(self.w, self.u, np.zeros(0)))
        return self.problem.compute_objective(w, u, self.problem.design.matvec(w))

    def _compute_scores(self, batch: StandardForm, indices: Array | None) -> Array:
        """Return w·(x − mean) for the samples of a batch."""
        if indices is None or batch.design.is_linear:
            scores = batch.design.matvec(self.w)
        else:  # a kernel model needs the rows of the Gram matrix against all samples
            selection = 1.0 * (indices[:, None] == np.arange(self.problem.sample_count))
            scores = self.w @ self.problem.design.matvec(selection).T
        return scores - (self.w @ self.gram_mean)[..., None]
