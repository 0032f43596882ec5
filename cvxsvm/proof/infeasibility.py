"""Exact infeasibility certificates for the hard margin, recovered from float64 ones."""

from fractions import Fraction

from flint import fmpz_mat, nmod_mat

from .checker import ZERO, Problem, scale_to_integers

MAX_MATRIX_ENTRIES = 2_000_000
MAX_BITS = 14_000  # by default, Python converts integers of at most 4,300 digits from text
PRIME = 2**61 - 1


def find_exact_certificate(problem: Problem, alpha: list[Fraction]) -> list[Fraction] | None:
    """Return nonzero multipliers near ``alpha`` with v = 0 and sum beta = 0 exactly, or None."""
    order = sorted(range(len(alpha)), key=alpha.__getitem__, reverse=True)
    # A multiplier that must be zero can be slightly positive in float64.
    thresholds = [alpha[order[0]] * Fraction(ratio) for ratio in (0, 1e-9, 1e-5)]
    for count in dict.fromkeys(sum(a > threshold for a in alpha) for threshold in thresholds):
        support = order[:count]
        values = _find_null_vector(_build_columns(problem, support), [alpha[j] for j in support])
        if values:
            nonzero = dict(zip(support, values, strict=True))
            return [nonzero.get(j, ZERO) for j in range(len(alpha))]
    return None


def _build_columns(problem: Problem, support: list[int]) -> list[dict[str, int]]:
    """Return sparse integer columns that have the linear dependencies of y (phi(x), 1)."""
    space, columns = problem.space, []
    constraints = [problem.constraints[j] for j in support]
    # RBF features of distinct samples are independent. Polynomial ones need the Gram matrix.
    is_polynomial = space.kernel is not None and not space.error
    keys = {key for constraint in constraints for key in space.rows[constraint.sample]}
    for constraint in constraints:
        column, ((_, sign),) = space.rows[constraint.sample], constraint.signs
        if is_polynomial:
            column = {key: space.evaluate_kernel(key, *column) for key in keys}
        column = column | {"intercept": int(problem.intercept != "none")}
        columns.append({key: sign * x for key, x in column.items()})
    return columns


def _find_pivots(rows: list[list[int]]) -> list[int]:
    """Return the first maximal set of columns that are independent modulo ``PRIME``."""
    echelon, rank = nmod_mat(fmpz_mat(rows), PRIME).rref()
    return [next(j for j in range(i, echelon.ncols()) if int(echelon[i, j])) for i in range(rank)]


def _find_null_vector(
    columns: list[dict[str, int]], estimate: list[Fraction]
) -> list[Fraction] | None:
    """Return a nonnegative null vector that equals ``estimate`` outside a basis, or None."""
    keys = sorted(set().union(*columns))
    if len(keys) * len(columns) > MAX_MATRIX_ENTRIES:
        return None
    rows = [[column.get(key, 0) for column in columns] for key in keys]
    basis = _find_pivots(rows)
    nonbasic = {str(j): estimate[j] for j in set(range(len(columns))) - set(basis)}
    if not nonbasic:
        return None
    (numerators,), scale = scale_to_integers(nonbasic)
    system = fmpz_mat(
        [
            [row[j] for j in basis] + [-sum(row[int(j)] * x for j, x in numerators.items())]
            for row in rows
        ]
    )
    if len(basis) * max(x.bit_length() for x in system.entries()) > 20 * MAX_BITS:
        return None
    echelon, denominator, rank = system.rref()
    values = estimate.copy()
    for i, j in enumerate(basis):
        values[j] = Fraction(int(echelon[i, len(basis)]), int(denominator) * scale)
    length = max(max(x.numerator, x.denominator).bit_length() for x in values)
    return values if rank == len(basis) and min(values) >= 0 and length <= MAX_BITS else None
