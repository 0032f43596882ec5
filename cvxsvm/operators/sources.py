"""Sources of row blocks: memory-mapped files and the partitions of Dask collections."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._utils.threads import map_in_threads
from .design import BLOCK

Jobs = Mapping[int, Callable[[Any], Any]]  # block index → function to apply to that block

FAN_IN = 8  # partial sums per task in Dask's tree reduction


def is_lazy(X: Any) -> bool:
    """Return whether X is read block by block, as Dask collections and memory maps are."""
    # A copy of a memory map keeps the type, but it is in memory and has no mode.
    return is_dask(X) or isinstance(X, Source) or isinstance(X, np.memmap) and X.mode is not None


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__")


def create_source(X: Any) -> "Source":
    return X if isinstance(X, Source) else DaskSource(X) if is_dask(X) else MemmapSource(X)


class Source(ABC):
    """``X`` as a list of row blocks. Each method makes at most one pass over the data."""

    X: Any
    blocks: list[Any]

    @abstractmethod
    def map_blocks(self, jobs: Jobs) -> list[Any]:
        """Return the result of each job, in order. Blocks without a job are not read."""

    @abstractmethod
    def sum_blocks(self, jobs: Jobs) -> Any:
        """Return the sum of the results, without storing them all at once."""


class MemmapSource(Source):
    """A memory map, in blocks small enough to convert to float64 one at a time."""

    def __init__(self, X: np.memmap) -> None:
        step = BLOCK // X.shape[1] + 1
        self.X, self.blocks = X, [X[start : start + step] for start in range(0, len(X), step)]

    def map_blocks(self, jobs: Jobs) -> list[Any]:
        return map_in_threads(lambda k: jobs[k](self.blocks[k]), jobs, parallel=len(jobs) > 1)

    def sum_blocks(self, jobs: Jobs) -> Any:
        return sum(job(self.blocks[k]) for k, job in jobs.items())


class DaskSource(Source):
    """A Dask array or data frame. Jobs run on the current scheduler, next to their partitions.

    The arguments of a job are embedded in the task graph. If they were scattered, Dask could not
    rerun the job after losing a worker.
    """

    def __init__(self, X: Any) -> None:
        from dask import delayed

        # An array's columns may be in several chunks; a frame's never are.
        grid = X.to_delayed() if hasattr(X, "chunks") else [[part] for part in X.to_delayed()]
        self.X = X
        # np.hstack would drop the mask of a masked array.
        self.blocks = [row[0] if len(row) == 1 else delayed(np.ma.hstack)([*row]) for row in grid]

    def map_blocks(self, jobs: Jobs) -> list[Any]:
        return self._compute_tasks(self._build_tasks(jobs))

    def sum_blocks(self, jobs: Jobs) -> Any:
        from dask import delayed

        tasks = self._build_tasks(jobs)
        while len(tasks) > 1:
            tasks = [delayed(sum)(tasks[k : k + FAN_IN]) for k in range(0, len(tasks), FAN_IN)]
        return sum(self._compute_tasks(tasks))

    def _build_tasks(self, jobs: Jobs) -> list[Any]:
        from dask import delayed

        return [delayed(job, pure=False)(self.blocks[k]) for k, job in jobs.items()]

    def _compute_tasks(self, tasks: list[Any]) -> list[Any]:
        import dask

        # By design, the graph contains one coefficient per sample.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(dask.compute(*tasks))


class Transformed(Source):
    """Lazy data with ``function`` applied to each block, giving ``feature_count`` columns."""

    def __init__(self, X: Any, function: Callable[[Any], Any], feature_count: int) -> None:
        self.raw, self.function, self.feature_count = create_source(X), function, feature_count
        self.X, self.blocks = X, self.raw.blocks

    @property
    def shape(self) -> tuple[Any, int]:
        return self.X.shape[0], self.feature_count

    def map_blocks(self, jobs: Jobs) -> list[Any]:
        return self.raw.map_blocks(self._compose_jobs(jobs))

    def sum_blocks(self, jobs: Jobs) -> Any:
        return self.raw.sum_blocks(self._compose_jobs(jobs))

    def _compose_jobs(self, jobs: Jobs) -> Jobs:
        return {k: partial(_apply_composition, self.function, job) for k, job in jobs.items()}


def _apply_composition(
    first: Callable[[Any], Any], second: Callable[[Any], Any], block: Any
) -> Any:
    return second(first(block))
