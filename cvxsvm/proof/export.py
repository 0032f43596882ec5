"""Export of a solution or an infeasibility certificate as a proof file."""

import json
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from os import PathLike
from typing import Any

import numpy as np

from .._utils.atomic_write import write_atomically
from ..exceptions import InputError, NotSeparableError
from ..problems.base import Problem
from ..results.solution import Solution
from . import checker, repair
from .definition import check_problem, define_problem, encode_number
from .infeasibility import find_exact_certificate

MAX_CORRECTIONS = 4
TARGET_RELATIVE_GAP = 1e-12


def export_proof(
    problem: Problem, solution: Solution | NotSeparableError, path: str | PathLike[str]
) -> None:
    """Write a JSON proof that ``cvxsvm check`` verifies in exact arithmetic.

    The file contains the training data. If the export fails, an existing file is unchanged.

    Args:
        problem: A built-in problem with a linear, ``Polynomial`` or ``RBF`` kernel.
        solution: The solution of ``problem``, for a proof of bounds on the optimum. Alternatively,
            the ``NotSeparableError`` that its ``solve`` raised, for a proof that the classes are
            not separable or, failing that, of an upper bound on the margin.
        path: The output file.

    Raises:
        InputError: ``problem`` is not supported, or ``solution`` does not belong to it.
        TooLargeError: The proof would exceed a size limit.
    """
    check_problem(problem)
    multipliers = _get_multipliers(problem, solution)
    name, (parameters, data) = type(problem).__name__, define_problem(problem, multipliers)
    try:
        exact = checker.Problem(name, parameters, data)
        alpha = [Fraction(multipliers[c.sample, c.column]) for c in exact.constraints]
        if isinstance(solution, Solution):
            claim = _prove_optimum(exact, solution, alpha)
        else:
            claim = _prove_margin(exact, solution, alpha)
    except checker.InvalidProofError as error:
        raise InputError(
            f"The {type(solution).__name__} proves no claim about {problem!r} ({error}). It is "
            "probably the result of another problem, or of other data."
        ) from None
    definition = {"format": checker.FORMAT, "problem": name, "parameters": parameters}
    proof = definition | claim | {"data_sha256": checker.hash_data(data), "data": data}
    # One line per top-level key keeps the claim readable at the start of a large file.
    lines = [f'"{key}": {json.dumps(value, default=encode_number)}' for key, value in proof.items()]
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")


def _get_multipliers(problem: Problem, solution: Any) -> np.ndarray:
    """Return the multipliers, one row per sample, once ``solution`` matches ``problem``."""
    if isinstance(solution, NotSeparableError):
        alpha = solution.witness
        if type(problem).__name__ != "HardMargin" or np.shape(alpha) != problem.y.shape:
            raise InputError(f"The NotSeparableError was not raised by {problem!r}.")
    elif not isinstance(solution, Solution):
        raise InputError(
            f"solution must be a Solution or a NotSeparableError, not {type(solution).__name__}."
        )
    elif solution.problem != repr(problem):
        raise InputError(f"solution solves {solution.problem}, but problem is {problem!r}.")
    elif not (np.size(alpha := solution.alpha) and np.isfinite(solution.certificate.gap)):
        raise InputError("solution lacks multipliers with a finite duality gap. Solve it again.")
    return alpha.reshape(len(alpha), -1)


def _convert_primal(exact: checker.Problem, solution: Solution) -> repair.PrimalPoint:
    if solution.w is None:
        w = [
            exact.space.combine_samples({i: Fraction(x) for i, x in enumerate(column) if x})
            for column in np.atleast_2d(solution.dual_coef.T)
        ]
    else:
        w = [
            {str(j): Fraction(row[j]) for j in np.flatnonzero(row)}
            for row in np.atleast_2d(solution.w)
        ]
    # The solution of OneClass reports -rho as b, and that of NuRegression reports -rho as rho.
    b = np.ravel(solution.b) * (exact.intercept != "none")
    rho = Fraction(solution.rho or 0) * (-1 if exact.kind == "regression" else 1)
    return repair.PrimalPoint(w, list(map(Fraction, b)), rho)


def _format_bound(value: Fraction, rounding: str) -> str:
    """Return ``value`` as "p/q", rounded to 17 significant digits in the given direction."""
    return str(Fraction(Context(17, rounding).divide(value.numerator, value.denominator)))


def _prove_optimum(
    exact: checker.Problem, solution: Solution, alpha: list[Fraction]
) -> dict[str, Any]:
    certificate, point = solution.certificate, _convert_primal(exact, solution)
    points = [repair.scale_primal(exact, point)]
    if exact.loss != "hard" and points[0] != point:
        points.append(point)
    upper, point = min(((exact.bound_primal(*p), p) for p in points), key=lambda pair: pair[0])

    alpha = repair.repair_dual(exact, alpha)
    lower = exact.bound_dual(feasible := repair.scale_dual(exact, alpha))
    for _ in range(MAX_CORRECTIONS if exact.space.kernel is None else 0):
        if upper - lower <= min(certificate.tol, TARGET_RELATIVE_GAP) * abs(upper):
            break
        alpha = repair.correct_dual(exact, alpha, point.w, upper)
        bound = exact.bound_dual(candidate := repair.scale_dual(exact, alpha))
        if bound <= lower:
            break
        lower, feasible = bound, candidate

    max_gap = max(max(certificate.tol, 1e-14) * abs(upper), 2 * certificate.gap)
    checker.assert_true(upper - lower <= max_gap, f"the exact duality gap is at most {max_gap:.1e}")
    return {
        "claim": "optimum",
        "lower_bound": _format_bound(lower, ROUND_FLOOR),
        "upper_bound": _format_bound(upper, ROUND_CEILING),
        **point._asdict(),
        "alpha": feasible,
    }


def _prove_margin(
    exact: checker.Problem, error: NotSeparableError, alpha: list[Fraction]
) -> dict[str, Any]:
    # The margin does not depend on whether the objective penalizes the intercept.
    exact.intercept = "none" if exact.intercept == "none" else "free"
    alpha = repair.repair_dual(exact, alpha)
    bound, max_bound = exact.bound_margin(alpha), 2 * error.margin_bound
    if bound and (certificate := find_exact_certificate(exact, alpha)):
        alpha, bound = certificate, exact.bound_margin(certificate)
    checker.assert_true(
        bound <= max_bound, f"the exact bound on the margin is at most {max_bound:.1e}"
    )
    upper = _format_bound(bound, ROUND_CEILING)
    return {"claim": "margin", "lower_bound": "0", "upper_bound": upper, "alpha": alpha}
