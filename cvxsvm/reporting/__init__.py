"""A self-contained HTML report on a solved problem."""

from .document import report

__all__ = ["report"]
