"""The conic form of a CVXPY problem, with the names of its rows and columns."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from ..exceptions import InputError
from .cones import (
    Cone,
    ExponentialCone,
    NonnegativeCone,
    PowerCone,
    ProductCone,
    SecondOrderCone,
    SemidefiniteCone,
    ZeroCone,
)
from .program import ConicProgram


class ColumnBlock(NamedTuple):
    """The columns of one variable, which is the user's or one that CVXPY introduced."""

    name: str
    indices: slice


class RowBlock(NamedTuple):
    """The rows of one constraint, with the ``name`` and ``shape`` of its multiplier."""

    name: str
    description: str
    indices: slice
    cone: Cone
    shape: tuple[int, ...]
    is_labeled: bool


class CompiledProblem:
    """``sign`` times the objective of ``problem`` is the objective of ``program``."""

    def __init__(self, problem: cp.Problem) -> None:
        check_problem(problem)
        self.problem, self.sign = problem, 1 if isinstance(problem.objective, cp.Minimize) else -1
        # CVXPY gives a constant problem no conic form.
        padding = [] if problem.variables() else [cp.Variable() == 0]
        try:  # the copy leaves the user's cache of compiled parameters intact
            data, self._chain, self._inverse_data = cp.Problem(
                problem.objective, problem.constraints + padding
            ).get_problem_data(cp.CLARABEL, ignore_dpp=True, canon_backend="COO", solver_opts={})
        except (cp.SolverError, ValueError) as error:
            raise InputError(f"CVXPY cannot convert the problem to conic form: {error}") from error
        A, b, c = sparse.csr_array(data["A"]), data["b"], data["c"]
        P = sparse.csr_array(data.get("P", (len(c), len(c))))
        offset = float(self._inverse_data[-1]["offset"])
        if not all(np.isfinite(values).all() for values in (A.data, P.data, c, b, offset)):
            raise InputError(
                "The problem's data contain NaN or infinity. State an infinite bound by omitting "
                "the constraint, or through the variable's bounds attribute."
            )
        A.eliminate_zeros()
        cone = ProductCone(list(_create_cones(data["dims"])))
        self.program = ConicProgram((P + P.T) / 2, c, A, b, cone, offset)
        self._canonical = data["param_prob"]

    def list_columns(self) -> list[ColumnBlock]:
        id_map, names = self._chain.compose_var_id_map(), dict[int, str]()
        for variable in self.problem.variables():
            names |= dict.fromkeys(id_map.get(variable.id, [variable.id]), variable.name())
        blocks, counts = [], Counter[str]()
        offsets = self._canonical.var_id_to_col
        for variable in sorted(self._canonical.variables, key=lambda v: offsets[v.id]):
            name = _create_unique_name(names.get(variable.id, "epigraph"), counts)
            start = offsets[variable.id]
            blocks.append(ColumnBlock(name, slice(start, start + variable.size)))
        return [block for block in blocks if block.indices.stop > block.indices.start]

    def list_rows(self) -> list[RowBlock]:
        id_map = self._chain.compose_constr_id_map()
        sources = {id_map.get(c.id, c.id): (i, c) for i, c in enumerate(self.problem.constraints)}
        blocks, counts, start = [], Counter[str](), 0
        for constraint, cone in self._pair_cones():
            name, description, label = "aux", "a constraint implied by an atom or attribute", None
            if constraint.id in sources:
                index, source = sources[constraint.id]
                name, description = f"dual_{index}", describe_constraint(index, source)
                label = source.label
            shape = (cone.count, cone.dimension)[cone.count == 1 :]
            shape = constraint.shape if cone.dimension == 1 else shape
            indices = slice(start, start := start + cone.size)
            name = _create_unique_name(label or name, counts)
            blocks.append(RowBlock(name, description, indices, cone, shape, bool(label)))
        return blocks

    def _pair_cones(self) -> Iterator[tuple[Any, Cone]]:
        """Yield each canonical constraint with its cone, or with each of its matrices' cones."""
        dimensions = self._canonical.cone_dims
        orders = iter(dimensions.psd)
        exponents = iter([*([alpha, 1 - alpha] for alpha in dimensions.p3d), *dimensions.pnd])
        for constraint in self._canonical.constraints:
            size, kind = constraint.size, type(constraint).__name__
            if kind in ("Zero", "NonNeg"):
                yield constraint, (ZeroCone if kind == "Zero" else NonnegativeCone)(size)
                continue
            count = constraint.num_cones()
            if kind == "SOC":
                yield constraint, SecondOrderCone(count, size // count)
            elif kind == "ExpCone":
                yield constraint, ExponentialCone(count, 3)
            elif kind.startswith("PowCone"):
                yield constraint, PowerCone(np.array(list(islice(exponents, count))))
            else:
                yield from ((constraint, SemidefiniteCone(n)) for n in islice(orders, count))

    def unpack_point(self, x: Array, z: Array, is_optimal: bool = False) -> float:
        """Store a point in the user's problem, and return ``sign`` times its objective."""
        status = "Solved" if is_optimal else "AlmostSolved"
        output = SimpleNamespace(x=x, z=z, status=status, obj_val=0, solve_time=0, iterations=0)
        self.problem.unpack(self._chain.invert(output, self._inverse_data))
        return self.sign * float(np.asarray(self.problem.value).item())


def check_problem(problem: Any) -> None:
    """Raise ``InputError`` unless ``problem`` is a continuous DCP problem with all its data."""
    if not isinstance(problem, cp.Problem):
        raise InputError(
            f"Expected a cvxpy.Problem, not {type(problem).__name__}. A cvxsvm problem has its own "
            "solve() and dual()."
        )
    for variable in problem.variables():
        for attribute in ("integer", "boolean"):
            if variable.attributes[attribute]:
                raise InputError(
                    f"The variable {variable.name()} is {attribute}, so the problem is not convex "
                    f"and strong duality fails. Remove {attribute}= to get the relaxation."
                )
    for parameter in problem.parameters():
        if parameter.value is None:
            raise InputError(f"The parameter {parameter.name()} has no value.")
    if not problem.objective.is_dcp():
        expected = "convex" if isinstance(problem.objective, cp.Minimize) else "concave"
        raise InputError(
            f"The problem is not DCP: the objective must be {expected}, but its curvature is "
            f"{problem.objective.expr.curvature.lower()}."
        )
    for index, constraint in enumerate(problem.constraints):
        name = describe_constraint(index, constraint)
        if isinstance(constraint, cp.FiniteSet):
            raise InputError(f"The problem is not convex: {name} is an integer constraint.")
        if not constraint.is_dcp():
            raise InputError(
                f"The problem is not DCP: {name} must have the form convex <= concave or "
                "affine == affine."
            )


def describe_constraint(index: int, constraint: cp.Constraint) -> str:
    return f"constraints[{index}]" + (f" ({constraint.label})" if constraint.label else "")


def _create_unique_name(name: str, counts: Counter[str]) -> str:
    counts[name] += 1
    return name if counts[name] == 1 else _create_unique_name(f"{name}_{counts[name]}", counts)


def _create_cones(dimensions: Any) -> Iterator[Cone]:
    """Yield the cones in Clarabel's order, merging neighbors of one kind and dimension."""
    yield from (ZeroCone(dimensions.zero), NonnegativeCone(dimensions.nonneg))
    yield from (SecondOrderCone(len(list(run)), size) for size, run in groupby(dimensions.soc))
    yield from map(SemidefiniteCone, dimensions.psd)
    yield ExponentialCone(dimensions.exp, 3)
    exponents = [*([alpha, 1 - alpha] for alpha in dimensions.p3d), *dimensions.pnd]
    yield from (PowerCone(np.array(list(run))) for _, run in groupby(exponents, len))
