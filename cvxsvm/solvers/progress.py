"""The progress display of a solve."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter

from .._utils.validation import check_flag
from .base import SolverState
from .driver import Callback

INITIAL_DELAY = 2.0  # in seconds; by default a shorter solve prints nothing

Progress = bool | Callable[[str], object] | None


@contextmanager
def display_progress(progress: Progress) -> Iterator[list[Callback]]:
    """Yield the driver's callbacks for the ``progress`` argument of ``solve``."""
    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    if callable(progress):
        yield [lambda state, _: state.message and progress(state.message)]
        return
    if not (is_terminal if progress is None else check_flag("progress", progress)):
        yield []
        return
    start_time, is_closed = perf_counter(), Event()
    message, next_time, is_visible = "", INITIAL_DELAY if progress is None else 0.0, False

    def write_line(state: SolverState, _: object = None) -> None:
        nonlocal message, next_time, is_visible
        message, seconds = state.message or message, perf_counter() - start_time
        if seconds >= next_time:
            line = f"cvxsvm {seconds:5.1f} s  {message}"
            print(
                f"\r{line}\x1b[K" if is_terminal else f"{line}\n",
                end="",
                file=sys.stderr,
                flush=True,
            )
            next_time, is_visible = seconds + (0.1 if is_terminal else 1.0), True

    def refresh_line() -> None:  # a backend yields no state while it runs
        while not is_closed.wait(0.5):
            write_line(SolverState())

    thread = Thread(target=refresh_line, daemon=True)
    thread.start()
    try:
        yield [write_line]
    finally:
        is_closed.set()
        thread.join()
        if is_visible and is_terminal:
            sys.stderr.write("\r\x1b[K")
