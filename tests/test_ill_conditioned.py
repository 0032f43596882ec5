"""Badly scaled and degenerate data, with duality gaps recomputed in extended precision."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from oracles import assert_infeasibility_certificate, assert_optimal, compute_reference_gap
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from support import (
    ECOS,
    PROBLEMS,
    build_problem,
    get_data_path,
    load_cancer,
    load_iris,
    load_libsvm,
    load_wine,
    make_blobs,
    make_problem_data,
    standardize_columns,
)

import cvxsvm as svm

DATASETS = {
    "cancer": load_cancer(),
    "wine": load_wine(0, 1),
    "iris-separable": load_iris(0, 1),
    "iris-overlapping": load_iris(1, 2),
}
TRANSFORMS = {
    "standardized": lambda X, y: (standardize_columns(X), y),
    "raw": lambda X, y: (X, y),
    "x1e6": lambda X, y: (X * 1e6, y),
    "x1e-6": lambda X, y: (X * 1e-6, y),
    "+1e6": lambda X, y: (X + 1e6, y),
    "conflicting": lambda X, y: (np.vstack([X, X[:20]]), np.r_[y, y.min() + y.max() - y[:20]]),
}
GRID = list(product(DATASETS, TRANSFORMS, [1e-4, 1, 1e4, None]))  # C=None is the hard margin
INSEPARABLE = [
    (s, f, C) for s, f, C in GRID if C is None and (s == "iris-overlapping" or f == "conflicting")
]
SOLVABLE = [case for case in GRID if case not in INSEPARABLE]
assert (len(SOLVABLE), len(INSEPARABLE)) == (87, 9)


def build_margin_problem(X, y, C):
    return svm.HardMargin(X, y) if C is None else svm.SoftMargin(X, y, C=C)


def assert_solve_is_certified(X, y, C):
    assert (
        0 <= compute_reference_gap(X, y, build_margin_problem(X, y, C).solve(), C) + 1e-15 <= 1e-8
    )


@pytest.mark.parametrize(("name", "transform", "C"), SOLVABLE)
def test_feasible_grid_case_is_certified(name, transform, C):
    assert_solve_is_certified(*TRANSFORMS[transform](*DATASETS[name]), C)


@pytest.mark.parametrize(("name", "transform", "C"), INSEPARABLE)
def test_inseparable_grid_case_has_infeasibility_certificate(name, transform, C):
    X, y = TRANSFORMS[transform](*DATASETS[name])
    with pytest.raises(svm.NotSeparableError) as exc_info:
        svm.HardMargin(X, y).solve()
    assert_infeasibility_certificate(X, y, exc_info.value)


# On each case, at least one backend wrongly reports "optimal", "infeasible" or "unbounded".
FALSE_STATUS_CASES = [
    ("cancer", "raw", None),
    ("cancer", "raw", 1e4),
    ("wine", "x1e-6", None),
    ("wine", "+1e6", 1),
    ("wine", "x1e6", 1),
    ("iris-separable", "x1e6", None),
    ("iris-separable", "+1e6", 1e4),
    ("iris-overlapping", "x1e6", 1),
    ("iris-overlapping", "raw", None),
    ("wine", "conflicting", None),
]
# Unlike a time limit, these bound the run time without making the result depend on machine load.
ITERATION_LIMITS = {
    "osqp": {"max_iter": 1000},
    "scs": {"max_iters": 1000},
    "highs": {"qp_iteration_limit": 500},
}


def assert_certificate_is_valid(case, solver, **options):
    """Assert that the oracles confirm the outcome of ``solver``, whether or not it converges."""
    name, transform, C = case
    X, y = TRANSFORMS[transform](*DATASETS[name])
    problem = build_margin_problem(X, y, C)
    if case in INSEPARABLE:
        with pytest.raises(svm.NotSeparableError) as exc_info:
            problem.solve(solver, strict=False, **options)
        assert_infeasibility_certificate(X, y, exc_info.value)
        return
    solution = problem.solve(solver, strict=False, **options)
    certificate = solution.certificate
    assert certificate.certified == (certificate.relative_gap <= 1e-8)
    if certificate.relative_gap < np.inf:
        assert (
            compute_reference_gap(X, y, solution, C)
            <= certificate.relative_gap * (1 + 1e-9) + 1e-15
        )
    else:  # an infinite gap is correct only for a primal infeasible point
        with pytest.raises(AssertionError, match="violates a hard-margin constraint"):
            compute_reference_gap(X, y, solution, C)
        assert certificate.dual <= problem.solve().objective


@pytest.mark.parametrize("case", FALSE_STATUS_CASES, ids=str)
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("solver", ["osqp", ECOS, "clarabel", "scs", "highs"])
def test_backend_certificate_is_valid_despite_false_status(solver, form, case):
    backend = svm.Backend(solver, **ITERATION_LIMITS.get(solver, {}))
    polish = FALSE_STATUS_CASES.index(case) % 2 == 0
    assert_certificate_is_valid(case, backend, form=form, polish=polish)


@pytest.mark.parametrize("case", FALSE_STATUS_CASES, ids=str)
def test_newton_certificate_is_valid_on_ill_conditioned_data(case):
    assert_certificate_is_valid(case, "newton")


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
def test_squared_hinge_is_certified_on_badly_scaled_features(transform, C):
    X, y = TRANSFORMS[transform](*DATASETS["wine"])
    assert compute_reference_gap(X, y, svm.SquaredHinge(X, y, C=C).solve(), C, squared=True) <= 1e-8


@pytest.mark.parametrize("name", ["CrammerSinger", "WestonWatkins"])
@pytest.mark.parametrize("data", [load_iris(), load_wine()], ids=["iris", "wine"])
@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
def test_multiclass_is_certified_on_unscaled_features(name, data, C):
    assert_optimal(name, *data, getattr(svm, name)(*data, C=C).solve(), C=C)


def make_separable_data(structure):
    """Return linearly separable ``X`` and ``y`` with the matrix structure named ``structure``."""
    rng = np.random.default_rng(0)
    low_rank = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 20))
    X = {
        "low rank": lambda: low_rank,
        "redundant columns": lambda: np.c_[
            low_rank[:, [0, 1, 1, 0]], np.zeros(150), np.full(150, 7)
        ],
        "duplicate samples": lambda: np.repeat(low_rank[:15], 10, axis=0),
        "mixed scales": lambda: rng.normal(size=(150, 9)) * np.logspace(-4, 4, 9),
        "wide": lambda: rng.normal(size=(30, 1500)),
        "sparse": lambda: sparse.random_array(
            (400, 40), density=0.1, random_state=rng, format="csr"
        ),
        "sparse, wide": lambda: sparse.random_array((200, 3000), density=0.01, random_state=rng),
    }[structure]()
    scores = X @ rng.normal(size=X.shape[1])
    return X, (scores > scores.mean()).astype(int)


@pytest.mark.parametrize("C", [1e-4, 1, 1e4, None])
@pytest.mark.parametrize(
    "structure",
    [
        "low rank",
        "redundant columns",
        "duplicate samples",
        "mixed scales",
        "wide",
        "sparse",
        "sparse, wide",
    ],
)
def test_degenerate_design_matrix_is_certified(structure, C):
    assert_solve_is_certified(*make_separable_data(structure), C)


@pytest.mark.parametrize("name", PROBLEMS[1:])
@pytest.mark.parametrize("value", [0.0, 3.0])
@pytest.mark.parametrize("kernel", [None, svm.Polynomial(2, 1)])
def test_solve_handles_identical_samples(name, value, kernel):
    X, y = np.full((9, 2), value), make_problem_data(name, n=9)[1]
    solution = build_problem(name, X, y, kernel=kernel).solve(strict=False)
    if name == "NuMargin" or (name, value) == ("OneClass", 0):  # the optimum is 0
        assert solution.certificate.gap < 1e-6
    else:
        assert_optimal(name, X, y, solution, gram=kernel and (X @ X.T) ** 2)


@pytest.mark.parametrize("name", ["NuMargin", "OneClass"])
@pytest.mark.parametrize("seed", range(3))
def test_nu_problem_with_zero_optimum_returns_exact_zeros(name, seed):
    X, y = make_blobs(60, 5, seed=seed, distance=0)
    solution = build_problem(name, X, y, nu=0.05).solve()
    assert not solution.w.any() and solution.b == solution.rho == solution.objective == 0
    assert solution.margin == np.inf and solution.certificate.gap < 1e-20
    assert "absolute gap" in str(solution) and "constant" in str(solution)


@pytest.mark.parametrize(("n", "d"), [(700, 5), (3000, 1), (5000, 10)])
def test_hard_margin_is_certified_when_margin_is_tiny(n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    assert_solve_is_certified(X, X.sum(axis=1) > 0.3, None)


@pytest.mark.parametrize("intercept", ["free", "none"])
def test_large_inseparable_problem_has_infeasibility_certificate(intercept):
    X, y = make_blobs(6000, 8, distance=3)
    with pytest.raises(svm.NotSeparableError) as exc_info:
        svm.HardMargin(X, y, intercept=intercept).solve()
    assert_infeasibility_certificate(X, y, exc_info.value, intercept == "free")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize(
    "parameters",
    [{"penalty": svm.L1()}, {"kernel": svm.Polynomial(2, 0.1, 1)}],
    ids=["l1", "kernel"],
)
def test_inseparable_l1_or_kernel_problem_has_infeasibility_certificate(parameters, intercept):
    X, y = make_blobs(3000, 5)
    X = X.round() + 1000 * ("penalty" in parameters)
    with pytest.raises(svm.NotSeparableError) as exc_info:
        svm.HardMargin(X, y, intercept=intercept, **parameters).solve()
    # The feature map includes x, so the weighted class means must coincide in input space too.
    assert abs(exc_info.value.witness * (2 * y - 1) @ X).max() <= 1e-9 * abs(X).max()
    assert exc_info.value.witness.min() >= 0
    assert exc_info.value.witness.sum() == pytest.approx(1 if intercept == "none" else 2)


def load_csv(name, **options):
    table = pd.read_csv(get_data_path(name), **options)
    return table.iloc[:, :-1].to_numpy(float), np.unique(table.iloc[:, -1], return_inverse=True)[1]


def load_colon():
    table = np.loadtxt(get_data_path("colon-cancer.txt"))
    return table[:, 1:], table[:, 0]


REAL_DATA_LOADERS = {
    "australian": lambda: load_libsvm("australian"),
    "breast-cancer": lambda: load_libsvm("breast-cancer"),
    "svmguide1": lambda: load_libsvm("svmguide1"),
    "a1a": lambda: load_libsvm("a1a"),
    "mushrooms": lambda: load_libsvm("mushrooms"),
    "spambase": lambda: load_csv("spambase.data"),
    "magic04": lambda: load_csv("magic04.data", header=None),
    "banknote": lambda: load_csv("banknote_authentication.csv", header=None),
    "colon": load_colon,
}


@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
@pytest.mark.parametrize("name", REAL_DATA_LOADERS)
def test_soft_margin_is_certified_on_unscaled_real_data(name, C):
    assert_solve_is_certified(*REAL_DATA_LOADERS[name](), C)


@pytest.mark.parametrize("name", ["mushrooms", "colon"])
def test_hard_margin_is_certified_on_separable_real_data(name):
    assert_solve_is_certified(*REAL_DATA_LOADERS[name](), None)


@pytest.mark.parametrize("name", ["australian", "breast-cancer", "a1a", "spambase"])
def test_inseparable_real_data_has_infeasibility_certificate(name):
    X, y = REAL_DATA_LOADERS[name]()
    with pytest.raises(svm.NotSeparableError) as exc_info:
        svm.HardMargin(X, y).solve()
    assert_infeasibility_certificate(X, y, exc_info.value)


@pytest.mark.parametrize("name", ["Regression", "NuRegression"])
def test_regression_is_certified_on_unscaled_real_data(name):
    X, y = load_libsvm("cpusmall")
    assert_optimal(name, X, y, getattr(svm, name)(X, y).solve())


def test_soft_margin_is_certified_on_tfidf_features():
    lines = get_data_path("SMSSpamCollection").read_text(encoding="utf-8").splitlines()[:1500]
    labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    assert_solve_is_certified(TfidfVectorizer().fit_transform(texts), np.array(labels) == "spam", 1)
