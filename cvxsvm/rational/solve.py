"""Exact solution: convert the data to rationals, pivot from a float64 solution, and check."""

from fractions import Fraction
from math import comb
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat

from .._utils.arrays import Array, to_dense
from ..exceptions import Hint, InputError, NotCertifiedError, NotSeparableError, TooLargeError
from ..kernels import Polynomial
from ..operators.design import InMemoryMatrix
from ..problems.base import Problem
from ..problems.binary import SoftMargin, SquaredHinge
from ..problems.hard_margin import HardMargin
from .active_set import RationalDual, UnboundedDualError, solve_dual, to_column, to_vector
from .solution import ExactSolution

__all__ = ["ExactSolution", "exact"]

MAX_SAMPLES = 1000
MAX_ENTRIES = 100_000  # samples × features
MAX_DEGREE = 10
MAX_EQUATIONS = 200
MAX_COLD_START_EQUATIONS = 30  # if the float64 solution does not identify the active set
SIZE_HINTS = (
    Hint("X", "use fewer samples"),
    Hint("solver", "call solve(), which certifies its solution in float64", "auto"),
)

BinaryProblem = HardMargin | SoftMargin | SquaredHinge


def exact(problem: Problem) -> ExactSolution:
    """Return the optimum in rational numbers, after checking every KKT condition exactly.

    Each number in the problem is read as its shortest decimal representation, so 0.1 is 1/10.

    Args:
        problem: A ``HardMargin``, ``SoftMargin`` or ``SquaredHinge``, linear or with a
            ``Polynomial`` kernel.

    Raises:
        TooLargeError: There are more than 1,000 samples, 100,000 entries in X or 200 KKT
            equations, or the degree is above 10.
        NotCertifiedError: There are more than 30 equations, and the float64 solve failed.
        NotSeparableError: The hard-margin problem is infeasible. Its infeasibility certificate,
            ``witness``, is in fractions.
    """
    problem = _validate_problem(problem)
    initial_alpha, at_upper_bound = _compute_warm_start(problem)
    samples = problem.original_features.select_samples(problem.weighted_indices)
    X = fmpq_mat(_to_rationals(to_dense(samples.X)).tolist())
    c = problem.selection.select_weighted(_compute_loss_weights(problem))
    dual = RationalDual(
        K=_build_kernel_matrix(problem, X),
        y=_to_rationals(problem.standard_form.margin.y),
        upper_bound=c if isinstance(problem, SoftMargin) else None,
        diagonal=1 / (2 * c) if isinstance(problem, SquaredHinge) else 0 * c,
        free_intercept=problem.intercept == "free",
    )
    alpha = _to_rationals(initial_alpha)
    if dual.upper_bound is not None:
        alpha = np.where(at_upper_bound | (alpha > c), c, alpha)
    try:
        return _build_checked_solution(problem, X, c, dual, solve_dual(dual, alpha))
    except UnboundedDualError as error:
        ray = error.args[0]
        certificate = ray * (1 if problem.intercept == "none" else 2) / ray.sum()
        raise NotSeparableError(
            "The classes are not separable: the infeasibility certificate α in .witness has "
            "Σ α y x = 0 exactly.",
            _expand_to_all_samples(problem, certificate, Fraction(0)),
            hints=[Hint("problem", "use SoftMargin", "SoftMargin"), Hint("kernel", "use a kernel")],
        ) from None


def _to_rational(value: float) -> fmpq:
    """Return the shortest decimal that rounds to ``value``."""
    return fmpq(*Fraction(repr(float(value))).as_integer_ratio())


_to_rationals = np.vectorize(_to_rational, otypes=[object])


def _to_fraction(value: Any) -> Fraction:
    return Fraction(int(value.numerator), int(value.denominator))


def _validate_problem(problem: Any) -> BinaryProblem:
    if not isinstance(problem, BinaryProblem) or problem.penalty is not None:
        actual = repr(problem) if isinstance(problem, Problem) else type(problem).__name__
        raise InputError(
            "exact takes a HardMargin, SoftMargin or SquaredHinge with the default penalty ½‖w‖², "
            f"not {actual}."
        )
    if (kernel := problem.kernel) is not None and not (
        isinstance(kernel, Polynomial) and kernel.is_psd_by_construction
    ):
        raise InputError(
            "exact needs a rational, positive semidefinite kernel: linear, or Polynomial with "
            f"coef0 ≥ 0, not {kernel!r}."
        )
    if not isinstance(problem.data.features, InMemoryMatrix):
        raise InputError(
            "exact needs X in memory.", hints=[Hint("X", "load it with numpy.array(X)")]
        )
    sample_count, feature_count = problem.data.sample_count, problem.data.feature_count
    if sample_count > MAX_SAMPLES or sample_count * feature_count > MAX_ENTRIES:
        raise TooLargeError(
            f"exact takes up to {MAX_SAMPLES:,} samples and {MAX_ENTRIES:,} entries, but X is "
            f"{sample_count:,} × {feature_count:,}.",
            hints=SIZE_HINTS,
        )
    if kernel is not None and kernel.degree > MAX_DEGREE:
        raise TooLargeError(f"exact takes a degree of up to {MAX_DEGREE}, not {kernel.degree}.")
    return problem


def _compute_warm_start(problem: BinaryProblem) -> tuple[Array, Array]:
    """Return approximate multipliers, and a mask of those at their upper bound."""
    select = problem.selection.select_weighted
    try:
        solution = problem.solve(strict=False)
    except NotSeparableError as error:  # valid only up to rounding error, so pivot from it
        return select(error.witness), np.zeros(problem.standard_form.sample_count, bool)
    alpha, at_upper_bound = select(solution.alpha), select(solution.at_cap)
    # The rank of the free support vectors determines the size of the rationals, and so the time.
    degree = int(getattr(problem.kernel, "degree", 1))
    dimension = comb(problem.data.feature_count + degree, degree)
    equation_count = min(int(np.count_nonzero((alpha > 0) & ~at_upper_bound)), dimension)
    if equation_count > MAX_COLD_START_EQUATIONS and not solution.certificate.relative_gap < 1e-4:
        raise NotCertifiedError(
            "exact starts from a float64 solve, which ended with a relative gap of "
            f"{solution.certificate.relative_gap:.1e}. Identifying up to {equation_count} "
            "equations from there would take too long.",
            solution,
            hints=[
                Hint("standardize", "scale the features down"),
                Hint("C", "lower C"),
                Hint("degree", "lower the degree"),
            ],
        )
    if equation_count > MAX_EQUATIONS:
        raise TooLargeError(
            f"exact solves up to {MAX_EQUATIONS} equations, one for each linearly independent "
            f"free support vector, but this problem has {equation_count:,}.",
            hints=SIZE_HINTS,
        )
    return alpha, at_upper_bound


def _compute_loss_weights(problem: BinaryProblem) -> Array:
    """Return c = C · class weight · sample weight, computed in rational arithmetic."""
    weights, lam = _to_rationals(problem.data.sample_weight), problem.lam
    c = weights * (1 / (weights.sum() * _to_rational(lam)) if lam else _to_rational(problem.C or 1))
    for label in np.unique(problem.y).tolist():
        class_mask = problem.y == label
        if problem.class_weight != "balanced":
            c[class_mask] *= _to_rational((problem.class_weight or {}).get(label, 1))
        elif class_total := weights[class_mask].sum():
            c[class_mask] *= weights.sum() / (2 * class_total)
    return c


def _build_kernel_matrix(problem: BinaryProblem, X: fmpq_mat) -> fmpq_mat:
    K, n = X * X.transpose(), X.nrows()
    if (kernel := problem.kernel) is not None:
        gamma, coef0 = _to_rational(kernel.gamma), _to_rational(kernel.coef0)
        K = fmpq_mat(n, n, [(gamma * entry + coef0) ** int(kernel.degree) for entry in K.entries()])
    if problem.intercept == "penalized":  # b is then the weight of a constant feature
        K += fmpq_mat(n, n, [1] * n**2)
    return K


def _build_checked_solution(
    problem: BinaryProblem, X: fmpq_mat, c: Array, dual: RationalDual, alpha: Array
) -> ExactSolution:
    """Return the solution for ``alpha``. Raise unless it is a KKT point with zero duality gap."""
    y, scores = dual.y, dual.compute_scores(alpha)
    low, high = dual.compute_intercept_interval(alpha, dual.compute_gradient(alpha))
    margins = y * (scores + (low + high) / 2)
    slack = (1 - margins) * (margins < 1)
    regularizer = (alpha * y) @ scores / 2
    primal = regularizer + c @ slack**problem.standard_form.loss.degree
    if (
        any(alpha < 0)
        or (dual.upper_bound is not None and any(alpha > dual.upper_bound))
        or (dual.free_intercept and alpha @ y != 0)
        or len(dual.find_violators(alpha, 1 - margins - dual.diagonal * alpha))
        or primal != alpha.sum() - regularizer - dual.diagonal @ alpha**2 / 2
    ):
        raise NotCertifiedError(
            "The rational solution violates the KKT conditions. This is a bug in cvxsvm."
        )
    if problem.intercept == "penalized":
        low = high = sum(alpha * y, fmpq(0))

    scale = _to_rational(problem.scale)
    return ExactSolution(
        problem=repr(problem),
        w=None
        if problem.kernel
        else tuple(map(_to_fraction, to_vector(X.transpose() * to_column(alpha * y)))),
        b=_to_fraction((low + high) / 2),
        b_interval=(_to_fraction(low), _to_fraction(high)),
        alpha=_expand_to_all_samples(problem, alpha, Fraction(0)),
        dual_coef=_expand_to_all_samples(problem, alpha * y, Fraction(0)),
        margins=_expand_to_all_samples(problem, margins),
        slack=_expand_to_all_samples(problem, slack),
        objective=_to_fraction(scale * primal),
        regulariser=_to_fraction(scale * regularizer),
    )


def _expand_to_all_samples(
    problem: BinaryProblem, values: Array, fill_value: Fraction | None = None
) -> tuple[Any, ...]:
    expanded = np.full(problem.data.sample_count, fill_value, dtype=object)
    expanded[problem.weighted_indices] = list(map(_to_fraction, values))
    return tuple(expanded)
