"""Explicit features in memory, which a CVXPY declaration needs."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..duality.standard_form import PrimalDualPoint, StandardForm
from ..operators.design import InMemoryMatrix
from .base import Reduction


class Materialization(Reduction):
    """Gathers chunked samples, or replaces a kernel by the rows of F, where K = F Fᵀ."""

    def __init__(self, problem: StandardForm) -> None:
        self.original = self.reduced = problem
        if not problem.design.is_linear:
            reduced = problem.replace_margin(
                design=InMemoryMatrix(problem.design.compute_cholesky())
            )
            # Constraints on a kernel model involve only the offsets, which end θ.
            sizes = problem.variable_count, reduced.variable_count
            basis = sparse.eye_array(*sizes, k=sizes[1] - sizes[0])
            constraints = (
                term._replace(operator=term.operator.change_variables(basis, reduced.w_shape))
                for term in problem.terms[1:]
            )
            self.reduced = replace(reduced, terms=(reduced.terms[0], *constraints))
        elif not isinstance(problem.design, InMemoryMatrix):
            self.reduced = problem.select_samples(np.arange(problem.sample_count))

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        if self.original.design.is_linear:
            return point
        return point._replace(w=self.original.apply_adjoint(*point.duals))
