"""Hypothesis and Matplotlib configuration, and shared fixtures."""

import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture
def progress_messages(monkeypatch):
    """A list for ``progress=progress_messages.append`` that also drives the solver's clock.

    Each message advances the clock by 100 s, so a ``time_limit`` expires at a fixed point of the
    solve, independent of machine load.
    """
    messages = []
    monkeypatch.setattr("cvxsvm.solvers.driver.perf_counter", lambda: 100.0 * len(messages))
    return messages
