"""Solvers and their certificates, compared with the exact optimum in rational arithmetic."""

from fractions import Fraction

import pytest
from grids import generate_grid_problems
from hypothesis import given, seed, settings
from support import load_iris, requires_ecos

import cvxsvm as svm

SOLVERS_AND_FORMS = [
    ("auto", "auto"),
    ("newton", "auto"),
    ("osqp", "primal"),
    ("osqp", "dual"),
    pytest.param("ecos", "primal", marks=requires_ecos),
    pytest.param("ecos", "dual", marks=requires_ecos),
]
parametrize_solvers = pytest.mark.parametrize(("solver", "form"), SOLVERS_AND_FORMS)


def assert_certificate_bounds_hold(solution, exact_solution):
    """Assert that the bounds of ``solution.certificate`` hold for ``exact_solution``."""
    certificate = solution.certificate
    assert Fraction(certificate.dual) <= exact_solution.objective
    # ``primal`` is evaluated in float64, and ``gap`` includes its rounding error.
    assert abs(Fraction(certificate.primal) - exact_solution.objective) <= Fraction(certificate.gap)
    if exact_solution.w is not None:
        squared_distance = sum(
            (Fraction(a) - b) ** 2 for a, b in zip(solution.w, exact_solution.w, strict=True)
        )
        assert squared_distance <= 2 * Fraction(certificate.gap)


@parametrize_solvers
@seed(0)  # by default the examples change with the source text of the test
@settings(max_examples=15)
@given(problem=generate_grid_problems() | generate_grid_problems(svm.SquaredHinge))
def test_solver_matches_exact_optimum_on_integer_grid(solver, form, problem):
    exact_solution = svm.exact(problem)
    solution = problem.solve(solver, form=form)
    assert solution.objective == pytest.approx(
        float(exact_solution.objective), rel=solution.certificate.tol
    )
    assert_certificate_bounds_hold(solution, exact_solution)


def test_kernel_certificate_bounds_hold_on_identical_samples():
    problem = svm.SquaredHinge([[2]] * 7, [0, 1, *[0] * 5], C=25, kernel=svm.Polynomial(2, 0.5, 1))
    exact_solution = svm.exact(problem)  # w = 0, b = −5/7, objective 600/7
    for solver in "auto", "newton", "osqp":
        assert_certificate_bounds_hold(problem.solve(solver), exact_solution)


@parametrize_solvers
@pytest.mark.parametrize(
    "problem",
    [
        svm.HardMargin(*load_iris(0, 1)),
        svm.SoftMargin(*load_iris(1, 2)),
        svm.SquaredHinge(*load_iris(1, 2), intercept="penalized"),
    ],
    ids=repr,
)
def test_solver_matches_exact_optimum_on_unscaled_iris(solver, form, problem):
    exact_solution = svm.exact(problem)
    solution = problem.solve(solver, form=form)
    assert solution.objective == pytest.approx(
        float(exact_solution.objective), rel=solution.certificate.tol
    )
    assert_certificate_bounds_hold(solution, exact_solution)


@pytest.mark.parametrize(("solver", "form"), SOLVERS_AND_FORMS[2:])
def test_unpolished_backend_certificate_bounds_exact_optimum(solver, form):
    problem = svm.SoftMargin(*load_iris(1, 2), C=100)
    solution = problem.solve(solver, form=form, tol=1e-2, screen=False, polish=False)
    assert_certificate_bounds_hold(solution, svm.exact(problem))


@given(generate_grid_problems())
def test_intercept_interval_matches_exact_interval(problem):
    expected = [float(endpoint) for endpoint in svm.exact(problem).b_interval]
    assert problem.solve().b_interval == pytest.approx(expected, abs=1e-7)
