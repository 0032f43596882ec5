"""Continuation: solve at increasing values of C, each from an extrapolation of the last two."""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Array
from ..duality.standard_form import PrimalDualPoint
from ..problems.base import Problem
from ..problems.conversion import extract_point
from ..results.solution import Solution
from ..solvers.auto import NativeSolver
from ..solvers.base import SolverSequence
from ..solvers.interior_point import InteriorPoint
from ..solvers.iterate import OuterIterate, create_warm_start
from ..solvers.selection import select_methods

MAX_C_RATIO = 10.0  # beyond this, the solution at one C says little about the next
MIN_RESIDUAL_CHANGE = 0.01  # a sample this near the margin may cross it, even if it has not moved


def solve_grid(problem: Problem, Cs: Array) -> list[Solution]:
    """Return the certified solution at each of the increasing ``Cs``."""
    solutions: list[Solution] = []
    points: list[PrimalDualPoint] = []
    for k, C in enumerate(Cs):
        current, solver = problem.with_C(C), SolverSequence(NativeSolver())
        if k > 0 and MAX_C_RATIO * Cs[k - 1] >= C and select_methods(current.standard_form):
            prediction = predict_iterate(current, Cs[:k][-2:], points)
            solver = SolverSequence(InteriorPoint(prediction), NativeSolver(prediction))
        solutions.append(current.solve(solver))
        points = [*points[-1:], extract_point(current, solutions[-1])]
    return solutions


def predict_iterate(problem: Problem, Cs: Array, points: list[PrimalDualPoint]) -> OuterIterate:
    """Extrapolate the solutions ``points`` at ``Cs`` linearly in log C."""
    form, last, growth = problem.standard_form, points[-1], problem.C / Cs[-1]
    fraction = last.alpha / problem.with_C(Cs[-1]).standard_form.loss.C  # exactly 1 at the bound
    point = last._replace(alpha=fraction * form.loss.C)
    if not form.design.is_linear:
        return create_warm_start(form, point)
    if len(points) == 1:
        change = (growth - 1) * form.get_margin_scale(last.u)
        return replace(create_warm_start(form, point), residual_change=change)
    step = min(1.0, np.log(growth) / np.log(Cs[1] / Cs[0]))
    w, u = (new + step * (new - old) for old, new in zip(points[0][:2], last[:2], strict=True))
    iterate = create_warm_start(form, point._replace(w=w, u=u))
    movement = abs(iterate.residual - form.compute_residual(last.w, last.u))
    change = 2 * movement + movement.mean() + MIN_RESIDUAL_CHANGE * form.get_margin_scale(u)
    return replace(iterate, residual_change=change)
