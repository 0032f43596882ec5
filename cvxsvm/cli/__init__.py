"""The ``cvxsvm`` command. NumPy is imported only when a command runs, so ``--help`` is fast."""

from collections.abc import Sequence

from .commands import app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line with ``arguments``, and return its exit code."""
    try:
        app(arguments, prog_name="cvxsvm")
    except SystemExit as error:
        return int(error.code or 0)
    return 0
