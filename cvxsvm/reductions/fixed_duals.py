"""The reduced problem on a working set, with the other samples' dual variables held fixed."""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Array
from ..duality.standard_form import PrimalDualPoint, StandardForm
from .base import Reduction


class FixedDuals(Reduction):
    """Keeps the samples ``indices``. The others become linear terms, with the α of ``point``.

    ``residual`` is the residual at ``point``, and ``start`` is that point in the reduced problem.
    """

    def __init__(
        self, problem: StandardForm, indices: Array, point: PrimalDualPoint, residual: Array
    ) -> None:
        self.original, self.indices, self.point = problem, indices, point
        fixed = point.alpha.copy()
        fixed[..., indices] = 0.0
        coefficients = problem.margin.compute_coefficients(fixed)
        constant = np.vdot(fixed, problem.target) - np.sum(problem.loss.compute_conjugate(fixed))
        self.start = point._replace(alpha=point.alpha[..., indices])
        if problem.design.is_linear:
            design, adjoint = problem.design.select_and_rmatvec(indices, coefficients)
            reduced = problem.select_samples(indices, design)
            error = problem.linear_term_error
            if not problem.penalty.is_strongly_convex:  # only then is it of first order in the gap
                error = error + problem.design.estimate_rmatvec_error(coefficients)
            changes = {"linear_term": problem.linear_term - adjoint, "linear_term_error": error}
        else:
            # In a kernel model the fixed samples add a constant to each score, and so to a target.
            self.start = self.start._replace(w=point.w[..., indices])
            reduced, changes = problem.select_samples(indices), {}
            target = residual[..., indices] + reduced.margin.apply_to(self.start.w, point.u)
            offsets_only = problem.compute_residual(point.w, point.u, np.zeros_like(coefficients))
            cross_term = np.vdot(self.start.alpha, reduced.target - target)
            constant -= (np.vdot(fixed, offsets_only - residual) - cross_term) / 2
            reduced = reduced.replace_loss_term(target=target)
        self.reduced = replace(
            reduced,
            offset_linear_term=-problem.apply_offset_adjoint(fixed),
            constant=problem.constant + float(constant),
            shift=None,
            **changes,
        )

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        w, alpha = point.w, self.point.alpha.copy()
        alpha[..., self.indices] = point.alpha
        if not self.original.design.is_linear:
            w = self.point.w.copy()
            w[..., self.indices] = point.w
        return PrimalDualPoint(w, point.u, alpha)
