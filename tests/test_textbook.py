"""The textbook programs have the known optima, and the assembled declarations equal them."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cvxsvm as svm

PROBLEM_CLASSES = {
    "hard_margin": svm.HardMargin,
    "soft_margin": svm.SoftMargin,
    "squared_hinge": svm.SquaredHinge,
    "crammer_singer": svm.CrammerSinger,
}
each_problem = pytest.mark.parametrize("name", PROBLEM_CLASSES)
each_form = pytest.mark.parametrize("form", ["primal", "dual"])


def build_program(name, form, X, y, **parameters):
    return getattr(svm.textbook, f"build_{name}_{form}")(X, y, **parameters)


def solve_program(program):
    """Return the optimal value of `program` and the values of its variables, by name."""
    value = program.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert program.status == "optimal"
    return value, {name: variable.value for name, variable in program.var_dict.items()}


def generate_instance(name):
    """Return X, y and the keyword arguments. Only the hard margin's classes are separable."""
    noise = np.random.default_rng(0).normal(size=(18, 3))
    if name == "crammer_singer":
        y = np.resize([0, 1, 2], 18)
        return noise + np.eye(3)[y], y, {"C": 0.7}
    y = np.resize([-1, 1, 1], 18)
    if name == "hard_margin":
        return noise + 2 * y[:, None] + 1, y, {}
    return noise + 0.3 * y[:, None] + 1, y, {"C": 0.7}


def build_program_pair(name, form, convert=np.asarray):
    """Return the textbook program and the assembled declaration of one instance."""
    X, y, parameters = generate_instance(name)
    declaration = getattr(PROBLEM_CLASSES[name](convert(X), y, **parameters), form)()
    return build_program(name, form, convert(X), y, **parameters), declaration.problem


def evaluate_program(program, point):
    """Return the objective and the largest constraint violation of `program` at `point`."""
    for name, value in point.items():
        program.var_dict[name].value = value
    return program.objective.value, max(np.max(each.violation()) for each in program.constraints)


@each_problem
@each_form
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, sp.csc_matrix])
def test_declaration_has_the_textbook_optimum(name, form, convert):
    (expected_value, expected), (actual_value, actual) = map(
        solve_program, build_program_pair(name, form, convert)
    )
    assert actual_value == pytest.approx(expected_value, rel=1e-8)
    assert actual.keys() == expected.keys()
    if (name, form) == ("crammer_singer", "primal"):  # b is unique up to a common offset
        for point in (actual, expected):
            point["b"] = point["b"] - point["b"].mean()
    for variable in expected:
        assert_allclose(actual[variable], expected[variable], atol=1e-5)


@each_problem
@each_form
@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), scale=st.sampled_from([0.01, 1, 100]))
def test_declaration_equals_the_textbook_at_random_points(name, form, seed, scale):
    expected, actual = build_program_pair(name, form)
    rng = np.random.default_rng(seed)
    point = {key: scale * rng.normal(size=each.shape) for key, each in expected.var_dict.items()}
    if (name, form) == ("crammer_singer", "dual"):  # the correct class has no multiplier
        y = generate_instance(name)[1]
        point["alpha"][np.arange(len(y)), y] = 0
    assert_allclose(evaluate_program(actual, point), evaluate_program(expected, point), rtol=1e-10)


@each_problem
@each_form
def test_declaration_has_the_textbook_feasible_set_near_the_optimum(name, form):
    """Perturb two entries of the optimum, where constraints are active and few are violated."""
    expected, actual = build_program_pair(name, form)
    optimum = solve_program(expected)[1]
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(200):
        factor = rng.choice([0.9, 1.1])
        point = {key: np.array(factor * value) for key, value in optimum.items()}
        perturbed = point[rng.choice(list(point))]
        perturbed.flat[rng.integers(perturbed.size, size=2)] += rng.choice([-0.05, 0, 0.05], 2)
        is_feasible = evaluate_program(expected, point)[1] < 1e-7
        assert (evaluate_program(actual, point)[1] < 1e-7) == is_feasible
        outcomes.add(is_feasible)
    assert outcomes == {True, False}


@each_problem
def test_multipliers_of_each_program_solve_the_other(name):
    X, y, parameters = generate_instance(name)
    expected = PROBLEM_CLASSES[name](X, y, **parameters).solve()
    primal, dual = (build_program(name, form, X, y, **parameters) for form in ("primal", "dual"))
    assert_allclose([solve_program(primal)[0], solve_program(dual)[0]], expected.objective)
    alpha, b = expected.alpha, dual.constraints[-1].dual_value
    if name == "crammer_singer":
        alpha, b = alpha[y[:, None] != np.arange(3)], b - b.mean() + expected.b.mean()
    assert_allclose(primal.constraints[0].dual_value, alpha, atol=1e-5)
    assert_allclose(b, expected.b, atol=1e-5)


LINE = np.array([[0.0], [1], [3], [4]]), np.array([-1, -1, 1, 1])
SHIFTED_LINE = LINE[0] + 100, LINE[1]
OVERLAP = np.array([[-2.0], [-1], [0], [2], [3], [4], [5]]), np.array([-1, -1, -1, 1, 1, 1, -1])
TRIANGLE = np.array([[3.0, 3], [4, 3], [1, 1]]), np.array([1, 1, -1])
ANGLES = np.radians([0, 120, 240])
STAR = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), np.arange(3)


@pytest.mark.parametrize(
    ("name", "data", "objective", "w", "b", "alpha"),
    [
        ("hard_margin", LINE, 0.5, [1], -2, [0, 0.5, 0.5, 0]),
        ("hard_margin", TRIANGLE, 0.25, [0.5, 0.5], -2, [0.25, 0, 0.25]),
        ("soft_margin", LINE, 0.5, [1], -2, [0, 0.5, 0.5, 0]),
        ("soft_margin", OVERLAP, 4.08, [0.4], -0.6, [0, 0.08, 1, 1, 1, 0.08, 1]),
        ("squared_hinge", SHIFTED_LINE, 0.4, [0.8], -81.6, [0, 0.4, 0.4, 0]),
        ("crammer_singer", STAR, 2 / 3, 2 / 3 * STAR[0], [0, 0, 0], 2 / 9 * (1 - np.eye(3))),
    ],
)
def test_programs_have_the_known_optima(name, data, objective, w, b, alpha):
    primal_value, primal = solve_program(build_program(name, "primal", *data))
    dual_value, dual = solve_program(build_program(name, "dual", *data))
    assert_allclose([primal_value, dual_value], objective, rtol=1e-8)
    assert_allclose(primal["w"], w, atol=1e-6)
    offset = primal["b"].mean() if name == "crammer_singer" else 0
    assert_allclose(primal["b"] - offset, b, atol=1e-5)
    assert_allclose(dual["alpha"], alpha, atol=1e-6)


def test_binary_crammer_singer_equals_the_soft_margin_at_twice_C():
    X, y = OVERLAP
    w = solve_program(svm.textbook.build_crammer_singer_primal(X, (y + 1) // 2, C=0.5))[1]["w"]
    assert_allclose(w[1] - w[0], [0.4], atol=1e-6)


def test_hard_margin_of_overlapping_classes_is_infeasible_with_an_unbounded_dual():
    programs = [build_program("hard_margin", form, *OVERLAP) for form in ("primal", "dual")]
    assert [program.solve("CLARABEL") for program in programs] == [np.inf, np.inf]
    assert [program.status for program in programs] == ["infeasible", "unbounded"]
