"""One solve of a conic program by a CVXPY backend."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from .._utils.arrays import Array
from ..solvers.cvxpy_backend import Backend
from ..solvers.cvxpy_call import call_solver
from .cones import join_vectors
from .program import ConicProgram


class BackendOutput(NamedTuple):
    status: str
    point: tuple[Array, Array] | None = None  # x and z


def solve_program(
    program: ConicProgram, backend: Backend, retry_index: int, seconds: float | None
) -> BackendOutput:
    """Return what ``backend`` claims about ``program``, and its point if that is finite."""
    x = cp.Variable(len(program.c))
    objective = program.c @ x
    if len(curved := np.flatnonzero(diagonal := program.P.diagonal())):
        P = program.P[curved][:, curved]
        if P.nnz == len(curved):  # solvers without a quadratic objective would factor P densely
            objective += cp.sum_squares(cp.multiply(np.sqrt(diagonal[curved] / 2), x[curved]))
        else:
            objective += cp.quad_form(x[curved], P / 2, assume_PSD=True)
    cone = program.cone
    blocks = zip(cone.split_vector(program.A), cone.split_vector(program.b), strict=True)
    pairs = [(factor, factor.build_constraint(b - A @ x)) for (factor, A), (_, b) in blocks]
    pairs = [(factor, constraint) for factor, constraint in pairs if constraint is not None]
    problem = cp.Problem(cp.Minimize(objective), [constraint for _, constraint in pairs])
    result = call_solver(backend.name, problem, backend.options, retry_index, seconds)
    if not result.has_solution:
        return BackendOutput(result.status)
    z = join_vectors([factor.read_multiplier(constraint) for factor, constraint in pairs])
    point = np.asarray(x.value), z
    return BackendOutput(result.status, point if np.isfinite(np.r_[point]).all() else None)
