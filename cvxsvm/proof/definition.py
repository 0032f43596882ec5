"""The name, parameters and data of a problem, as they appear in a proof file."""

from collections import defaultdict
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..exceptions import InputError, TooLargeError
from ..functions.penalties import L1, ElasticNet
from ..kernels import RBF, Polynomial
from ..problems.base import Problem
from .checker import MAX_DEGREE, PROBLEMS

MAX_CONSTRAINTS = 500_000
MAX_NONZEROS = 5_000_000
MAX_KERNEL_ENTRIES = 4_000_000
MAX_PRODUCTS = 300_000_000


class _Inputs(NamedTuple):
    X: Any
    sample_weight: Any
    triplets: Any
    l1_ratio: float


def _get_inputs(problem: Any) -> _Inputs:
    """Return the inputs of ``problem`` that are not all public attributes."""
    triplets = getattr(problem, "triplets", None)
    X = problem.X if triplets is None else problem.points
    l1_ratio = problem.penalty.l1_weight if problem.penalty else 0.0
    return _Inputs(X, problem.data.sample_weight, triplets, l1_ratio)


def encode_number(value: Fraction) -> float | str:
    """Return ``value`` as a float if that is exact, and as "p/q" otherwise."""
    return float(value) if abs(value) < 1e300 and float(value) == value else str(value)


def check_problem(problem: Any) -> None:
    """Raise ``InputError`` unless the checker defines ``problem``, its penalty and kernel."""
    kind = type(problem)
    if kind.__name__ not in PROBLEMS or not kind.__module__.startswith("cvxsvm."):
        raise InputError(
            f"export_proof does not support {kind.__name__}. The checker defines only the built-in "
            f"problems, without extensions: {', '.join(PROBLEMS)}."
        )
    if problem.standard_form.loss.definition:
        raise InputError(
            "export_proof does not support loss=: the checker defines built-in losses."
        )
    kernel, penalty = problem.kernel, problem.penalty
    if penalty is not None and type(penalty) not in (L1, ElasticNet):
        raise InputError(
            f"export_proof does not support the penalty {penalty!r}. The checker defines only the "
            "default penalty, L1 and ElasticNet."
        )
    if kernel is not None and type(kernel) not in (RBF, Polynomial):
        raise InputError(
            f"export_proof does not support the kernel {kernel!r}: the checker can establish "
            "positive semidefiniteness only for linear, Polynomial and RBF kernels."
        )
    if isinstance(kernel, Polynomial) and (kernel.coef0 < 0 or kernel.degree > MAX_DEGREE):
        raise InputError(
            f"export_proof does not support the kernel {kernel!r}: it requires coef0 ≥ 0, which "
            f"implies positive semidefiniteness, and degree ≤ {MAX_DEGREE}."
        )


def _check_limit(quantity: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLargeError(
            f"The proof would have {count:,} {quantity}, and the limit is {limit:,}. Use the "
            "solution's certificate, or fewer samples."
        )


def _convert_features(X: Any) -> Any:
    """Return ``X`` as a CSR array without explicit zeros. Check its size before loading it."""
    if not sparse.issparse(X):
        X = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
        _check_limit("matrix entries", np.prod(np.nan_to_num(X.shape), dtype=int), MAX_PRODUCTS)
        _check_limit("nonzero entries", int(np.count_nonzero(X)), MAX_NONZEROS)
        X = np.asarray(X, dtype=float)
    X = sparse.csr_array(X, copy=True)
    X.eliminate_zeros()
    _check_limit("nonzero entries", X.nnz, MAX_NONZEROS)
    return X


def _check_size(problem: Problem, nonzero_count: int, alpha: np.ndarray) -> None:
    output_count = alpha.shape[1] if PROBLEMS[type(problem).__name__][0] == "multiclass" else 1
    products = nonzero_count * output_count
    if problem.kernel is not None:
        support_count = int(alpha.any(axis=1).sum())
        entries = len(alpha) * support_count
        # The length of an exact polynomial kernel value is proportional to the degree.
        length = -(-int(getattr(problem.kernel, "degree", 1)) // 5)
        _check_limit("kernel entries", entries * length, MAX_KERNEL_ENTRIES)
        products = nonzero_count * support_count + entries * output_count
    _check_limit("multiplications", products, MAX_PRODUCTS)


def define_problem(problem: Any, alpha: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the "parameters" and the "data" of ``problem``.

    Args:
        problem: A problem that ``check_problem`` accepts.
        alpha: The multipliers, one row per sample. They determine the size of the proof.

    Raises:
        TooLargeError: The proof would exceed a size limit.
    """
    _check_limit("multipliers", alpha.size, MAX_CONSTRAINTS)
    kind, _, names = PROBLEMS[type(problem).__name__]
    X, sample_weight, triplets, l1_ratio = _get_inputs(problem)
    X = _convert_features(X)
    row_counts = np.diff(X.indptr)
    _check_size(problem, (row_counts if triplets is None else row_counts[triplets]).sum(), alpha)

    columns, values = (np.split(array, X.indptr[1:-1]) for array in (X.indices, X.data))
    data: dict[str, Any] = {
        "X": [
            dict(zip(map(str, indices.tolist()), entries.tolist(), strict=True))
            for indices, entries in zip(columns, values, strict=True)
        ],
        "sample_weight": sample_weight.tolist(),
    }
    derived = {"l1_ratio": l1_ratio, "kernel": _encode_kernel(problem.kernel)}
    if triplets is not None:
        data["triplets"] = triplets.tolist()
    elif kind == "regression":
        data["y"] = problem.y.tolist()
    elif kind != "unlabeled":
        data["y"] = list(map(str, problem.y.tolist()))
        derived |= _define_classes(problem, data)
    keys = ["lam" if key == "C" and problem.lam else key for key in names.split()]
    parameters = {
        key: derived[key] if key in derived else np.asarray(getattr(problem, key)).tolist()
        for key in keys
    }
    return parameters, data


def _encode_kernel(kernel: Any) -> dict[str, Any] | None:
    if kernel is None:
        return None
    encoded = {"name": type(kernel).__name__, "gamma": float(kernel.gamma)}
    if isinstance(kernel, Polynomial):
        encoded |= {"degree": int(kernel.degree), "coef0": float(kernel.coef0)}
    return encoded


def _define_classes(problem: Any, data: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of a classifier that depend on the total weight of each class."""
    totals: dict[str, Fraction] = defaultdict(Fraction)
    for label, weight in zip(data["y"], data["sample_weight"], strict=True):
        totals[label] += Fraction(weight)
    if problem.class_weight == "balanced":
        mean = sum(totals.values(), Fraction()) / sum(map(bool, totals.values()))
        weights = {label: mean / (total or 1) for label, total in totals.items()}
    else:
        given = problem.class_weight or {}
        weights = {str(y): Fraction(float(given.get(y, 1))) for y in set(problem.y.tolist())}
    classes = list(map(str, problem.classes.tolist()))
    parameters: dict[str, Any] = {
        "classes": classes,
        "class_weight": {label: encode_number(weights[label]) for label in sorted(weights)},
    }
    if hasattr(problem, "nu") and problem.intercept == "free":
        # The largest feasible nu can round up in float64, which makes the exact problem unbounded.
        sums = [totals[label] * weights[label] for label in classes]
        parameters["nu"] = encode_number(min(Fraction(problem.nu), 2 * min(sums) / sum(sums)))
    return parameters
