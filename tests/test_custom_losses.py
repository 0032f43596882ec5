"""``CustomMargin`` and ``Regression(loss=)``, against CVXPY programs and rational arithmetic."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from support import fail_backends, make_blobs, make_problem_data

import cvxsvm as svm


def build_pinball(m):
    return cp.maximum(1 - m, 0.3 * (m - 1))


def build_mixed(m):
    return cp.pos(1 - m) + cp.square(cp.neg(m)) / 3 + 0.1 * cp.abs(m - 2)


RECOGNIZED = {
    "pinball": build_pinball,
    "mixed": build_mixed,
    "huber": lambda m: cp.huber(1 - m, 0.5),
    "square": lambda m: (1 - m) ** 2,
    "negative": lambda m: cp.maximum(-m, -1, 3 * m - 7),
}
UNRECOGNIZED = {
    "power": lambda m: cp.abs(1 - m) ** 1.5,
    "pseudo-Huber": lambda m: cp.norm(cp.vstack([np.ones(m.shape), 1 - m]), axis=0),
    "irrational breakpoint": lambda m: cp.maximum(cp.square(m), 1 - m),
    "LINEX": lambda m: cp.exp(1 - m) + m,
}
LOSSES = RECOGNIZED | UNRECOGNIZED
X, y = make_blobs(50, 3)
VALUES = make_problem_data("Regression", 50)[1]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 50) / 2


def solve_reference(loss, X, y, weights=1.0, intercept="free", is_regression=False):
    """Return the optimal value and the decision values of the literal CVXPY program."""
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    scores = X @ w + b * (intercept != "none")
    losses = loss(y - scores if is_regression else cp.multiply(2 * y - 1, scores))
    penalty = cp.sum_squares(w) + b**2 * (intercept != "free")
    program = cp.Problem(cp.Minimize(penalty / 2 + cp.sum(cp.multiply(weights, losses))))
    return program.solve("CLARABEL"), scores.value


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("is_regression", [False, True])
def test_weighted_solution_matches_literal_program(name, intercept, is_regression):
    problem_class, targets = (svm.Regression, VALUES) if is_regression else (svm.CustomMargin, y)
    options = {"loss": LOSSES[name], "intercept": intercept, "sample_weight": WEIGHTS}
    solution = problem_class(X, targets, 2.0, **options).solve()
    expected, scores = solve_reference(
        LOSSES[name], X, targets, 2 * WEIGHTS, intercept, is_regression
    )
    assert solution.objective == pytest.approx(expected, rel=1e-7)
    assert_allclose(solution.decision_function(X), scores, atol=2e-3)
    assert solution.certificate.rigorous == (name in RECOGNIZED)
    assert_allclose(solution.dual_coef @ X, solution.w, atol=1e-3)
    assert_array_equal(solution.dual_coef, solution.alpha * (1 if is_regression else 2 * y - 1))


@pytest.mark.parametrize("name", ["pinball", "mixed", "power"])
def test_kernel_solution_matches_explicit_features(name):
    eigenvalues, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    expected, scores = solve_reference(LOSSES[name], vectors * eigenvalues.clip(0) ** 0.5, y)
    solution = svm.CustomMargin(X, y, loss=LOSSES[name], kernel=svm.RBF(0.5)).solve()
    assert solution.objective == pytest.approx(expected, rel=1e-7)
    assert_allclose(solution.decision_function(X), scores, atol=2e-3)


@pytest.mark.parametrize("name", ["mixed", "negative", "power"])
def test_declarations_attain_mean_form_optimum(name):
    problem = svm.CustomMargin(X, y, loss=LOSSES[name], lam=0.1, class_weight={0: 1, 1: 2})
    expected = 0.1 * solve_reference(LOSSES[name], X, y, (1 + y) / 5)[0]
    for declaration in (problem.primal(), problem.dual()):
        assert declaration.problem.solve("CLARABEL") == pytest.approx(expected, rel=1e-6)
        assert declaration.solve().objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("loss", "problem_class"),
    [
        (lambda m: cp.pos(1 - m), svm.SoftMargin),
        (lambda m: cp.pos(1 - m) ** 2, svm.SquaredHinge),
        (lambda m: cp.huber(cp.pos(1 - m)) / 2, svm.SmoothedHinge),
        (lambda m: cp.logistic(-m), svm.Logistic),
    ],
)
def test_restated_builtin_loss_gives_same_solution(loss, problem_class):
    actual, expected = svm.CustomMargin(X, y, loss=loss).solve(), problem_class(X, y).solve()
    tolerance = 1e-9 if actual.certificate.rigorous else 1e-3
    for name in ["w", "b", "alpha", "dual_coef", "margins", "slack", "at_cap"]:
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=tolerance)


def test_pinball_regression_intercept_is_quantile():
    values = np.arange(10.0)
    problem = svm.Regression(np.ones((10, 1)), values, loss=lambda r: cp.maximum(3 * r, -r))
    assert problem.solve().b == pytest.approx(7)


def test_constant_fit_with_zero_loss_is_certified():
    solution = svm.Regression(X, VALUES, loss=lambda r: cp.pos(cp.abs(r) - 100)).solve()
    assert solution.objective == pytest.approx(0, abs=1e-12) and not solution.w.any()


def test_objective_of_zero_is_not_taken_for_optimum_of_negative_loss():
    values = np.sign(X[:, 0])  # at w = 0 and b = 0, the objective is exactly 0
    problem = svm.Regression(X, values, loss=lambda r: cp.abs(r) - 1, intercept="none")
    verdict = svm.verify(problem, w=np.zeros(3), explain=False)
    assert verdict.objective == 0 and verdict.optimum < -1 and not verdict.optimal


@pytest.mark.parametrize(
    ("n", "d", "options", "step"),
    [
        (4000, 5, {}, "newton"),
        (300, 400, {}, "coordinate descent"),
        (1100, 2, {"kernel": svm.RBF(0.5)}, "decomposition"),
        (300, 4, {"penalty": svm.L1()}, "newton"),
    ],
)
@pytest.mark.parametrize("name", ["pinball", "mixed"])
def test_native_solvers_certify_recognized_loss(monkeypatch, name, n, d, options, step):
    fail_backends(monkeypatch, "ecos", "clarabel", "osqp")
    X, y = make_blobs(n, d)
    X = sparse.csr_array(X * (abs(X) > 1.3)) if d > n else X
    solution = svm.CustomMargin(X, y, loss=LOSSES[name], **options).solve("native")
    assert solution.certificate.rigorous and solution.steps[0].name == step


def minimize_exactly(function, low=Fraction(-64), high=Fraction(64)):
    """Return the value of a convex function within 2⁻¹²⁰ of its minimizer."""
    for _ in range(130):
        middle = (low + high) / 2
        is_decreasing = function(middle + Fraction(1, 2**140)) < function(middle)
        low, high = (middle, high) if is_decreasing else (low, middle)
    return function(low)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(0.05, 3), min_size=5, max_size=5),
    st.floats(-2, 2),
    st.sampled_from([1e-3, 0.1, 1.0, 1e3]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_bounds_enclose_rational_optimum(coefficients, offset, C, is_regression, seed):
    def build_loss(z):
        a, b, c, d, e = coefficients
        return cp.maximum(a * (1 - z), (z - b) / 3) + c * cp.huber(cp.pos(d - z), e) + offset

    def compute_objective(w):
        (a, b, c, d, e), total = map(Fraction, coefficients), w * w / 2
        for feature, target in zip(map(Fraction, x), map(Fraction, targets.tolist()), strict=True):
            z = target - w * feature if is_regression else (2 * target - 1) * w * feature
            huber = max(d - z, 0) ** 2 if d - z <= e else e * (2 * (d - z) - e)
            total += Fraction(C) * (max(a * (1 - z), (z - b) / 3) + c * huber + Fraction(offset))
        return total

    x, values = np.random.default_rng(seed).normal(size=(2, 6))
    problem_class, targets = (
        (svm.Regression, values) if is_regression else (svm.CustomMargin, y[:6])
    )
    solution = problem_class(x[:, None], targets, C, loss=build_loss, intercept="none").solve()
    certificate = solution.certificate
    assert certificate.rigorous and certificate.relative_gap < 1e-10
    assert Fraction(certificate.dual) <= minimize_exactly(compute_objective)
    assert compute_objective(Fraction(solution.w[0])) <= Fraction(certificate.primal)


@pytest.mark.parametrize("seed", range(10))
def test_bounds_enclose_rational_ridge_optimum_with_free_intercept(seed):
    x, values = np.random.default_rng(seed).normal(size=(2, 20)) + [[1e4], [7]]
    problem = svm.Regression(x[:, None], values, loss=lambda r: cp.square(3 * r - 1) / 7)
    certificate = problem.solve().certificate
    u, v = (np.array([*map(Fraction, z)]) for z in (x, values))
    u, v, weight = u - u.mean(), v - v.mean(), Fraction(9, 7)
    optimum = weight * (v @ v) - (2 * weight * (u @ v)) ** 2 / (2 + 4 * weight * (u @ u))
    assert certificate.rigorous
    assert Fraction(certificate.dual) <= optimum <= Fraction(certificate.primal)


def test_pinball_programs_print_pieces():
    problem = svm.CustomMargin(X, y, loss=build_pinball)
    assert repr(problem) == "CustomMargin(50 × 3, C=1, loss='maximum(1.0 - m, 0.3 * (m - 1.0))')"
    assert str(problem.primal()).splitlines()[:2] == [
        "minimise    ½‖w‖² + C Σ_i Σ_k u_k ξ_ik",
        "subject to  σ_k y_i (w·x_i + b) ≥ σ_k t_k − ξ_ik",
    ]
    for text in ["0 ≤ α_ik ≤ C u_k", "u = (1, 0.3)", "σ = (1, −1),  t = (1, 1)"]:
        assert text in str(problem.dual())


def test_expression_is_typeset_as_code():
    latex = svm.CustomMargin(X, y, loss=cp.abs, penalty=cp.sum_squares).dual()._repr_latex_()
    assert r"\texttt{loss = abs(m)}" in latex and r"quad} \_ \texttt{over}" in latex


@pytest.mark.parametrize("name", ["mixed", "negative", "power"])
def test_analysis_and_storage_accept_custom_loss(name, tmp_path):
    problem = svm.CustomMargin(X[:, :2], y, loss=LOSSES[name])
    solution = pickle.loads(pickle.dumps(problem)).solve()
    assert svm.verify(problem, w=solution.w, b=solution.b, alpha=solution.alpha).optimal
    assert not svm.verify(problem, w=solution.w, b=solution.b, alpha=9 * solution.alpha).optimal
    assert svm.verify(problem, w=-solution.w, b=-solution.b).causes == ("sign",)
    assert svm.compare(problem).agree

    expected = solve_reference(LOSSES[name], X[:, :2], y, 3.0)[0]
    assert problem.with_C(3).solve(warm_start=solution).objective == pytest.approx(expected)
    assert svm.path(problem, [1, 2, 3]).at(3).objective == pytest.approx(expected)

    solution.save(tmp_path / "model.npz")
    loaded = svm.load(tmp_path / "model.npz")
    assert_array_equal(loaded.alpha, solution.alpha)
    assert loaded.certificate == solution.certificate
    svm.report(problem, solution, tmp_path / "report.html")
    assert "CustomMargin" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("problem_class", [svm.CustomMargin, svm.Regression])
def test_exact_and_export_proof_refuse_custom_loss(problem_class, tmp_path):
    problem = problem_class(X, y, loss=build_pinball)
    with pytest.raises(svm.InputError, match="exact takes a HardMargin"):
        svm.exact(problem)
    with pytest.raises(svm.InputError, match="export_proof does not support"):
        svm.export_proof(problem, problem.solve(), tmp_path / "proof.json")


def test_problem_ignores_later_changes_to_closure():
    exponent = 3
    problem = svm.CustomMargin(X, y, loss=lambda m: cp.pos(1 - m) ** exponent)
    expected = solve_reference(lambda m: cp.pos(1 - m) ** exponent, X, y)[0]
    exponent = 1.5
    assert problem.solve().objective == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("hinge", "must be a function"),
        (lambda m: 1.0, "returned float"),
        (lambda m: np.exp(-m), "it raised"),
        (lambda m: cp.minimum(cp.pos(1 - m), 2), "not convex"),
        (lambda m: -cp.square(m), "concave"),
        (lambda m: cp.sum(cp.pos(1 - m)), r"elementwise.*shape \(\)"),
        (lambda m: cp.pos(1 - m[::-1]), "elementwise"),
        (lambda m: cp.abs(m - cp.mean(m)), "elementwise"),
        (lambda m: cp.pos(1 - m) / m.size, "same for each sample"),
        (lambda m: cp.multiply(np.arange(50), cp.pos(1 - m)), "same for each sample"),
        (lambda m: cp.pos(1 - m - cp.Variable(integer=True)), "no other CVXPY variable"),
        (lambda m: cp.pos(cp.Parameter(value=1) - m), "no other CVXPY variable or parameter"),
        (lambda m: cp.pos(np.inf - m), "NaN or infinite"),
        (lambda m: (1 - m) ** 3, "every real m"),
        (lambda m: -cp.log(m), "every real m"),
        (lambda m: 1 - m, "bounded below"),
        (lambda m: cp.exp(-m) - m, "bounded below"),
        (lambda m: 0 * m, "constant"),
    ],
)
def test_invalid_loss_raises_error_that_names_cause(loss, message):
    with pytest.raises(svm.InputError, match=message):
        svm.CustomMargin(X, y, loss=loss)


@pytest.mark.parametrize("options", [{"epsilon": 0.1}, {"squared": True}])
def test_regression_refuses_two_losses(options):
    with pytest.raises(svm.InputError, match="not both"):
        svm.Regression(X, VALUES, loss=cp.abs, **options)


def test_unattained_infimum_is_not_certified():
    with pytest.raises(svm.NotCertifiedError):  # the objective tends to 0 as b → ∞
        svm.Regression(X, VALUES, loss=cp.exp).solve()


def test_loss_with_per_sample_array_is_refused():
    X, y = np.arange(6.0)[:, None], np.array([1, -1] * 3)
    with pytest.raises(svm.InputError, match="same for each sample"):
        svm.CustomMargin(X, y, loss=lambda m: cp.pos(np.where(y > 0, 1, 2) - m))
