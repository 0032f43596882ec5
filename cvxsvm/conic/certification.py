"""Solve a CVXPY problem until its duality gap is certified."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import qdldl
from scipy import sparse

from .._utils.arrays import EPS, Array
from .._utils.threads import configure_numerics
from .._utils.validation import check_number, check_tolerance
from ..duality.certificate import Certificate
from ..exceptions import Hint, InputError, NotCertifiedError
from ..results.trace import Step
from ..solvers.base import DEFAULT_TOL, SolverState
from ..solvers.cvxpy_backend import Backend
from .backend import solve_program
from .bounds import Bounds, compute_bounds, compute_lower_bound, create_certificate
from .compilation import CompiledProblem
from .program import ConicProgram, Scaling, compute_equilibration, invert_magnitudes
from .rays import check_feasibility, create_unbounded_error, find_descent_ray, find_feasible_point
from .repair import DualPoint, PrimalPoint, repair_dual, repair_primal

INDEFINITENESS_TOL = 1e-11  # a negative eigenvalue of P, relative to its diagonal, that is rounding


class CertifiedResult(NamedTuple):
    certificate: Certificate
    steps: tuple[Step, ...]


def certify_problem(problem: cp.Problem, tol: float = DEFAULT_TOL) -> Certificate:
    """Solve a CVXPY problem, and return bounds on its optimum from a primal and a dual point.

    The points are left in the variables' ``value`` and the constraints' ``dual_value``. They are
    feasible up to rounding error, so the certificate is not rigorous. Its ``primal`` is the
    objective at the primal point, which for a maximization is the lower bound.

    Args:
        problem: A DCP problem without integer variables. Its parameters must have values.
        tol: The largest acceptable relative duality gap.

    Raises:
        InputError: The problem is not DCP, has an integer variable, or is infeasible or unbounded.
        NotCertifiedError: The gap stayed above ``tol``. Its ``solution`` has the ``certificate``.
    """
    result = solve_certified(problem, tol)
    if not (certificate := result.certificate).certified:
        statuses = {f"{step.name} said {step.status}": 0 for step in result.steps if step.status}
        gap = certificate.relative_gap
        hints = [Hint("tol", f"pass tol={2 * gap:.0e}", 2 * gap)] * (gap < 0.1)
        cause = f"The problem is {certificate}, with tol={tol:g} ({', '.join(statuses)})."
        raise NotCertifiedError(cause, result, hints=hints)
    return certificate


def solve_certified(
    problem: cp.Problem,
    tol: float,
    *,
    backend: Backend | str | None = None,
    time_limit: float | None = None,
    callbacks: Sequence[Callable[[SolverState, Any], object]] = (),
) -> CertifiedResult:
    """Do what ``certify_problem`` does, but return the best certificate even if it misses ``tol``.

    If no backend returns a point, the bounds are infinite and the variables have no values. Each
    callback receives a ``SolverState`` and the ``ConicDriver`` when a step begins.
    """
    tol = check_tolerance(tol, DEFAULT_TOL)
    time_limit = None if time_limit is None else check_number("time_limit", time_limit)
    backend = backend if isinstance(backend, Backend) else Backend(backend or "clarabel")
    with configure_numerics():
        driver = ConicDriver(problem, backend, time_limit, callbacks)
        driver.run_attempts(tol)
        return CertifiedResult(driver.publish_certificate(tol), tuple(driver.steps))


class ConicDriver:
    """The best primal and dual points of one solve, in the units of the equilibrated program."""

    def __init__(
        self,
        problem: cp.Problem,
        backend: Backend,
        time_limit: float | None,
        callbacks: Sequence[Callable[[SolverState, Any], object]],
    ) -> None:
        self._start_time, self.time_limit = perf_counter(), time_limit
        self.backend, self.callbacks = backend, callbacks
        self.compiled = CompiledProblem(problem)
        _check_semidefiniteness(self.compiled.program.P)
        self.scaling = compute_equilibration(self.compiled.program)
        self.program = self.compiled.program.apply_scaling(self.scaling)
        self.steps: list[Step] = []
        self.primal: PrimalPoint | None = None
        self.upper = np.inf
        # z = 0 is feasible if c = 0, and optimal for a feasibility problem or an exact fit.
        c = self.program.c
        self.dual = DualPoint(0 * c, 0 * self.program.b, c, np.inf if c.any() else 0.0)

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start_time

    @property
    def remaining_seconds(self) -> float | None:
        return None if self.time_limit is None else max(0.0, self.time_limit - self.seconds)

    def run_attempts(self, tol: float) -> None:
        """Solve with other scalings and tighter settings until the gap is at most ``tol``."""
        has_searched_rays = False
        for scaling, retry_index in self._iterate_attempts():
            program = self.program.apply_scaling(scaling)
            if (point := self._call_backend(program, retry_index, "primal")) is not None:
                self._update_points(*scaling.invert_point(*point))
            bounds = self._compute_bounds(allows_zero=False)
            self.steps[-1] = replace(
                self.steps[-1], detail=f"relative gap {bounds.relative_gap:.1e}"
            )
            is_zero = self._compute_bounds(allows_zero=True).relative_gap <= min(tol, 4 * EPS)
            if bounds.relative_gap <= tol or is_zero or self.remaining_seconds == 0:
                return
            if not has_searched_rays and not np.isfinite(bounds.upper - bounds.lower):
                has_searched_rays = True
                self._search_rays(bounds)

    def publish_certificate(self, tol: float) -> Certificate:
        """Store the best points in the user's problem, and return their certificate."""
        bounds, zero_bounds = map(self._compute_bounds, (False, True))
        if zero_bounds.relative_gap <= tol < bounds.relative_gap:
            bounds = zero_bounds  # only now, since a small optimum can resemble 0 at first
        problem, program, dual = self.compiled.problem, self.compiled.program, self.dual
        if self.primal is None:
            for leaf in problem.variables() + [
                v for c in problem.constraints for v in c.dual_variables
            ]:
                leaf.value = None
            residuals = dict.fromkeys(["stationarity", "complementarity"], np.inf)
            residuals |= dict.fromkeys(["primal_infeasibility", "dual_infeasibility"], np.inf)
            return create_certificate(bounds, self.compiled.sign, tol, **residuals)
        x, z = self.scaling.invert_point(self.primal.x, dual.z)
        self.compiled.unpack_point(x, z, bounds.relative_gap <= tol)
        elementwise = (cp.constraints.Inequality, cp.constraints.Equality)
        violations = [c.violation() for c in problem.constraints if isinstance(c, elementwise)]
        return create_certificate(
            bounds,
            self.compiled.sign,
            tol,
            stationarity=program.P @ x + program.c + program.A.T @ z,
            complementarity=np.bincount(program.cone.cone_indices, z * (program.b - program.A @ x)),
            primal_infeasibility=np.concatenate(
                [self.primal.violation / self.scaling.rows, *violations], axis=None
            ),
            dual_infeasibility=dual.residual / self.scaling.columns,
        )

    def _iterate_attempts(self) -> Iterator[tuple[Scaling, int]]:
        """Yield a scaling of the equilibrated program, and the index of the backend's settings."""
        original = Scaling(1 / self.scaling.columns, 1 / self.scaling.rows)
        equilibrated = Scaling(np.ones_like(original.columns), np.ones_like(original.rows))
        by_constraints = compute_equilibration(replace(self.program, P=0 * self.program.P))
        yield original, 1
        for retry_index, scaling in product((2, 1), (equilibrated, original, by_constraints)):
            size = abs(self.upper - self.program.offset) if np.isfinite(self.upper) else 0.0
            program = self.program.apply_scaling(scaling)
            size = size or max(abs(program.c).max(), abs(program.P).max())
            yield scaling._replace(objective=float(invert_magnitudes(size))), retry_index

    def _call_backend(
        self, program: ConicProgram, retry_index: int, form: str
    ) -> tuple[Array, Array] | None:
        step, start_time = Step(self.backend.name, len(program.b), 0.0, form=form), perf_counter()
        for callback in self.callbacks:
            callback(SolverState(step=step, message=f"{step.label} on {step.rows:,} rows"), self)
        status, point = solve_program(program, self.backend, retry_index, self.remaining_seconds)
        self.steps.append(replace(step, seconds=perf_counter() - start_time, status=status))
        return point

    def _update_points(self, x: Array, z: Array) -> None:
        """Repair both points, and keep each if it improves its bound."""
        primal, dual = repair_primal(self.program, x), repair_dual(self.program, x, z)
        upper = self.compiled.unpack_point(*self.scaling.invert_point(primal.x, dual.z))
        upper = upper if primal.error <= 1 and np.isfinite(upper) else np.inf
        if self.primal is None or (upper, primal.error) < (self.upper, self.primal.error):
            self.primal, self.upper = primal, upper
        best = self.primal
        self.dual = max(
            [self.dual, dual], key=lambda d: (compute_lower_bound(self.program, best, d), -d.error)
        )

    def _compute_bounds(self, allows_zero: bool) -> Bounds:
        if self.primal is None:
            return Bounds(np.inf, -np.inf, np.inf, note="no solver returned a point")
        return compute_bounds(self.program, self.upper, self.primal, self.dual, allows_zero)

    def _search_rays(self, bounds: Bounds) -> None:
        """Raise if a checked ray shows why one of the ``bounds`` is infinite."""

        def solve(program: ConicProgram) -> Array | None:
            point = self._call_backend(program, 1, "ray")
            return None if point is None else point[0]

        program = self.program
        if bounds.upper == np.inf:
            check_feasibility(self.compiled, program, solve)
        if bounds.lower == -np.inf and (direction := find_descent_ray(program, solve)) is not None:
            point = find_feasible_point(program.A, program.b, program.cone, solve)
            if point is not None:
                raise create_unbounded_error(self.compiled, point, direction, self.scaling.columns)


def _check_semidefiniteness(P: Any) -> None:
    """Raise if P is indefinite, which ``psd_wrap`` hides from CVXPY. Weak duality depends on it."""
    shift = INDEFINITENESS_TOL * (abs(P).max() or 1.0)
    shifted = sparse.csc_matrix(P + shift * sparse.eye_array(P.shape[0]))
    if not (qdldl.Solver(shifted).factors()[1] > 0).all():
        raise InputError(
            "The problem is not convex: the matrix of a quad_form in the objective is indefinite, "
            "although psd_wrap or assume_PSD declares it semidefinite."
        )
