"""The homotopy method for the soft-margin regularisation path, from C = 0.

Sample i is z_i = y_i (x_i, 1), so its residual at v = (w, b) is t_i = 1 − z_i·v. While no residual
changes sign, α and v are affine in C. Their derivatives d = dα/dC and dv solve the least-squares
problem

    minimise ‖Σ d_i z_i‖²    subject to d_i = weight_i if t_i > 0, and d_i = 0 if t_i < 0,

where for t_i = 0, d_i may take any value that keeps α_i within its bounds. A free intercept adds
Σ d_i y_i = 0. Ties need no separate rule, since all tied samples enter this problem together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._utils.arrays import Array

TIE_RTOL = 1e-11  # values within this relative tolerance are equal
BREAKPOINT_RTOL = 1e-9  # for merging events; C accumulates the rounding error of all earlier steps
CANCELLATION_RTOL = 1e-13  # a sum this small relative to its terms is zero


class Segment(NamedTuple):
    """An interval of C on which α and v are affine. The last segment has an infinite ``end``."""

    start: float
    end: float
    alpha: Array
    v: Array
    d: Array
    dv: Array
    sides: Array  # the sign of t: 1 inside the margin, 0 on it, −1 outside


class Basis:
    """The QR factorisation of the linearly independent margin samples with free multipliers."""

    def __init__(self, Z: Array, free_intercept: bool) -> None:
        self.Z, self.free_intercept = Z, free_intercept
        self.row_norms = np.linalg.norm(Z, axis=1)
        self.indices: list[int] = []
        self.Q, self.R = np.eye(Z.shape[1], order="F"), np.zeros((Z.shape[1], 0))

    def add_sample(self, index: int) -> None:
        self.Q, self.R = linalg.qr_insert(self.Q, self.R, self.Z[index], len(self.indices), "col")
        self.indices.append(index)

    def remove_sample(self, index: int) -> None:
        self.Q, self.R = linalg.qr_delete(self.Q, self.R, self.indices.index(index), which="col")
        self.indices.remove(index)

    def solve(self, d: Array) -> tuple[Array, Array]:
        """Return the d and dv that keep the basis on the margin, given the nonbasic ``d``."""
        m, d = len(self.indices), d.copy()
        d[self.indices] = 0.0
        rhs = d @ self.Z @ self.Q  # the first m coordinates lie in the span of the basis
        if self.free_intercept and m:  # choose db so that Σ d y = 0
            last_row = self.Q[-1]
            rhs += last_row * (last_row[m:] @ rhs[m:]) / (last_row[:m] @ last_row[:m])
        if m:
            d[self.indices] = -linalg.solve_triangular(self.R[:m], rhs[:m], check_finite=False)
        is_nonzero = np.linalg.norm(rhs[m:]) > CANCELLATION_RTOL * (abs(d) @ self.row_norms)
        return d, self.Q[:, m:] @ rhs[m:] * is_nonzero


def trace_segments(Z: Array, weights: Array, free_intercept: bool) -> Iterator[Segment]:
    """Yield the segments from C = 0. The last is unbounded unless rounding error ends the path."""
    basis, y = Basis(Z, free_intercept), np.sign(Z[:, -1])
    C, v, t = 0.0, np.zeros(Z.shape[1]), np.ones(len(Z))
    scaled_alpha = weights.copy()  # α / C, which equals the weight exactly at the upper bound
    if free_intercept:  # at w = 0, the optimal b puts the majority class on the margin
        majority_mask = y == (1 if weights @ y >= 0 else -1)
        v[-1], t = 1 / Z[majority_mask.argmax(), -1], np.where(majority_mask, 0.0, 2.0)
        basis.add_sample(_balance_classes(scaled_alpha, majority_mask, Z @ (weights @ Z)))

    for _ in range(50 * len(Z)):
        low = np.where((scaled_alpha == 0) | (C == 0), 0.0, -np.inf)
        high = np.where((scaled_alpha == weights) | (C == 0), weights, np.inf)
        derivatives = _compute_derivatives(basis, scaled_alpha, low, high, t == 0, weights)
        if derivatives is None:
            return
        d, dv, dt = derivatives
        alpha, upper_slack = C * scaled_alpha, C * (weights - scaled_alpha)
        # Ratio test: the step in C at which each α reaches a bound, or each residual reaches 0.
        values = np.array([alpha, upper_slack, abs(t)])
        rates = np.array([d, weights - d, np.sign(t) * dt])
        step_limits = np.divide(
            values, -rates, out=np.full(values.shape, np.inf), where=(values > 0) & (rates < 0)
        )
        step = float(step_limits.min())
        sides = np.sign(np.where(t == 0, dt, t)).astype(np.int8)
        if free_intercept:
            can_decrease = (scaled_alpha > 0) * (C > 0) | (d > 0)
            sides = _center_intercept(sides, y, can_decrease, (upper_slack > 0) | (d < weights))
        yield Segment(C, C + step, alpha, v, d, dv, sides)
        if step == np.inf:
            return

        C, v, t = C + step, v + step * dv, t + step * dt
        scaled_alpha = (
            (scaled_alpha + (d - scaled_alpha) * (step / C)).clip(0, weights) if alpha.any() else d
        )
        at_lower, at_upper, on_margin = step_limits <= step + BREAKPOINT_RTOL * C
        scaled_alpha[at_lower], scaled_alpha[at_upper], t[on_margin] = 0.0, weights[at_upper], 0.0


def _balance_classes(scaled_alpha: Array, majority_mask: Array, margins: Array) -> int:
    """Reduce majority-class multipliers in place, largest margin first, until Σ α y = 0.

    Return the index of the majority-class support vector with the largest margin.
    """
    indices = np.flatnonzero(majority_mask)[np.argsort(margins[majority_mask])]
    values = scaled_alpha[indices]
    remaining = scaled_alpha[~majority_mask].sum() - (values.cumsum() - values)
    scaled_alpha[indices] = remaining.clip(0, values)
    return int(indices[remaining > 0][-1])


def _compute_derivatives(
    basis: Basis, d: Array, low: Array, high: Array, on_margin: Array, weights: Array
) -> tuple[Array, Array, Array] | None:
    """Return d, dv and dt by Lawson and Hanson's active-set method, from a feasible ``d``."""
    for _ in range(100 + 20 * int(on_margin.sum())):
        target, dv = basis.solve(d)
        for bound in (np.zeros_like(d), weights):
            is_close = abs(target - bound) <= TIE_RTOL * np.minimum(weights, abs(target).max())
            target[is_close] = bound[is_close]
        if len(infeasible := np.flatnonzero((target < low) | (target > high))):
            projected = target.clip(low, high)
            step_limits = (projected - d)[infeasible] / (target - d)[infeasible]
            blocking_index = int(infeasible[step_limits.argmin()])
            d = (d + step_limits.min() * (target - d)).clip(low, high)
            d[blocking_index] = projected[blocking_index]
            basis.remove_sample(blocking_index)
            continue
        d, dt = target, -(basis.Z @ dv)
        dt[abs(dt) <= TIE_RTOL * basis.row_norms * np.linalg.norm(dv)] = 0.0
        dt[basis.indices] = 0.0
        # A residual may become positive only if α is at its upper bound, and negative if α = 0.
        violates_kkt = on_margin & np.where(dt > 0, d < high, d > low) & (dt != 0)
        if not violates_kkt.any():
            return d, dv, dt
        basis.add_sample(int((abs(dt) * violates_kkt).argmax()))
    return None


def _center_intercept(sides: Array, y: Array, can_decrease: Array, can_increase: Array) -> Array:
    """Return the sides at the midpoint b. If b is not unique, no sample is on the margin."""
    bounds_b = np.where(y > 0, [can_increase, can_decrease], [can_decrease, can_increase])
    is_unique = (bounds_b & (sides == 0)).any(axis=1).all()
    return sides if is_unique else np.where(can_decrease, 1, -1).astype(np.int8)
