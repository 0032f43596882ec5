"""The loop that runs every solver. It owns the clock, certificate, incumbent and history."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from time import perf_counter

import numpy as np

from .._utils.arrays import Array
from .._utils.threads import configure_numerics
from ..duality.certificate import CertifiedPoint, certify_point
from ..duality.primal_feasibility import find_trivial_solution
from ..duality.standard_form import PrimalDualPoint, StandardForm
from ..results.trace import Iterate, Step
from .base import Solver, SolverOptions, SolverState, begin_step


class Status(Enum):
    """Why the driver stopped."""

    CERTIFIED = auto()
    EXHAUSTED = auto()  # the solver had nothing left to try
    TIME_LIMIT = auto()
    ITERATION_LIMIT = auto()
    INFEASIBLE = auto()


Callback = Callable[[SolverState, "Driver"], object]


class Driver:
    """The record of one solve. ``ray`` is the infeasibility certificate, if one was found."""

    ray: Array

    def __init__(
        self, problem: StandardForm, options: SolverOptions, callbacks: Sequence[Callback]
    ) -> None:
        self.problem, self.options, self.callbacks = problem, options, callbacks
        self.status: Status | None = None
        self.incumbent: CertifiedPoint | None = None
        self.iteration_count = 0
        self.steps: list[Step] = []
        self.history: list[Iterate] = []
        self._start_time = self._step_start_time = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start_time

    @property
    def remaining_seconds(self) -> float | None:
        limit = self.options.time_limit
        return None if limit is None else max(0.0, limit - self.seconds)

    @property
    def best(self) -> CertifiedPoint:
        """The incumbent, which exists after every solve that did not prove infeasibility."""
        assert self.incumbent is not None
        return self.incumbent

    def run_states(self, solver: Solver) -> None:
        if (trivial := find_trivial_solution(self.problem)) is not None:
            self.update_incumbent(trivial)
        uncertified = None  # the latest iterate, unless it has been certified
        for state in () if self.status else solver.iterate_states(self.problem, self):
            self.iteration_count += state.iteration_count
            self.log_state(state)
            if state.is_ray:
                self.status, self.ray = Status.INFEASIBLE, state.get_point().alpha
            elif state.is_candidate:
                self.update_incumbent(state.get_point(), solver.logs_certificates)
                if state.is_provisional and self.status is Status.CERTIFIED:
                    self.status = None
            if state.point is not None:
                uncertified = None if state.is_candidate else state
            if not self.status and self.remaining_seconds == 0:
                self.status = Status.TIME_LIMIT
            if not self.status and self.iteration_count >= (self.options.max_iter or np.inf):
                self.status = Status.ITERATION_LIMIT
            if self.status:
                break
        if self.status is not Status.INFEASIBLE and (uncertified or self.incumbent is None):
            point = uncertified.get_point() if uncertified else self.problem.create_zero_point()
            self.update_incumbent(point, solver.logs_certificates)
        self.status = self.status or Status.EXHAUSTED
        self._update_step()

    def log_state(self, state: SolverState) -> None:
        if state.step is not None:
            self._update_step()
            self.steps.append(state.step)
        if state.status:
            self._update_step(status=state.status)
        for callback in self.callbacks:
            callback(state, self)

    def update_incumbent(self, point: PrimalDualPoint, is_step: bool = True) -> None:
        """Certify a point, and keep it if it is the best so far."""
        problem, tol = self.problem, self.options.tol
        if is_step:
            self.log_state(begin_step("certify", problem.sample_count))
        candidate = certify_point(problem, point, tol)
        certificate = candidate.certificate
        iterations = "" if is_step else f"{self.iteration_count:,} steps, "
        self._update_step(detail=f"{iterations}relative gap {certificate.relative_gap:.1e}")
        self.history.append(
            Iterate(self.iteration_count, certificate.primal, certificate.dual, self.seconds)
        )
        if self.incumbent is None or _get_rank(candidate) < _get_rank(self.incumbent):
            self.incumbent = candidate
        if certificate.certified:
            self.status = Status.CERTIFIED

    def _update_step(self, **changes: str) -> None:
        """Charge the time since the last call to the step in progress."""
        if self.steps:
            now, step = perf_counter(), self.steps[-1]
            seconds = step.seconds + now - self._step_start_time
            self.steps[-1] = replace(step, seconds=seconds, **changes)  # type: ignore[arg-type]
            self._step_start_time = now


def run_solver(
    problem: StandardForm,
    solver: Solver,
    options: SolverOptions,
    callbacks: Sequence[Callback] = (),
) -> Driver:
    """Run a solver until a point is certified, a limit is reached, or it ends."""
    solver.check_support(problem)
    driver = Driver(problem, options, callbacks)
    with configure_numerics():
        driver.run_states(solver)
    return driver


def _get_rank(candidate: CertifiedPoint) -> tuple[float, float, float]:
    """Return a key that is smaller for a better point. Above a gap of 1, the objective decides."""
    certificate = candidate.certificate
    return min(certificate.relative_gap, 1.0), certificate.primal, -certificate.dual
