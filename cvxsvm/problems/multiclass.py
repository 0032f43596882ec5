"""K classes at once, with one decision value f_k = w_k·x + b_k for each."""

from typing import Any, ClassVar

import numpy as np

from .._utils.arrays import Array, to_dense
from ..exceptions import Hint, InputError, TooLargeError
from ..functions.loss import Loss
from ..functions.losses import HingeLoss
from ..functions.max_hinge import MaxHingeLoss
from ..operators.inputs import validate_features
from ..operators.margins import MulticlassMargin
from .classifier import Classifier
from .training_data import TrainingData

MAX_CLASSES = 1000


class MulticlassClassifier(Classifier):
    loss_class: ClassVar[type[Loss]]
    cost: Array

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float | None = None,
        *,
        lam: float | None = None,
        cost: Any = None,
        intercept: str = "free",
        kernel: Any = None,
        penalty: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> None:
        data = TrainingData(X, sample_weight)
        loss = self.loss_class(
            self._read_labels(data, y, class_weight) * self._resolve_C(C, lam, data)
        )
        cost = _validate_cost_matrix(cost, self.classes, self._all_classes)
        margin, target = MulticlassMargin.from_labels(self.labels, cost)
        self._build_standard_form(
            data,
            loss,
            margin,
            target,
            intercept,
            kernel,
            penalty,
            margin_scale=float(cost.max()),
            cost=cost,
        )


class CrammerSinger(MulticlassClassifier):
    """Minimise ½Σ‖w_k‖² + Σ c_i max(0, max over k ≠ y_i of (Δ + f_k − f_y)).

    A sample's loss is its largest violation over the incorrect classes. Δ is 1, or ``cost[y, k]``
    in the order of ``classes``; a data frame that is labelled with the classes is read by label.
    The other arguments are those of ``SoftMargin``.
    """

    loss_class = MaxHingeLoss


class WestonWatkins(MulticlassClassifier):
    """Minimise ½Σ‖w_k‖² + Σ c_i Σ over k ≠ y_i of max(0, Δ + f_k − f_y).

    A sample's loss is the sum of its violations. The arguments are those of ``CrammerSinger``.
    """

    loss_class = HingeLoss


def _validate_cost_matrix(cost: Any, classes: Array, all_classes: Array) -> Array:
    """Return Δ among ``classes``. ``all_classes`` also includes those that have no weight."""
    K = len(classes)
    if K > MAX_CLASSES:
        raise TooLargeError(
            f"y has {K:,} classes, and the limit is {MAX_CLASSES:,}.",
            hints=[Hint("problem", "use Regression if y is a quantity", "Regression")],
        )
    if cost is None:
        return 1 - np.eye(K)
    if hasattr(cost, "loc") and set(cost.index) == set(cost.columns) >= set(classes):
        cost = cost.reindex(index=classes, columns=classes)
    cost = to_dense(validate_features(cost, "cost").X)  # type: ignore[attr-defined]
    if cost.shape == (len(all_classes),) * 2:
        cost = cost[np.ix_(*[np.isin(all_classes, classes)] * 2)]
    if cost.shape != (K, K):
        raise InputError(
            f"cost must be {K} × {K}, one entry per pair of classes, not {cost.shape}."
        )
    if cost.min() < 0 or cost.diagonal().any() or not cost.any():
        raise InputError("cost must have a zero diagonal, no negative entry, and a positive one.")
    return cost
