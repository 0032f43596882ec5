"""The hard margin, and the certificate of its infeasibility."""

from typing import Any

import numpy as np

from .._utils.arrays import Array, to_dense
from ..duality.dual_bound import bound_separating_margin
from ..exceptions import CvxsvmError, Hint, NotCertifiedError, NotSeparableError
from ..functions.losses import HardMarginLoss
from ..kernels import RBF
from ..rounding.ball import format_bound
from .classifier import Classifier
from .solvable import STANDARDIZE
from .training_data import TrainingData

USE_SOFT_MARGIN = Hint("problem", "use SoftMargin", "SoftMargin")


class HardMargin(Classifier):
    """Minimise ½‖w‖² subject to m_i ≥ 1, which gives the maximum-margin separating hyperplane.

    The arguments are those of ``SoftMargin``; of a weight, it matters only whether it is zero.
    If the classes overlap, ``solve`` raises ``NotSeparableError`` with a certificate of that.
    """

    failure_cause = "The margin is probably too thin for float64, or the classes overlap."
    failure_hints = (STANDARDIZE, USE_SOFT_MARGIN)

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        intercept: str = "free",
        kernel: Any = None,
        penalty: Any = None,
        sample_weight: Any = None,
    ) -> None:
        data = TrainingData(X, sample_weight)
        loss = HardMarginLoss(np.sign(self._read_labels(data, y)))
        self._build_standard_form(
            data, loss, *self._build_binary_margin(), intercept, kernel, penalty
        )

    def _create_infeasibility_error(self, ray: Array) -> CvxsvmError:
        groups = self.standard_form.margin.groups * (self.intercept != "none")
        weights = ray / np.bincount(groups, ray)[groups]
        bound = bound_separating_margin(self.standard_form, weights)
        weights = self.selection.expand_to_all_samples(weights)
        if isinstance(self.kernel, RBF) and not self._has_conflicting_labels(
            np.flatnonzero(weights)
        ):
            return NotCertifiedError(
                "An RBF kernel separates distinct samples, but here only by a margin below "
                f"{format_bound(bound, True, 2)}, which float64 cannot resolve.",
                hints=[Hint("gamma", "raise gamma"), USE_SOFT_MARGIN],
            )
        cause = "their convex hulls intersect"
        if self.intercept == "none":
            cause = (
                "0 is a convex combination of the y·x, so no hyperplane through the origin works"
            )
        return NotSeparableError(
            f"The classes are not separable: {cause}. The infeasibility certificate proves that "
            f"there is no margin above {format_bound(bound, True, 2)}.",
            weights,
            bound,
            hints=[USE_SOFT_MARGIN] + [Hint("kernel", "use a kernel")] * (self.kernel is None),
        )

    def _has_conflicting_labels(self, indices: Array) -> bool:
        """Return whether two of these samples have equal features and different labels."""
        X = self.data.features.select_samples(indices).X
        keys = [(to_dense(X[[i]]) + 0.0).tobytes() for i in range(len(indices))]
        return len(set(keys)) < len(set(zip(keys, self.labels[indices], strict=True)))
