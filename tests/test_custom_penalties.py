"""``GroupLasso`` and ``penalty=`` as a function, against CVXPY programs and closed forms."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import PENALIZED_PROBLEMS, build_problem, make_blobs, make_problem_data

import cvxsvm as svm

X, y = make_blobs(60, 6)
GROUPS = [[0, 3], [1], [2, 4, 5]]
FUNCTIONS = {
    "atom": cp.norm1,
    "maximum": lambda w: cp.norm(w, "inf") - 1,
    "fused": lambda w: cp.tv(w) + cp.sum_squares(w - 1),
    "total variation": cp.tv,
    "partial": lambda w: cp.sum_squares(w[2:]),
    "overlapping": lambda w: cp.norm(w[:4]) + cp.norm(w[2:]),
}


def build_group_norms(w):
    return sum(q * cp.norm(w[group]) for q, group in zip([1, 2, 3], GROUPS, strict=True))


def solve_reference(penalty, C=1.0):
    w, b = cp.Variable(6), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(2 * y - 1, X @ w + b)))
    return cp.Problem(cp.Minimize(penalty(w) + C * loss)).solve("CLARABEL")


@pytest.mark.parametrize("name", [*FUNCTIONS, "group lasso"])
def test_both_programs_match_literal_program(name):
    problem = svm.SoftMargin(X, y, penalty=FUNCTIONS.get(name, svm.GroupLasso(GROUPS, [1, 2, 3])))
    expected = solve_reference(FUNCTIONS.get(name, build_group_norms))
    for declaration in (problem.primal(), problem.dual()):
        assert declaration.problem.solve("CLARABEL") == pytest.approx(expected, rel=1e-6)
        certificate = declaration.solve().certificate
        assert certificate.primal == pytest.approx(expected, rel=1e-7)
        assert certificate.rigorous == (name not in FUNCTIONS)


@pytest.mark.parametrize("name", PENALIZED_PROBLEMS)
def test_function_bounds_overlap_builtin_bounds(name):
    data = make_problem_data(name)
    for function, builtin in [
        (lambda w: cp.sum(cp.abs(w)), svm.L1()),
        (lambda w: cp.sum_squares(w) / 2, None),
        (lambda w: cp.norm(cp.vec(w, order="C")), svm.GroupLasso([0, 0, 0])),
    ]:
        actual, expected = (
            build_problem(name, *data, penalty=penalty).solve().certificate
            for penalty in (function, builtin)
        )
        assert actual.dual <= expected.primal and expected.dual <= actual.primal


def test_nuclear_norm_matches_literal_program():
    X, y = make_blobs(60, 4, 3)
    X[:, 0] += 3 * y
    solution = svm.CrammerSinger(X, y, 0.1, penalty=cp.normNuc).solve(tol=1e-5)
    W, b, is_correct = cp.Variable((3, 4)), cp.Variable((1, 3)), np.eye(3)[y]
    scores = X @ W.T + np.ones((60, 1)) @ b
    loss = cp.sum(cp.max(scores + 1 - is_correct, axis=1)) - cp.vdot(is_correct, scores)
    expected = cp.Problem(cp.Minimize(cp.normNuc(W) + 0.1 * loss)).solve("CLARABEL")
    assert solution.objective == pytest.approx(expected, rel=1e-5)


def test_group_lasso_sets_unselected_groups_to_exact_zero():
    shifted = X + np.outer(2 * y - 1, [1, 0, 0, 1, 0, 0])
    by_labels = svm.SoftMargin(shifted, y, 0.02, penalty=svm.GroupLasso(list("abcacc"))).solve()
    assert np.flatnonzero(by_labels.w).tolist() == [0, 3]
    by_indices = svm.SoftMargin(shifted, y, 0.02, penalty=svm.GroupLasso(GROUPS)).solve()
    assert_allclose(by_indices.w, by_labels.w)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([1e-2, 1.0, 1e3]), st.sampled_from(["free", "none"]))
def test_group_lasso_bounds_enclose_exact_optimum(seed, scale, intercept):
    """For the samples ±x, the optimum is the smallest of 2C and the ratios q_g / ‖x_g‖."""
    x = scale * np.random.default_rng(seed).normal(size=6)
    penalty = svm.GroupLasso(GROUPS, weights := [0.7, 0.3, 1.1])
    problem = svm.SoftMargin([-x, x], [0, 1], 50, penalty=penalty, intercept=intercept)
    certificate = problem.solve().certificate
    squared_ratios = [
        Fraction(q) ** 2 / sum(Fraction(value) ** 2 for value in x[group])
        for q, group in zip(weights, GROUPS, strict=True)
    ]
    assert certificate.rigorous
    squared_optimum = min(100**2, *squared_ratios)
    assert Fraction(certificate.dual) ** 2 <= squared_optimum <= Fraction(certificate.primal) ** 2


@pytest.mark.parametrize("penalty", [build_group_norms, svm.GroupLasso(GROUPS, [1, 2, 3])])
def test_analysis_and_storage_accept_custom_penalty(penalty, tmp_path):
    problem = svm.SoftMargin(X, y, penalty=penalty)
    solution = problem.solve()
    assert svm.verify(problem, w=solution.w, b=solution.b, alpha=solution.alpha).optimal
    assert not svm.verify(problem, w=2 * solution.w, explain=False).optimal
    assert svm.compare(problem).agree
    expected = solve_reference(build_group_norms, 2.0)
    assert svm.path(problem, [1, 2]).at(2).objective == pytest.approx(expected)
    solution.save(tmp_path / "model.npz")
    assert svm.load(tmp_path / "model.npz").problem == repr(problem) and "0x" not in repr(problem)
    svm.report(problem, solution, tmp_path / "report.html")
    assert "SoftMargin" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(svm.InputError, match="default penalty"):
        svm.exact(problem)
    with pytest.raises(svm.InputError, match="does not support the penalty"):
        svm.export_proof(problem, solution, tmp_path / "proof.json")


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (cp.abs, r"scalar.*\(6,\)"),
        (lambda w: -cp.norm(w), "not convex"),
        (lambda w: cp.norm(w - cp.Variable(6, integer=True)), "no other CVXPY variable"),
        (lambda w: cp.norm(np.eye(3) @ w), "it raised"),
        (lambda w: cp.sum(cp.pos(w)), "grow without bound"),
        (lambda w: cp.norm1(w) + 2 * w[0], "grow without bound"),
        (lambda w: cp.sum_squares(w[1:]) + cp.pos(w[0]) + cp.pos(w[1]), "grow without bound"),
        (svm.L1, r"must be L1\(\)"),
        (svm.GroupLasso([[0, 1], [2]]), "covers 3 columns, but X has 6"),
    ],
)
def test_invalid_penalty_raises_error_that_names_cause(penalty, message):
    with pytest.raises(svm.InputError, match=message):
        svm.SoftMargin(X, y, penalty=penalty)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [1, 2]],), "column 1 is in 2"),
        (([[0], [2]],), "column 1 is in 0"),
        (([[0], []],), "nonempty"),
        (([[0.5]],), "column indices"),
        ((3,), "column indices"),
        (([0, 1], [1]), r"shape \(2,\)"),
        (([0, 1], [1, -1]), "weights"),
    ],
)
def test_group_lasso_refuses_invalid_arguments(arguments, message):
    with pytest.raises(svm.InputError, match=message):
        svm.GroupLasso(*arguments)
