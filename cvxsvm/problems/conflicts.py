"""The errors for additions that are infeasible, or that leave the objective unbounded."""

from collections.abc import Iterator
from contextlib import contextmanager

import cvxpy as cp

from .._utils.deadline import Deadline
from .._utils.text import abbreviate_text
from ..conic.certification import solve_certified
from ..conic.rays import InfeasibleError, UnboundedError
from ..exceptions import InputError
from ..formulations.expressions import relax_constraint
from .additions import Additions
from .conditioned import ConditionedExtension

HUGE_OBJECTIVE = 1e16  # so large that the penalty plays no part in conditioning
PHASE_ONE_TOL = 0.1  # only the sign of its optimal value matters
MAX_FILTERED_CONSTRAINTS = 20  # the most among which an infeasible subset is isolated


@contextmanager
def explain_missing_optimum(additions: Additions, deadline: Deadline) -> Iterator[None]:
    """Restate an error about the conditioned program in terms of the additions."""
    try:
        yield
    except UnboundedError:
        raise InputError(
            f"With the penalty {abbreviate_text(additions.penalty)}, the objective is unbounded "
            "below. Constrain the variables in it."
        ) from None
    except InfeasibleError:
        check_feasibility(additions, deadline)
        raise InputError(
            "The additions are infeasible. No solution of this problem satisfies all of them."
        ) from None


def check_feasibility(additions: Additions, deadline: Deadline) -> None:
    """Raise ``InputError`` if the constraints are infeasible, and name those that conflict.

    The domain of the penalty counts among the constraints.
    """
    # Without conditioning, or with an objective, backends report a thin margin as infeasible.
    domain = [] if additions.penalty is None else additions.penalty.domain
    additions = Additions(additions.primal, [*additions.constraints, *domain], None)
    conditioned = ConditionedExtension(additions, HUGE_OBJECTIVE)

    def is_infeasible(own: list[cp.Constraint], indices: list[int]) -> bool:
        """Return whether the least violation has a positive dual bound, as in a phase I method."""
        if not indices or deadline.is_expired:
            return False
        violation = cp.Variable(nonneg=True)
        added = [relax_constraint(conditioned.added_constraints[i], violation) for i in indices]
        problem = cp.Problem(cp.Minimize(violation), own + added)
        try:
            result = solve_certified(problem, PHASE_ONE_TOL, time_limit=deadline.remaining_seconds)
        except InfeasibleError:
            return True
        return result.certificate.certified and result.certificate.dual > 0

    indices = list(range(len(additions.constraints)))
    for own, subject in [
        ([], "No model"),
        (conditioned.own_constraints, "No solution of this problem"),
    ]:
        if not is_infeasible(own, indices):
            continue
        for index in indices if len(indices) <= MAX_FILTERED_CONSTRAINTS else ():
            others = [other for other in indices if other != index]
            indices = others if is_infeasible(own, others) else indices
        texts = (additions.primal.format_addition(additions.constraints[i]) for i in indices)
        conflict = " and ".join(map(abbreviate_text, texts))
        is_hard = bool(own) and additions.primal.standard_form.loss.is_indicator
        raise InputError(
            f"The additions are infeasible. {subject} satisfies {abbreviate_text(conflict, 400)}."
            + " SoftMargin relaxes the margin constraints." * is_hard
        ) from None
