"""Invariance and equivariance of solutions, and rejection of corrupted ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import (
    assert_infeasibility_certificate,
    assert_optimal,
    compute_reference_bounds,
    compute_reference_gap,
)
from pytest import approx
from scipy.stats import ortho_group
from support import BASIC_PROBLEMS, PROBLEMS, build_problem, make_blobs, make_problem_data

import cvxsvm as svm
from cvxsvm.duality.certificate import compute_certificate
from cvxsvm.duality.standard_form import PrimalDualPoint
from cvxsvm.problems.conversion import extract_point

seeds = st.integers(0, 2**16)
CLASSIFIERS = [*BASIC_PROBLEMS, "SmoothedHinge", "Logistic", "NuMargin"]


@st.composite
def generate_cases(draw, names=PROBLEMS):
    """Draw a problem class name, its ``X`` and ``y``, and a random number generator."""
    name, seed = draw(st.sampled_from(names)), draw(seeds)
    X, y = make_problem_data(name, draw(st.integers(8, 50)), draw(st.integers(2, 6)), seed)
    return name, X, y, np.random.default_rng(seed + 1)


def assert_equivalent(original, transformed, w, factor=1.0):
    """Assert that ``transformed`` has weights ``w``, within the bound implied by the two gaps."""
    assert transformed.objective == approx(factor * original.objective, rel=2e-8)
    gaps = factor * original.certificate.gap, transformed.certificate.gap
    assert np.linalg.norm(transformed.w - w) <= sum(np.sqrt(2 * gap) for gap in gaps)


@given(generate_cases())
def test_solution_is_invariant_to_sample_order(case):
    name, X, y, rng = case
    order = rng.permutation(len(y))
    original, transformed = (
        build_problem(name, X, y).solve(),
        build_problem(name, X[order], y[order]).solve(),
    )
    assert_equivalent(original, transformed, original.w)
    assert_optimal(name, X[order], y[order], transformed)


@given(generate_cases(CLASSIFIERS))
def test_reversing_label_order_reverses_model(case):
    name, X, y, _ = case
    original, transformed = build_problem(name, X, y).solve(), build_problem(name, X, -y).solve()
    assert_equivalent(
        original, transformed, -original.w if original.w.ndim == 1 else original.w[::-1]
    )
    if name in ("HardMargin", "SoftMargin", "SquaredHinge"):
        assert transformed.b_interval == approx(
            [-endpoint for endpoint in original.b_interval[::-1]], abs=1e-6
        )


@given(generate_cases(PROBLEMS[:-1]), st.sampled_from([1, 1e3, 1e6]))
def test_translation_changes_only_intercept(case, distance):
    name, X, y, rng = case
    X, shift = (X * 2**20).round() / 2**20, (distance * rng.normal(size=X.shape[1])).round()
    original = build_problem(name, X, y).solve()
    transformed = build_problem(name, X + shift, y).solve()  # X + shift is exact in float64
    assert_equivalent(original, transformed, original.w)
    if name in ("HardMargin", "SoftMargin", "SquaredHinge"):
        assert transformed.decision_function(X + shift) == approx(
            original.decision_function(X), abs=1e-5
        )


@given(generate_cases())
def test_weights_are_equivariant_under_rotation(case):
    name, X, y, rng = case
    Q = ortho_group.rvs(X.shape[1], random_state=rng)
    original = build_problem(name, X, y).solve()
    assert_equivalent(original, build_problem(name, X @ Q, y).solve(), original.w @ Q)


@given(
    generate_cases([*BASIC_PROBLEMS[1:], "SmoothedHinge", "Logistic", "Regression"]),
    st.integers(-20, 20),
)
def test_feature_scaling_is_equivalent_to_rescaling_c(case, exponent):
    name, X, y, _ = case
    scale, original = 2.0**exponent, build_problem(name, X, y).solve()
    assert_equivalent(
        original,
        build_problem(name, scale * X, y, C=scale**-2).solve(),
        original.w / scale,
        factor=scale**-2,
    )


@given(generate_cases())
def test_integer_sample_weight_equals_sample_repetition(case):
    name, X, y, rng = case
    counts = rng.integers(0, 4, len(y))
    counts[np.unique(y, return_index=True)[1][:3]] = 8  # keep every class nonempty
    parameters = {"nu": 0.1} if name == "NuMargin" else {}
    if name in BASIC_PROBLEMS[1:]:
        parameters = {"lam": 0.1, "class_weight": "balanced"}
    original = build_problem(name, X, y, sample_weight=counts, **parameters).solve()
    transformed = build_problem(
        name, X.repeat(counts, axis=0), y.repeat(counts), **parameters
    ).solve()
    assert transformed.objective == approx(original.objective, rel=2e-8)
    assert transformed.w == approx(original.w, abs=1e-5)
    assert not original.alpha[counts == 0].any()


@given(seeds, st.integers(3, 12), st.integers(1, 3))
def test_hard_margin_is_certified_or_proven_infeasible(seed, n, d):
    X, y = np.random.default_rng(seed).integers(-2, 3, (n, d)), np.arange(n) % 2
    try:
        assert compute_reference_gap(X, y, svm.HardMargin(X, y).solve()) <= 1e-8
    except svm.NotSeparableError as error:
        assert_infeasibility_certificate(X, y, error)


def evaluate_point(problem, point):
    return compute_certificate(problem.standard_form, point, 1e-8)


@cache
def compute_optimum(name):
    problem = build_problem(name, *make_problem_data(name))
    point = extract_point(problem, problem.solve())
    assert evaluate_point(problem, point).certified
    return problem, point


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("field", ["w", "alpha"])
@given(seed=seeds, magnitude=st.sampled_from([1e-2, 1, 1e3, np.nan]))
def test_corrupted_solution_is_not_certified(name, field, seed, magnitude):
    problem, point = compute_optimum(name)
    values, rng = getattr(point, field).copy(), np.random.default_rng(seed)
    values.flat[rng.integers(values.size)] += magnitude * rng.choice([-1, 1]) * abs(values).max()
    with np.errstate(all="ignore"):
        certificate = evaluate_point(problem, point._replace(**{field: values}))
    assert not certificate.certified
    assert certificate.dual <= evaluate_point(problem, point).primal


@pytest.mark.parametrize("name", PROBLEMS)
def test_feasible_suboptimal_point_is_not_certified(name):
    problem, (w, u, alpha, _) = compute_optimum(name)
    shifted_u = u + np.eye(len(u))[0] * (1 + abs(u).max())
    for point in (w, shifted_u, alpha), (w, u, 0.99 * alpha), (1.01 * w, 1.01 * u, alpha):
        assert not evaluate_point(problem, PrimalDualPoint(*point)).certified


def test_reference_oracles_reject_incorrect_solutions():
    X, y = make_blobs(40, 3)
    solution = svm.SoftMargin(X, y).solve()
    assert compute_reference_gap(X, y, solution, C=1) <= 1e-8
    assert compute_reference_gap(X, y, solution, C=2) > 0.1
    for change in {"w": solution.w * 1.01}, {"b": solution.b + 0.1}:
        assert compute_reference_gap(X, y, replace(solution, **change), C=1) > 1e-6
        primal, dual = compute_reference_bounds("SoftMargin", X, y, replace(solution, **change))
        assert primal - dual > 1e-6 * primal
    with pytest.raises(AssertionError):
        compute_reference_gap(X, y, replace(solution, alpha=2 * solution.alpha), C=1)
    with pytest.raises(AssertionError, match="violates a hard-margin constraint"):
        compute_reference_gap(X, y, solution)
    with pytest.raises(AssertionError):
        assert_optimal("SquaredHinge", X, y, solution)
    with pytest.raises(AssertionError):
        assert_infeasibility_certificate(
            X, y, svm.NotSeparableError("", np.full(40, 1 / 20), 1e-12)
        )
