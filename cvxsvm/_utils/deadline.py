"""A time limit that several solves share."""

from time import perf_counter


class Deadline:
    """The moment ``seconds`` from now, or never if ``seconds`` is None."""

    def __init__(self, seconds: float | None) -> None:
        self._end_time = None if seconds is None else perf_counter() + seconds

    @property
    def remaining_seconds(self) -> float | None:
        """A valid ``time_limit``: None, or a number that is positive even after expiry."""
        return None if self._end_time is None else max(1e-9, self._end_time - perf_counter())

    @property
    def is_expired(self) -> bool:
        return self._end_time is not None and perf_counter() >= self._end_time
