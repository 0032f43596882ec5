"""Repair of float64 primal and dual points to exact feasibility in rational arithmetic.

The checker does not rely on this module: an error here can only produce an invalid proof.
"""

from collections import defaultdict
from fractions import Fraction
from math import inf, nextafter
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mat

from .checker import ZERO, Problem, Vector

MAX_CORRECTED_WEIGHTS = 128
MAX_DIRECTIONS = 1000
ROUNDING_LEVEL = Fraction(1, 10**9)  # a smaller relative residual is attributed to rounding

Multipliers = list[Fraction]


class PrimalPoint(NamedTuple):
    w: list[Vector]
    b: list[Fraction]
    rho: Fraction


class _Direction(NamedTuple):
    """A transfer from the multiplier ``source`` (None: unused capacity) to ``destination``."""

    max_step: Fraction
    destination: int
    source: int | None


def _round_up(value: Fraction) -> Fraction:
    return Fraction(nextafter(float(value), inf))


def scale_primal(problem: Problem, point: PrimalPoint) -> PrimalPoint:
    """Scale ``point`` to satisfy the margins that are hard, or violated by rounding error only."""
    threshold = 1 if problem.loss == "hard" else ROUNDING_LEVEL
    residuals, _ = problem.compute_residuals(*point)
    factors = [
        constraint.target / (constraint.target - residual)
        for constraint, residual in zip(problem.constraints, residuals, strict=True)
        if 0 < residual < threshold * constraint.target
    ]
    factor = _round_up(max(factors)) if factors else 1
    w = [{key: factor * x for key, x in vector.items()} for vector in point.w]
    return PrimalPoint(w, [factor * x for x in point.b], factor * point.rho)


def _group_by_slack(problem: Problem) -> list[tuple[Any, list[int]]]:
    """Return the constraints of each slack, with the upper bound on the sum of their alpha."""
    is_bounded = problem.loss not in ("hard", "squared")
    return [
        (problem.c[i] if is_bounded else inf, group) for (i, _), group in problem.slacks.items()
    ]


def repair_dual(problem: Problem, alpha: Multipliers) -> Multipliers:
    """Return multipliers near ``alpha`` that satisfy the dual's bounds and equalities exactly."""
    alpha = [max(a, ZERO) for a in alpha]
    for bound, group in _group_by_slack(problem):
        if sum(alpha[j] for j in group) > bound:
            _adjust_sum(problem, alpha, group, bound)
    groups = defaultdict(list)
    for index, constraint in enumerate(problem.constraints):
        groups[constraint.signs if problem.intercept == "free" else ()].append(index)
    if problem.has_rho:
        totals = dict.fromkeys(groups, problem.alpha_sum / len(groups))
    else:
        totals = {signs: sum((alpha[j] for j in group), ZERO) for signs, group in groups.items()}
        _conserve_flow(totals)
    for signs, group in groups.items():
        _adjust_sum(problem, alpha, group, totals[signs])
    return alpha


def _adjust_sum(problem: Problem, alpha: Multipliers, group: list[int], total: Fraction) -> None:
    """Set the sum of ``alpha[group]`` to ``total``. Free multipliers change first."""

    def get_distance_to_bounds(j: int) -> Fraction:
        return min(alpha[j], abs(problem.c[problem.constraints[j].sample] - alpha[j]))

    difference = total - sum(alpha[j] for j in group)
    for j in sorted(group, key=get_distance_to_bounds, reverse=True) if difference else ():
        if difference < 0:
            step = max(difference, -alpha[j])
        else:
            step = min(difference, problem.c[problem.constraints[j].sample] - alpha[j])
        alpha[j] += step
        difference -= step
        if not difference:
            return


def _conserve_flow(totals: dict[Any, Fraction]) -> None:
    """Decrease ``totals``, the sums of alpha by signs, until sum beta = 0 for each output.

    Each total is a flow from the output with sign +1 to that with sign -1, or the node None where
    there is none. The equalities are flow conservation. Removing flow along paths from sources to
    sinks restores it, and cannot violate an upper bound.
    """
    edges: dict[Any, dict[Any, Any]] = defaultdict(dict)
    outflow: dict[Any, Fraction] = defaultdict(Fraction)
    for signs, total in totals.items():
        nodes = {sign: k for k, sign in signs}
        edges[nodes.get(1)][nodes.get(-1)] = signs
        outflow[nodes.get(1)] += total
        outflow[nodes.get(-1)] -= total
    while any(outflow.values()):
        source = max(outflow, key=outflow.__getitem__)
        paths: dict[Any, list[Any]] = {source: []}
        for node in (queue := [source]):  # breadth-first search; a sink is always reachable
            for neighbor, signs in edges[node].items():
                if totals[signs] and neighbor not in paths:
                    paths[neighbor] = [*paths[node], signs]
                    queue.append(neighbor)
        sink = min(paths, key=outflow.__getitem__)
        amount = min(outflow[source], -outflow[sink], *(totals[signs] for signs in paths[sink]))
        outflow[source] -= amount
        outflow[sink] += amount
        for signs in paths[sink]:
            totals[signs] -= amount


def scale_dual(problem: Problem, alpha: Multipliers) -> Multipliers:
    """Scale ``alpha`` to satisfy the dual constraint |v| <= 1 of the L1 penalty, if it applies."""
    if problem.l1 < 1:
        return alpha
    v, _ = problem.apply_adjoint(alpha)
    largest = max((abs(x) for vector in v for x in vector.values()), default=ZERO)
    factor = -_round_up(-1 / largest) if largest > 1 else 1
    return [factor * a for a in alpha]


def _find_free_directions(problem: Problem, alpha: Multipliers) -> list[_Direction]:
    """Return the directions in which ``alpha`` can move furthest both ways."""
    directions = []
    for bound, group in _group_by_slack(problem):
        values: dict[Any, Any] = {j: alpha[j] for j in group if alpha[j]}
        unused = bound - sum(values.values())
        source = max(values, key=values.__getitem__, default=None)
        if unused >= values.get(source, 0):
            source = None
        elif unused:
            directions.append(_Direction(unused, source, None))  # type: ignore[arg-type]
        directions += [_Direction(value, j, source) for j, value in values.items() if j != source]
    directions.sort(key=lambda direction: direction.max_step, reverse=True)
    largest = directions[:MAX_DIRECTIONS]
    return [d for d in largest if d.max_step > largest[0].max_step * ROUNDING_LEVEL**2]


def _compute_stationarity_residuals(
    problem: Problem, alpha: Multipliers, w: list[Vector]
) -> dict[tuple[int, str], Fraction]:
    """Return (subgradient of the penalty at w) - v, for the weights of the largest features."""
    magnitudes: dict[str, int] = defaultdict(int)
    for row in problem.space.rows:
        for key, x in row.items():
            magnitudes[key] = max(magnitudes[key], abs(x))
    v, _ = problem.apply_adjoint(alpha)
    residuals = {}
    for key in sorted(magnitudes, key=magnitudes.__getitem__, reverse=True):
        for k in range(problem.output_count):
            weight, value = w[k].get(key, ZERO), v[k].get(key, ZERO)
            size = value if problem.name == "TripletMetric" else abs(value)
            if weight or size >= problem.l1:  # otherwise v is interior to the subdifferential
                sign = 1 if (weight or value) > 0 else -1
                residuals[k, key] = (1 - problem.l1) * weight + problem.l1 * sign - value
            if len(residuals) == MAX_CORRECTED_WEIGHTS:
                return residuals
    return residuals


def _convert_to_fmpq(value: Fraction | int) -> fmpq:
    return fmpq(value.numerator, value.denominator)


def correct_dual(
    problem: Problem, alpha: Multipliers, w: list[Vector], objective: Fraction
) -> Multipliers:
    """Add a low-order correction to the free multipliers of a linear problem.

    With a feature of magnitude 1e12, the rounding error of ``alpha`` dominates v = sum beta x.
    The correction is the least-squares solution of the stationarity equations, subject to the
    dual equalities, and regularized so that a step to a bound costs as much as ``objective``.
    """
    directions = _find_free_directions(problem, alpha)
    residuals: dict[Any, Fraction] = dict(_compute_stationarity_residuals(problem, alpha, w))
    variance = (1 - problem.l1) * abs(objective) + (problem.l1 * ROUNDING_LEVEL) ** 2
    if not (directions and residuals and variance):
        return alpha
    variances = dict.fromkeys(residuals, Fraction(float(variance)))
    # The equality of each output is the stationarity equation of a constant feature, None.
    equalities: list[Any] = [(k, None) for k in range(problem.output_count)]
    equalities = equalities * (problem.intercept == "free") + ["nu"] * problem.has_rho
    variances |= dict.fromkeys(equalities, Fraction(float(directions[0].max_step)) ** 2 / 2**256)

    def get_coefficient(j: int | None, equation: Any) -> Any:
        if j is None or equation == "nu":
            return int(j is not None)
        (k, key), constraint = equation, problem.constraints[j]
        x = fmpq(problem.space.rows[constraint.sample].get(key, 0), problem.space.scale)
        return dict(constraint.signs).get(k, 0) * (1 if key is None else x)

    steps = [Fraction(float(direction.max_step)) for direction in directions]
    matrix = fmpq_mat(
        [
            [
                step * (get_coefficient(destination, equation) - get_coefficient(source, equation))
                for equation in variances
            ]
            for step, (_, destination, source) in zip(
                map(_convert_to_fmpq, steps), directions, strict=True
            )
        ]
    )
    normal_matrix = matrix.transpose() * matrix
    for index, value in enumerate(variances.values()):
        normal_matrix[index, index] += _convert_to_fmpq(value)
    right_side = fmpq_mat([[_convert_to_fmpq(residuals.get(key, 0))] for key in variances])
    solution = (matrix * normal_matrix.solve(right_side)).entries()
    alpha = alpha.copy()
    for (_, destination, source), step, x in zip(directions, steps, solution, strict=True):
        change = Fraction(float(step) * (int(x.p) / int(x.q)))
        alpha[destination] += change
        if source is not None:
            alpha[source] -= change
    return repair_dual(problem, alpha)
