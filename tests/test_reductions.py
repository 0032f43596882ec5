"""Round trips: a reduced problem's optimum must map back to the optimum of the original.

The programs are solved directly, so that no retry or polishing can hide a broken reduction.
"""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from support import PROBLEMS, build_problem, make_blobs, make_problem_data

import cvxsvm as svm
from cvxsvm.duality.certificate import certify_point
from cvxsvm.formulations.dual import DualProgram
from cvxsvm.formulations.primal import PrimalProgram
from cvxsvm.problems.conversion import extract_point
from cvxsvm.problems.linear_extension import build_constrained_problem
from cvxsvm.reductions.centering import Centering, undo_centering
from cvxsvm.reductions.conditioning import Conditioning
from cvxsvm.reductions.fixed_duals import FixedDuals
from cvxsvm.reductions.materialization import Materialization

PROGRAMS = [PrimalProgram, DualProgram]


def solve_program(form, program_class=PrimalProgram):
    explicit = Materialization(form)
    program = program_class(explicit.reduced)
    value = program.problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return explicit.invert_point(program.get_point()), value


def assert_matches(form, point, expected):
    """Check the raw point, which the certificate would repair, and then its certificate."""
    assert form.apply_adjoint(*point.duals) == approx(point.w, abs=1e-4)
    assert form.apply_offset_adjoint(*point.duals) == approx(0, abs=1e-5)
    if form.loss.is_indicator:
        assert form.compute_residual(point.w, point.u).max() == approx(0, abs=1e-5)
    else:
        assert form.compute_objective(point.w, point.u) == approx(expected.objective, rel=1e-5)
    assert certify_point(form, point, 1e-4).certificate.certified


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("program_class", PROGRAMS)
def test_conditioning_preserves_optimum(name, whiten, program_class):
    problem = build_problem(name, *make_problem_data(name))
    conditioning = Conditioning(problem.standard_form, 7.0, 0.3, whiten)
    point, value = solve_program(conditioning.reduced, program_class)
    expected = problem.solve()
    assert 7.0 * value == approx(expected.objective, rel=1e-6)
    assert_matches(problem.standard_form, conditioning.invert_point(point), expected)


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("program_class", PROGRAMS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_conditioning_transforms_constraint_terms(whiten, program_class, convert):
    X, y = make_blobs(40, 4)
    X[:, 3], X[:, 2] = 0.0, 3 * X[:, 2] * (X[:, 2] > 1)
    X[:, 1] *= X[:, 1] > 0.5
    primal = svm.SoftMargin(convert(X), y).primal()
    extension = primal.extend([primal.w[3] >= 0.5, 100 * cp.sum(primal.w) + primal.b == 20])
    expected, form = (
        extension.problem.solve("CLARABEL"),
        build_constrained_problem(extension).standard_form,
    )
    conditioning = Conditioning(form, 7.0, 0.3, whiten)
    point, value = solve_program(conditioning.reduced, program_class)
    point = conditioning.invert_point(point)
    assert 7.0 * value == approx(expected, rel=1e-6)
    assert point.w == approx(primal.w.value, abs=1e-4)
    assert form.apply_adjoint(*point.duals) == approx(point.w, abs=1e-4)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("kernel", [None, svm.RBF(0.5)])
def test_fixing_optimal_duals_preserves_optimum(name, kernel):
    # If ν n were an integer, the reduced problem would have more optimal values of ρ.
    settings = {"nu": 0.43} if name in ("NuMargin", "OneClass") else {}
    problem = build_problem(name, *make_problem_data(name), kernel=kernel, **settings)
    form, expected = problem.standard_form, problem.solve()
    optimum = extract_point(problem, expected)
    residual = form.compute_residual(optimum.w, optimum.u)
    scores = np.atleast_2d(form.loss.compute_screening_scores(optimum.alpha, residual)).min(axis=0)
    indices = np.flatnonzero((scores <= 0) & (not form.loss.is_smooth) | (np.arange(40) % 3 == 0))
    reduction = FixedDuals(form, indices, optimum, residual)
    point, value = solve_program(reduction.reduced)
    assert value == approx(expected.objective, rel=1e-6)
    assert_matches(form, reduction.invert_point(point), expected)


def test_conditioning_recovers_weights_outside_span_of_working_set():
    X, y = make_blobs(30, 12)
    problem = svm.SoftMargin(X, y, C=0.01)
    form, expected = problem.standard_form, problem.solve()
    optimum = extract_point(problem, expected)
    residual = form.compute_residual(optimum.w, optimum.u)
    reduction = FixedDuals(form, np.sort(np.argsort(abs(residual))[:6]), optimum, residual)
    conditioning = Conditioning(reduction.reduced, 0.1, 1.0, whiten=True)
    assert conditioning.reduced.w_shape == (6,)
    point = conditioning.invert_point(solve_program(conditioning.reduced)[0])
    assert point.w == approx(expected.w, abs=1e-6)


def test_centering_is_exact_and_inverts_intercept():
    X, y = make_blobs(20, 2)
    X[:, 0] += 1e6
    problem = svm.SoftMargin(X, y)
    original = undo_centering(problem.standard_form)
    assert np.array_equal(original.design.X, X)
    centering = Centering(original)
    assert abs(centering.reduced.design.X).max() < 10
    w, u, *_ = centering.invert_point(solve_program(centering.reduced)[0])
    assert X @ w + u == approx(problem.solve().decision_function(X), abs=1e-4)


def test_zero_weight_removal_inverts_to_zero_duals():
    X, y = make_blobs(20, 2, classes=3)
    weights = np.arange(20) % 4
    selection = svm.CrammerSinger(X, y, sample_weight=weights).selection
    point, value = solve_program(selection.reduced)
    alpha = selection.invert_point(point).alpha
    assert np.array_equal(selection.select_weighted(alpha), point.alpha)
    assert alpha.shape == (3, 20) and not alpha[:, weights == 0].any()
    repeated = svm.CrammerSinger(X.repeat(weights, axis=0), y.repeat(weights))
    assert value == approx(repeated.solve().objective, rel=1e-6)
