"""The certificate of a CVXPY problem, from a repaired primal point and a repaired dual point."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import EPS
from ..duality.certificate import Certificate
from .program import ConicProgram
from .repair import COMPONENTWISE_TOL, DualPoint, PrimalPoint

GAP_ALLOWANCE = 0.01  # the fraction of the gap by which the lower bound is lowered
MAX_RESIDUAL_EFFECT = 1e-10  # of the dual residual on the bound, relative to the Lagrangian


class MaximizationCertificate(Certificate):
    """The certificate of a maximization, for which ``primal`` ≤ optimum ≤ ``dual``."""

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return str(replace(Certificate(**values), primal=self.dual, dual=self.primal))


class Bounds(NamedTuple):
    """Bounds on the minimum, and the divisor of their relative gap."""

    upper: float
    lower: float
    scale: float
    is_consistent: bool = True
    note: str = ""

    @property
    def relative_gap(self) -> float:
        gap = self.upper - self.lower
        if not (self.is_consistent and np.isfinite(gap)):
            return np.inf
        return gap / self.scale if self.scale else np.inf if gap else 0.0


def compute_lower_bound(program: ConicProgram, primal: PrimalPoint, dual: DualPoint) -> float:
    """Return the dual objective, less the first-order effect of the residuals that remain."""
    error = abs(dual.residual) @ abs(primal.x)
    # If x diverges, as in minimizing −log x, a residual of any size invalidates the bound.
    magnitude = _sum_lagrangian_terms(program, primal, dual) + _estimate_objective_scale(program)
    if not (dual.error <= 1 and error <= MAX_RESIDUAL_EFFECT * magnitude):
        return -np.inf
    quadratic = dual.u @ (program.P @ dual.u) / 2
    error += abs(dual.z) @ (abs(primal.violation) + EPS * abs(program.b)) + EPS * quadratic
    return float(program.offset - quadratic - program.b @ dual.z - error)


def compute_bounds(
    program: ConicProgram, upper: float, primal: PrimalPoint, dual: DualPoint, allows_zero: bool
) -> Bounds:
    """Return the bounds that two points give, where ``upper`` is the user's objective.

    With ``allows_zero``, bounds that enclose 0 get a scale of the data as their divisor.
    """
    lower = compute_lower_bound(program, primal, dual)
    rounding_error = COMPONENTWISE_TOL * (
        _sum_lagrangian_terms(program, primal, dual) + abs(program.offset)
    )
    if lower - upper > rounding_error:
        note = "the gap is negative, so the conic form differs from the problem as evaluated"
        return Bounds(upper, lower, abs(upper), False, note)
    lower = min(lower, upper - (lower - upper))  # a gap of either sign is an uncertainty
    # The residuals were weighed at the primal point, which the gap separates from the optimum.
    lower -= GAP_ALLOWANCE * (upper - lower) if upper < np.inf else 0.0
    if not (allows_zero and -np.inf < lower <= 0 <= upper + rounding_error < np.inf):
        return Bounds(upper, lower, abs(upper))
    scale = max(_estimate_objective_scale(program) + abs(program.offset), abs(upper))
    note = f"the optimum is 0 up to an absolute gap of {upper - lower:.1e}"
    return Bounds(upper, lower, scale, True, note)


def _sum_lagrangian_terms(program: ConicProgram, primal: PrimalPoint, dual: DualPoint) -> float:
    """Return the sum of the absolute values of the Lagrangian's terms, without the offset."""
    x = abs(primal.x)
    objective = abs(program.c) @ x + x @ (abs(program.P) @ x)
    return objective + abs(dual.z) @ (abs(program.A) @ x + abs(program.b))


def _estimate_objective_scale(program: ConicProgram) -> float:
    """Return the smallest nonzero effect on the objective of a variable with the magnitude of b."""
    unit = np.median(abs(program.b[program.b != 0])) if program.b.any() else 1.0
    effects = abs(program.c) * unit + program.P.diagonal() * unit**2
    return effects[effects > 0].min() if effects.any() else 0.0


def create_certificate(bounds: Bounds, sign: int, tol: float, **residuals: Any) -> Certificate:
    return (Certificate if sign > 0 else MaximizationCertificate)(
        primal=sign * bounds.upper + 0.0,
        dual=sign * bounds.lower + 0.0,
        gap=bounds.upper - bounds.lower,
        relative_gap=float(bounds.relative_gap),
        certified=bool(bounds.relative_gap <= tol),
        tol=tol,
        note=bounds.note,
        rigorous=False,
        **{name: float(np.max(abs(values), initial=0)) for name, values in residuals.items()},
    )
