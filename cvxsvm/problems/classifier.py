"""What the classifiers share: labels and class weights."""

from copy import copy
from typing import Any

import numpy as np

from .._utils.arrays import Array
from ..exceptions import Hint, InputError
from ..operators.inputs import compute_class_weights, validate_labels
from ..operators.margins import BinaryMargin
from .base import Problem
from .training_data import TrainingData


class Classifier(Problem):
    labels: Array  # each sample's index in ``classes``
    class_weight: Any  # as given
    _all_classes: Array  # including any class without weight
    _all_labels: Array

    def _read_labels(self, data: TrainingData, y: Any, class_weight: Any = None) -> Array:
        """Store the labels, and return each sample's weight. A class without weight is absent."""
        classes, labels = validate_labels(y, data.sample_count)
        totals = np.bincount(labels, data.sample_weight, len(classes))
        class_weights = compute_class_weights(class_weight, classes, totals)
        is_present = totals * class_weights > 0
        if is_present.sum() < 2:
            cause = f"y has only one class, {classes.tolist()[0]!r}"
            if len(classes) > 1:
                subject = "one class has" if is_present.any() else "zero classes have"
                cause = f"Only {subject} any weight"
            raise InputError(f"{cause}. A classifier needs at least two classes.")
        self._set_attributes(
            _all_classes=classes,
            _all_labels=labels,
            classes=classes[is_present],
            labels=labels if is_present.all() else (is_present.cumsum() - 1).clip(0)[labels],
            class_weight=copy(class_weight),
        )
        return data.sample_weight * class_weights[labels]

    @property
    def y(self) -> Array:
        return self._all_classes[self._all_labels]

    def _build_binary_margin(self, target: float = 1.0) -> tuple[BinaryMargin, Array]:
        """Return the margin operator and its target."""
        if len(self.classes) > 2:
            raise InputError(
                f"{type(self).__name__} needs two classes, but y has {len(self.classes)}.",
                hints=[
                    Hint("problem", "use CrammerSinger", "CrammerSinger"),
                    Hint("problem", "use WestonWatkins", "WestonWatkins"),
                    Hint("problem", "use Regression if y is a quantity", "Regression"),
                ],
            )
        return BinaryMargin(2.0 * self.labels - 1), np.broadcast_to(target, len(self.labels))
