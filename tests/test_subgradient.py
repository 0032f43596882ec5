"""The subgradient method: convergence, step sizes, averaging and parameter validation."""

from fractions import Fraction

import numpy as np
import pytest
from grids import generate_grid_problems, make_1d_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import load_cancer, load_iris, load_libsvm, make_blobs, standardize_columns

import cvxsvm as svm
from cvxsvm.solvers import cvxpy_call, iterative, polishing

X, y = make_blobs(40, 3, distance=2)
X3, y3 = make_blobs(36, 3, classes=3, distance=2)
TARGETS = X @ [1.0, -0.5, 0.0] + np.sin(np.arange(40)) + 7
TRIPLETS = np.random.default_rng(0).integers(0, 40, (30, 3))
RBF = svm.RBF(0.3)

PROBLEMS = [
    svm.SoftMargin(X, y),
    svm.SoftMargin(X, y, intercept="none"),
    svm.SoftMargin(X, y, lam=0.1, intercept="penalized"),
    svm.SoftMargin(X, y, C=1e-5, class_weight={0: 3}),
    svm.SoftMargin(sparse.csr_array(X.clip(0)), y, sample_weight=np.arange(40) % 3),
    svm.SoftMargin(X, y, kernel=RBF),
    svm.SoftMargin(X, y, penalty=svm.ElasticNet(0.5)),
    svm.SoftMargin(X, y, C=0.3, penalty=svm.L1()),
    svm.SquaredHinge(X, y),
    svm.SquaredHinge(X @ X.T, y, kernel=svm.Precomputed()),
    svm.SmoothedHinge(X, y),
    svm.Logistic(X, y),
    svm.Logistic(X, y, penalty=svm.L1()),
    svm.CrammerSinger(X3, y3),
    svm.CrammerSinger(X3, y3, kernel=RBF, cost=[[0, 1, 2], [1, 0, 1], [3, 1, 0]]),
    svm.CrammerSinger(X3, y3, intercept="none"),
    svm.WestonWatkins(X3, y3),
    svm.WestonWatkins(X3, y3, intercept="penalized"),
    svm.Regression(X, TARGETS),
    svm.Regression(X, TARGETS, squared=True, kernel=RBF),
    svm.NuMargin(X, y, nu=0.7),
    svm.NuRegression(X, TARGETS),
    svm.OneClass(X, kernel=RBF),
    svm.TripletMetric(X, TRIPLETS, C=0.1),
]


def assert_certified_within(solution, optimum, tol):
    certificate = solution.certificate
    assert certificate.certified and certificate.tol == tol
    assert certificate.dual <= optimum + 1e-8 * abs(optimum)
    assert solution.objective == pytest.approx(optimum, rel=1.01 * tol)


@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_subgradient_converges_for_every_finite_loss(problem):
    optimum = problem.solve().objective
    assert_certified_within(problem.solve("subgradient"), optimum, 1e-3)
    assert_certified_within(problem.solve(svm.Subgradient(batch_size=12), tol=2e-2), optimum, 2e-2)


def test_subgradient_calls_no_other_solver(monkeypatch):
    for owner, name in [
        (cvxpy_call, "_solve_problem"),
        (polishing, "polish_point"),
        (iterative.Refinement, "refine_iterate"),
    ]:
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("called another solver"))
    solution = svm.SoftMargin(*make_blobs(2000, 3), C=0.01).solve("subgradient")
    assert [step.name for step in solution.steps] == ["subgradient"]


@pytest.mark.parametrize(
    ("problem_class", "objective", "w"), [(svm.SoftMargin, 0.5, 1.0), (svm.SquaredHinge, 0.4, 0.8)]
)
def test_subgradient_converges_with_feature_offset(problem_class, objective, w):
    solution = problem_class(*make_1d_data([100, 101, 103, 104], "--++")).solve("subgradient")
    assert_certified_within(solution, objective, 1e-3)
    assert solution.b == pytest.approx(-102 * w, rel=0.04)


@pytest.mark.parametrize(
    ("construct_problem", "objective", "max_iter"),
    [
        (lambda: svm.SoftMargin(*load_libsvm("heart_scale")), 92.4733746, 1_200),
        (
            lambda: svm.SoftMargin(standardize_columns(load_cancer()[0]), load_cancer()[1]),
            26.5254552,
            10_000,
        ),
        (lambda: svm.CrammerSinger(*load_iris()), 15.6041868, 3_000),  # large optimal intercepts
    ],
)
def test_subgradient_converges_on_real_data(construct_problem, objective, max_iter):
    assert_certified_within(
        construct_problem().solve(svm.Subgradient(max_iter=max_iter)), objective, 1e-3
    )


@settings(max_examples=30)
@given(
    generate_grid_problems() | generate_grid_problems(svm.SquaredHinge),
    st.sampled_from(["harmonic", "pegasos", "sqrt", 0.01]),
    st.sampled_from([None, 1, 4]),
    st.sampled_from(["weighted", "uniform", "none"]),
)
def test_history_bounds_bracket_exact_optimum(problem, step, batch_size, averaging):
    solver = svm.Subgradient(step, batch_size=batch_size, averaging=averaging, max_iter=40)
    optimum = svm.exact(problem).objective
    history = problem.solve(solver, strict=False).history
    assert history
    for entry in history:
        assert entry.bound <= optimum <= Fraction(entry.objective) * Fraction(1 + 1e-12)


def test_pegasos_step_reproduces_pegasos_iterates():
    signed_features, lam, w = X * (2 * y - 1)[:, None], 0.1, np.zeros(3)
    expected = []
    for t in range(1, 9):
        w = w - (lam * w - signed_features[signed_features @ w < 1].sum(axis=0) / len(X)) / (
            lam * t
        )
        expected.append(lam / 2 * w @ w + np.maximum(0, 1 - signed_features @ w).mean())
    solver = svm.Subgradient("pegasos", averaging="none", max_iter=8)
    problem = svm.SoftMargin(X, y, lam=lam, intercept="none")
    history = problem.solve(solver, tol=1e-12, strict=False).history
    assert [entry.iteration for entry in history] == list(range(1, 9))
    assert [entry.objective for entry in history] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_pegasos_convergence_bound_holds(batch_size):
    """With steps 1/t, the uniform average is within G²(1 + ln t) / 2λt, for G = 2 max ‖x‖."""
    X_normalized, lam = X / np.linalg.norm(X, axis=1).max(), 0.05
    problem = svm.SoftMargin(X_normalized, y, lam=lam, intercept="none")
    optimum = float(svm.exact(problem).objective)
    solver = svm.Subgradient("pegasos", batch_size=batch_size, averaging="uniform", max_iter=5000)
    history = problem.solve(solver, tol=1e-12, strict=False).history
    assert history[-1].iteration >= 1000
    for t, objective, _, _ in history:
        assert objective - optimum <= 4 * (1 + np.log(t)) / (2 * lam * t)


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
def test_duality_gap_decreases_as_one_over_t(intercept):
    problem = svm.SoftMargin(X, y, intercept=intercept)
    history = problem.solve(svm.Subgradient(max_iter=5000), tol=1e-12, strict=False).history
    t, objective, bound, _ = np.array([entry for entry in history if entry.iteration >= 50]).T
    assert np.polyfit(np.log(t), np.log(objective - bound), 1)[0] < -0.9


def test_seed_determines_minibatches():
    def compute_weights(seed):
        solver = svm.Subgradient(batch_size=5, seed=seed, max_iter=100)
        return list(PROBLEMS[0].solve(solver, strict=False).w)

    assert compute_weights(1) == compute_weights(1) != compute_weights(2)


def test_callable_step_size_matches_builtin_schedule():
    solution = PROBLEMS[0].solve(svm.Subgradient(lambda t: 2 / (t + 1)))
    assert list(solution.w) == list(PROBLEMS[0].solve("subgradient").w)


def test_unscaled_data_terminates_early_with_hint():
    with pytest.raises(svm.NotCertifiedError, match="grow with C.*Standardise") as exc_info:
        svm.SoftMargin(*load_cancer()).solve("subgradient")
    assert exc_info.value.solution.history[-1].iteration < 25_000


def test_time_limit_stops_subgradient_after_progress_report(progress_messages):
    problem, solver = svm.SoftMargin(*load_cancer()), svm.Subgradient(max_iter=10**12)
    with pytest.raises(svm.NotCertifiedError, match="time limit") as exc_info:
        problem.solve(solver, time_limit=2000, progress=progress_messages.append)
    assert "steps, relative gap" in progress_messages[-1]
    assert exc_info.value.solution.history[-1].iteration > 10


def test_subgradient_rejects_hard_margin():
    with pytest.raises(svm.InputError, match="hard margin lacks"):
        svm.HardMargin(*load_iris(0, 1)).solve("subgradient")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("step", value) for value in ["adam", 0, 1.5, np.nan, None, lambda t: t / 3]),
        *(("batch_size", value) for value in [0, 2.5, True]),
        ("averaging", True),
        ("seed", -1),
        ("max_iter", 0),
    ],
)
def test_invalid_subgradient_parameter_error_names_parameter(name, value):
    with pytest.raises(svm.InputError, match=name):
        PROBLEMS[0].solve(svm.Subgradient(**{name: value}))
