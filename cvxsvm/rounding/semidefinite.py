"""A proof that a symmetric matrix, after a shift of its diagonal, is positive semidefinite."""

import numpy as np
from scipy import linalg

from .._utils.arrays import Array
from .ball import ROUNDOFF, UNDERFLOW, Ball
from .double_double import DoubleDouble, multiply_matrices

BLOCK_SIZE = 512


def is_provably_definite(K: Array) -> bool:
    """Return True only if every matrix that rounds to the symmetric K is positive definite.

    A Cholesky factorization that completes is exact for a matrix within (n + 4)u √(K_ii K_jj) of
    its input. It therefore suffices that one completes with the diagonal lowered by n times that
    (Rump, 2006).
    """
    n, diagonal = len(K), K.diagonal()
    decrease = (n + 1) * (n + 5) * ROUNDOFF * abs(diagonal) + UNDERFLOW * (1 + abs(diagonal).max())
    return _factorize_shifted(K, -decrease) is not None


def prove_shift(K: Array, shift: float) -> float | None:
    """Return a δ near ``shift`` that makes every matrix that rounds to K semidefinite, or None.

    If K + shift·I = L Lᵀ + E, then δ = shift + ‖E‖ will do. Computing E in higher precision gives
    a δ that is about n times smaller than the a priori bound on E would.
    """
    if (L := _factorize_shifted(K, shift)) is None:
        return None
    row_sums = ROUNDOFF * abs(K).sum(axis=1) + UNDERFLOW  # of ∣E∣, whose largest bounds ‖E‖
    blocks = [slice(start, start + BLOCK_SIZE) for start in range(0, len(K), BLOCK_SIZE)]
    for i, rows in enumerate(blocks):
        for columns in blocks[: i + 1]:
            block = K[rows, columns]
            product = multiply_matrices(L[rows, : columns.stop], -L[columns, : columns.stop].T, 1)
            shift_block = np.eye(*block.shape) * (shift if rows == columns else 0.0)
            errors = (product + DoubleDouble(block) + DoubleDouble(shift_block)).to_ball().magnitude
            row_sums[rows] += errors.sum(axis=1)
            row_sums[columns] += errors.sum(axis=0) * (rows != columns)
    return float((Ball.from_rounded(row_sums.max(), 2 * len(K)) + shift).upper)


def _factorize_shifted(K: Array, shift: Array | float) -> Array | None:
    shifted = K.copy()
    shifted.flat[:: len(K) + 1] += shift
    upper, info = linalg.lapack.dpotrf(shifted.T, overwrite_a=True)
    return upper.T if info == 0 and np.isfinite(upper.diagonal()).all() else None
