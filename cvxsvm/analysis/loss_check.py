"""A consistency check for the methods of a user's ``Loss`` subclass."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from .._utils.arrays import Array
from ..exceptions import InputError
from ..functions.base import Declaration
from ..functions.capabilities import HasProxJacobian, HasSubgradient, has_capabilities
from ..functions.conjugation import maximize_concave
from ..functions.loss import Loss
from ..solvers.cvxpy_call import call_solver

RESIDUALS = np.array([-2.7, -1.3, -0.4, 0.15, 0.45, 0.8, 1.4, 2.3, 3.9])
WEIGHTS = np.array([1.0, 0.3, 2.0, 0.7, 3.0, 1.5, 0.4, 1.0, 0.6])  # unequal, to expose a missing C
NUMERIC_TOL, BACKEND_TOL = 1e-9, 1e-6
STEP = 1e-5  # of the finite differences


def check_loss(loss_class: Callable[[Array], Loss]) -> None:
    """Check at nine points that the methods of an elementwise loss describe one function.

    ``compute_value`` is the reference, and its conjugate is computed numerically.

    Args:
        loss_class: A subclass of ``cvxsvm.functions.Loss``, or a function from the weights C to an
            instance, as in ``MarginClassifier.loss_class``.

    Raises:
        InputError: A method disagrees with ``compute_value``. The message names it and the point.
    """
    loss: Any = loss_class(WEIGHTS) if callable(loss_class) else None
    if not isinstance(loss, Loss):
        raise InputError(f"loss_class must be a subclass of Loss, not {loss_class!r}.")
    with np.errstate(all="ignore"):
        _check_primal(loss)
        _check_conjugate(loss)
        _check_derivatives(loss)


def _check_primal(loss: Loss) -> None:
    t, values = RESIDUALS, loss.compute_value(RESIDUALS)
    if np.shape(values) != t.shape:
        raise InputError(f"compute_value must return the shape {t.shape}, not {np.shape(values)}.")
    left, right = (loss.compute_value(t + step) for step in (-0.5, 0.5))
    _compare_values(
        "compute_value must be nondecreasing, but it", values, np.maximum(values, left), t=t
    )
    chords = np.minimum(values, left / 2 + right / 2)
    _compare_values("compute_value must be convex, but it", values, chords, t=t)
    t = np.where(np.isfinite(values), t, -1.0)
    _compare_declaration("build_primal", loss.build_primal, t, loss.compute_value(t), "t")


def _check_conjugate(loss: Loss) -> None:
    near, far = (loss.compute_value(np.full(WEIGHTS.shape, t)) for t in (2.0**99, 2.0**100))
    max_slopes = np.where(far < 2.000001 * near, far / 2.0**100, np.inf)
    _compare_values("dual_upper_bound", loss.dual_upper_bound, max_slopes, NUMERIC_TOL)
    alpha = np.minimum(max_slopes, 5 * WEIGHTS) * np.linspace(0.05, 0.95, len(WEIGHTS))

    def compute_objective(t: Array) -> tuple[Array, Array]:
        return alpha * t - loss.compute_value(t), abs(alpha * t)

    expected = compute_objective(maximize_concave(compute_objective, 0 * alpha))[0]
    _compare_values("compute_conjugate", loss.compute_conjugate(alpha), expected, α=alpha)
    _compare_declaration("build_conjugate", loss.build_conjugate, alpha, expected, "α")
    for outside in (-alpha, max_slopes + alpha):  # the conjugate is infinite there
        if np.isfinite(outside).all():
            _compare_declaration("build_conjugate", loss.build_conjugate, outside, np.inf, "α")


def _check_derivatives(loss: Any) -> None:
    """Compare each optional method with a central difference. The points avoid the usual kinks."""
    if not has_capabilities(loss, HasSubgradient):
        return
    t, alpha = RESIDUALS, loss.compute_subgradient(RESIDUALS)
    slopes, curvatures = (
        (method(t + STEP) - method(t - STEP)) / (2 * STEP)
        for method in (loss.compute_value, loss.compute_subgradient)
    )
    _compare_values("compute_subgradient", alpha, slopes, BACKEND_TOL, t=t)
    if has_capabilities(loss, HasProxJacobian) and loss.is_smooth:
        inverse = np.where(curvatures > 0, loss.compute_conjugate_gradient(alpha), t)
        _compare_values("compute_conjugate_gradient", inverse, t, BACKEND_TOL, α=alpha)
        jacobian = loss.compute_prox_jacobian(alpha, np.inf)
        actual = np.bincount(jacobian.indices, jacobian.weights, len(t))
        _compare_values("compute_curvature", actual, curvatures, BACKEND_TOL, α=alpha)


def _compare_values(
    subject: str, actual: Any, expected: Any, tol: float = NUMERIC_TOL, **at: Any
) -> None:
    """Raise ``InputError`` at the first sample where the values differ, and name its arguments."""
    actual, expected = np.broadcast_arrays(actual, expected, WEIGHTS)[:2]
    for i in np.flatnonzero(~np.isclose(actual, expected, tol, tol)):
        point = " and ".join(f"{name} = {x[i]:.6g}" for name, x in (at | {"C": WEIGHTS}).items())
        raise InputError(
            f"{subject} is {actual[i]:.10g} at {point}, where compute_value implies "
            f"{expected[i]:.10g}."
        )


def _compare_declaration(
    name: str, build: Callable[[Any], Declaration], point: Array, summands: Any, symbol: str
) -> None:
    argument = cp.Variable(point.shape)
    value, constraints = build(argument)
    program: Any = cp.Problem(cp.Minimize(value), [*constraints, argument == point])
    if not program.is_dcp():
        raise InputError(f"{name} is not convex under CVXPY's DCP rules.")
    result, expected = call_solver("clarabel", program, {}), np.sum(summands)
    actual = program.value if result.has_solution else np.inf
    if not np.isclose(actual, expected, BACKEND_TOL, BACKEND_TOL):
        raise InputError(
            f"{name} gives {actual:.10g} ({result.status}) at {symbol} = {point.round(3).tolist()} "
            f"and C = {WEIGHTS.tolist()}, where compute_value implies {expected:.10g}."
        )
