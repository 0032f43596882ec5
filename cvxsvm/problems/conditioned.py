"""An extended primal in the variables on which backends are accurate."""

import cvxpy as cp
import numpy as np

from .._utils.arrays import Array
from ..formulations.expressions import mask_infinite_bounds
from ..formulations.primal import PrimalProgram
from ..functions.base import ScaledFunction
from ..operators.constraints import stack_variables
from ..reductions.conditioning import Conditioning, estimate_scales
from .additions import Additions

BOUND_RTOL = 1e-6  # a dual variable this close to its upper bound is set to it
MIN_SCORE_MULTIPLIER = 1e-9  # relative to the largest dual variable


class ConditionedExtension:
    """The conditioned program, with equalities that link it to the variables of the additions.

    Attributes:
        problem: The ``cvxpy.Problem``. Its objective is the stated one divided by ``scale``.
        own_constraints: Those that are not additions.
        added_constraints: The added ones, in their order.
    """

    def __init__(self, additions: Additions, objective_scale: float, whiten: bool = True) -> None:
        primal, form = additions.primal, additions.primal.standard_form
        self.additions, self.scale = additions, primal.scale * objective_scale
        margin_scale = estimate_scales(form)[1]
        self.conditioning = Conditioning(form, objective_scale, margin_scale, whiten, True)
        self.program = program = PrimalProgram(self.conditioning.reduced)

        penalty = cp.Constant(0.0) if additions.penalty is None else additions.penalty
        penalty, *self.added_constraints = map(
            primal.separate_scores, [penalty, *map(mask_infinite_bounds, additions.constraints)]
        )
        used_ids = {v.id for part in (penalty, *self.added_constraints) for v in part.variables()}
        theta = self.conditioning.basis @ stack_variables(program.variables)
        links = [stack_variables(primal.variables) == theta]
        self.uses_slack = primal.slack is not None and primal.slack.id in used_ids
        if self.uses_slack:  # a ScaledFunction declares its slack in the original units
            is_rescaled = not isinstance(self.conditioning.reduced.loss, ScaledFunction)
            links.append(primal.slack == margin_scale**is_rescaled * program.slack)
        self.score_link = None
        if primal.score_variable.id in used_ids:
            links.append(score_link := primal.scores == primal.score_variable)
            self.score_link = score_link
        self.own_constraints = [*program.problem.constraints, *links]
        added_terms = penalty / self.scale + form.constant / objective_scale
        self.problem = cp.Problem(
            cp.Minimize(program.problem.objective.expr + added_terms),
            self.own_constraints + self.added_constraints,
        )

    def assign_multipliers(self) -> None:
        """Give each added constraint its multipliers for the objective as stated."""
        for stated, solved in zip(self.additions.constraints, self.added_constraints, strict=True):
            for target, source in zip(stated.dual_variables, solved.dual_variables, strict=True):
                target.save_value(self.scale * source.value)

    def recover_alpha(self) -> Array:
        """Return α, which is exactly 0 for inactive margin constraints and exact at its bound."""
        margins, form = self.program.margins, self.conditioning.original
        # Here the multipliers of active constraints sum to about 1, and margins are about 1.
        is_active = form.sample_count * abs(margins.dual_value) > -margins.expr.value
        margins.save_dual_value(margins.dual_value * is_active)
        alpha = self.conditioning.invert_point(self.program.get_point()).alpha
        ratios = form.loss.sum_duals(alpha) / form.loss.dual_upper_bound
        return alpha / np.where(abs(ratios - 1) < BOUND_RTOL, ratios, 1.0)

    def recover_coefficients(self, alpha: Array, w: Array) -> Array:
        """Return a kernel model's coefficients β, for its weights w in the factor F of K.

        Stationarity gives β from the multipliers. A correction then makes β F the projection of w
        onto the samples with β ≠ 0, which preserves their decision values.
        """
        form = self.conditioning.original
        F, beta = form.design.X, form.margin.compute_coefficients(alpha)
        if self.score_link is not None:
            nu = self.conditioning.objective_scale * self.score_link.dual_value.T
            threshold = MIN_SCORE_MULTIPLIER * max(abs(alpha).max(), abs(nu).max())
            beta = beta - nu * (abs(nu) > threshold)
        is_used = np.vstack([alpha, beta]).any(axis=0)
        correction = np.linalg.lstsq(F[is_used].T, (w - beta @ F).T, rcond=1e-10)[0]
        beta[..., is_used] += correction.T
        return beta
