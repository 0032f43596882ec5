"""The linearized KKT system behind a Newton step and behind polishing.

With θ = (w, u), A the operators along J active directions, and W the weights of those directions:

    P dθ − Aᵀ dλ = −g          stationarity
    A dθ + dλ / W = r          the residuals reach their targets

Eliminating dλ leaves one equation per variable, and eliminating dθ leaves one per direction. The
smaller system is factored. If both are large, conjugate gradients solve the first.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from .._utils.arrays import EPS, Array, Value
from ..duality.standard_form import StandardForm
from ..functions.capabilities import ProxJacobian
from ..operators.constraints import split_variables
from . import thresholds

REGULARIZATION_LEVELS = (4 * EPS, 1e-13, 1e-11, 1e-8, 1e-5, 1e-2, 1e2)
NEGLIGIBLE_CHANGE = 1e-3  # of a direction's weight, in an update of the Hessian
CG_TOL, CG_MAX_ITER = 1e-4, 1000


def factor_cholesky(matrix: Array) -> Callable[[Array], Array]:
    """Return a solver for a semidefinite matrix, given by its lower triangle.

    The diagonal is increased by the least relative amount for which the factorization succeeds.
    """
    diagonal = np.maximum(matrix.diagonal(), 1e-300)
    for regularization in REGULARIZATION_LEVELS:
        np.fill_diagonal(matrix, diagonal * (1 + regularization))
        factor, has_failed = lapack.dpotrf(matrix.T, clean=False)  # .T avoids a reordering
        if not has_failed:
            break
    return lambda rhs: lapack.dpotrs(factor, rhs)[0] if rhs.size else rhs


class KKTSystem:
    """``jacobians`` gives each term's directions. P is diag(``w_diagonal``, ``u_diagonal``)."""

    def __init__(
        self,
        problem: StandardForm,
        jacobians: Sequence[ProxJacobian],
        w_diagonal: Value,
        u_diagonal: Array,
        previous: "KKTSystem | None",
    ) -> None:
        self.problem, self.jacobians = problem, jacobians
        self.w_diagonal, self.u_diagonal = w_diagonal, u_diagonal
        self.operators = [
            term.operator.restrict_to(jacobian.indices, jacobian.directions)
            for term, jacobian in zip(problem.terms, jacobians, strict=True)
        ]
        self.weights = np.concatenate([jacobian.weights for jacobian in jacobians])
        self.offset_matrix = np.concatenate([operator.offset_matrix for operator in self.operators])
        ends = accumulate((len(jacobian.indices) for jacobian in jacobians), initial=0)
        self.slices = [slice(*pair) for pair in pairwise(ends)]  # of each term's directions
        self._factor_matrix(previous)

    def _factor_matrix(self, previous: "KKTSystem | None") -> None:
        """Do the work that all right-hand sides share."""
        raise NotImplementedError

    def compute_direction(self, g_w: Array, g_u: Array) -> tuple[Array, Array]:
        """Return (dw, du) for r = 0."""
        return self.compute_correction(g_w, g_u, np.zeros(len(self.weights)))[:2]

    def compute_correction(self, g_w: Array, g_u: Array, r: Array) -> tuple[Array, Array, Array]:
        """Return (dw, du, dλ)."""
        weighted = self.weights * r
        dw, du = self.compute_direction(
            g_w - self.rmatvec(weighted), g_u - weighted @ self.offset_matrix
        )
        return dw, du, weighted - self.weights * (self.matvec(dw) + self.offset_matrix @ du)

    def matvec(self, w: Array) -> Array:
        return np.concatenate([operator.matvec(w) for operator in self.operators])

    def rmatvec(self, y: Array) -> Array:
        pairs = zip(self.operators, self.slices, strict=True)
        first, *others = (operator.rmatvec(y[part]) for operator, part in pairs)
        return sum(others, first)


class PrimalSystem(KKTSystem):
    """(P + Aᵀ W A) dθ = −g, by a Cholesky factorization."""

    covariance: Array  # Aᵀ W A for the loss
    included_weights: Array | None = None  # of each dual variable, in ``covariance``

    @property
    def diagonal(self) -> Array:
        return np.concatenate(
            [np.full(self.problem.w_shape, self.w_diagonal).ravel(), self.u_diagonal]
        )

    def _factor_matrix(self, previous: KKTSystem | None) -> None:
        if not self._update_covariance(previous):
            self.covariance = self.operators[0].compute_covariance(self.jacobians[0].weights)
        hessian = self.covariance.copy()
        for operator, jacobian in zip(self.operators[1:], self.jacobians[1:], strict=True):
            hessian += operator.compute_covariance(jacobian.weights)
        hessian.flat[:: len(hessian) + 1] += self.diagonal
        self.solve = factor_cholesky(hessian)

    def _update_covariance(self, previous: KKTSystem | None) -> bool:
        """Add only the directions that changed since ``previous``, and return whether that pays."""
        problem, jacobian, n = self.problem, self.jacobians[0], self.problem.sample_count
        is_large = len(jacobian.indices) > max(
            thresholds.MIN_UPDATED_DIRECTIONS, 4 * problem.variable_count
        )
        if not is_large or problem.loss.shares_slack or problem.design.max_gathered_samples < n:
            return False
        self.included_weights = jacobian.scatter_components(jacobian.weights, n)
        if not isinstance(previous, PrimalSystem) or previous.included_weights is None:
            return False
        change = self.included_weights - previous.included_weights
        change[abs(change) < NEGLIGIBLE_CHANGE * self.included_weights] = 0.0
        if np.count_nonzero(change) > len(jacobian.indices) / 2:
            return False
        self.included_weights = previous.included_weights + change
        self.covariance = previous.covariance.copy()
        for sign in (1, -1):
            indices, directions, weights = ProxJacobian.from_diagonal((sign * change).clip(0))
            operator = problem.margin.restrict_to(indices, directions)
            self.covariance += sign * operator.compute_covariance(weights)
        return True

    def compute_direction(self, g_w: Array, g_u: Array) -> tuple[Array, Array]:
        return split_variables(-self.solve(np.concatenate([g_w.ravel(), g_u])), g_w.shape)


class ConjugateGradientSystem(PrimalSystem):
    """The same equations, by conjugate gradients with a diagonal preconditioner."""

    def _factor_matrix(self, previous: KKTSystem | None) -> None:
        problem, weights, diagonal = self.problem, self.weights, self.diagonal
        size = problem.variable_count

        def apply_hessian(theta: Array) -> Array:
            w, u = split_variables(theta, problem.w_shape)
            y = weights * (self.matvec(w) + self.offset_matrix @ u)
            return diagonal * theta + np.append(self.rmatvec(y), y @ self.offset_matrix)

        scale = diagonal + weights.sum() * problem.design.mean_squared_norm / size
        scale[size - len(self.u_diagonal) :] += weights @ self.offset_matrix**2
        build_operator = partial(LinearOperator, (size, size), dtype=float)
        hessian, inverse = (
            build_operator(apply_hessian),
            build_operator(lambda theta: theta / scale),
        )
        self.solve = lambda rhs: cg(hessian, rhs, rtol=CG_TOL, maxiter=CG_MAX_ITER, M=inverse)[0]


class DualSystem(KKTSystem):
    """(A P⁻¹ Aᵀ + 1/W) dλ = r + A P⁻¹ g, with the offsets eliminated by a Schur complement."""

    def _factor_matrix(self, previous: KKTSystem | None) -> None:
        matrix = self.operators[0].compute_gram(1 / self.w_diagonal)
        if added_count := len(self.weights) - len(matrix):  # the directions of the constraints
            units = np.eye(added_count, len(self.weights), len(matrix))
            rows = [self.matvec(self.rmatvec(unit) / self.w_diagonal) for unit in units]
            matrix = np.vstack([np.pad(matrix, [(0, 0), (0, added_count)]), rows])
        matrix.flat[:: len(matrix) + 1] += 1 / self.weights
        self.solve = factor_cholesky(matrix)
        self.offset_response = self.solve(self.offset_matrix)
        schur_complement = np.diag(self.u_diagonal) + self.offset_matrix.T @ self.offset_response
        self.solve_offsets = factor_cholesky(schur_complement)

    def compute_correction(self, g_w: Array, g_u: Array, r: Array) -> tuple[Array, Array, Array]:
        y = self.solve(r + self.matvec(g_w / self.w_diagonal))
        du = self.solve_offsets(y @ self.offset_matrix - g_u)
        y = y - self.offset_response @ du
        return (self.rmatvec(y) - g_w) / self.w_diagonal, du, y


def factor_kkt_system(
    problem: StandardForm,
    jacobians: Sequence[ProxJacobian],
    w_diagonal: Value,
    u: Array,
    g_u: Array,
    previous: KKTSystem | None = None,
    min_damping: float = 1e-12,
) -> KKTSystem:
    """Return the cheapest system for these directions, at the offsets u with the gradient g_u."""
    direction_count = sum(len(jacobian.indices) for jacobian in jacobians)
    order, limit = problem.variable_count, thresholds.MAX_DIRECT_ORDER
    if getattr(problem.design, "is_sparse", False):
        limit = thresholds.MAX_SPARSE_DIRECT_ORDER
    system: type[KKTSystem] = PrimalSystem if order <= limit else ConjugateGradientSystem
    if not problem.design.is_linear:
        system = DualSystem
    elif order > max(
        thresholds.MAX_ALWAYS_PRIMAL_ORDER, thresholds.DUAL_SYSTEM_ADVANTAGE * direction_count
    ):
        system = DualSystem if direction_count <= limit else ConjugateGradientSystem
    minimum = min_damping * jacobians[0].weights.sum()
    damping = compute_damping(u, g_u, 10 * problem.get_margin_scale(u), minimum)
    return system(problem, jacobians, w_diagonal, problem.offset_l2_weights + damping, previous)


def compute_damping(x: Array, gradient: Array, step_length: float, minimum: float) -> float:
    """Return a Levenberg-Marquardt term that limits a step to about ``step_length``.

    A thin margin makes x large, and the true curvature decreases with its square.
    """
    damping = abs(gradient).max(initial=0.0) / step_length + minimum
    return float(damping / (1 + abs(x).max(initial=0.0) / step_length) ** 2 + 1e-300)
