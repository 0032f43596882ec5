"""The cones of a conic program, each in NumPy and in CVXPY.

An instance is a product of ``count`` cones of one ``dimension``. Its methods take ``points`` of
shape (count, dimension), whose coordinates are in Clarabel's order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._utils.arrays import Array

TINY = 1e-150  # replaces 0 as a divisor and as the argument of a logarithm


class Cone(ABC):
    """A closed convex cone K. ``dual_notation`` formats the membership of a variable in K*."""

    dual_notation: str

    def __init__(self, count: int, dimension: int = 1) -> None:
        self.count, self.dimension, self.size = count, dimension, count * dimension

    @property
    def dual(self) -> "Cone":
        """The cone that ``dual_map`` takes K* to."""
        return self

    @property
    def dual_map(self) -> Any:
        """A scaled permutation matrix T, such that z is in K* if and only if Tz is in ``dual``."""
        return sparse.eye_array(self.size, format="csr")

    @property
    def direction(self) -> Array:
        """An interior point of one cone."""
        return np.eye(1, self.dimension)[0]

    @abstractmethod
    def compute_shift(self, points: Array) -> Array:
        """Return for each point the multiple of ``direction`` that moves it into the cone."""

    @abstractmethod
    def build_metric(self, points: Array) -> Any:
        """Return a semidefinite matrix of degree 1 in ``points`` that maps into the tangent space.

        It vanishes along the normals of the boundary, so steps in its range stay in the cone.
        """

    @abstractmethod
    def build_constraint(self, vector: cp.Expression) -> Any:
        """Return the CVXPY constraint that ``vector`` is in the cone."""

    def read_multiplier(self, constraint: Any) -> Array:
        """Return the dual value of a constraint from ``build_constraint``, as a vector in K*."""
        parts = [np.reshape(part.value, (self.count, -1)) for part in constraint.dual_variables]
        return np.hstack(parts).ravel()

    def reshape_expression(self, vector: cp.Expression) -> cp.Expression:
        return cp.reshape(vector, (self.count, self.dimension), order="C")


class NonnegativeCone(Cone):
    dual_notation = "{} ≥ 0"

    def compute_shift(self, points: Array) -> Array:
        return np.maximum(-points[:, 0], 0)

    def build_metric(self, points: Array) -> Any:
        return sparse.diags_array(abs(points[:, 0]))

    def build_constraint(self, vector: cp.Expression) -> Any:
        return vector >= 0


class FreeCone(Cone):
    """The whole space, which holds the multipliers of equalities."""

    def compute_shift(self, points: Array) -> Array:
        return np.zeros(self.count)

    def build_metric(self, points: Array) -> Any:
        return sparse.diags_array(abs(points[:, 0]) + abs(points).mean())

    def build_constraint(self, vector: cp.Expression) -> None:
        return None


class ZeroCone(Cone):
    """The origin. It has no interior, so its shifts have either sign."""

    @property
    def dual(self) -> Cone:
        return FreeCone(self.count)

    def compute_shift(self, points: Array) -> Array:
        return -points[:, 0]

    def build_metric(self, points: Array) -> Any:
        return sparse.csr_array((self.size, self.size))

    def build_constraint(self, vector: cp.Expression) -> Any:
        return -vector == 0  # CVXPY adds the left side to the Lagrangian, and z·s is subtracted


class SecondOrderCone(Cone):
    """The points (t, x) with ‖x‖ ≤ t."""

    dual_notation = "{} ∈ second-order cone"

    def compute_shift(self, points: Array) -> Array:
        return np.maximum(np.linalg.norm(points[:, 1:], axis=1) - points[:, 0], 0)

    def build_metric(self, points: Array) -> Any:
        indices = np.arange(self.size)
        heads = indices - indices % self.dimension
        border = sparse.coo_array(
            (points.ravel() * (indices != heads), (indices, heads)), 2 * (self.size,)
        )
        return sparse.diags_array(points.ravel()[heads]) + border + border.T

    def build_constraint(self, vector: cp.Expression) -> Any:
        points = self.reshape_expression(vector)
        return cp.SOC(points[:, 0], points[:, 1:], axis=1)


class SemidefiniteCone(Cone):
    """One semidefinite matrix, as its triangle with the off-diagonal entries multiplied by √2."""

    dual_notation = "{} ⪰ 0"

    def __init__(self, order: int) -> None:
        super().__init__(1, order * (order + 1) // 2)
        self.order = order
        rows, columns = np.tril_indices(order)
        weights = np.tile(np.where(rows == columns, 0.5, 0.5**0.5), 2)
        entries = np.r_[rows * order + columns, columns * order + rows]
        # Takes a flattened symmetric matrix to its triangle. The transpose is the inverse.
        self.packing = sparse.csr_array((weights, (np.tile(np.arange(self.size), 2), entries)))

    @property
    def direction(self) -> Array:
        return self.packing @ np.eye(self.order).ravel()

    def unpack_matrix(self, points: Array) -> Array:
        return (self.packing.T @ points[0]).reshape(self.order, self.order)

    def compute_shift(self, points: Array) -> Array:
        return np.maximum(-np.linalg.eigvalsh(self.unpack_matrix(points))[:1], 0)

    def build_metric(self, points: Array) -> Any:
        product = sparse.kron(sparse.eye_array(self.order), self.unpack_matrix(points), "csr")
        return self.packing @ product @ self.packing.T

    def build_constraint(self, vector: cp.Expression) -> Any:
        return cp.reshape(self.packing.T @ vector, (self.order, self.order), order="C") >> 0

    def read_multiplier(self, constraint: Any) -> Array:
        return self.packing @ np.ravel(constraint.dual_value)


class NonsymmetricCone(Cone):
    """The points at which a concave function of degree 1 is nonnegative."""

    @abstractmethod
    def contains_points(self, points: Array) -> Array: ...

    @abstractmethod
    def linearize_boundary(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the function's value, its gradient, and the scale of each coordinate."""

    def compute_shift(self, points: Array) -> Array:
        shifts, is_outside = np.zeros(self.count), ~self.contains_points(points)
        exponents = np.full(self.count, 512.0)
        for step in 512 / 2 ** np.arange(16 * is_outside.any()):  # bisection on log₂ of the shift
            trial = points + np.outer(2 ** (exponents - step), self.direction)
            exponents -= step * self.contains_points(trial)
        return np.where(is_outside, 2**exponents, shifts)

    def build_metric(self, points: Array) -> Any:
        # The inverse of diag(1 / scales) + gradient gradientᵀ / value, by Sherman-Morrison.
        value, gradient, scales = self.linearize_boundary(points)
        normal = scales * gradient
        normal /= np.sqrt((normal * gradient).sum(axis=1) + abs(value) + TINY)[:, None]
        blocks = scales[:, None] * np.eye(self.dimension) - normal[:, None] * normal[:, :, None]
        return sparse.bsr_array((blocks, np.arange(self.count), np.arange(self.count + 1)))


class ExponentialCone(NonsymmetricCone):
    """The closure of the points (x, y, z) with y exp(x / y) ≤ z and y > 0."""

    dual_notation = "{} ∈ dual exponential cone"

    @property
    def dual_map(self) -> Any:
        block = sparse.csr_array([[0, -1, 0], [-1, 0, 0], [0, 0, np.e]])
        return sparse.kron(sparse.eye_array(self.count), block, "csr")

    @property
    def direction(self) -> Array:
        return np.array([-1.0, 1.0, 1.0])

    def contains_points(self, points: Array) -> Array:
        return (points[:, 1:] >= 0).all(axis=1) & (self.linearize_boundary(points)[0] >= -TINY)

    def linearize_boundary(self, points: Array) -> tuple[Array, Array, Array]:
        x, (y, z) = points[:, 0], np.maximum(points[:, 1:], TINY).T
        logarithm = np.log(z / y)
        gradient = np.c_[-np.ones(self.count), logarithm - 1, y / z]
        return y * logarithm - x, gradient, np.c_[abs(x) + y, y, z]

    def build_constraint(self, vector: cp.Expression) -> Any:
        return cp.ExpCone(vector[0::3], vector[1::3], vector[2::3])


class PowerCone(NonsymmetricCone):
    """The points (x, z) with |z| ≤ Π xᵢ^αᵢ and x ≥ 0. Each row of ``exponents`` is one α."""

    dual_notation = "{} ∈ dual power cone"

    def __init__(self, exponents: Array) -> None:
        super().__init__(len(exponents), exponents.shape[1] + 1)
        self.exponents = exponents

    @property
    def dual_map(self) -> Any:
        return sparse.diags_array(np.c_[1 / self.exponents, np.ones(self.count)].ravel())

    @property
    def direction(self) -> Array:
        return np.r_[np.ones(self.dimension - 1), 0]

    def contains_points(self, points: Array) -> Array:
        mean = np.prod(abs(points[:, :-1]) ** self.exponents, axis=1)
        return (points[:, :-1] >= 0).all(axis=1) & (abs(points[:, -1]) <= mean)

    def linearize_boundary(self, points: Array) -> tuple[Array, Array, Array]:
        x, z = np.maximum(points[:, :-1], TINY), points[:, -1]
        mean = np.prod(x**self.exponents, axis=1)
        gradient = np.c_[self.exponents * mean[:, None] / x, -np.sign(z)]
        return mean - abs(z), gradient, np.c_[x, mean]

    def build_constraint(self, vector: cp.Expression) -> Any:
        if self.dimension == 3:  # more solvers support this special case
            return cp.PowCone3D(vector[0::3], vector[1::3], vector[2::3], self.exponents[:, 0])
        points = self.reshape_expression(vector)
        return cp.PowConeND(points[:, :-1], points[:, -1], self.exponents, axis=1)


class ProductCone:
    """The product of ``factors``, whose methods take one vector of all coordinates."""

    def __init__(self, factors: Sequence[Cone]) -> None:
        self.factors = [cone for cone in factors if cone.size]
        self.offsets = np.cumsum([0, *(cone.size for cone in self.factors)])

    def split_vector(self, vector: Any) -> Iterator[tuple[Cone, Any]]:
        for cone, start in zip(self.factors, self.offsets, strict=False):
            yield cone, vector[start : start + cone.size]

    def _split_points(self, vector: Array) -> Iterator[tuple[Cone, Array]]:
        return ((cone, part.reshape(cone.count, -1)) for cone, part in self.split_vector(vector))

    @cached_property
    def dual(self) -> "ProductCone":
        return ProductCone([cone.dual for cone in self.factors])

    @cached_property
    def dual_map(self) -> Any:
        return _stack_diagonally([cone.dual_map for cone in self.factors])

    @cached_property
    def cone_indices(self) -> Array:
        """For each coordinate, the index of the elementary cone that it belongs to."""
        dimensions = join_vectors([np.full(cone.count, cone.dimension) for cone in self.factors])
        return np.repeat(np.arange(len(dimensions)), dimensions.astype(int))

    @cached_property
    def has_interior(self) -> Array:
        """For each coordinate, whether it is outside the zero cone."""
        masks = [np.full(cone.size, not isinstance(cone, ZeroCone)) for cone in self.factors]
        return join_vectors(masks).astype(bool)

    def compute_correction(self, vector: Array) -> Array:
        """Return a small vector whose sum with ``vector`` is in the cone."""
        parts = self._split_points(vector)
        return join_vectors([np.outer(cone.compute_shift(p), cone.direction) for cone, p in parts])

    def build_metric(self, vector: Array) -> Any:
        return _stack_diagonally([cone.build_metric(p) for cone, p in self._split_points(vector)])


def join_vectors(parts: Sequence[Array]) -> Array:
    """Return the concatenation of the flattened ``parts``, of which there may be none."""
    return np.concatenate([np.zeros(0), *parts], axis=None)


def _stack_diagonally(blocks: Sequence[Any]) -> Any:
    return sparse.block_diag([sparse.csr_array((0, 0)), *blocks], "csr")
