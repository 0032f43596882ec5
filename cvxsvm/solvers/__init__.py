"""The algorithms, and the driver that runs and certifies them."""

from .base import Solver, SolverState, begin_step

__all__ = ["Solver", "SolverState", "begin_step"]
