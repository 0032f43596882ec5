"""Exact centering of the features, which a free intercept absorbs."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..duality.standard_form import PrimalDualPoint, StandardForm, Term
from ..operators.centering import compute_exact_shift
from ..operators.design import InMemoryMatrix
from .base import Reduction, build_basis


class Centering(Reduction):
    """Subtracts a shift from the features. It overwrites a design matrix that is in memory."""

    def __init__(self, problem: StandardForm) -> None:
        self.reduced = problem
        if problem.has_free_intercept and (shift := compute_exact_shift(problem.design)).any():
            centered = problem.replace_margin(design=problem.design.subtract_shift(shift))
            self.reduced = replace(centered, shift=shift)

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        return point._replace(u=self.reduced.shift_offsets(point.w, point.u, -1))


def undo_centering(problem: StandardForm) -> StandardForm:
    """Return the problem on the user's own features, which adding the shift restores exactly."""
    design = problem.design
    if problem.shift is None:
        return problem
    design = InMemoryMatrix(design.X.copy()) if isinstance(design, InMemoryMatrix) else design
    return replace(problem.replace_margin(design=design.subtract_shift(-problem.shift)), shift=None)


def add_constraint_term(problem: StandardForm, term: Term) -> StandardForm:
    """Return the problem with one more term, which is stated for the user's own features."""
    design, operator = problem.design, term.operator
    if problem.shift is not None:
        basis = build_basis(problem, sparse.eye_array(design.feature_count), problem.shift)
        operator = operator.change_variables(basis, problem.w_shape)
    # How far a unit change of each variable moves a margin.
    scales = np.full(problem.w_shape, design.column_scales if design.is_linear else 1.0)
    norms = operator.compute_row_norms(np.append(scales, np.ones_like(problem.offset_linear_term)))
    term = term._replace(operator=replace(operator, step_scales=norms**-2.0))
    return replace(problem, terms=(*problem.terms, term))
