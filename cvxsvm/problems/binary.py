"""Two classes. With f = w·x + b, sample i has the margin m_i = y_i f(x_i)."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from .._utils.arrays import Array
from .._utils.validation import check_number
from ..functions.loss import Loss
from ..functions.losses import HingeLoss, HuberHingeLoss, LogisticLoss, SquaredHingeLoss
from .classifier import Classifier
from .training_data import TrainingData


class MarginClassifier(Classifier):
    """Minimise ½‖w‖² + Σ c_i ℓ(``margin_target`` − m_i). A subclass sets ``loss_class`` to its ℓ.

    The arguments are those of ``SoftMargin``.
    """

    loss_class: Callable[[Array], Loss]
    margin_target: ClassVar[float] = 1.0

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float | None = None,
        *,
        lam: float | None = None,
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
        margin, target = self._build_binary_margin(self.margin_target)
        self._build_standard_form(data, loss, margin, target, intercept, kernel, penalty)


class SoftMargin(MarginClassifier):
    """Minimise ½‖w‖² + Σ c_i max(0, 1 − m_i), where c_i = C · class weight · sample weight.

    Args:
        X: The samples: an array, a list, a SciPy sparse matrix or a data frame.
        y: Any two labels. The later one in sorted order is +1.
        C: The weight of the loss, 1 by default.
        lam: In place of C, λ of the mean form (1/n) Σ loss + (λ/2)‖w‖². Then C = 1/(nλ).
        intercept: "free", "none", or "penalized", which adds ½b².
        kernel: ``RBF``, ``Polynomial``, ``Precomputed``, or a function of two sets of samples.
        penalty: In place of ½‖w‖², ``L1``, ``ElasticNet``, ``GroupLasso``, or a function from the
            CVXPY expression w to a convex scalar.
        sample_weight: A weight of 2 is a repeated sample, and 0 an absent one.
        class_weight: A dict from label to weight, or "balanced".
    """

    loss_class = HingeLoss


class SquaredHinge(MarginClassifier):
    """Minimise ½‖w‖² + Σ c_i max(0, 1 − m_i)². The arguments are those of ``SoftMargin``."""

    loss_class = SquaredHingeLoss


class SmoothedHinge(MarginClassifier):
    """Minimise ½‖w‖² + Σ c_i h(1 − m_i), with h(t) = 0, t²/2δ, t − δ/2 below 0, below δ, above δ.

    ``delta`` is δ. The other arguments are those of ``SoftMargin``.
    """

    delta: float

    def __init__(
        self, X: Any, y: Any, C: float | None = None, *, delta: float = 1.0, **keywords: Any
    ) -> None:
        delta = check_number("delta", delta)
        self._set_attributes(delta=delta, loss_class=partial(HuberHingeLoss, delta=delta))
        super().__init__(X, y, C, **keywords)
        self.settings["delta"] = delta


class Logistic(MarginClassifier):
    """Minimise ½‖w‖² + Σ c_i log(1 + exp(−m_i)). The arguments are those of ``SoftMargin``.

    Its solution has ``predict_proba``.
    """

    task = "logistic"
    loss_class = LogisticLoss
    margin_target = 0.0
