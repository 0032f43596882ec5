"""Operations on CVXPY expressions and constraints."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from .._utils.arrays import Value, to_dense


def substitute_nodes(tree: Any, replacements: Mapping[int, cp.Expression]) -> Any:
    """Return ``tree`` with the nodes whose Python ``id`` is in ``replacements`` replaced.

    Only the nodes above a replacement are copied.
    """
    if id(tree) in replacements:
        return replacements[id(tree)]
    args = [substitute_nodes(arg, replacements) for arg in tree.args]
    is_unchanged = all(new is old for new, old in zip(args, tree.args, strict=True))
    return tree if is_unchanged else tree.copy(args)


def mask_infinite_bounds(constraint: cp.Constraint) -> cp.Constraint:
    """Return an equivalent constraint in which each entry x ≤ ∞ or −∞ ≤ x has become 0 ≤ 1."""
    for index, sign in enumerate((-1, 1) if isinstance(constraint, Inequality) else ()):
        bound, other = constraint.args[index], constraint.args[1 - index]
        if bound.is_constant() and not np.all(mask := to_dense(bound.value) != sign * np.inf):
            finite = cp.Constant(np.where(mask, to_dense(bound.value), sign))
            masked = cp.multiply(1.0 * mask, other)
            return masked <= finite if sign > 0 else finite <= masked
    return constraint


def relax_constraint(constraint: cp.Constraint, violation: Value) -> cp.Constraint:
    """Return an equality or inequality that allows ``violation``. Cones are left unchanged."""
    if isinstance(constraint, Equality):
        return cp.abs(constraint.expr) <= violation
    return constraint.expr <= violation if isinstance(constraint, Inequality) else constraint


def compute_violation(constraint: cp.Constraint) -> float:
    """Return the largest violation, relative to the smaller side where that exceeds 1."""
    scale = 1.0
    if isinstance(constraint, Inequality | Equality):
        scale = np.minimum(*(abs(side.value) for side in constraint.args)).clip(1)
    return float(np.nan_to_num(np.max(constraint.violation() / scale), nan=np.inf))
