import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import cvxsvm as svm
from cvxsvm.problems.expression_penalty import ExpressionPenalty


def test_compute_value_returns_numpy_infinity_outside_domain():
    penalty = ExpressionPenalty(lambda w: cp.sum(cp.kl_div(w + 1, 1)), (2,))
    assert penalty.compute_value(np.array([-2.0, 0.0])).sum() == np.inf
    assert penalty.compute_value(np.array([1.0, 0.0])) == pytest.approx(2 * np.log(2) - 1)


def test_project_primal_clips_to_domain_bounds():
    lower = np.array([[0.0, -1.0], [-2.0, -3.0]])
    penalty = ExpressionPenalty(lambda w: -cp.sum(cp.entr(w - lower) + cp.entr(4 - 2 * w)), (2, 2))
    projected = penalty.project_primal(np.array([[-9.0, -9.0], [9.0, 1.0]]))
    np.testing.assert_array_equal(projected, [[0, -1], [2, 1]])


def test_entropy_penalty_matches_direct_solve():
    X, y = load_breast_cancer(return_X_y=True)
    X, y = scale(X[::5]), 2 * y[::5] - 1
    w, b = cp.Variable(30), cp.Variable()
    objective = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))) - cp.sum(cp.entr(w))
    reference = cp.Problem(cp.Minimize(objective))
    reference.solve("CLARABEL")
    solution = svm.SoftMargin(X, y, penalty=lambda w: -cp.sum(cp.entr(w))).solve()
    assert solution.certificate.certified
    assert solution.certificate.primal == pytest.approx(reference.solution.opt_val, rel=1e-7)
