"""The exceptions that cvxsvm raises, and the hints that they carry."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Hint(NamedTuple):
    """A remedy for an error, which each interface can restate in terms of its own options.

    Attributes:
        parameter: What the remedy changes, such as "tol", "time_limit", "solver" or "problem".
        text: The remedy for the Python API, as an imperative clause in lower case.
        value: The suggested value of ``parameter``, if there is one.
    """

    parameter: str
    text: str
    value: Any = None


# Returns the text of a hint for one interface, or None if the interface lacks the parameter.
HintFormatter = Callable[[Hint], str | None]


def format_message(
    cause: str, hints: Iterable[Hint], format_hint: HintFormatter = lambda hint: hint.text
) -> str:
    """Return ``cause``, followed by one sentence that lists the hints as alternatives."""
    remedies = "; or ".join(filter(None, map(format_hint, hints)))
    return f"{cause} {remedies[0].upper()}{remedies[1:]}." if remedies else cause


class CvxsvmError(Exception):
    """Base class of the exceptions in this package.

    Attributes:
        cause: The part of the message that describes the failure.
        hints: The remedies that the message goes on to list.
    """

    def __init__(self, cause: str, *, hints: Iterable[Hint] = ()) -> None:
        self.cause, self.hints = cause, tuple(hints)
        super().__init__(format_message(cause, self.hints))


class InputError(CvxsvmError, ValueError):
    """The data or a parameter is invalid."""


class TooLargeError(InputError):
    """The request exceeds a documented size limit. The message gives the size and a remedy."""


class NotCertifiedError(CvxsvmError):
    """The relative duality gap stayed above ``tol``. ``solution`` is the best one found."""

    def __init__(self, cause: str, solution: Any = None, *, hints: Iterable[Hint] = ()) -> None:
        super().__init__(cause, hints=hints)
        self.solution = solution


class NotSeparableError(CvxsvmError):
    """The hard-margin problem is infeasible.

    ``witness`` is the infeasibility certificate: one weight per sample, summing to 1 in each
    class, whose two weighted means coincide up to rounding error. It proves that no hyperplane
    has a geometric margin above ``margin_bound``.
    """

    def __init__(
        self,
        cause: str,
        witness: Any = None,
        margin_bound: float = 0.0,
        *,
        hints: Iterable[Hint] = (),
    ) -> None:
        super().__init__(cause, hints=hints)
        self.witness = witness
        self.margin_bound = margin_bound
