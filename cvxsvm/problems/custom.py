"""Two classes, with a loss that the user states in CVXPY."""

from typing import Any

from ..functions.expression_loss import create_loss
from ..operators.stacked import StackedMargin
from .classifier import Classifier
from .training_data import TrainingData


class CustomMargin(Classifier):
    """Minimise ½‖w‖² + Σ c_i loss(m_i), for the margins m_i = y_i f(x_i).

    ``loss`` maps a CVXPY vector of margins to the vector of their losses. It must be convex,
    elementwise, finite and bounded below. The other arguments are those of ``SoftMargin``.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float | None = None,
        *,
        loss: Any,
        lam: float | None = None,
        intercept: str = "free",
        kernel: Any = None,
        penalty: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> None:
        data = TrainingData(X, sample_weight)
        weights = self._read_labels(data, y, class_weight) * self._resolve_C(C, lam, data)
        function = create_loss(weights, loss, "m", -1)
        signs, knots, _, _, description = function.pieces
        margin, target = StackedMargin.from_data(self._build_binary_margin()[0].y, signs, knots)
        self._build_standard_form(
            data, function, margin, target, intercept, kernel, penalty, loss=description
        )
