"""Log messages and warnings, printed to standard error while a command runs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

logger = logging.getLogger("cvxsvm")


@contextmanager
def print_notes() -> Iterator[None]:
    """Print the package's messages of level INFO and above, dimmed on a terminal."""
    handler = logging.StreamHandler()
    if handler.stream.isatty():
        handler.setFormatter(logging.Formatter(typer.style("%(message)s", dim=True)))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: logger.warning(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
