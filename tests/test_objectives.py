"""``compute_objective``, ``compute_dual_objective`` and ``check_loss``."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from custom_losses import ExponentialLoss
from support import PROBLEMS, build_problem, make_blobs, make_problem_data

import cvxsvm as svm
from cvxsvm.functions import SmoothLoss, losses
from cvxsvm.operators.design import InMemoryMatrix

X, y = make_blobs(30, 3)
SIGNS = 2 * y - 1


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("kernel", [None, svm.RBF(0.5)])
def test_objectives_at_solution_match_certificate(name, kernel):
    options = {} if name == "HardMargin" else {"sample_weight": np.arange(40) % 3}
    problem = build_problem(name, *make_problem_data(name), kernel=kernel, **options)
    solution = problem.solve()
    w, rho = solution.dual_coef if kernel else solution.w, solution.rho if "Nu" in name else None
    expected = pytest.approx(solution.objective, rel=1e-8)
    assert problem.compute_objective(w, solution.b, rho=rho) == expected
    assert problem.compute_dual_objective(solution.alpha) == expected


@pytest.mark.parametrize("offset", [0, 1e6])
def test_objectives_match_textbook_formulas_away_from_optimum(offset):
    problem, w = svm.SoftMargin(X + offset, y, lam=0.1), np.array([1.0, -2.0, 0.5])
    expected = 0.05 * w @ w + np.maximum(1 - SIGNS * (X @ w + 0.3), 0).mean()
    assert problem.compute_objective(w, 0.3 - offset * w.sum()) == pytest.approx(expected)
    alpha = np.full(30, 0.2)
    expected = 0.1 * (alpha.sum() - np.sum((alpha * SIGNS @ X) ** 2) / 2)
    assert problem.compute_dual_objective(alpha) == pytest.approx(expected)


def test_dual_objective_of_signed_multipliers_matches_closed_form():
    problem = svm.CustomMargin(X, y, 2, loss=lambda m: (1 - m) ** 2, intercept="penalized")
    alpha = np.linspace(-3, 3, 30)
    v = np.append(alpha * SIGNS @ X, alpha @ SIGNS)
    expected = alpha.sum() - alpha @ alpha / 8 - v @ v / 2
    assert problem.compute_dual_objective(alpha) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("problem", "alpha"),
    [
        (svm.SoftMargin(X, y), -0.1),
        (svm.SoftMargin(X, y), 1.001),
        (svm.SoftMargin(X, y), 0.5 + 0.001 * y),
        (svm.SoftMargin(X, y, penalty=svm.L1()), 1.0),
        (svm.SoftMargin(X, y, penalty=cp.norm1), 1.0),
        (svm.SoftMargin(X, y, penalty=cp.tv), 1e-4),
        (svm.CustomMargin(X, y, loss=lambda m: cp.maximum(1 - m, 0.3 * (m - 1))), -0.301),
        (svm.CustomMargin(X, y, loss=lambda m: cp.pos(1 - m)), -0.1),
    ],
)
def test_dual_objective_is_minus_infinity_where_infeasible(problem, alpha):
    assert problem.compute_dual_objective(np.full(30, alpha)) == -np.inf


def test_objective_is_infinite_where_hard_margin_is_violated():
    problem = svm.HardMargin([[-1], [1]], [0, 1])
    assert [problem.compute_objective([w]) for w in (2, 0.999)] == [2, np.inf]


def test_each_objective_takes_one_matrix_product(monkeypatch):
    problem, calls = svm.SoftMargin(X, y), []

    def record_call(name, method):
        return lambda *arguments: calls.append(name) or method(*arguments)

    for name in ("matvec", "rmatvec"):
        monkeypatch.setattr(InMemoryMatrix, name, record_call(name, getattr(InMemoryMatrix, name)))
    problem.compute_objective(np.ones(3), 0)
    problem.compute_dual_objective(np.ones(30))
    assert calls == ["matvec", "rmatvec"]


def test_objectives_refuse_invalid_arguments():
    problem = svm.SoftMargin(X, y)
    for call, message in [
        (partial(problem.compute_objective, [1, 2]), r"w must have shape \(3,\)"),
        (partial(problem.compute_objective, [1, 2, np.nan]), "NaN"),
        (partial(problem.compute_objective, [1, 2, 3], rho=1), "takes no rho"),
        (partial(svm.NuMargin(X, y).compute_objective, [1, 2, 3]), "needs rho"),
        (partial(problem.compute_dual_objective, [1]), r"alpha must have shape \(30,\)"),
    ]:
        with pytest.raises(svm.InputError, match=message):
            call()


class SmoothExponentialLoss(SmoothLoss, ExponentialLoss):
    def compute_subgradient(self, residual):
        return self.C * np.exp(residual)

    def compute_conjugate_gradient(self, alpha):
        return np.log(alpha / self.C)

    def compute_curvature(self, alpha):
        return alpha


@pytest.mark.parametrize(
    "loss_class",
    [
        SmoothExponentialLoss,
        losses.HardMarginLoss,
        losses.HingeLoss,
        losses.SquaredHingeLoss,
        losses.LogisticLoss,
        partial(losses.HuberHingeLoss, delta=0.5),
    ],
)
def test_check_loss_accepts_consistent_loss(loss_class):
    assert svm.check_loss(loss_class) is None


@pytest.mark.parametrize(
    ("base", "name", "member"),
    [
        (SmoothExponentialLoss, "compute_conjugate", lambda self, a: a * np.log(a) - a),
        (SmoothExponentialLoss, "build_conjugate", lambda self, a: (-cp.sum(cp.entr(a) + a), [])),
        (SmoothExponentialLoss, "build_primal", lambda self, t: (cp.sum(cp.exp(t)), [])),
        (SmoothExponentialLoss, "compute_subgradient", lambda self, t: np.exp(t)),
        (SmoothExponentialLoss, "compute_conjugate_gradient", lambda self, a: np.log(a)),
        (SmoothExponentialLoss, "compute_curvature", lambda self, a: 2 * a),
        (SmoothExponentialLoss, "compute_value", lambda self, t: self.C * t**2),
        (SmoothExponentialLoss, "compute_value", lambda self, t: self.C * np.tanh(t)),
        (losses.SquaredHingeLoss, "compute_conjugate", lambda self, a: 0.9 * a**2 / (4 * self.C)),
        (losses.SquaredHingeLoss, "compute_conjugate", lambda self, a: a**2 / (2 * self.C)),
        (losses.HingeLoss, "dual_upper_bound", np.inf),
        (losses.HingeLoss, "dual_upper_bound", property(lambda self: self.C / 2)),
        (losses.HingeLoss, "build_conjugate", lambda self, a: (0, [a >= 0])),
        (losses.HingeLoss, "build_conjugate", lambda self, a: (0, [a <= self.C])),
    ],
)
def test_check_loss_names_wrong_member(base, name, member):
    with pytest.raises(svm.InputError, match=f"^{name} "):
        svm.check_loss(type("WrongLoss", (base,), {name: member}))
