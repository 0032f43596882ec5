"""Reproducibility metadata: package versions and hashes of the data."""

import platform
from contextlib import suppress
from hashlib import sha256
from importlib import metadata

import numpy as np
from scipy import sparse

from .. import __version__
from ..problems.base import Problem

PACKAGES = ["cvxpy", "osqp", "ecos", "clarabel", "numpy", "scipy", "numba"]
MAX_CHUNK_ENTRIES = 1 << 21  # entries of X that are in memory at once


def get_versions() -> dict[str, str]:
    """Return the versions of cvxsvm, Python and the installed ``PACKAGES``."""
    versions = {"cvxsvm": __version__, "Python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def compute_hashes(problem: Problem) -> dict[str, str]:
    """Return the SHA-256 digests of the data. That of X is independent of its storage format."""
    digests = {"X": _hash_design_matrix(problem)}
    if problem.y is not None:
        digests["y"] = sha256(repr(problem.y.tolist()).encode()).hexdigest()
    if np.any((weights := problem.data.sample_weight) != 1):
        digests["sample_weight"] = sha256(weights.astype("<f8").tobytes()).hexdigest()
    return digests


def _hash_design_matrix(problem: Problem) -> str:
    """Hash the shape of X, then the flat index and value of each nonzero in row-major order."""
    features = problem.original_features
    row_count, column_count = features.sample_count, features.feature_count
    digest = sha256(np.array([row_count, column_count], "<i8").tobytes())
    chunk_size = MAX_CHUNK_ENTRIES // features.max_row_nnz + 1
    for start in range(0, row_count, chunk_size):
        indices = np.arange(start, min(start + chunk_size, row_count))
        chunk = sparse.coo_array(features.select_samples(indices).X)
        chunk.eliminate_zeros()
        flat_indices = (chunk.row.astype(np.int64) + start) * column_count + chunk.col
        digest.update(np.rec.fromarrays([flat_indices, chunk.data], dtype="<i8,<f8").tobytes())
    return digest.hexdigest()
