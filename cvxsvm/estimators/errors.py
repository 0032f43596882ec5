"""Exceptions and warnings in terms of the estimators' parameters."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from ..exceptions import CvxsvmError, Hint, InputError, NotCertifiedError, format_message

# At the default tol, a fit that is not certified is kept if its relative gap is at most this.
MAX_TOLERATED_GAP = 1e-3


@contextmanager
def convert_value_errors() -> Iterator[None]:
    """Re-raise a ``ValueError`` from scikit-learn's validation as an ``InputError``."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def restate_hints(error: CvxsvmError, parameters: Mapping[str, Any]) -> None:
    """Make ``error`` advise only what a user of an estimator with these parameters can do."""
    restated = (_restate_hint(hint, parameters) for hint in error.hints)
    error.hints = tuple(filter(None, restated))
    error.args = (format_message(error.cause, error.hints),)


def _restate_hint(hint: Hint, parameters: Mapping[str, Any]) -> Hint | None:
    if (hint.parameter, hint.value) == ("problem", "SoftMargin"):
        return Hint("C", "use a finite C")
    if (hint.parameter, hint.value) == ("solver", "auto"):
        use_default = Hint("solver", 'use solver="native"', "native")
        return None if parameters.get("solver") == "native" else use_default
    return hint if hint.parameter in {"X", "standardize", *parameters} else None


def is_tolerated(error: NotCertifiedError, tol: float | None) -> bool:
    """Return whether a fit keeps ``error.solution`` and warns, as scikit-learn would."""
    if any(hint.parameter == "max_iter" for hint in error.hints):
        return True
    return tol is None and error.solution is not None and _get_gap(error) <= MAX_TOLERATED_GAP


def warn_not_converged(errors: Sequence[NotCertifiedError], parameters: Mapping[str, Any]) -> None:
    """Issue one warning for the tolerated errors of a fit, which gives the largest gap."""
    worst = max(errors, key=_get_gap)
    restate_hints(worst, parameters)
    scope = f" This is the largest gap of {len(errors)} uncertified subproblems." * (
        len(errors) > 1
    )
    message = f"{worst}{scope} The best model found is kept."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _get_gap(error: NotCertifiedError) -> float:
    return error.solution.certificate.relative_gap
