"""A problem's programs on the user's own features, without any reduction that changes them."""

from typing import Any
from weakref import WeakValueDictionary

import cvxpy as cp
import numpy as np

from ..duality.standard_form import StandardForm
from ..formulations.expressions import substitute_nodes
from ..formulations.notation import Printable, Statement
from ..formulations.primal import PrimalProgram
from ..reductions.centering import undo_centering
from ..reductions.materialization import Materialization
from ..results.solution import Solution
from ..solvers.thresholds import check_declaration_size
from .conversion import extract_point
from .solvable import SolvableProblem

# A constraint on another declaration's variable would hold trivially, so it must be detected.
DECLARED_VARIABLES: WeakValueDictionary[int, cp.Variable] = WeakValueDictionary()


def build_stated_form(problem: SolvableProblem) -> StandardForm:
    check_declaration_size(problem.standard_form, problem.standard_form.sample_count)
    return Materialization(undo_centering(problem.standard_form)).reduced


class StatedPrimal(PrimalProgram, Printable):
    def __init__(self, source: SolvableProblem) -> None:
        super().__init__(build_stated_form(source), source.scale)
        self.source = source
        self._variable_ids = {variable.id: variable for variable in self.problem.variables()}
        DECLARED_VARIABLES.update(self._variable_ids)
        self.scores = self.standard_form.design.X @ self.w.T
        self.score_variable = cp.Variable(self.scores.shape, name="scores")
        intercept = -self.variables["rho"] if source.task == "novelty" else self.b
        self.decision_values = self.scores
        if intercept is not None:
            self.decision_values = self.scores + (intercept[None] if intercept.ndim else intercept)

    def format_addition(self, addition: Any) -> str:
        """Return an addition as CVXPY prints it, but with ``decision_values`` by name."""
        return str(addition).replace(str(self.decision_values), "decision_values")

    def separate_scores(self, addition: Any) -> Any:
        """Return an addition to a kernel model with ``score_variable`` in place of ``scores``."""
        replacements = {} if self.source.kernel is None else {id(self.scores): self.score_variable}
        return substitute_nodes(addition, replacements)

    def build_statement(self) -> Statement:
        return self.source.renderer.build_primal_statement()

    def assign_solution(self, solution: Solution) -> None:
        """Give the variables the values of a solution."""
        (w, u, *_), form = extract_point(self.source, solution), self.standard_form
        count = form.margin.intercept_count
        u = np.append(np.ravel(solution.b)[:count], u[count:])  # without the shift of centering
        self.assign_variables(w if self.source.kernel is None else w @ form.design.X, u)

    def is_foreign(self, variable: cp.Variable) -> bool:
        """Return whether the variable belongs to another declaration."""
        return variable.id in DECLARED_VARIABLES and variable.id not in self._variable_ids
