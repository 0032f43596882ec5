"""Small CVXPY problems that cover every cone, variable attribute and objective sense."""

import cvxpy as cp
import numpy as np


def build_problems(seed=0):
    rng = np.random.default_rng(seed)
    A, b, c = rng.normal(size=(8, 4)), rng.normal(size=8), rng.normal(size=4)
    S = A.T @ A
    x, t, u = cp.Variable(4, name="x"), cp.Variable(name="t"), cp.Variable(4, name="u")
    positive = cp.Variable(4, nonneg=True, name="positive")
    negative = cp.Variable(4, nonpos=True, name="negative")
    boxed = cp.Variable(4, bounds=[np.array([-1, -np.inf, 0, 1]), 2], name="boxed")
    M, Z = cp.Variable((4, 4), PSD=True, name="M"), cp.Variable((4, 3), name="Z")
    symmetric = cp.Variable((4, 4), symmetric=True, name="symmetric")
    z, batch = cp.Variable(2, complex=True, name="z"), cp.Variable((2, 2, 2), name="batch")
    weight = cp.Parameter(nonneg=True, value=2.0)
    residual, B = A @ x - b, rng.normal(size=(4, 3))
    exponents = np.array([[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]] * 2)
    minimized = {
        "lp": (c @ x + 3, [A @ x <= 1 + abs(b), cp.abs(x) <= 2, cp.sum(x) == 0.1]),
        "signs": (abs(c) @ (positive - negative), [positive + 2 * negative == c]),
        "bounds": (cp.sum_squares(A @ boxed - b), []),
        "unconstrained": (cp.sum_squares(x) + c @ x + 5, []),
        "lasso": (cp.sum_squares(residual) + weight * cp.norm1(x), []),
        "not_dpp": (cp.sum_squares(residual) / weight + weight * weight * cp.norm1(x), []),
        "diagonal": (abs(c) @ cp.square(x) + cp.sum(x), [x >= c]),
        "partly_quadratic": (cp.sum_squares(x[:2]) + cp.sum(x), [x >= c]),
        "quad_form": (cp.quad_form(x, S) + cp.sum_squares(x) + c @ x, [x >= 0.1]),
        "singular": (cp.quad_form(x, cp.psd_wrap(A[:2].T @ A[:2])) + c @ x, [cp.abs(x) <= 1]),
        "matrix": (cp.sum_squares(Z - B), [Z - B[::-1] >= 0, cp.sum(Z, axis=0) == 9]),
        "huber": (cp.sum(cp.huber(residual, 0.3)) + cp.tv(x), []),
        "norm": (cp.norm(residual) + cp.norm(x, "inf"), [cp.norm(x) <= 0.1]),
        "soc": (cp.sum(u) + cp.sum_squares(Z), [cp.SOC(u, Z - B, axis=1)]),
        "top_k": (cp.sum_largest(residual, 3) + cp.sum_squares(x), []),
        "logistic": (cp.sum(cp.logistic(residual)) + cp.norm1(x), []),
        "log_sum_exp": (cp.log_sum_exp(residual), [cp.sum_squares(x) <= 1]),
        "exp_cone": (cp.sum(u) - abs(c) @ x, [cp.ExpCone(x, np.ones(4), u)]),
        "power": (cp.sum(cp.power(cp.abs(residual), 1.7, approx=False)), []),
        "rational_power": (cp.sum(cp.pos(residual) ** 3) + cp.sum_squares(x - 1), []),
        "domain": (cp.sum(cp.power(x, 1.5)) + np.array([1, -1, 2, -2]) @ x, []),
        "power_cone": (cp.sum(x + u), [cp.PowCone3D(x, u, c, np.array([0.2, 0.4, 0.5, 0.9]))]),
        "power_cone_nd": (cp.sum(Z), [cp.PowConeND(Z, c, exponents, axis=1)]),
        "psd": (cp.trace(S @ M), [cp.trace(M) == 1]),
        "lmi": (t, [t * np.eye(4) >> S]),
        "nearest_psd": (cp.sum_squares(symmetric - A[:4]), [symmetric >> 0]),
        "nuclear": (cp.normNuc(Z) + cp.sum_squares(Z - B), []),
        "batched_psd": (cp.sum_squares(batch - b.reshape(2, 2, 2)), [cp.PSD(batch)]),
        "complex": (cp.norm(z - np.array([1j, 2])), [cp.real(z) <= 1]),
        "no_interior": (cp.sum_squares(x - c), [x >= 1, x <= 1]),
        "redundant": (cp.sum_squares(x), [cp.sum(x) == 1, 2 * cp.sum(x) == 2]),
    }
    maximized = {
        "max_lp": (c @ positive - 2, [cp.sum(positive) <= 1]),
        "max_qp": (c @ x - cp.sum_squares(x), [A @ x <= 0.1]),
        "entropy": (cp.sum(cp.entr(x)) + c @ x, [cp.sum(x) == 1]),
        "geo_mean": (cp.geo_mean(x, approx=False), [abs(c) @ x <= 1]),
        "log_det": (cp.log_det(M) - cp.trace(S @ M), []),
        "max_cut": (cp.trace(S @ M), [cp.diag(M) == 1]),
    }
    return {name: cp.Problem(cp.Minimize(f), cs) for name, (f, cs) in minimized.items()} | {
        name: cp.Problem(cp.Maximize(f), cs) for name, (f, cs) in maximized.items()
    }
