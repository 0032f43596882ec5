"""The interface of a reduction."""

from abc import ABC, abstractmethod
from typing import Any

from scipy import sparse

from .._utils.arrays import Array
from ..duality.standard_form import PrimalDualPoint, StandardForm


class Reduction(ABC):
    """A transformation of the problem ``original`` into the equivalent problem ``reduced``."""

    original: StandardForm
    reduced: StandardForm

    @abstractmethod
    def invert_point(self, point: PrimalDualPoint) -> PrimalDualPoint:
        """Return the point of ``original`` that corresponds to a point of ``reduced``."""


def build_basis(
    problem: StandardForm, weight_basis: Any, shift: Array, offset_scale: float = 1.0
) -> sparse.csr_array:
    """Return the matrix of θ′ ↦ θ, for w = weight_basis w′ and b = offset_scale b′ − w·shift."""
    class_count = max(problem.margin.score_shape, default=1)
    offset_count = len(problem.offset_linear_term)
    weights = sparse.kron(sparse.eye_array(class_count), weight_basis)
    intercepts = sparse.kron(sparse.eye_array(offset_count, class_count), -shift[None]) @ weights
    offsets = offset_scale * sparse.eye_array(offset_count)
    return sparse.block_array([[weights, None], [intercepts, offsets]], format="csr")
