"""Linear constraints on w, b and ρ, solved as one more term of the standard form."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from scipy import sparse

from ..formulations.linear_constraints import assign_multipliers, build_constraint_term
from ..reductions.centering import add_constraint_term
from ..results.solution import Solution
from ..results.trace import Step
from ..solvers.base import Solver, SolverOptions
from ..solvers.driver import Callback, run_solver
from .additions import Additions
from .solvable import SolvableProblem


def build_constrained_problem(additions: Additions) -> SolvableProblem:
    """Return a copy of the source problem whose standard form includes the constraints."""
    primal, problem = additions.primal, copy(additions.primal.source)
    form, term = problem.standard_form, build_constraint_term(additions.constraints, primal)
    # A kernel model has more weights than its factor, and the constraints involve neither.
    sizes = primal.standard_form.variable_count, form.variable_count
    basis = sparse.eye_array(*sizes, k=sizes[1] - sizes[0])
    operator = term.operator.change_variables(basis, form.w_shape)
    term = term._replace(operator=replace(operator, original=operator.matrix))
    vars(problem).update(standard_form=add_constraint_term(form, term))
    return problem


def solve_linear(
    additions: Additions, solver: Solver, options: SolverOptions, callbacks: Sequence[Callback]
) -> tuple[Solution, Sequence[Step]]:
    """Return the best solution and the steps, and assign the variables and the multipliers."""
    problem = build_constrained_problem(additions)
    driver = run_solver(problem.standard_form, solver, options, callbacks)
    solution = problem.read_solution(driver)
    additions.primal.assign_solution(solution)
    assign_multipliers(additions.constraints, problem.scale * driver.best.point.duals[1])
    return solution, driver.steps
