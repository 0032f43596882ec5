"""Removal of the samples whose weight is zero."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from ..duality.standard_form import PrimalDualPoint, StandardForm
from .base import Reduction


class ZeroWeightRemoval(Reduction):
    """``weighted_indices`` lists the samples that remain, or is None if all do."""

    def __init__(self, problem: StandardForm) -> None:
        self.original = self.reduced = problem
        self.weighted_indices = indices = (
            None if problem.loss.C.all() else np.flatnonzero(problem.loss.C)
        )
        if indices is not None:
            self.reduced = problem.select_samples(indices, problem.design.select_lazily(indices))

    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        return point._replace(alpha=self.expand_to_all_samples(point.alpha))

    def select_weighted(self, values: Any) -> Any:
        """Return the entries along the last axis that belong to samples with positive weight."""
        if self.weighted_indices is None:
            return values
        return values.T[self.weighted_indices].T

    def expand_to_all_samples(self, values: Array) -> Array:
        """Invert ``select_weighted``, with zeros for the samples that were removed."""
        if self.weighted_indices is None:
            return values
        expanded = np.zeros((*values.shape[:-1], self.original.sample_count), values.dtype)
        expanded[..., self.weighted_indices] = values
        return expanded
