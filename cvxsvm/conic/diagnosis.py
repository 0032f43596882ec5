"""Location of the error in a hand-derived dual, by exchanging solutions with the derived dual."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, permutations, product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.unary_operators import NegExpression
from scipy import sparse

from .certification import solve_certified
from .compilation import CompiledProblem, describe_constraint
from .cones import ZeroCone
from .derivation import DualBuilder

VIOLATION_TOL = 1e-6  # relative to the multipliers; both points are feasible to rounding error
FACTOR_TOL = 1e-3  # a relative gap of 1e-8 determines a term of the objective to about 1e-4
COMMON_FACTORS = {-1: "the opposite sign", 0.5: "a factor of ½", 2: "a factor of 2"}
MAX_MATCHING_COUNT = 128  # the number of matchings is factorial in the number of variables


class Match(NamedTuple):
    """The user's ``variable`` is ``sign`` times ``multiplier``."""

    variable: cp.Variable
    multiplier: cp.Variable
    sign: int


def diagnose_dual(
    primal: CompiledProblem, dual: cp.Problem, optimum: float, allowance: float, has_point: bool
) -> tuple[list[str], str]:
    """Return what is implicated in ``dual``, and a note on how its variables were identified.

    Of the possible matchings of variables to multipliers, the first with the fewest errors is used.
    With ``has_point``, the variables of ``dual`` hold its solution, which they keep.
    """
    for keeps_multiplier in (lambda row: False, lambda row: True):  # of the sign constraints
        builder = DualBuilder(primal, keeps_multiplier)
        derived = builder.build_problem()
        matchings = list(islice(_iterate_matchings(dual.variables(), builder), MAX_MATCHING_COUNT))
        if any(matchings):
            break
    else:
        return [], (
            "No constraint can be implicated, because the dual's variables do not match the "
            "primal's constraints. Give each variable the label of its constraint as its name."
        )
    if not solve_certified(derived, 1e-8).certificate.certified:
        return [], "No constraint can be implicated: the optimal multipliers are not certified."
    optimal = {match.multiplier.id: _get_dense_value(match.multiplier) for match in matchings[0]}
    solution: dict[int, Any] = {
        v.id: _get_dense_value(v) if has_point else None for v in dual.variables()
    }
    scale = max(np.max(np.abs(values)) for values in optimal.values())
    required = [
        (f"A constraint is missing: the dual's solution violates {builder.descriptions[c.id]}.", c)
        for c in derived.constraints
        if has_point and all(variable.id in optimal for variable in c.variables())
    ]
    stated = [
        (f"The dual's {describe_constraint(index, c)} excludes the optimal multipliers.", c)
        for index, c in enumerate(dual.constraints)
    ] + [
        (f"An attribute of {variable.name()} excludes the optimal multipliers.", c)
        for variable in dual.variables()
        for c in variable.domain
    ]

    def diagnose_matching(matching: list[Match]) -> tuple[float, list[str], list[Match]]:
        for variable, multiplier, sign in matching:
            variable.save_value(sign * np.reshape(optimal[multiplier.id], variable.shape))
            if has_point:
                multiplier.save_value(sign * np.reshape(solution[variable.id], multiplier.shape))
        findings = [text for text, c in required + stated if _is_violated(c, scale)]
        mismatch = _diagnose_objective(dual.objective.expr, optimum, allowance)
        # A wrong sign in the matching looks like one in the objective, so the objective weighs more
        # than a constraint, and most if no correction is known.
        error_count = len(findings) + (0, 1.5, 1.25)[min(len(mismatch), 2)]
        return error_count, findings + mismatch, matching

    _, findings, matching = min(map(diagnose_matching, matchings), key=lambda result: result[0])
    for variable in dual.variables():
        variable.save_value(solution[variable.id])
    matches = [
        f"{v.name()} is {'−' * (sign < 0)}{m.name()}, the {'negated ' * (sign < 0)}"
        + builder.descriptions[m.id]
        for v, m, sign in matching
    ]
    return findings, f"In the notation of derive_dual, {'; '.join(matches)}."


def _iterate_matchings(
    variables: Sequence[cp.Variable], builder: DualBuilder
) -> Iterator[list[Match]]:
    """Yield the matchings by name or else by shape, with both signs for an equality."""
    named = {(m.name(), m.shape): m for m in builder.multipliers}
    pairs = [(v, named.pop(key)) for v in variables if (key := (v.name(), v.shape)) in named]
    matched = {variable.id for variable, _ in pairs}
    remaining = sorted((v for v in variables if v.id not in matched), key=lambda v: v.id)
    rows = {row.name: row for row in builder.rows}
    # The multipliers inside a nonlinear atom's conic form are not those of a hand derivation.
    is_polyhedral = all(row.cone.dimension == 1 for row in builder.rows)
    candidates = [
        m
        for m in named.values()
        if is_polyhedral or rows[m.name()].description.startswith("constraints[")
    ]
    groups = []
    for shape in dict.fromkeys(map(_squeeze_shape, remaining)):
        left, right = (
            [v for v in g if _squeeze_shape(v) == shape] for g in (remaining, candidates)
        )
        if len(left) != len(right):
            return
        orders = islice(permutations(right), MAX_MATCHING_COUNT)
        groups.append([list(zip(left, order, strict=True)) for order in orders])
    for choice in product(*groups):
        options = [
            [Match(v, m, 1)] + [Match(v, m, -1)] * isinstance(rows[m.name()].cone, ZeroCone)
            for v, m in chain(pairs, *choice)
        ]
        yield from map(list, product(*options))


def _squeeze_shape(variable: cp.Variable) -> tuple[int, ...]:
    return tuple(length for length in variable.shape if length > 1)


def _get_dense_value(variable: cp.Variable) -> Any:
    value: Any = variable.value
    return value.toarray() if sparse.issparse(value) else value


def _is_violated(constraint: Any, scale: float) -> bool:
    """Return whether the violation is significant, for multipliers of the magnitude ``scale``."""
    expressions = [*constraint.args, *constraint.variables()]
    magnitude = max(np.max(abs(expression.value)) for expression in expressions)
    return bool(np.max(constraint.violation()) > VIOLATION_TOL * (scale + magnitude))


def _diagnose_objective(objective: Any, optimum: float, allowance: float) -> list[str]:
    """Compare ``objective`` at the optimal multipliers with the ``optimum`` that it must equal."""
    with np.errstate(all="ignore"):
        value = np.asarray(objective.value).item()
    if not abs(value - optimum) > allowance:
        return []
    findings = [
        f"The objective is {value:.8g} at the optimal multipliers, instead of {optimum:.8g}."
    ]
    terms = {f"term {number}": term for number, term in enumerate(_list_terms(objective), 1)}
    terms |= {"the whole objective": objective} if len(terms) > 1 else {}
    for name, term in terms.items() if np.isfinite(value) else ():
        for factor, correction in COMMON_FACTORS.items():
            change = (factor - 1) * np.asarray(term.value).item()
            if abs(value + change - optimum) <= FACTOR_TOL * abs(change):
                findings.append(f"That value would be correct with {correction} in {name}.")
    return findings


def _list_terms(expression: Any) -> list[Any]:
    """Return the summands of ``expression``, distributing an outer negation."""
    if isinstance(expression, NegExpression):
        return [-term for term in _list_terms(expression.args[0])]
    return expression.args if isinstance(expression, cp.AddExpression) else [expression]
