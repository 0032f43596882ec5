"""check_dual on correct duals and on the usual derivation errors."""

import cvxpy as cp
import numpy as np
import pytest
from conic_problems import build_problems
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import cvxsvm as svm

y = np.r_[np.ones(25), -np.ones(15)]
X = np.random.default_rng(0).normal(size=(40, 2)) + 0.7 * y[:, None] + 1
alpha = cp.Variable(40, name="alpha")
linear, quadratic = cp.sum(alpha), cp.sum_squares(X.T @ cp.multiply(y, alpha))
lower, upper, equality = alpha >= 0, alpha <= 1, y @ alpha == 0
CORRECT, CONSTRAINTS = linear - quadratic / 2, [lower, upper, equality]


def check_soft_margin(objective, constraints):
    primal = svm.textbook.build_soft_margin_primal(X, y)
    return svm.check_dual(primal, cp.Problem(objective, constraints))


@pytest.mark.parametrize("name", ["soft_margin", "squared_hinge", "crammer_singer"])
def test_textbook_dual_is_valid(name):
    labels = (y > 0).astype(int) if name == "crammer_singer" else y
    builders = [getattr(svm.textbook, f"build_{name}_{form}") for form in ("primal", "dual")]
    result = svm.check_dual(*(build(X, labels) for build in builders))
    assert result.is_valid and not result.findings and result.ratio == pytest.approx(1)
    assert str(result).startswith("The dual is valid on this instance.")


@pytest.mark.parametrize("name", ["unconstrained", "max_qp", "entropy", "psd"])
def test_derived_dual_is_valid(name):
    primal = build_problems()[name]
    assert svm.check_dual(primal, svm.derive_dual(primal)).is_valid


def test_equality_without_labels_leaves_gap():
    X, labels = load_breast_cancer(return_X_y=True)
    X, y, alpha = scale(X)[::5], 2 * labels[::5] - 1, cp.Variable(114)
    objective = cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2
    dual = cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= 1, cp.sum(alpha) == 0])
    result = svm.check_dual(svm.textbook.build_soft_margin_primal(X, y), dual)
    assert result.status == "gap remains" and result.ratio == pytest.approx(0, abs=1e-9)
    assert "constraints[2]" in str(result)


def test_dual_stated_as_minimization_is_negated():
    result = check_soft_margin(cp.Minimize(-CORRECT), CONSTRAINTS)
    assert result.is_valid and "negated" in str(result)


@pytest.mark.parametrize(
    ("objective", "constraints", "status", "finding"),
    [
        (linear - quadratic, CONSTRAINTS, "gap remains", "a factor of ½ in term 2"),
        (linear - quadratic / 4, CONSTRAINTS, "weak duality violated", "factor of 2 in term 2"),
        (-linear - quadratic / 2, CONSTRAINTS, "gap remains", "opposite sign in term 1"),
        (linear + quadratic / 2, CONSTRAINTS, "wrong curvature", "opposite sign in term 2"),
        (CORRECT, [alpha <= 0, upper, equality], "gap remains", "constraints[0] excludes"),
        (CORRECT, [upper, equality], "weak duality violated", "violates dual_0 ≥ 0"),
        (CORRECT, [lower, upper], "weak duality violated", "stationarity condition for b"),
        (CORRECT, [lower, equality], "weak duality violated", "violates dual_0 ≤ 1"),
        (CORRECT, [*CONSTRAINTS, alpha >= 2], "gap remains", "constraints[3] excludes"),
    ],
)
def test_derivation_error_is_located(objective, constraints, status, finding):
    result = check_soft_margin(cp.Maximize(objective), constraints)
    assert not result.is_valid and result.status == status
    assert finding in result.findings[-1] and len(result.findings) <= 3
    assert any("objective" in text for text in result.findings) == (objective is not CORRECT)


def test_missing_half_in_hard_margin_halves_the_optimum():
    features = X + 3 * y[:, None]
    objective = cp.Maximize(linear - cp.sum_squares(features.T @ cp.multiply(y, alpha)))
    dual = cp.Problem(objective, [lower, equality])
    result = svm.check_dual(svm.textbook.build_hard_margin_primal(features, y), dual)
    assert result.ratio == pytest.approx(0.5) and "0.5 × the primal optimum" in str(result)
    assert dual.objective.value == pytest.approx(result.dual_value)


def test_maximization_primal_reverses_weak_duality():
    x, multiplier = cp.Variable(2, nonneg=True), cp.Variable()
    primal = cp.Problem(cp.Maximize(x[0] + 2 * x[1]), [cp.sum(x) <= 1])
    result = svm.check_dual(primal, cp.Problem(cp.Minimize(multiplier), [multiplier >= 1]))
    assert result.status == "weak duality violated" and result.ratio == pytest.approx(0.5)


def test_explicit_slack_multiplier_is_matched():
    mu = cp.Variable(40, name="mu")
    result = check_soft_margin(cp.Maximize(CORRECT), [lower, alpha + mu == 1, equality])
    assert "violates dual_1 ≥ 0" in result.findings[-1] and "mu is dual_1" in str(result)


def test_unmatched_variables_implicate_nothing():
    v = cp.Variable(7)
    result = check_soft_margin(cp.Maximize(cp.sum(v)), [v <= 1])
    assert result.status == "gap remains" and not result.findings
    assert "do not match" in str(result)


def test_non_problem_argument_raises():
    with pytest.raises(svm.InputError, match="not SoftMargin"):
        svm.check_dual(svm.SoftMargin(X, y), cp.Problem(cp.Maximize(0)))


@pytest.mark.parametrize("sign", [1, -1])
def test_equality_multiplier_is_matched_with_either_sign(sign):
    x, nu = cp.Variable(2, nonneg=True), cp.Variable(name="nu")
    primal = cp.Problem(cp.Minimize(x[0] + 2 * x[1]), [cp.sum(x) == 3])
    result = svm.check_dual(primal, cp.Problem(cp.Maximize(sign * 3 * nu), [sign * nu <= 2]))
    assert len(result.findings) == 1 and result.findings[0].startswith("A constraint is missing")
    assert ("nu is −dual_0" in str(result)) == (sign > 0)


def test_variables_are_matched_in_any_order_of_creation():
    mu, late = cp.Variable(40, name="mu"), cp.Variable(40, name="late")
    objective = cp.sum(late) - cp.sum_squares(X.T @ cp.multiply(y, late))
    constraints = [late >= 0, mu >= 0, late + mu == 1, y @ late == 0]
    result = check_soft_margin(cp.Maximize(objective), constraints)
    assert len(result.findings) == 2 and "a factor of ½ in term 2" in result.findings[1]


def test_multiplier_of_exponential_cone_form_is_not_matched():
    w = cp.Variable(2)
    loss = cp.sum(cp.logistic(-cp.multiply(y, X @ w)))
    primal = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))
    entropy = cp.sum(cp.entr(alpha) + cp.entr(1 - alpha))
    assert svm.check_dual(primal, cp.Problem(cp.Maximize(entropy - quadratic / 2))).is_valid
    result = svm.check_dual(primal, cp.Problem(cp.Maximize(entropy - quadratic)))
    assert result.status == "gap remains" and not result.findings


@pytest.mark.parametrize("attribute", [{"nonpos": True}, {"bounds": [0, 0.5]}])
def test_wrong_variable_attribute_is_implicated(attribute):
    v = cp.Variable(40, name="v", **attribute)
    objective = cp.sum(v) - cp.sum_squares(X.T @ cp.multiply(y, v)) / 2
    result = check_soft_margin(cp.Maximize(objective), [y @ v == 0])
    assert result.findings == ("An attribute of v excludes the optimal multipliers.",)


@pytest.mark.parametrize(
    ("objective", "finding"),
    [(quadratic - linear, "a factor of ½ in term 1"), (CORRECT, "sign in the whole objective")],
)
def test_error_in_minimized_dual_is_located(objective, finding):
    assert finding in check_soft_margin(cp.Minimize(objective), CONSTRAINTS).findings[-1]


def test_zero_primal_optimum_has_no_ratio():
    x, v = cp.Variable(), cp.Variable()
    primal = cp.Problem(cp.Minimize(x), [x >= 0])
    result = svm.check_dual(primal, cp.Problem(cp.Maximize(v), [v == 1]))
    assert result.status == "weak duality violated" and np.isnan(result.ratio)


def test_non_dcp_dual_error_names_the_argument():
    with pytest.raises(svm.InputError, match=r"argument dual .* constraints\[3\]"):
        check_soft_margin(cp.Maximize(CORRECT), [*CONSTRAINTS, quadratic >= 1])


def test_dual_with_diagonal_variable_is_diagnosed():
    A, bound, Z = np.array([[2, 1], [1, 3]]), cp.Variable(), cp.Variable((2, 2), diag=True)
    primal = cp.Problem(cp.Minimize(bound), [bound * np.eye(2) >> A])
    dual = cp.Problem(cp.Maximize(cp.trace(A @ Z)), [cp.trace(Z) == 1, Z >> 0])
    assert svm.check_dual(primal, dual).ratio == pytest.approx(3 / np.linalg.eigvalsh(A)[-1])
