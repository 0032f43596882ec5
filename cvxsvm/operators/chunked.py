"""Out-of-core design matrices, on disk or on a cluster.

Each operation is one pass: every chunk is loaded as an ``InMemoryMatrix``, processed and released.
Only vectors, d × d sums and explicitly selected samples return to the caller.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add, methodcaller
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from .._utils.arrays import Array
from ..exceptions import Hint, InputError, TooLargeError
from ..rounding.ball import Ball
from ..rounding.double_double import DoubleDouble
from .design import FeatureMatrix, InMemoryMatrix
from .sources import Jobs, Source

# Gathered samples may occupy MEMORY bytes, or MEMORY_PER_ROW bytes per row of X if that is more,
# since the solver's own vectors grow with the number of rows anyway.
MEMORY = 1 << 29
MEMORY_PER_ROW = 32

Converter = Callable[[Any], Array]  # converts a block to float64
Job = Callable[[InMemoryMatrix], Any]


class Chunk(NamedTuple):
    """The samples that one block of the source contributes."""

    block_index: int
    sample_count: int
    fingerprint: tuple[int, ...]  # the shape and checksum of the block on the first pass
    mask: Array | None = None  # None selects every row


class ColumnStatistics(NamedTuple):
    """Column statistics of one chunk. The mean and the variance are estimated from a subsample."""

    low: Array
    high: Array
    mean: Array
    variance: float  # summed over the columns


@dataclass(eq=False)
class ChunkedMatrix(FeatureMatrix):
    """The samples of ``chunks``, minus ``shift``. Create one with ``from_source``."""

    source: Source
    convert: Converter
    chunks: list[Chunk]
    feature_count: int
    shift: Array
    statistics: list[ColumnStatistics] | None = None  # before the shift

    def __post_init__(self) -> None:
        self.offsets = np.cumsum([0, *(chunk.sample_count for chunk in self.chunks)])
        self.sample_count, self.max_row_nnz = int(self.offsets[-1]), self.feature_count
        self.max_sum_length = np.diff(self.offsets).max(initial=0) + len(self.chunks)
        max_bytes = max(MEMORY, MEMORY_PER_ROW * self.sample_count)
        self.max_gathered_samples = max_bytes // (8 * max(self.feature_count, 1))

    @classmethod
    def from_source(cls, source: Source, convert: Converter) -> "ChunkedMatrix":
        """Scan every block once for its shape and statistics. Empty blocks are not read again."""
        jobs = dict.fromkeys(range(len(source.blocks)), partial(_scan_block, convert))
        fingerprints, statistics = zip(*source.map_blocks(jobs), strict=True)
        chunks = [Chunk(k, entry[0], entry) for k, entry in enumerate(fingerprints) if entry[0]]
        counts = sorted({chunk.fingerprint[1] for chunk in chunks}) or [fingerprints[0][1]]
        if len(counts) > 1:
            raise InputError(f"The partitions of X differ in their number of columns: {counts}.")
        d = counts[0]
        return cls(source, convert, chunks, d, np.zeros(d), list(filter(None, statistics)))

    @property
    def X(self) -> Any:
        """The object that the user passed, before any shift or selection."""
        return self.source.X

    def matvec(self, w: Array) -> Array:
        return np.concatenate(self._map_chunks(methodcaller("matvec", w)), axis=-1)

    def abs_matvec(self, w: Array) -> Array:
        return np.concatenate(self._map_chunks(methodcaller("abs_matvec", w)))

    def compute_precise_matvec(self, w: Array, indices: Array) -> Ball:
        jobs = {
            k: methodcaller("compute_precise_matvec", w, indices[group] - self.offsets[k])
            for k, group in enumerate(self._group_by_chunk(indices))
            if len(group)
        }
        return Ball.concatenate(self.source.map_blocks(self._bind_jobs(jobs)))

    def enclose_rmatvec_by_tree(self, coef: Array) -> Ball:
        return self._sum_over_chunks("enclose_rmatvec_by_tree", coef)

    def compute_precise_rmatvec(self, coef: Array) -> DoubleDouble:
        return self._sum_over_chunks("compute_precise_rmatvec", coef)

    def _sum_over_chunks(self, method: str, coef: Array) -> Any:
        parts = enumerate(np.split(coef, self.offsets[1:-1], axis=-1))
        jobs = {k: methodcaller(method, part) for k, part in parts}
        return reduce(add, self.source.map_blocks(self._bind_jobs(jobs)))

    def get_column(self, index: int) -> Array:
        return np.concatenate(self._map_chunks(methodcaller("get_column", index)))

    def rmatvec(self, coef: Array) -> Array:
        return self.select_and_rmatvec(np.arange(0), coef)[1]

    def select_samples(self, indices: Array) -> InMemoryMatrix:
        return self.select_and_rmatvec(indices, np.zeros((0, self.sample_count)))[0]

    def select_and_rmatvec(self, indices: Array, coef: Array) -> tuple[InMemoryMatrix, Array]:
        if len(indices) > self.max_gathered_samples:
            raise TooLargeError(
                f"This step needs {len(indices):,} rows of X in memory, but the limit for a Dask "
                f"collection or a memory map is {self.max_gathered_samples:,}.",
                hints=[
                    Hint("solver", "call solve() with its defaults", "auto"),
                    Hint("X", "load X into memory with numpy.array(X)"),
                ],
            )
        groups, jobs, d = self._group_by_chunk(indices), {}, self.feature_count
        for k, group in enumerate(groups):
            chunk_coef = coef[..., self.offsets[k] : self.offsets[k + 1]]
            if len(group) or chunk_coef.any():
                jobs[k] = methodcaller(
                    "select_and_rmatvec", indices[group] - self.offsets[k], chunk_coef
                )
        X, total = np.empty((len(indices), d)), np.zeros((*coef.shape[:-1], d))
        results = self.source.map_blocks(self._bind_jobs(jobs))
        for k in jobs:
            selected, product = results.pop(0)  # frees each result once it is copied
            X[groups[k]] = selected.X
            total += product
        return InMemoryMatrix(X), total

    def compute_covariance(self, indices: Array, coef: Array, border: Array) -> Array:
        jobs = {
            k: methodcaller(
                "compute_covariance",
                indices[group] - self.offsets[k],
                coef[:, group],
                border[group],
            )
            for k, group in enumerate(self._group_by_chunk(indices))
            if len(group)
        }
        size = len(coef) * self.feature_count + border.shape[1]
        return np.zeros((size, size)) + self.source.sum_blocks(self._bind_jobs(jobs))

    def subtract_shift(self, shift: Array) -> "ChunkedMatrix":
        return replace(self, shift=self.shift + shift)

    def select_lazily(self, indices: Array) -> "ChunkedMatrix":
        """Return the samples at ``indices``, which must be increasing."""
        chunks, groups = [], self._group_by_chunk(indices)
        for chunk, start, group in zip(self.chunks, self.offsets, groups, strict=False):
            if len(group):
                mask = np.zeros(chunk.fingerprint[0], bool)
                rows = np.flatnonzero(~mask if chunk.mask is None else chunk.mask)
                mask[rows[indices[group] - start]] = True
                chunks.append(chunk._replace(sample_count=len(group), mask=mask))
        return replace(self, chunks=chunks, statistics=None)

    @cached_property
    def column_bounds(self) -> tuple[Array, Array]:
        low, high, _, _ = self._stacked_statistics
        return low.min(axis=0) - self.shift, high.max(axis=0) - self.shift

    @cached_property
    def mean_squared_norm(self) -> float:
        _, _, mean, variance = self._stacked_statistics
        squares = variance + ((mean - self.shift) ** 2).sum(axis=1)
        return float(np.average(squares, weights=np.diff(self.offsets)))

    @cached_property
    def _stacked_statistics(self) -> list[Array]:
        """Each field of ``ColumnStatistics``, stacked over the chunks."""
        statistics = self.statistics or self.subtract_shift(-self.shift)._map_chunks(
            _compute_statistics
        )
        return [np.array(field) for field in zip(*statistics, strict=True)]

    def _group_by_chunk(self, indices: Array) -> list[Array]:
        """Return, for each chunk, the positions in ``indices`` of its samples."""
        order = np.argsort(indices, kind="stable")
        return np.split(order, np.searchsorted(indices[order], self.offsets[1:-1]))

    def _map_chunks(self, job: Job) -> list[Any]:
        return self.source.map_blocks(self._bind_jobs(dict.fromkeys(range(len(self.chunks)), job)))

    def _bind_jobs(self, jobs: dict[int, Any]) -> Jobs:
        """Convert jobs on chunks to jobs on blocks, which hold no reference to ``self``."""
        run_job = partial(_run_job, self.convert, self.shift)
        return {self.chunks[k].block_index: partial(run_job, self.chunks[k], jobs[k]) for k in jobs}


# The functions below run on the worker that has the block.


def _scan_block(convert: Converter, block: Any) -> tuple[tuple[int, ...], ColumnStatistics | None]:
    X = convert(block)
    return _compute_fingerprint(X), _compute_statistics(InMemoryMatrix(X)) if len(X) else None


def _run_job(convert: Converter, shift: Array, chunk: Chunk, job: Job, block: Any) -> Any:
    X = convert(block)
    if _compute_fingerprint(X) != chunk.fingerprint:  # a certificate needs the same X in every pass
        raise InputError(
            f"X changed between two passes, in block {chunk.block_index}. Its files must not be "
            "modified, and a Dask graph must give the same rows in the same order each time: after "
            "a shuffle or an unseeded random step, write X to disk and read it back."
        )
    X = X if chunk.mask is None else X[chunk.mask]
    with np.errstate(all="ignore"):
        return job(InMemoryMatrix(X - shift if shift.any() else X))


def _compute_fingerprint(X: Array) -> tuple[int, ...]:
    """Return the shape of X and the checksum of a subsample of its rows."""
    return *X.shape, crc32(_subsample_rows(X).tobytes())


def _compute_statistics(data: InMemoryMatrix) -> ColumnStatistics:
    rows = _subsample_rows(data.X)
    with np.errstate(all="ignore"):  # non-finite values are reported from the column bounds
        return ColumnStatistics(*data.column_bounds, rows.mean(axis=0), rows.var(axis=0).sum())


def _subsample_rows(X: Array) -> Array:
    return X[:: len(X) // 100 + 1]
