from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest
from grids import generate_grid_problems, make_1d_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import load_cancer, load_iris, make_blobs

import cvxsvm as svm
from cvxsvm.rational import solve as rational

SEPARABLE = make_1d_data([0, 1, 3, 4], "--++")
OVERLAPPING = make_1d_data([-2, -1, 0, 2, 3, 4, 5], "---+++-")
SMALL_MARGIN = make_1d_data([0, 0.1, 0.2, 0.3], "---+")
SQUARE = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
XOR = SQUARE, [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("problem", "w", "b", "objective"),
    [
        (svm.HardMargin(*SEPARABLE), ["1"], "-2", "1/2"),
        (svm.SoftMargin(*SEPARABLE, lam=0.25), ["1"], "-2", "1/8"),
        (svm.SoftMargin(SEPARABLE[0] + 10_000, SEPARABLE[1]), ["1"], "-10002", "1/2"),
        (svm.SoftMargin(sparse.csr_array(SEPARABLE[0]), SEPARABLE[1]), ["1"], "-2", "1/2"),
        (svm.SquaredHinge(SEPARABLE[0] + 100, SEPARABLE[1]), ["4/5"], "-408/5", "2/5"),
        (svm.SoftMargin(*SEPARABLE, intercept="none"), ["1/3"], "0", "43/18"),
        (svm.HardMargin(*make_1d_data([0, 1], "-+"), intercept="penalized"), ["2"], "-1", "5/2"),
        (svm.SoftMargin(*OVERLAPPING), ["2/5"], "-3/5", "102/25"),
        (svm.SoftMargin(*SMALL_MARGIN), ["1/10"], "-203/200", "399/200"),
        (svm.HardMargin(*SMALL_MARGIN), ["20"], "-5", "200"),
        (svm.SoftMargin(*make_1d_data([-1, 0, 1], "+-+")), ["0"], "1", "2"),
        (svm.SoftMargin(*make_1d_data([0, 0], "-+")), ["0"], "0", "2"),
        (svm.SoftMargin(SQUARE * 60, [0, 0, 1, 1] * 60, C=10), ["1", "0"], "0", "1/2"),
        (svm.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, 0]), ["1/2", "1/2"], "-2", "1/4"),
    ],
    ids=str,
)
def test_exact_matches_analytic_solutions(problem, w, b, objective):
    solution = svm.exact(problem)
    assert (solution.w, solution.b, solution.objective) == (tuple(map(F, w)), F(b), F(objective))
    assert {type(x) for x in (*solution.w, solution.b, *solution.alpha, solution.objective)} == {F}


def test_exact_solves_xor_with_polynomial_kernel():
    solution = svm.exact(svm.HardMargin(*XOR, kernel=svm.Polynomial(2, 1, 1)))
    assert (solution.w, solution.b, solution.objective) == (None, 0, F(1, 4))
    assert solution.alpha == (F(1, 8),) * 4


@pytest.mark.parametrize(
    ("keywords", "c"),
    [
        ({"C": 0.1, "sample_weight": [0.1, 0.2, 0.3]}, ["1/100", "1/50", "3/100"]),
        ({"C": 0.1, "class_weight": {0: 0.7, 1: 1.4}}, ["7/100", "7/100", "7/50"]),
        ({"lam": 7, "class_weight": "balanced"}, ["1/28", "1/28", "1/14"]),
        (
            {"C": 0.1, "sample_weight": [1, 2, 4], "class_weight": "balanced"},
            ["7/60", "7/30", "7/20"],
        ),
    ],
)
def test_exact_computes_loss_weights_without_rounding(keywords, c):
    # The classes coincide and have equal total weight, so every multiplier is at its upper bound.
    solution = svm.exact(svm.SoftMargin(*make_1d_data([0, 0, 0], "--+"), **keywords))
    assert solution.alpha == tuple(map(F, c))


def test_exact_preserves_indices_with_zero_weight_sample():
    solution = svm.exact(svm.SoftMargin(*SEPARABLE, sample_weight=[0, 1, 1, 1]))
    assert solution.support == (1, 2)
    assert solution.margins == (None, 1, 1, 2)


def test_exact_resolves_differences_of_one_ulp():
    solution = svm.exact(svm.HardMargin(*make_1d_data([-1, 1.0000000000000002, 1], "-++")))
    assert solution.alpha == (F(1, 2), 0, F(1, 2))
    assert svm.exact(svm.HardMargin(*make_1d_data([0, 1, 1.0000000000000002], "--+"))).w == (
        10**16,
    )


@pytest.mark.parametrize(
    ("problem", "objective"),
    [
        (svm.SoftMargin(*load_iris(1, 2)), 15.7598719),
        (svm.HardMargin(*load_iris(0, 1)), 0.748057927),
        (svm.SoftMargin(*load_cancer()), 48.8757257),
        (svm.HardMargin(*load_cancer()), 292126013),
    ],
    ids=str,
)
def test_exact_matches_reference_objective_on_unscaled_data(problem, objective):
    assert float(svm.exact(problem).objective) == pytest.approx(objective, rel=4e-9)


def test_exact_infeasibility_certificate_holds_exactly():
    X, y = load_iris(1, 2)
    with pytest.raises(svm.NotSeparableError) as error:
        svm.exact(svm.HardMargin(X, y))
    weights, tenths = np.array(error.value.witness), np.rint(10 * X).astype(int)
    assert min(weights) == 0 and sum(weights[y == 1]) == sum(weights[y == 2]) == 1
    assert list(weights[y == 1] @ tenths[y == 1]) == list(weights[y == 2] @ tenths[y == 2])


@settings(max_examples=80)
@given(generate_grid_problems() | generate_grid_problems(svm.SquaredHinge), st.integers(0, 99))
def test_exact_optimum_is_independent_of_warm_start(problem, seed):
    expected, rng, n = (
        svm.exact(problem),
        np.random.default_rng(seed),
        problem.standard_form.sample_count,
    )
    start = rng.choice([0, 0.001, 2], n), rng.random(n) < 0.3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rational, "_compute_warm_start", lambda problem: start)
        actual = svm.exact(problem)
    for name in ("w", "b_interval", "margins", "objective"):
        assert getattr(actual, name) == getattr(expected, name)


@pytest.mark.parametrize("factor", [0, F(10**30 - 1, 10**30), 2])
@pytest.mark.parametrize("problem_type", [svm.HardMargin, svm.SoftMargin, svm.SquaredHinge])
def test_exact_raises_when_kkt_conditions_are_violated(monkeypatch, problem_type, factor):
    solve_dual = rational.solve_dual
    monkeypatch.setattr(
        rational,
        "solve_dual",
        lambda *args: solve_dual(*args) * factor.numerator / factor.denominator,
    )
    with pytest.raises(svm.NotCertifiedError, match="KKT"):
        svm.exact(problem_type(*SEPARABLE, intercept="penalized"))


def test_exact_solution_repr_is_truncated():
    text = str(svm.exact(svm.SquaredHinge(*make_blobs(60, 25, distance=0.1))))
    assert "≈" in text and "more support vectors" in text and len(text) < 2500


@pytest.mark.parametrize(
    ("problem", "error", "message"),
    [
        (SEPARABLE, svm.InputError, "not tuple"),
        (svm.Logistic(*SEPARABLE), svm.InputError, "not Logistic"),
        (svm.SoftMargin(*SEPARABLE, penalty=svm.L1()), svm.InputError, "default penalty"),
        (svm.SoftMargin(*SEPARABLE, kernel=svm.RBF(1)), svm.InputError, "not RBF"),
        (svm.SoftMargin(*SEPARABLE, kernel=svm.Polynomial(11, 0.1)), svm.TooLargeError, "degree"),
        (svm.SoftMargin(*make_blobs(1001, 2)), svm.TooLargeError, "1,001 × 2"),
        (svm.SoftMargin(*make_blobs(11, 10_000)), svm.TooLargeError, "11 × 10,000"),
        (svm.SquaredHinge(*make_blobs(300, 250), C=1e-4), svm.TooLargeError, "200 equations"),
    ],
)
def test_exact_rejects_unsupported_problems(problem, error, message):
    with pytest.raises(error, match=message):
        svm.exact(problem)


def test_exact_limits_equations_by_rank_not_support_count():
    X, y = make_blobs(250, 2, distance=0.1)
    problem = svm.SquaredHinge(X.round(2), y)
    solution = svm.exact(problem)
    assert len(solution.support) > rational.MAX_EQUATIONS
    assert [float(w) for w in solution.w] == pytest.approx(problem.solve().w)


def test_exact_rejects_large_problem_without_accurate_warm_start(monkeypatch):
    problem = svm.SquaredHinge(*make_blobs(60, 40), C=0.01)
    uncertified = problem.solve(svm.Subgradient(max_iter=2), strict=False)
    uncertified = replace(uncertified, alpha=np.ones(60))
    monkeypatch.setattr(svm.SquaredHinge, "solve", lambda *_, **__: uncertified)
    with pytest.raises(svm.NotCertifiedError, match="41 equations"):
        svm.exact(problem)
