"""Comparison of a hand-derived dual with its primal."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from .._utils.validation import check_tolerance
from ..duality.certificate import Certificate
from ..exceptions import InputError, NotCertifiedError
from .certification import certify_problem
from .compilation import CompiledProblem
from .diagnosis import diagnose_dual
from .rays import InfeasibleError, UnboundedError

DECISIVE_GAP = 1e-2  # a relative gap that the bound on an uncertified dual suffices to show


@dataclass(frozen=True, repr=False)
class DualCheck:
    """Whether a dual has the optimal value of its primal, and if not, what differs.

    Attributes:
        status: "valid", "weak duality violated", "gap remains" or "wrong curvature".
        primal_value: The certified optimum of the primal.
        dual_value: The certified optimum of the dual. It is infinite if the dual is infeasible or
            unbounded, and NaN if its objective has the wrong curvature.
        findings: One sentence for each constraint or term of the objective that is implicated.
        notes: How the dual was interpreted.
    """

    status: str
    primal_value: float
    dual_value: float
    findings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_valid(self) -> bool:
        return self.status == "valid"

    @property
    def ratio(self) -> float:
        """``dual_value`` divided by ``primal_value``, or NaN if that is 0."""
        return self.dual_value / self.primal_value if self.primal_value else np.nan

    def __repr__(self) -> str:
        verdict = "valid on this instance" if self.is_valid else f"NOT valid: {self.status}"
        has_ratio = np.isfinite(self.ratio) and not self.is_valid
        ratio = f" ({self.ratio:.6g} × the primal optimum)" * bool(has_ratio)
        lines = [
            f"The dual is {verdict}.",
            f"primal optimum  {self.primal_value:.8g}",
            f"dual optimum    {self.dual_value:.8g}{ratio}",
        ]
        return "\n".join([*lines, *(f"- {finding}" for finding in self.findings), *self.notes])


def check_dual(primal: cp.Problem, dual: cp.Problem, tol: float = 1e-6) -> DualCheck:
    """Certify both problems, compare their optima, and locate the error if they differ.

    Equal optima are evidence about this instance only: they cannot reveal a missing constraint that
    is inactive. If both problems have the same sense, ``dual`` is taken to be negated.

    Args:
        primal: A DCP problem with a finite optimum.
        dual: The dual to check. Its variables are matched to the primal's constraints by name
            (see ``derive_dual``), or else by shape.
        tol: The largest relative difference between optima that count as equal.

    Raises:
        InputError: A problem is not DCP, or the primal is infeasible or unbounded.
        NotCertifiedError: An optimum could not be certified.
    """
    tol = check_tolerance(tol, 1e-6)
    compiled = CompiledProblem(primal)
    if not isinstance(dual, cp.Problem):
        raise InputError(f"dual must be a cvxpy.Problem, not {type(dual).__name__}.")
    notes = []
    if isinstance(dual.objective, type(primal.objective)):
        dual = cp.Problem(-dual.objective, dual.constraints)
        sense = type(dual.objective).__name__
        notes.append(f"Both problems have one sense, so the dual was negated to a {sense} problem.")
    certificate = certify_problem(primal, tol / 100)
    value, sign = _get_optimum(certificate), compiled.sign
    dual_value, dual_gap, findings = _solve_dual(dual, sign, value, tol / 100)
    excess, allowance = sign * (dual_value - value), tol * abs(value) + certificate.gap + dual_gap
    if abs(excess) <= allowance:
        return DualCheck("valid", value, dual_value, notes=tuple(notes))
    status = "weak duality violated" if excess > 0 else "gap remains"
    has_point = bool(excess > -np.inf)
    implicated, note = diagnose_dual(compiled, dual, value, allowance, has_point)
    status = "wrong curvature" if np.isnan(excess) else status
    return DualCheck(status, value, dual_value, (*findings, *implicated), (*notes, note))


def _solve_dual(
    dual: cp.Problem, sign: int, primal_value: float, tol: float
) -> tuple[float, float, list[str]]:
    """Return the dual's optimum, its uncertainty, and why it is not finite.

    The variables receive an optimal point, or one that violates weak duality if there is none.
    """
    if not dual.objective.is_dcp() and (sign * dual.objective.expr).is_convex():
        actual, expected = ("convex", "concave")[::sign]
        sense = dual.objective.NAME
        return np.nan, 0.0, [f"The {sense}d objective is {actual}, but must be {expected}."]
    try:
        certificate = certify_problem(dual, tol)
    except InfeasibleError as error:
        return -sign * np.inf, 0.0, [f"The dual is infeasible: no point satisfies {error.support}."]
    except UnboundedError as error:
        compiled = CompiledProblem(dual)
        z = np.zeros_like(compiled.program.b)
        distance = abs(compiled.unpack_point(error.point, z)) + 2 * abs(primal_value) or 1.0
        step = distance / -(compiled.program.c @ error.direction)
        compiled.unpack_point(error.point + step * error.direction, z)
        return sign * np.inf, 0.0, ["The dual is unbounded."]
    except NotCertifiedError as error:
        bound = error.solution.certificate.dual  # no feasible point of the dual is better
        if sign * (primal_value - bound) > DECISIVE_GAP * abs(primal_value):
            return bound, 0.0, ["The dual was not solved, so its optimum is given as a bound."]
        cause = f"The argument dual cannot be certified. {error.cause}"
        raise NotCertifiedError(cause, error.solution, hints=error.hints) from error
    except InputError as error:
        raise InputError(f"The argument dual cannot be solved. {error}") from error
    return _get_optimum(certificate), certificate.gap, []


def _get_optimum(certificate: Certificate) -> float:
    """Return the certified value, or 0 if it is within the gap of 0."""
    return 0.0 if abs(certificate.primal) <= certificate.gap else certificate.primal
