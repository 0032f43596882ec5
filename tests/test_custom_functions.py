"""Losses, penalties and solvers that are defined outside the package."""

import cvxpy as cp
import numpy as np
import pytest
from custom_losses import ExponentialLoss
from pytest import approx
from scipy.optimize import minimize
from support import make_blobs

import cvxsvm as svm
from cvxsvm.functions import Loss, Penalty, SmoothLoss
from cvxsvm.solvers import Solver, SolverState, begin_step

X, y = make_blobs(60, 4, distance=2)
SIGNS = 2.0 * y - 1


class CubedHingeLoss(Loss):
    """C max(0, t)³, with no optional capability."""

    def build_primal(self, residual):
        slack = cp.Variable(residual.shape, name="slack")
        return self.C @ slack**3, [slack >= residual, slack >= 0]

    def build_conjugate(self, alpha):
        return 2 / np.sqrt(27 * self.C) @ alpha**1.5, [alpha >= 0]

    def compute_value(self, residual):
        return self.C * np.maximum(residual, 0) ** 3

    def compute_conjugate(self, alpha):
        return 2 / np.sqrt(27 * self.C) * alpha**1.5


class SmoothCubedHingeLoss(CubedHingeLoss, SmoothLoss):
    def compute_subgradient(self, residual):
        return 3 * self.C * np.maximum(residual, 0) ** 2

    def compute_conjugate_gradient(self, alpha):
        return np.sqrt(alpha / (3 * self.C))

    def compute_curvature(self, alpha):
        return 6 * self.C * self.compute_conjugate_gradient(alpha)


class WrongConjugateLoss(SmoothCubedHingeLoss):
    def compute_conjugate(self, alpha):
        return 0.9 * super().compute_conjugate(alpha)


class QuarticPenalty(Penalty):
    """Σ w⁴ / 4."""

    def build_primal(self, w):
        return cp.sum(w**4) / 4, []

    def build_conjugate(self, v):
        return 0.75 * cp.sum(cp.abs(v) ** (4 / 3)), []

    def compute_value(self, w):
        return w**4 / 4

    def compute_conjugate(self, v):
        return 0.75 * abs(v) ** (4 / 3)


class NormPenalty(Penalty):
    """‖w‖₂, whose conjugate is the indicator of the unit ball."""

    def build_primal(self, w):
        return cp.norm(w), []

    def build_conjugate(self, v):
        return 0, [cp.norm(v) <= 1]

    def compute_value(self, w):
        return np.linalg.norm(w)

    def compute_conjugate(self, v):
        return 0.0 if np.linalg.norm(v) <= 1 else np.inf


def define_problem(loss_class):
    return type("CubedHinge", (svm.MarginClassifier,), {"loss_class": loss_class})


def minimize_reference(penalty, exponent):
    def compute_objective(theta):
        residual = 1 - SIGNS * (X @ theta[:-1] + theta[-1])
        return penalty(theta[:-1]) + np.sum(np.maximum(residual, 0) ** exponent)

    return minimize(compute_objective, np.zeros(5), tol=1e-10).fun


@pytest.mark.parametrize("loss_class", [CubedHingeLoss, SmoothCubedHingeLoss])
@pytest.mark.parametrize("options", [{}, {"solver": "native"}, {"form": "dual"}])
def test_custom_loss_is_certified_at_reference_optimum(loss_class, options):
    solution = define_problem(loss_class)(X, y).solve(**options)
    assert solution.objective == approx(minimize_reference(lambda w: w @ w / 2, 3), rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"solver": "native"}, {"form": "dual"}])
def test_custom_penalty_is_certified_at_reference_optimum(options):
    solution = svm.SquaredHinge(X, y, penalty=QuarticPenalty()).solve(tol=1e-7, **options)
    assert solution.objective == approx(minimize_reference(lambda w: np.sum(w**4) / 4, 2), rel=1e-7)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_custom_norm_penalty_is_certified_at_reference_optimum(form):
    solution = svm.SquaredHinge(X, y, penalty=NormPenalty()).solve(form=form, tol=1e-7)
    assert solution.objective == approx(minimize_reference(np.linalg.norm, 2), rel=1e-7)
    assert solution.problem == "SquaredHinge(60 × 4, C=1, penalty=NormPenalty())"


def test_grid_path_supports_custom_penalty():
    path = svm.path(svm.SquaredHinge(X, y, penalty=QuarticPenalty()), Cs=[0.5, 1])
    expected = minimize_reference(lambda w: np.sum(w**4) / 4, 2)
    assert path.solutions[1].objective == approx(expected, rel=1e-7)


def test_free_slack_of_custom_loss_is_assigned_without_clipping():
    primal = define_problem(ExponentialLoss)(X, y).primal()
    solution = primal.solve(tol=1e-7)
    expected = solution.w @ solution.w / 2 + np.exp(1 - SIGNS * (X @ solution.w + solution.b)).sum()
    assert primal.problem.objective.value == approx(expected, rel=1e-12)
    assert solution.objective == approx(expected, rel=1e-12)


def test_loss_without_margin_constraint_is_rejected():
    class UnconstrainedLoss(CubedHingeLoss):
        def build_primal(self, residual):
            return self.C @ cp.pos(residual) ** 3, []

    with pytest.raises(svm.InputError, match="UnconstrainedLoss.build_primal must return"):
        define_problem(UnconstrainedLoss)(X, y).solve()


def test_custom_loss_prints_with_generic_symbols():
    problem = define_problem(CubedHingeLoss)(X, y)
    assert "½‖w‖² + C Σ_i ℓ(ξ_i)" in str(problem.primal())
    assert "Σ_i α_i − Σ_i C ℓ*(α_i/C)" in str(problem.dual())


@pytest.mark.parametrize(
    ("solver", "message"),
    [("newton", "compute_conjugate_prox"), ("subgradient", "subgradient"), ("osqp", "quadratic")],
)
def test_solver_names_missing_capability(solver, message):
    with pytest.raises(svm.InputError, match=message):
        define_problem(CubedHingeLoss)(X, y).solve(solver)


def test_custom_loss_is_not_treated_as_quadratic_by_decomposition():
    samples, labels = make_blobs(1200, 4)
    problem = define_problem(SmoothCubedHingeLoss)(samples, labels, kernel=svm.RBF(0.3))
    solution = problem.solve()
    residual = 1 - (2 * labels - 1) * solution.decision_function(samples)
    assert solution.alpha == approx(3 * np.maximum(residual, 0) ** 2, abs=1e-3)
    assert not any(step.form for step in solution.steps)


@pytest.mark.parametrize("solver", ["auto", "native"])
def test_wrong_conjugate_is_reported_as_violation_of_weak_duality(solver):
    with pytest.raises(svm.InputError, match="Weak duality is violated.*WrongConjugateLoss"):
        define_problem(WrongConjugateLoss)(X, y).solve(solver, strict=False)


class ProjectedGradient(Solver):
    """Projected gradient ascent on the dual of a soft margin without an intercept."""

    name = "projected gradient"

    def iterate_states(self, problem, context):
        yield begin_step(self.name, problem.sample_count)
        w, u, alpha, _ = zero = problem.create_zero_point()
        step_size = 1 / np.linalg.norm(problem.design.X, 2) ** 2
        while True:
            alpha = problem.loss.project_dual(alpha + step_size * problem.compute_residual(w, u))
            w = problem.apply_adjoint(alpha)
            yield SolverState(zero._replace(w=w, alpha=alpha), iteration_count=1, is_candidate=True)


def test_driver_certifies_and_stops_custom_solver():
    problem = svm.SoftMargin(X, y, C=0.1, intercept="none")
    solution = problem.solve(ProjectedGradient(), tol=1e-3)
    assert solution.certificate.dual <= problem.solve().objective <= solution.objective
    assert [entry.iteration for entry in solution.history] == [*range(1, len(solution.history) + 1)]
    with pytest.raises(svm.NotCertifiedError, match="limit of 3 iterations") as exc_info:
        problem.solve(ProjectedGradient(), max_iter=3)
    assert len(exc_info.value.solution.history) == 3


@pytest.mark.parametrize(
    "build_problem",
    [
        lambda X, y: define_problem(CubedHingeLoss)(X, y),
        lambda X, y: svm.CustomMargin(X, y, loss=lambda m: cp.pos(1 - m) ** 3),
        lambda X, y: svm.SoftMargin(X, y, penalty=QuarticPenalty()),
        lambda X, y: svm.SoftMargin(X, y, penalty=svm.GroupLasso([[0, 1], [2, 3]])),
    ],
)
def test_support_excludes_samples_beyond_margin_without_polishing(build_problem):
    solution = build_problem(X + 1.5 * SIGNS[:, None], y).solve()
    is_beyond_margin = solution.margins > 1.001
    assert is_beyond_margin.sum() > 20 and not solution.alpha[is_beyond_margin].any()
