"""The constraints and the penalty that a user adds to a primal, and their validation."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._utils.text import abbreviate_text
from ..exceptions import InputError
from ..formulations.linear_constraints import is_linear
from .stated import StatedPrimal


class Additions:
    """Validated additions to ``primal``. ``problem`` is the primal together with them."""

    def __init__(self, primal: StatedPrimal, constraints: Any, penalty: Any) -> None:
        self.primal = primal
        self.constraints = validate_constraints(constraints, primal)
        self.penalty = validate_penalty(penalty, primal)
        objective = primal.problem.objective
        if self.penalty is not None:
            objective = cp.Minimize(objective.expr + self.penalty)
        self.problem = cp.Problem(objective, [*primal.problem.constraints, *self.constraints])

    @property
    def linear_constraints(self) -> list[cp.Constraint]:
        """The constraints that are linear in b, ρ and, for a linear model, w."""
        primal, has_weights = self.primal, self.primal.source.kernel is None
        variables = [v for v in primal.variables.values() if has_weights or v is not primal.w]
        return [constraint for constraint in self.constraints if is_linear(constraint, variables)]

    @property
    def is_linear(self) -> bool:
        """Whether there is nothing but ``linear_constraints``."""
        return self.penalty is None and len(self.linear_constraints) == len(self.constraints)

    def check_parameter_values(self) -> None:
        for parameter in self.problem.parameters():
            if parameter.value is None:
                raise InputError(f"The parameter {parameter} has no value. Set its .value first.")


def validate_constraints(given: Any, primal: StatedPrimal) -> tuple[cp.Constraint, ...]:
    is_iterable = isinstance(given, Iterable) and not isinstance(given, str | cp.Expression)
    constraints = () if given is None else tuple(given) if is_iterable else (given,)
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise InputError(
                "Each constraint must compare the primal's variables, as in primal.w >= 0, but one "
                f"is {abbreviate_text(repr(constraint))}. A variable that the problem lacks "
                "is None."
            )
        if not constraint.is_dcp():
            raise InputError(
                f"The constraint {abbreviate_text(constraint)} is not convex by CVXPY's rules, "
                "which allow convex <= concave and affine == affine."
            )
        _check_leaves(constraint, primal)
    return constraints


def validate_penalty(given: Any, primal: StatedPrimal) -> cp.Expression | None:
    if given is None:
        return None
    penalty = cp.Constant(given) if isinstance(given, Real) else given
    if not isinstance(penalty, cp.Expression):
        raise InputError(
            "penalty must be a CVXPY expression, such as cvxpy.norm1(primal.w), not "
            f"{abbreviate_text(repr(given))}. L1() and ElasticNet() go to the problem itself."
        )
    if penalty.size != 1 or not penalty.is_real():
        raise InputError(
            f"The penalty must be one real number, but {abbreviate_text(penalty)} has the shape "
            f"{penalty.shape}. Add it up with cvxpy.sum."
        )
    if not penalty.is_convex():
        raise InputError(f"The penalty {abbreviate_text(penalty)} is not convex by CVXPY's rules.")
    _check_leaves(penalty, primal)
    return penalty


def _check_leaves(addition: Any, primal: StatedPrimal) -> None:
    """Raise ``InputError`` if a constant or a variable of the addition cannot be used."""

    def raise_error(cause: str) -> None:
        raise InputError(f"{abbreviate_text(addition)} {cause}")

    for constant in addition.constants():
        if np.isnan(
            constant.value.data if sparse.issparse(constant.value) else constant.value
        ).any():
            raise_error("contains NaN.")
    for variable in primal.separate_scores(addition).variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise_error(f"is not convex: {variable} is an integer variable.")
        if primal.is_foreign(variable):
            raise_error(
                f"uses the {variable} of another declaration. Each call of primal() creates new "
                "variables: write primal = problem.primal() once, and use that."
            )
        if variable is primal.w and primal.source.kernel is not None:
            raise_error(
                "uses w, but a kernel model has no weights of its own. Use decision_values, b, "
                "rho or slack, or a linear model."
            )
