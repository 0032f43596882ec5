"""A primal with the user's own constraints and penalty, and its dual."""

from copy import copy
from dataclasses import replace
from typing import Any

import cvxpy as cp

from .._utils.deadline import Deadline
from .._utils.validation import check_flag, check_number, check_tolerance
from ..conic.certification import solve_certified
from ..conic.derivation import derive_dual
from ..exceptions import Hint, InputError, NotCertifiedError
from ..formulations.expressions import mask_infinite_bounds
from ..formulations.notation import Printable, Statement
from ..results.solution import Solution
from ..results.trace import format_backend_statuses
from ..solvers.auto import resolve_solver
from ..solvers.base import DEFAULT_TOL, USE_DEFAULTS, Solver, SolverOptions
from ..solvers.cvxpy_backend import Backend
from ..solvers.progress import Progress, display_progress
from .additions import Additions
from .conflicts import check_feasibility, explain_missing_optimum
from .conic_extension import solve_conic
from .conversion import extract_point
from .linear_extension import solve_linear
from .solvable import ACCEPT_INEXACT, RAISE_TIME_LIMIT, STANDARDIZE
from .stated import StatedPrimal

RESCALE_ADDITIONS = Hint("constraints", "write the additions with numbers near 1")


class Extension(Additions, Printable):
    """What ``primal.extend`` returns.

    Attributes:
        problem: The ``cvxpy.Problem``, with the additions.
        constraints: The constraints that were added.
        penalty: The term that was added to the objective, or None.
        w: The primal's own variable, as are ``b``, ``slack``, ``rho`` and ``decision_values``.
    """

    def __init__(self, primal: StatedPrimal, constraints: Any, penalty: Any) -> None:
        super().__init__(primal, constraints, penalty)
        self.w, self.b, self.slack, self.rho = primal.w, primal.b, primal.slack, primal.rho
        self.decision_values = primal.decision_values
        self.description = f"{primal.source!r}, extended"

    def extend(self, constraints: Any = (), penalty: Any = None) -> "Extension":
        """Return a new extension with these additions as well."""
        added = Additions(self.primal, constraints, penalty)
        terms = [term for term in (self.penalty, added.penalty) if term is not None]
        total = sum(terms[1:], terms[0]) if terms else None
        return Extension(self.primal, self.constraints + added.constraints, total)

    def dual(self) -> "ExtensionDual":
        """Return the dual in CVXPY, for the current values of any parameters."""
        return ExtensionDual(self)

    def build_statement(self) -> Statement:
        return replace(
            self.primal.build_statement(),
            user_penalty="" if self.penalty is None else self.primal.format_addition(self.penalty),
            user_constraints=list(map(self.primal.format_addition, self.constraints)),
        )

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        tol: float | None = None,
        polish: bool = True,
        strict: bool = True,
        time_limit: float | None = None,
        progress: Progress = None,
    ) -> Solution:
        """Find the optimum and certify it.

        The variables receive the solution, and each added constraint its ``dual_value``. Linear
        constraints on ``w``, ``b`` and ``rho`` keep the rigorous certificate. After any other
        addition the bound comes from the conic dual, and is not rigorous.

        Args:
            solver: "auto", the name of a CVXPY solver, or a ``Backend``.
            tol: The relative duality gap to certify, 1e-8 by default.
            polish: Whether to solve the KKT equations of the active set, for linear constraints.
            strict: If False, return the best solution found even if it is not certified.
            time_limit: In seconds.
            progress: As in ``Problem.solve``.

        Raises:
            InputError: The additions are infeasible, or make the objective unbounded below.
            NotCertifiedError: The relative gap stayed above ``tol``.
        """
        source, solver = self.primal.source, resolve_solver(solver)
        tol, strict = check_tolerance(tol, DEFAULT_TOL), check_flag("strict", strict)
        time_limit = None if time_limit is None else check_number("time_limit", time_limit)
        options = SolverOptions(tol, polish=check_flag("polish", polish), time_limit=time_limit)
        self.check_parameter_values()
        if not solver.uses_cvxpy:
            raise InputError(f"An extended problem needs a CVXPY solver, not {solver.name!r}.")
        solver.check_support(source.standard_form)
        deadline = Deadline(time_limit)
        if source.standard_form.loss.is_indicator:  # gives the scale, or raises if classes overlap
            start = source.solve(strict=False, time_limit=time_limit)
            options = replace(options, start=extract_point(source, start))
        with display_progress(progress) as callbacks, explain_missing_optimum(self, deadline):
            solve = solve_linear if self.is_linear else solve_conic
            solution, steps = solve(self, solver, options, callbacks)
        if solution is not None:
            solution = replace(solution, problem=self.description)
            if solution.certificate.certified:
                return solution
        if not (is_timed_out := deadline.is_expired):
            check_feasibility(self, deadline)
            if solution is None and self.penalty is not None:
                # Conditioning can hide a ray of descent that the stated problem shows.
                with explain_missing_optimum(self, deadline):
                    solve_certified(self.problem, tol, time_limit=deadline.remaining_seconds)
        if solution is not None and not strict:
            return solution

        cause, hints = "", [STANDARDIZE, RESCALE_ADDITIONS]
        if is_timed_out:
            cause, hints = " The time limit ran out.", [RAISE_TIME_LIMIT]
        elif isinstance(solver, Backend):
            cause, hints = f" {solver.name.upper()} may not suit these additions.", [USE_DEFAULTS]
        elif solution is not None and solution.objective == float("inf"):
            cause = " No feasible point was found, so the additions may conflict."
        statuses = format_backend_statuses(steps) or "no backend ran"
        if solution is None:
            raise NotCertifiedError(f"No solution was found ({statuses}).{cause}", hints=hints)
        raise NotCertifiedError(
            f"Not certified: the relative gap is {solution.certificate.relative_gap:.1e}, above "
            f"tol = {tol:g} ({statuses}).{cause}",
            solution,
            hints=[*hints, *ACCEPT_INEXACT],
        )


class ExtensionDual:
    """What ``extension.dual()`` returns. It prints as ``derive_dual`` does.

    Attributes:
        problem: The ``cvxpy.Problem``. Its optimal value is a solution's ``objective``.
    """

    def __init__(self, extension: Extension) -> None:
        extension.check_parameter_values()
        self.extension = extension
        stated, margins = extension.problem, extension.primal.margins
        constraints = [
            copy(c).set_label("alpha") if c is margins else mask_infinite_bounds(c)
            for c in stated.constraints
        ]
        self.problem = derive_dual(cp.Problem(stated.objective, constraints))

    def solve(self, solver: str | Solver = "auto", **options: Any) -> Solution:
        """Call ``Extension.solve``, and assign the optimal multipliers to the variables."""
        solution = self.extension.solve(solver, **options)
        solve_certified(self.problem, solution.certificate.tol)
        return solution

    def __repr__(self) -> str:
        return str(self.problem)
