"""Checked certificates that a conic program is infeasible or unbounded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from ..exceptions import InputError
from .compilation import CompiledProblem
from .cones import Cone, ProductCone, ZeroCone
from .program import ConicProgram
from .repair import repair_primal

# The inner product that makes a ray a proof must exceed this fraction of its terms' magnitude.
MIN_RELATIVE_SLOPE = 1e-9
MIN_SHARE = 1e-4  # a block is named if its part of the ray is this large, relative to the largest
MAX_NAMES = 6

ProgramSolver = Callable[[ConicProgram], Array | None]


class InfeasibleError(InputError):
    """The constraints have no common point, as a checked Farkas certificate shows."""

    support: str  # the constraints that the certificate combines


class UnboundedError(InputError):
    """The objective improves without limit from ``point`` along ``direction``, in conic form."""

    point: Array
    direction: Array


def check_feasibility(
    compiled: CompiledProblem, program: ConicProgram, solve: ProgramSolver
) -> None:
    """Raise ``InfeasibleError`` if some z in the dual cone has Aᵀz = 0 and b·z < 0."""
    cone = program.cone
    z = _find_ray(program.b, program.A.T, cone.dual_map, cone.dual.factors, solve)
    if z is not None:
        names = _name_support(z, [(row.description, row.indices) for row in compiled.list_rows()])
        error = InfeasibleError(
            f"The problem is infeasible: a combination of {names} gives the contradiction 0 ≥ 1. "
            "This Farkas certificate was checked against the data, up to rounding error."
        )
        error.support = names
        raise error


def find_descent_ray(program: ConicProgram, solve: ProgramSolver) -> Array | None:
    """Return a d with Pd = 0, −Ad in the cone and c·d < 0, or None if none was found."""
    return _find_ray(program.c, program.P, -program.A, program.cone.factors, solve)


def create_unbounded_error(
    compiled: CompiledProblem, point: Array, direction: Array, column_scales: Array
) -> UnboundedError:
    names = _name_support(direction, compiled.list_columns())
    error = UnboundedError(
        f"The problem is unbounded {'below' if compiled.sign > 0 else 'above'}: from a feasible "
        f"point, the objective improves without limit along a direction in {names}. The point and "
        "the direction were checked against the data, up to rounding error."
    )
    error.point, error.direction = column_scales * point, column_scales * direction
    return error


def find_feasible_point(A: Any, b: Array, cone: ProductCone, solve: ProgramSolver) -> Array | None:
    """Return a checked x of small norm with b − Ax in ``cone``, or None if none was found."""
    size = A.shape[1]
    program = ConicProgram(sparse.eye_array(size, format="csr"), np.zeros(size), A, b, cone)
    if (x := solve(program)) is None:
        return None
    point = repair_primal(program, x)
    return point.x if point.error <= 1 else None


def _find_ray(
    slope: Array, equalities: Any, image: Any, cones: Sequence[Cone], solve: ProgramSolver
) -> Array | None:
    """Return a v with ``slope``·v < 0, ``equalities`` v = 0 and ``image`` v in ``cones``."""
    if not slope.any():
        return None
    equalities = sparse.csr_array(equalities)
    norms = abs(equalities).max(axis=1).toarray().ravel()
    equalities = sparse.diags_array(1 / norms[norms > 0]) @ equalities[norms > 0]
    A = sparse.vstack([sparse.csr_array([slope / abs(slope).max()]), equalities, -image], "csr")
    cone = ProductCone([ZeroCone(1 + equalities.shape[0]), *cones])
    ray = find_feasible_point(A, -np.eye(1, A.shape[0])[0], cone, solve)
    is_proof = ray is not None and -slope @ ray > MIN_RELATIVE_SLOPE * (abs(slope) @ abs(ray))
    return ray if is_proof else None


def _name_support(ray: Array, blocks: Sequence[tuple[str, slice]]) -> str:
    threshold = MIN_SHARE * abs(ray).max()
    names = list({name: 0 for name, indices in blocks if abs(ray[indices]).max() >= threshold})
    remainder = f" and {len(names) - MAX_NAMES:,} more" * (len(names) > MAX_NAMES)
    return ", ".join(names[:MAX_NAMES]) + remainder
