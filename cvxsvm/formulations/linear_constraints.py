"""Conversion of linear CVXPY constraints into a term of the standard form."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg, Zero
from scipy import sparse

from .._utils.arrays import Array, Value
from ..duality.standard_form import Term
from ..exceptions import InputError
from ..functions.constraints import ConstraintIndicator
from ..operators.constraints import ConstraintOperator, stack_variables
from .primal import PrimalProgram


def list_residuals(constraint: cp.Constraint) -> list[cp.Expression]:
    """Return expressions that are at most 0, or equal to 0, exactly when the constraint holds."""
    if isinstance(constraint, NonNeg):
        return [-constraint.expr]
    if isinstance(constraint, Inequality):
        left, right = constraint.args
        if isinstance(left, cp.abs) or (isinstance(left, cp.norm_inf) and right.size == 1):
            return [left.args[0] - right, -left.args[0] - right]
    return [constraint.expr] if isinstance(constraint, Inequality | Equality | Zero) else []


def is_linear(constraint: cp.Constraint, variables: Iterable[cp.Variable]) -> bool:
    """Return whether the constraint is linear, and involves only ``variables``."""
    known_ids = {variable.id for variable in variables}
    residuals = list_residuals(constraint)
    is_affine = bool(residuals) and all(r.is_affine() and r.is_real() for r in residuals)
    return is_affine and all(variable.id in known_ids for variable in constraint.variables())


def build_constraint_term(constraints: Sequence[cp.Constraint], primal: PrimalProgram) -> Term:
    """Return linear constraints on the variables of ``primal`` as the term of A θ ≥ h."""
    variables = list(primal.variables.values())

    def compute_jacobian(expression: cp.Expression) -> sparse.csr_array:
        gradient: Value = expression.grad
        shapes = {variable: (variable.size, expression.size) for variable in variables}
        blocks = [
            sparse.csr_array(gradient[variable].reshape(shape) if variable in gradient else shape)
            for variable, shape in shapes.items()
        ]
        return sparse.csr_array(sparse.vstack(blocks).T)

    rows = [
        (cp.vec(residual, "F"), isinstance(constraint, Equality | Zero))
        for constraint in constraints
        for residual in list_residuals(constraint)
    ]
    with _assign_zeros(variables):
        permutation = compute_jacobian(stack_variables(primal.variables))  # θ is in C order
        jacobians = [permutation[:0], *(compute_jacobian(residual) for residual, _ in rows)]
        h = np.concatenate([[], *(np.asarray(residual.value) for residual, _ in rows)])
    is_equality = np.array([equal for residual, equal in rows for _ in range(residual.size)], bool)
    is_kept = is_equality | (h != -np.inf)
    if not np.isfinite(h[is_kept]).all():
        raise InputError("A constraint contains an infinity that no finite model can satisfy.")
    A = sparse.csr_array(-sparse.vstack(jacobians, "csr") @ permutation.T)[is_kept]
    A.eliminate_zeros()
    operator = ConstraintOperator(A, primal.w.shape, original=A)
    return Term(ConstraintIndicator(is_equality[is_kept]), operator, h[is_kept])


def assign_multipliers(constraints: Sequence[cp.Constraint], mu: Array) -> None:
    """Set each ``dual_value`` from the dual variables of the term of ``constraints``.

    The variables must have finite values.
    """
    for constraint in constraints:
        total = np.zeros(constraint.size)
        for residual in list_residuals(constraint):
            is_kept = np.asarray(residual.value).ravel("F") != -np.inf
            multipliers = np.zeros(residual.size)
            multipliers[is_kept], mu = np.split(mu, [is_kept.sum()])
            total += multipliers if constraint.size > 1 else multipliers.sum()
        constraint.save_dual_value(total.reshape(constraint.shape, order="F")[()])


@contextmanager
def _assign_zeros(variables: list[cp.Variable]) -> Iterator[None]:
    """Set the variables to zero temporarily, since CVXPY differentiates only at their values."""
    values = [variable.value for variable in variables]
    try:
        for variable in variables:
            variable.value = np.zeros(variable.shape)
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.value = value
