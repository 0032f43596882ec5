"""The Lagrange dual of a CVXPY problem, as a CVXPY problem."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .compilation import ColumnBlock, CompiledProblem, RowBlock
from .cones import NonnegativeCone, SemidefiniteCone
from .terms import Legend, Term, build_sum, format_sum


class DualProblem(cp.Problem):
    """A ``cvxpy.Problem`` that prints in mathematical notation."""

    notation: str

    def __str__(self) -> str:
        return self.notation

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(self.notation)


def derive_dual(problem: cp.Problem) -> cp.Problem:
    """Return the Lagrange dual of a CVXPY problem. Under strong duality their optima are equal.

    The multiplier of ``problem.constraints[i]`` is named after that constraint's label, or else
    ``dual_i``. A sign constraint on a whole variable needs no multiplier, unless it has a label.
    Parameters enter with their current values.

    Args:
        problem: A DCP problem without integer variables.

    Raises:
        InputError: The problem is not DCP, or has an integer variable or an unset parameter.
    """
    return DualBuilder(CompiledProblem(problem), lambda row: row.is_labeled).build_problem()


class DualBuilder:
    """The terms of the dual, from the Lagrangian ½ xᵀPx + c·x − z·(Gx + h), where G = −A and h = b.

    ``keeps_multiplier`` selects the sign constraints whose multipliers are not eliminated.
    """

    def __init__(
        self, compiled: CompiledProblem, keeps_multiplier: Callable[[RowBlock], bool]
    ) -> None:
        self.program, self.sign = compiled.program, compiled.sign
        self.rows, self.columns = compiled.list_rows(), compiled.list_columns()
        self.keeps_multiplier = keeps_multiplier
        self.legend = Legend()
        self.objective: list[Term] = []
        self.constraints: list[tuple[Any, str]] = []
        self.vectors: dict[int, cp.Expression] = {}  # the flattened multiplier of each row block
        self.descriptions: dict[int, str] = {}  # of each constraint and multiplier, by its id
        self.multipliers: list[cp.Variable] = []

    def build_problem(self) -> DualProblem:
        program = self.program
        blocks = _split_matrix(-program.A, self.rows, self.columns)
        signs = self._find_sign_constraints(blocks)
        eliminated = {row_index for row_index, _ in signs.values()}
        for index, row in enumerate(self.rows):
            if index not in eliminated:
                self._add_multiplier(index, row)
        hessian = _split_matrix(program.P, self.columns, self.columns)
        for index, column in enumerate(self.columns):
            terms = [
                self._multiply_block(matrix, row_index, column)
                for row_index, matrix in blocks[index].items()
                if row_index not in eliminated
            ]
            description = f"coefficients of {column.name} in the minimized objective"
            costs = self.legend.create_vector_terms("c", program.c[column.indices], description)
            if hessian[index]:
                self._add_quadratic(column, hessian[index][index], terms, costs)
            else:
                self._add_stationarity(column, terms, costs, signs.get(index, (0, 0))[1])
        self.objective += [Term(program.offset)] * bool(program.offset)
        objective = [term.multiply_by(self.sign) for term in self.objective]
        sense = cp.Maximize if self.sign > 0 else cp.Minimize
        dual = DualProblem(sense(build_sum(objective)), [c for c, _ in self.constraints])
        sections = {
            sense.NAME: [format_sum(objective)],
            "subject to": [text for _, text in self.constraints],
            "where": self.legend.lines,
        }
        dual.notation = "\n".join(
            f"{'' if index else heading:12}{line}"
            for heading, lines in sections.items()
            for index, line in enumerate(lines)
        )
        return dual

    def _find_sign_constraints(self, blocks: list[dict[int, Any]]) -> dict[int, tuple[int, int]]:
        """Map each linear variable with x ≥ 0 or x ≤ 0 to that constraint's index and sign."""
        column_counts = np.bincount(
            [i for block in blocks for i in block], minlength=len(self.rows)
        )
        diagonal, signs = self.program.P.diagonal(), {}
        for column_index, column in enumerate(self.columns):
            for row_index, matrix in blocks[column_index].items():
                row, factor = self.rows[row_index], _get_identity_factor(matrix)
                if (
                    factor
                    and isinstance(row.cone, NonnegativeCone)
                    and column_counts[row_index] == 1
                    and not (self.program.b[row.indices].any() or diagonal[column.indices].any())
                    and not self.keeps_multiplier(row)
                ):
                    signs[column_index] = row_index, int(np.sign(factor))
        return signs

    def _add_multiplier(self, index: int, row: RowBlock) -> None:
        """Create the multiplier of ``row``, with its cone and its term −h·z of the objective."""
        cone = row.cone
        if isinstance(cone, SemidefiniteCone):
            variable = cp.Variable((cone.order, cone.order), name=row.name, symmetric=True)
            vector, constraint = cone.packing @ cp.vec(variable, order="C"), variable >> 0
        else:
            variable = cp.Variable(row.shape, name=row.name)
            order: Any = "F" if cone.dimension == 1 else "C"
            vector = variable if variable.ndim == 1 else cp.vec(variable, order=order)
            constraint = cone.dual.build_constraint(
                vector if cone.dimension == 1 else cone.dual_map @ vector
            )
        self.vectors[index] = vector
        self.multipliers.append(variable)
        self.descriptions[variable.id] = f"multiplier of {row.description}"
        self.legend.define_symbol(row.name, variable.shape, self.descriptions[variable.id])
        if constraint is not None:
            text = cone.dual_notation.format(row.name)
            self.constraints.append((constraint, text))
            self.descriptions[constraint.id] = text
        h, description = self.program.b[row.indices], f"constant term of {row.description}"
        for factor, values, symbol in self.legend.create_vector_terms("h", h, description):
            if symbol:
                self.objective.append(Term(-factor, values @ vector, f"{symbol}·{row.name}"))
            else:
                self.objective.append(Term(-factor, cp.sum(vector), "Σ " * (len(h) > 1) + row.name))

    def _multiply_block(self, matrix: Any, row_index: int, column: ColumnBlock) -> Term:
        """Return the term Gᵀz of one constraint in the stationarity condition of ``column``."""
        row, vector = self.rows[row_index], self.vectors[row_index]
        if factor := _get_identity_factor(matrix):
            return Term(factor, vector, row.name)
        (row_count, column_count), values = matrix.shape, matrix.data
        if 1 in matrix.shape and matrix.nnz == row_count * column_count and np.ptp(values) == 0:
            return Term(values[0], cp.sum(vector), "Σ " * (row_count > 1) + row.name)
        description = f"coefficients of {column.name} in {row.description}"
        shape = matrix.shape[: 1 + (column_count > 1)]
        symbol = self.legend.define_constant("gG"[column_count > 1], shape, description)
        product = cp.Constant(sparse.coo_array(matrix.T), name=f"{symbol}.T") @ vector
        return Term(1.0, product, symbol + ("ᵀ " if column_count > 1 else "·") + row.name)

    def _add_stationarity(
        self, column: ColumnBlock, terms: list[Term], costs: list[Term], sign: int
    ) -> None:
        """Add Gᵀz = c, which is an inequality if the variable has a ``sign`` constraint."""
        if terms and all(term.factor < 0 for term in terms):
            terms, costs = ([term.multiply_by(-1) for term in side] for side in (terms, costs))
            sign = -sign
        left, right = build_sum(terms), build_sum(costs)
        constraint = left <= right if sign > 0 else left >= right if sign < 0 else left == right
        text = f"{format_sum(terms)} {'=≤≥'[sign]} {format_sum(costs)}"
        self.constraints.append((constraint.set_label(column.name), f"{text}  [{column.name}]"))
        self.descriptions[constraint.id] = f"{text}, the stationarity condition for {column.name}"

    def _add_quadratic(
        self, column: ColumnBlock, P: Any, terms: list[Term], costs: list[Term]
    ) -> None:
        """Minimize over a variable with a quadratic term, in closed form if P is diagonal."""
        size, description = P.shape[0], f"Hessian of the minimized objective in {column.name}"
        if P.nnz > size or not (P.diagonal() > 0).all():  # P may be singular, so x remains
            symbol = self.legend.define_constant("P", P.shape, description)
            x = cp.Variable(size, name=column.name)
            self.legend.define_symbol(column.name, x.shape, "copy of the primal variable")
            form = cp.quad_form(x, sparse.csc_array(P), assume_PSD=True)
            self.objective.append(Term(-0.5, form, f"{column.name}ᵀ {symbol} {column.name}"))
            gradient = Term(1.0, sparse.csc_array(P) @ x, f"{symbol} {column.name}")
            return self._add_stationarity(column, terms, [gradient, *costs], 0)
        terms = terms + [cost.multiply_by(-1) for cost in costs]
        if terms and terms[0].factor < 0:
            terms = [term.multiply_by(-1) for term in terms]
        v, text = build_sum(terms), format_sum(terms)
        v = v if v.size == size else v + np.zeros(size)
        if factor := _get_identity_factor(P):
            term = Term(-0.5 / factor, cp.sum_squares(v), f"‖{text}‖²")
        else:
            symbol = self.legend.define_constant("p", (size,), f"diagonal of the {description}")
            square = cp.sum_squares(cp.multiply(P.diagonal() ** -0.5, v))
            term = Term(-0.5, square, f"‖({text}) / √{symbol}‖²")
        self.objective += [term] * bool(terms)


def _get_identity_factor(matrix: Any) -> float:
    """Return k if the COO ``matrix`` is k times the identity, and otherwise 0."""
    is_diagonal = matrix.shape == (matrix.nnz, matrix.nnz) and (matrix.row == matrix.col).all()
    return float(matrix.data[0]) if is_diagonal and np.ptp(matrix.data) == 0 else 0.0


def _split_matrix(
    matrix: Any, rows: Sequence[RowBlock | ColumnBlock], columns: Sequence[ColumnBlock]
) -> list[dict[int, Any]]:
    """Return for each column block its nonzero submatrices, by the index of their row block."""
    blocks: list[dict[int, Any]] = [{} for _ in columns]
    for row_index, column_index, entries in _group_entries(matrix := matrix.tocoo(), rows, columns):
        r, c = rows[row_index].indices, columns[column_index].indices
        coordinates = matrix.row[entries] - r.start, matrix.col[entries] - c.start
        shape = r.stop - r.start, c.stop - c.start
        blocks[column_index][row_index] = sparse.coo_array(
            (matrix.data[entries], coordinates), shape
        )
    return blocks


def _group_entries(
    matrix: Any, rows: Sequence[RowBlock | ColumnBlock], columns: Sequence[ColumnBlock]
) -> Iterator[tuple[int, int, Any]]:
    """Yield the indices of the entries in each nonzero block. Empty blocks cost nothing."""
    row_indices = np.searchsorted([row.indices.stop for row in rows], matrix.row, "right")
    column_indices = np.searchsorted([c.indices.stop for c in columns], matrix.col, "right")
    keys = row_indices * len(columns) + column_indices
    order = np.argsort(keys, kind="stable")
    for entries in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) * bool(matrix.nnz):
        yield int(row_indices[entries[0]]), int(column_indices[entries[0]]), entries
