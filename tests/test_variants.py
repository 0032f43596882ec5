"""The variants of docs/variants.md, each against a formulation that does not use cvxsvm."""

import re
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from support import ROOT

PAGE = (ROOT / "docs" / "variants.md").read_text(encoding="utf-8")
SETUP, *VARIANTS = re.findall(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def page():
    """The variables that the page defines."""
    namespace = {}
    exec("\n".join([SETUP, *VARIANTS]), namespace)
    return SimpleNamespace(**namespace)


def maximize_objective(objective, constraints):
    problem = cp.Problem(cp.Maximize(objective), constraints)
    return problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)


def create_dual(X, y, lower_bound=0.0, upper_bound=1.0):
    """Return α, Σ α y x and the constraints of a soft-margin dual."""
    alpha = cp.Variable(len(y))
    constraints = [alpha >= lower_bound, alpha <= upper_bound, y @ alpha == 0]
    return alpha, (X.T * y) @ alpha, constraints


def assert_certifies_optimum(certificate, optimum):
    assert certificate.certified and 0 <= certificate.relative_gap <= 1e-8
    assert certificate.dual == pytest.approx(optimum, rel=2e-8)
    assert certificate.primal == pytest.approx(optimum, rel=2e-8)


def test_each_variant_has_at_most_ten_lines():
    assert len(VARIANTS) == 11
    assert max(len(code.splitlines()) for code in VARIANTS) <= 10


def test_pinball_matches_dual_with_negative_lower_bound(page):
    alpha, v, constraints = create_dual(page.X, page.y, lower_bound=-0.3)
    optimum = maximize_objective(cp.sum(alpha) - cp.sum_squares(v) / 2, constraints)
    assert_certifies_optimum(page.pinball.certificate, optimum)
    assert page.pinball.w == pytest.approx(v.value, abs=1e-5)


def test_huberized_hinge_matches_quasi_newton_method(page):
    A = page.y[:, None] * np.column_stack([page.X, np.ones(len(page.y))])

    def compute_objective(theta):
        t, w = 1 - A @ theta, np.append(theta[:-1], 0)
        slopes = np.clip(t / 0.5, 0, 1)
        return w @ w / 2 + slopes @ (t - 0.25 * slopes), w - slopes @ A

    result = optimize.minimize(compute_objective, np.zeros(31), jac=True, tol=1e-10)
    assert_certifies_optimum(page.huberized.certificate, result.fun)


def test_least_squares_svm_matches_linear_system(page):
    K, n = rbf_kernel(page.X, gamma=0.05), len(page.y)
    system = np.block([[0, np.ones(n)], [np.ones((n, 1)), K + np.eye(n)]])
    b, *beta = np.linalg.solve(system, np.append(0, page.y))
    assert_certifies_optimum(page.least_squares.certificate, page.y @ beta / 2)
    expected = rbf_kernel(page.X + 0.3, page.X, gamma=0.05) @ beta + b
    assert page.least_squares.decision_function(page.X + 0.3) == pytest.approx(expected, abs=1e-6)


def test_group_lasso_matches_dual_with_norm_constraints(page):
    alpha, v, constraints = create_dual(page.X, page.y, upper_bound=0.1)
    constraints += [cp.norm(v[j::10]) <= 1 for j in range(10)]
    optimum = maximize_objective(cp.sum(alpha), constraints)
    assert_certifies_optimum(page.group_lasso.certificate, optimum)


def test_robust_svm_matches_dual_with_shrunken_norm(page):
    alpha, v, constraints = create_dual(page.X, page.y)
    norm = cp.pos(cp.norm(v) - 0.2 * cp.sum(alpha))
    optimum = maximize_objective(cp.sum(alpha) - norm**2 / 2, constraints)
    assert_certifies_optimum(page.robust.certificate, optimum)


@pytest.mark.parametrize("has_kernel", [False, True])
def test_fair_svm_matches_dual_with_one_more_multiplier(page, has_kernel):
    def compute_kernel(Z):
        return rbf_kernel(Z, page.X, gamma=0.05) if has_kernel else Z @ page.X.T

    solution, mu = page.fair_kernel if has_kernel else page.fair, cp.Variable()
    alpha, _, constraints = create_dual(page.X, page.y)
    beta = cp.multiply(page.y, alpha) - mu * page.contrast
    norm = cp.quad_form(beta, compute_kernel(page.X), assume_PSD=True)
    optimum = maximize_objective(cp.sum(alpha) - 0.1 * cp.abs(mu) - norm / 2, constraints)
    assert_certifies_optimum(solution.certificate, optimum)
    assert solution.certificate.rigorous is not has_kernel
    assert abs(page.contrast @ solution.decision_function(page.X)) == pytest.approx(0.1, abs=1e-8)
    scores = solution.decision_function(page.X + 0.3) - solution.b
    assert scores == pytest.approx(compute_kernel(page.X + 0.3) @ beta.value, abs=1e-4)


def test_ranksvm_matches_pairwise_hinge_loss(page):
    w, X, y = cp.Variable(30), page.X[:40], page.y[:40]
    losses = cp.pos(1 - (X[y > 0] @ w)[:, None] + (X[y < 0] @ w)[None])
    optimum = -maximize_objective(-cp.sum_squares(w) / 2 - 0.01 * cp.sum(losses), [])
    assert_certifies_optimum(page.ranking.certificate, optimum)


def test_svdd_matches_dual_on_simplex(page):
    alpha = cp.Variable(len(page.X))
    objective = (page.X**2).sum(axis=1) @ alpha - cp.sum_squares(alpha @ page.X)
    optimum = maximize_objective(objective, [alpha >= 0, alpha <= 0.1, cp.sum(alpha) == 1])
    assert_certifies_optimum(page.svdd, optimum)
    assert page.center.value == pytest.approx(alpha.value @ page.X, abs=1e-3)


def test_svm_plus_matches_dual_with_two_multipliers_per_sample(page):
    alpha, beta = (cp.Variable(len(page.y), nonneg=True) for _ in range(2))
    v, delta = (page.visible.T * page.y) @ alpha, alpha + beta - 1
    objective = cp.sum(alpha) - (cp.sum_squares(v) + cp.sum_squares(delta @ page.privileged)) / 2
    optimum = maximize_objective(objective, [page.y @ alpha == 0, cp.sum(delta) == 0])
    assert_certifies_optimum(page.svm_plus.certificate, optimum)
    assert page.svm_plus.w == pytest.approx(v.value, abs=1e-4)


def test_multiple_kernel_learning_matches_block_norm_primal_and_libsvm(page):
    factors = [np.linalg.cholesky(K) for K in page.kernels]
    weights, b = [cp.Variable(len(page.y)) for _ in factors], cp.Variable()
    scores = sum(F @ w for F, w in zip(factors, weights, strict=True)) + b
    loss = cp.sum(cp.pos(1 - cp.multiply(page.y, scores)))
    optimum = -maximize_objective(-(sum(map(cp.norm, weights)) ** 2) / 2 - loss, [])
    assert_certifies_optimum(page.mkl, optimum)
    assert page.eta.sum() == pytest.approx(1) and page.eta.min() >= 0
    assert page.combined.objective == pytest.approx(optimum, rel=1e-6)
    K = np.tensordot(page.eta, page.kernels, 1)
    expected = SVC(kernel="precomputed", tol=1e-8).fit(K, page.y).decision_function(K)
    assert page.combined.decision_function(K) == pytest.approx(expected, abs=1e-5)
