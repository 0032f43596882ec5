"""Closed-form solutions and published reference values."""

import numpy as np
import pandas as pd
import pytest
from grids import make_1d_data
from oracles import assert_infeasibility_certificate
from pytest import approx
from support import (
    get_data_path,
    load_cancer,
    load_iris,
    load_libsvm,
    load_wine,
    make_blobs,
    requires_ecos,
)

import cvxsvm as svm

TWO_POINTS = make_1d_data([-1, 1], "-+")
FOUR_POINTS = make_1d_data([0, 1, 3, 4], "--++")
OVERLAPPING_POINTS = make_1d_data([-2, -1, 0, 2, 3, 4, 5], "---+++-")
NARROW_MARGIN_POINTS = make_1d_data([0, 0.1, 0.2, 0.3], "---+")
SQUARE = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
XOR = SQUARE, [0, 1, 1, 0]
ANGLES = np.radians([0, 120, 240])
UNIT_VECTORS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), [0, 1, 2]


@pytest.fixture(
    params=[
        "auto auto",
        "newton auto",
        "osqp primal",
        "osqp dual",
        pytest.param("ecos primal", marks=requires_ecos),
        pytest.param("ecos dual", marks=requires_ecos),
    ]
)
def solve(request):
    solver, form = request.param.split()
    return lambda problem: problem.solve(solver, form=form)


def assert_solution_matches(solution, **expected):
    for name, value in expected.items():
        if name == "support":
            assert solution.support.tolist() == value
        else:
            approximation = approx(np.array(value), abs=1e-8 * (np.max(np.abs(value)) or 1))
            assert np.array(getattr(solution, name)) == approximation, name


@pytest.mark.parametrize("problem_class", [svm.SoftMargin, svm.HardMargin])
def test_four_collinear_points_match_closed_form(solve, problem_class):
    solution = solve(problem_class(*FOUR_POINTS))
    assert_solution_matches(
        solution, w=[1], b=-2, alpha=[0, 0.5, 0.5, 0], objective=0.5, support=[1, 2]
    )
    assert solution.certificate.dual == approx(0.5)


def test_lam_scales_objective_to_mean_form(solve):
    solution = solve(svm.SoftMargin(*FOUR_POINTS, lam=0.25))
    assert_solution_matches(solution, w=[1], b=-2, alpha=[0, 0.5, 0.5, 0], objective=0.125)


def test_feature_offset_changes_only_intercept(solve):
    assert_solution_matches(
        solve(svm.SoftMargin(FOUR_POINTS[0] + 10_000, FOUR_POINTS[1])),
        w=[1],
        b=-10_002,
        objective=0.5,
    )
    assert_solution_matches(
        solve(svm.SquaredHinge(FOUR_POINTS[0] + 100, FOUR_POINTS[1])),
        w=[0.8],
        b=-81.6,
        objective=0.4,
    )


def test_subgradient_converges_with_feature_offset():
    assert svm.SoftMargin(FOUR_POINTS[0] + 100, FOUR_POINTS[1]).solve(
        "subgradient"
    ).objective == approx(0.5, rel=1e-3)


def test_constant_feature_has_zero_weight(solve):
    X = np.column_stack([FOUR_POINTS[0], np.full(4, 1e5)])
    assert_solution_matches(solve(svm.SoftMargin(X, FOUR_POINTS[1])), w=[1, 0], b=-2)


def test_support_includes_tiny_multipliers(solve):
    solution = solve(svm.SoftMargin(FOUR_POINTS[0] * 1000, FOUR_POINTS[1]))
    assert_solution_matches(solution, alpha=[0, 5e-7, 5e-7, 0], support=[1, 2])


def test_hard_margin_separates_tiny_features(solve):
    assert_solution_matches(
        solve(svm.HardMargin(FOUR_POINTS[0] * 1e-6, FOUR_POINTS[1])), w=[1e6], b=-2
    )


def test_support_indices_count_zero_weight_samples(solve):
    assert_solution_matches(
        solve(svm.SoftMargin(*FOUR_POINTS, sample_weight=[0, 1, 1, 1])), support=[1, 2]
    )


def test_soft_margin_without_intercept_matches_closed_form(solve):
    assert_solution_matches(
        solve(svm.SoftMargin(*FOUR_POINTS, intercept="none")), w=[1 / 3], b=0, objective=43 / 18
    )


def test_intercept_is_interval_without_free_support_vectors(solve):
    solution = solve(svm.SoftMargin(*TWO_POINTS, C=0.1))
    assert_solution_matches(solution, w=[0.2], objective=0.18, b_interval=(-0.8, 0.8), b=0)


def test_soft_margin_optimum_can_have_zero_weights(solve):
    solution = solve(svm.SoftMargin(*make_1d_data([-1, 0, 1], "+-+")))
    assert_solution_matches(solution, w=[0], b=1, objective=2)
    assert solution.margin > 1e8


def test_duplicate_sample_with_conflicting_labels_is_inseparable(solve):
    X, y = make_1d_data([0, 0], "-+")
    solution = solve(svm.SoftMargin(X, y))
    assert_solution_matches(solution, w=[0], alpha=[1, 1], objective=2, b_interval=(-1, 1))
    with pytest.raises(svm.NotSeparableError) as exc_info:
        solve(svm.HardMargin(X, y))
    assert exc_info.value.witness == approx([1, 1])


def test_intercept_is_determined_by_free_support_vectors(solve):
    alpha = [0, 0.08, 1, 1, 1, 0.08, 1]
    assert_solution_matches(
        solve(svm.SoftMargin(*OVERLAPPING_POINTS)), w=[0.4], b=-0.6, alpha=alpha, objective=4.08
    )


def test_soft_margin_equals_hard_margin_above_threshold_c(solve):
    assert_solution_matches(
        solve(svm.SoftMargin(*NARROW_MARGIN_POINTS)),
        w=[0.1],
        objective=1.995,
        b_interval=(-1.02, -1.01),
    )
    for problem in (
        svm.HardMargin(*NARROW_MARGIN_POINTS),
        svm.SoftMargin(*NARROW_MARGIN_POINTS, C=200),
        svm.SoftMargin(*NARROW_MARGIN_POINTS, C=1e6),
    ):
        assert_solution_matches(solve(problem), w=[20], b=-5)
    assert_solution_matches(solve(svm.SoftMargin(*NARROW_MARGIN_POINTS, C=199)), w=[19.9])


def test_nonunique_multipliers_satisfy_kkt_conditions(solve):
    solution = solve(svm.SoftMargin(SQUARE, [0, 0, 1, 1], C=10))
    assert_solution_matches(solution, w=[1, 0], b=0, objective=0.5)
    assert solution.alpha == approx(solution.alpha[[2, 3, 0, 1]])
    assert solution.alpha.sum() == approx(1)


def test_xor_is_not_linearly_separable(solve):
    with pytest.raises(svm.NotSeparableError) as exc_info:
        solve(svm.HardMargin(*XOR))
    assert exc_info.value.witness == approx([0.5] * 4)
    assert_infeasibility_certificate(*XOR, exc_info.value)


def test_crammer_singer_on_unit_vectors_matches_closed_form(solve):
    assert_solution_matches(
        solve(svm.CrammerSinger(*UNIT_VECTORS, intercept="none")),
        w=UNIT_VECTORS[0] * 2 / 3,
        objective=2 / 3,
    )
    weighted = svm.CrammerSinger(*UNIT_VECTORS, C=0.1, intercept="none", sample_weight=[2, 2, 2])
    assert_solution_matches(solve(weighted), w=0.3 * UNIT_VECTORS[0], objective=0.465)


@pytest.mark.parametrize("problem_class", [svm.CrammerSinger, svm.WestonWatkins])
def test_two_class_multiclass_equals_soft_margin_at_twice_c(solve, problem_class):
    X, y = make_blobs(30, 3)
    w = solve(problem_class(X, y, C=0.7)).w
    assert w[1] - w[0] == approx(svm.SoftMargin(X, y, C=1.4).solve().w, abs=1e-8)


def test_hard_margin_on_three_points_matches_closed_form(solve):
    solution = solve(svm.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    assert_solution_matches(solution, w=[0.5, 0.5], b=-2, alpha=[0.25, 0, 0.25], support=[0, 2])


def test_quadratic_kernel_separates_xor(solve):
    solution = solve(svm.HardMargin(*XOR, kernel=svm.Polynomial(2, 1, 1)))
    assert_solution_matches(solution, alpha=[1 / 8] * 4, objective=1 / 4, b=0)


def test_kernel_without_intercept_matches_closed_form(solve):
    problem = svm.SoftMargin([[1, 2], [2, 4]], [0, 1], kernel=svm.Precomputed(), intercept="none")
    assert_solution_matches(solve(problem), alpha=[1, 0.75], objective=1.625)


def test_rbf_on_concentric_circles_matches_reference_objective(solve):
    angles = np.arange(16) * 2 * np.pi / 16
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    X, y = np.vstack([0.2 * circle, circle]), np.repeat([1, -1], 16)
    solution = solve(svm.SoftMargin(X, y, C=10, kernel=svm.RBF(0.5)))
    assert solution.objective == approx(8.850649, abs=1e-6)


def test_low_rank_gram_matrix_with_large_entries_matches_reference_objective(solve):
    t = np.linspace(0, 1, 60)
    X, y = 1000 * np.column_stack([t, t**2]), np.arange(60) % 2
    solution = solve(svm.SoftMargin(X @ X.T, y, kernel=svm.Precomputed()))
    assert solution.objective == approx(58.983052, abs=1e-6)


def test_indefinite_precomputed_kernel_is_rejected():
    with pytest.raises(svm.InputError, match=r"eigenvalue -1\. "):
        svm.SoftMargin([[1, 2], [2, 1]], [0, 1], kernel=svm.Precomputed())


def test_l1_zeroes_smaller_of_two_proportional_features(solve):
    solution = solve(
        svm.SoftMargin(FOUR_POINTS[0] * [1, 0.5], FOUR_POINTS[1], C=10, penalty=svm.L1())
    )
    assert_solution_matches(solution, w=[1, 0], b=-2, objective=1)
    assert solution.w[1] == 0


@pytest.mark.parametrize(
    ("data", "optima"),
    [
        pytest.param(load_cancer(), [0.00898236691, 48.8757257, 177682.66, 292126013], id="cancer"),
        pytest.param(
            load_wine(0, 1), [0.0021181066, 2.63736115, 3.32962742, 3.32962742], id="wine"
        ),
        pytest.param(load_iris(0, 1), [0.00987133665, *[0.748057927] * 3], id="iris separable"),
        pytest.param(load_iris(1, 2), [0.0099671752, 15.7598719, 56237.52], id="iris overlapping"),
    ],
)
def test_unscaled_data_matches_reference_objectives(data, optima):
    problems = [*(svm.SoftMargin(*data, C=C) for C in (1e-4, 1, 1e4)), svm.HardMargin(*data)]
    objectives = [problem.solve().objective for problem in problems[: len(optima)]]
    assert objectives == approx(optima, rel=1.5e-8)  # tol, plus the rounding of `optima`


def count_correct(solution, X, y):
    return np.count_nonzero(solution.predict(X) == y)


def test_heart_scale_matches_libsvm_faq():
    X, y = load_libsvm("heart_scale")
    solution = svm.SoftMargin(X, y, kernel=svm.RBF(1 / 13)).solve()
    assert solution.objective == approx(100.877292, rel=1e-6)
    assert solution.objective > 100.877286  # LIBSVM's dual objective at termination
    assert solution.b == approx(-0.424508, abs=2e-6)
    assert (len(solution.support), count_correct(solution, X, y)) == (132, 234)


def test_heart_scale_squared_hinge_matches_reference_objective():
    solution = svm.SquaredHinge(*load_libsvm("heart_scale"), intercept="none").solve()
    assert solution.objective == approx(121.134724, rel=1e-6)


@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "objective", "correct_count"),
    [(False, 1, 0.25, 1061.528967, 2677), (True, 2, 2, 595.595659, 3875)],
)
def test_svmguide1_matches_libsvm_guide(scaled, C, gamma, objective, correct_count):
    (X, y), (X_test, y_test) = load_libsvm("svmguide1"), load_libsvm("svmguide1.t")
    X, X_test = X.toarray(), X_test.toarray()
    if scaled:
        X, X_test = (2 * (Z - X.min(axis=0)) / np.ptp(X, axis=0) - 1 for Z in (X, X_test))
    solution = svm.SoftMargin(X, y, C=C, kernel=svm.RBF(gamma)).solve()
    assert solution.objective == approx(objective, rel=1e-6)
    assert count_correct(solution, X_test, y_test) == approx(correct_count, abs=1)


def test_mixture_data_matches_elements_of_statistical_learning():
    table = pd.read_csv(get_data_path("esl_mixture.csv"))
    X, y = table.drop(columns="y"), table["y"]
    solution = svm.SoftMargin(X, y, kernel=svm.RBF(1)).solve()
    assert solution.objective == approx(86.933281, rel=1e-6)
    assert count_correct(solution, X, y) == 168  # a training error of 0.160
