"""``primal().extend``, compared with CVXPY reference programs and closed-form solutions."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from support import fail_backends, load_cancer, make_blobs

import cvxsvm as svm
from cvxsvm import textbook
from cvxsvm.duality.certificate import certify_point, compute_certificate
from cvxsvm.problems.conversion import extract_point
from cvxsvm.problems.linear_extension import build_constrained_problem

pytestmark = pytest.mark.filterwarnings("error")

X, y = make_blobs(60, 4, distance=2, seed=3)
SIGNS = 2.0 * y - 1
X3, y3 = make_blobs(45, 4, classes=3)
REFERENCE_OPTIONS = {
    "solver": "CLARABEL",
    "tol_gap_abs": 1e-10,
    "tol_gap_rel": 1e-10,
    "tol_feas": 1e-10,
}

LINEAR_CONSTRAINTS = {
    "signs": lambda w, b: [w[:2] >= 0, w[2:] <= 0],
    "monotone": lambda w, b: [cp.diff(w) >= 0],
    "cumulative": lambda w, b: [cp.cumsum(w) >= 0.1],
    "budget": lambda w, b: [cp.sum(w) == 1],
    "intercept": lambda w, b: [b == 0.25],
    "mixed": lambda w, b: [X[0] @ w + b >= 3, X[1] @ w + b <= -3],
    "fairness": lambda w, b: [cp.abs(X[:30].mean(axis=0) @ w) <= 0.001],
    "box": lambda w, b: [cp.norm_inf(w) <= 0.2],
    "redundant": lambda w, b: [w[0] == w[1], w[1] == w[0], w[0] >= w[1], w[2] >= 0, w[2] <= 0],
    "fixed": lambda w, b: [w == np.arange(4) / 3, b == 0.1],
}
CONVEX_EXTENSIONS = {
    "ball": lambda w, b: ([cp.norm(w) <= 0.3], 0),
    "fused": lambda w, b: ([], 3 * cp.tv(w)),
    "barrier": lambda w, b: ([b >= 0], -cp.sum(cp.log(w))),
    "semidefinite": lambda w, b: ([], cp.normNuc(cp.reshape(w, (2, 2), "C"))),
}


def build_margin_program(X, y, loss=cp.pos, regularizer=lambda w: cp.sum_squares(w) / 2):
    """Return a binary primal with a ``loss`` or ``regularizer`` that ``textbook`` lacks."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(regularizer(w) + cp.sum(loss(1 - cp.multiply(y, X @ w + b)))))


def build_weston_watkins_program(X, y):
    one_hot = np.eye(3)[y]
    w, b = cp.Variable((3, X.shape[1]), name="w"), cp.Variable(3, name="b")
    scores = X @ w.T + np.ones((len(y), 1)) @ b[None]
    hinges = cp.pos(1 - one_hot + scores - cp.multiply(one_hot, scores) @ np.ones((3, 3)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(hinges)))


def solve_reference(build_constraints, program=None, penalty=lambda w: 0):
    """Return the optimal value and ``w`` of ``program`` (default: soft margin) once extended."""
    program = program or textbook.build_soft_margin_primal(X, SIGNS)
    w, b = program.var_dict["w"], program.var_dict["b"]
    extended = program + cp.Problem(cp.Minimize(penalty(w)), build_constraints(w, b))
    return extended.solve(**REFERENCE_OPTIONS), w.value


def solve_extended(problem, build_constraints, *solver, **options):
    primal = problem.primal()
    return primal.extend(build_constraints(primal.w, primal.b)).solve(*solver, **options)


def assert_certifies_optimum(solution, optimum):
    certificate = solution.certificate
    assert certificate.certified and certificate.relative_gap <= 1e-8
    assert certificate.primal_infeasibility <= 1e-14 * max(1, np.max(np.abs(solution.w)))
    assert certificate.dual == pytest.approx(optimum, rel=1e-8)
    assert certificate.primal == pytest.approx(optimum, rel=1e-8)


def assert_brackets_optimum(solution, optimum):
    certificate = solution.certificate
    assert certificate.certified and 0 <= certificate.relative_gap <= 1e-8
    assert certificate.dual <= solution.objective <= certificate.primal
    assert [certificate.dual, certificate.primal] == pytest.approx([optimum] * 2, rel=2e-8)


def test_bound_constraint_matches_closed_form():
    # The unconstrained optimum is w = (½, ½). With w_0 ≤ ¼, a unit margin requires w_1 = ¾.
    solution = solve_extended(
        svm.HardMargin([[-1, -1], [1, 1]], [0, 1]), lambda w, b: [w[0] <= 0.25]
    )
    assert solution.w[0] == 0.25
    assert solution.w[1] == pytest.approx(0.75, abs=1e-13)
    assert solution.alpha == pytest.approx([0.375, 0.375])
    assert solution.certificate.dual <= 5 / 16 <= solution.certificate.primal


@pytest.mark.parametrize("name", LINEAR_CONSTRAINTS)
@pytest.mark.parametrize(
    ("problem", "program"),
    [
        (svm.SoftMargin(X, y), textbook.build_soft_margin_primal(X, SIGNS)),
        (svm.SoftMargin(sparse.csr_array(X), y), textbook.build_soft_margin_primal(X, SIGNS)),
        (svm.SquaredHinge(X, y), textbook.build_squared_hinge_primal(X, SIGNS)),
        (svm.Logistic(X, y), build_margin_program(X, SIGNS, loss=lambda t: cp.logistic(t - 1))),
        (
            svm.SoftMargin(X, y, penalty=svm.L1()),
            build_margin_program(X, SIGNS, regularizer=cp.norm1),
        ),
    ],
    ids=["hinge", "sparse", "squared", "logistic", "l1"],
)
def test_linear_constraints_are_certified(problem, program, name):
    optimum, _ = solve_reference(LINEAR_CONSTRAINTS[name], program)
    assert_certifies_optimum(solve_extended(problem, LINEAR_CONSTRAINTS[name]), optimum)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(0, 2))
def test_random_polyhedral_constraints_are_certified(seed, inequality_count, equality_count):
    rng = np.random.default_rng(seed)
    feasible_point, A, E = (
        rng.normal(size=s) for s in (5, (inequality_count, 5), (equality_count + 1, 5))
    )

    def build_constraints(w, b):
        theta = cp.hstack([w, b])
        return [
            A @ theta <= A @ feasible_point + 0.1,
            *(e @ theta == e @ feasible_point for e in E[1:]),
        ]

    assert_certifies_optimum(
        solve_extended(svm.SoftMargin(X, y), build_constraints),
        solve_reference(build_constraints)[0],
    )


@pytest.mark.parametrize("options", [{"solver": "osqp"}, {"solver": "clarabel"}, {"polish": False}])
def test_sign_constraints_hold_exactly_for_each_solver(options):
    solution = solve_extended(svm.SoftMargin(X, y), LINEAR_CONSTRAINTS["signs"], **options)
    optimum, w = solve_reference(LINEAR_CONSTRAINTS["signs"])
    assert_certifies_optimum(solution, optimum)
    assert np.array_equal(solution.w == 0, abs(w) < 1e-7) and (solution.w == 0).any()
    assert np.all(solution.alpha[solution.margins > 1.001] == 0)
    if "solver" in options:
        assert {step.name for step in solution.steps if step.form} == {options["solver"]}


def test_constrained_certificate_rejects_suboptimal_points():
    problem = svm.SoftMargin(X, y)
    primal = problem.primal()
    unconstrained_point = extract_point(problem, problem.solve())

    def certify_under(build_constraints, mu):
        extension = primal.extend(build_constraints(primal.w, primal.b))
        form = build_constrained_problem(extension).standard_form
        certified = certify_point(form, unconstrained_point._replace(constraint_duals=(mu,)), 1e-8)
        return certified.point.w, certified.certificate

    for name, constraint_count in ("signs", 4), ("budget", 1):
        optimum = solve_reference(LINEAR_CONSTRAINTS[name])[0]
        for mu in np.random.default_rng(0).normal(size=(10, constraint_count)):
            w, certificate = certify_under(LINEAR_CONSTRAINTS[name], mu)
            assert not certificate.certified
            assert certificate.dual <= optimum <= certificate.primal
    assert w.sum() == pytest.approx(1, abs=1e-14)  # the point was projected onto the equality
    assert certify_under(lambda w, b: [w >= -100], np.zeros(4))[1].certified


def test_constrained_certificate_rejects_infeasible_point():
    problem = svm.SoftMargin(X, y)
    primal = problem.primal()
    form = build_constrained_problem(primal.extend([cp.sum(primal.w) == 1])).standard_form
    point = extract_point(problem, problem.solve())._replace(constraint_duals=(np.zeros(1),))
    assert compute_certificate(form, point, 1e-8).gap == np.inf


@pytest.mark.parametrize("name", ["signs", "monotone", "budget", "intercept"])
@pytest.mark.parametrize("penalty", [None, svm.L1()])
def test_linear_constraints_are_certified_on_unscaled_data(name, penalty):
    features, labels = load_cancer()
    solution = solve_extended(
        svm.SoftMargin(features, labels, penalty=penalty), LINEAR_CONSTRAINTS[name]
    )
    if penalty:
        program = build_margin_program(features, 2.0 * labels - 1, regularizer=cp.norm1)
    else:
        program = textbook.build_soft_margin_primal(features, 2.0 * labels - 1)
    assert_certifies_optimum(solution, solve_reference(LINEAR_CONSTRAINTS[name], program)[0])


def test_hard_margin_with_box_constraint_is_infeasible_only_below_minimum_bound():
    features, labels = load_cancer()
    signs, box = (2.0 * labels - 1)[:, None], np.vstack([np.eye(30, 31), -np.eye(30, 31)])
    A = np.block([[-signs * features, -signs, 0 * signs], [box, -np.ones((60, 1))]])
    minimum_bound = optimize.linprog(
        np.eye(32)[-1], A, np.repeat([-1, 0], [569, 60]), bounds=(None, None)
    )
    problem = svm.HardMargin(features, labels)

    solution = solve_extended(problem, lambda w, b: [cp.abs(w) <= 1.001 * minimum_bound.fun])
    assert solution.certificate.certified
    assert abs(solution.w).max() == 1.001 * minimum_bound.fun
    assert (signs[:, 0] * (features @ solution.w + solution.b)).min() >= 1
    with pytest.raises(svm.InputError, match="infeasible.*SoftMargin"):
        solve_extended(problem, lambda w, b: [cp.abs(w) <= 0.99 * minimum_bound.fun])


def test_linear_constraints_are_certified_on_3000_samples():
    features, labels = make_blobs(3000, 12)
    solution = solve_extended(svm.SoftMargin(features, labels), LINEAR_CONSTRAINTS["monotone"])
    program = textbook.build_soft_margin_primal(features, 2.0 * labels - 1)
    assert_certifies_optimum(solution, solve_reference(LINEAR_CONSTRAINTS["monotone"], program)[0])


def test_intercept_constraint_refers_to_uncentered_features():
    offset = np.array([2.0**20, 0, 0, 0])
    features = X + offset
    solution = solve_extended(svm.SoftMargin(features, y), lambda w, b: [b == 1000, w[1] >= 0])
    optimum, _ = solve_reference(
        lambda w, b: [b / 2**20 - w[0] == 1000 / 2**20, w[1] >= 0],
        textbook.build_soft_margin_primal(features - offset, SIGNS),
    )
    assert solution.b == 1000
    assert_certifies_optimum(solution, optimum)


@pytest.mark.parametrize(
    ("problem_class", "build_program"),
    [
        (svm.CrammerSinger, textbook.build_crammer_singer_primal),
        (svm.WestonWatkins, build_weston_watkins_program),
    ],
)
def test_multiclass_linear_constraints_are_certified(problem_class, build_program):
    def build_constraints(W, b):
        return [W[:, 0] >= 0.1, W[1, 2] == 2 * W[0, 3], b[0] - b[2] >= 1]

    optimum, _ = solve_reference(build_constraints, build_program(X3, y3))
    assert_certifies_optimum(solve_extended(problem_class(X3, y3), build_constraints), optimum)


def test_nu_regression_with_fixed_rho_equals_epsilon_regression():
    targets = X @ [1, 2, 0, -1] + np.sin(np.arange(60))
    primal = svm.NuRegression(X, targets).primal()
    solution = primal.extend([primal.rho == 0.2]).solve()
    assert solution.certificate.certified and solution.rho == 0.2
    assert solution.w == pytest.approx(svm.Regression(X, targets, epsilon=0.2).solve().w)


def test_kernel_model_with_zero_b_equals_model_without_intercept():
    solution = solve_extended(svm.SoftMargin(X, y, kernel=svm.RBF(0.3)), lambda w, b: [b == 0])
    expected = svm.SoftMargin(X, y, kernel=svm.RBF(0.3), intercept="none").solve()
    assert solution.certificate.certified
    assert solution.decision_function(X3) == pytest.approx(expected.decision_function(X3))


@pytest.mark.parametrize("name", CONVEX_EXTENSIONS)
def test_nonlinear_extension_is_certified_but_not_rigorous(name):
    primal = svm.SoftMargin(X, y).primal()
    solution = primal.extend(*CONVEX_EXTENSIONS[name](primal.w, primal.b)).solve()
    optimum, w = solve_reference(
        lambda w, b: CONVEX_EXTENSIONS[name](w, b)[0],
        penalty=lambda w: CONVEX_EXTENSIONS[name](w, cp.Variable())[1],
    )
    assert solution.objective == pytest.approx(optimum, rel=1e-7)
    assert solution.w == pytest.approx(w, abs=1e-4)
    assert np.array_equal(primal.w.value, solution.w)
    assert_brackets_optimum(solution, optimum)
    assert "not rigorous" in str(solution)


@pytest.mark.parametrize("kernel", [None, svm.RBF(0.3)])
def test_zero_slack_constraint_enforces_margin(kernel):
    problem = svm.SoftMargin(X, y, kernel=kernel)
    primal, max_slack_index = problem.primal(), problem.solve().slack.argmax()
    solution = primal.extend([primal.slack[max_slack_index] == 0]).solve()
    weighted_problem = svm.SoftMargin(
        X, y, kernel=kernel, sample_weight=1 + 1e3 * (np.arange(60) == max_slack_index)
    )
    assert solution.objective == pytest.approx(weighted_problem.solve().objective, rel=1e-6)
    assert SIGNS[max_slack_index] * solution.decision_function(X)[max_slack_index] == pytest.approx(
        1, abs=1e-6
    )


def test_penalty_is_added_to_lam_objective_without_rescaling():
    primal = svm.SoftMargin(X, y, lam=0.1).primal()
    solution = primal.extend(penalty=0.2 * cp.sum_squares(primal.w)).solve()
    assert solution.objective == pytest.approx(svm.SoftMargin(X, y, lam=0.5).solve().objective)


def test_extended_triplet_metric_weights_are_nonnegative():
    primal = svm.TripletMetric(X, np.random.default_rng(0).integers(0, 60, (30, 3))).primal()
    assert primal.extend(penalty=50 * cp.norm(primal.w)).solve().w.min() >= 0


def test_extend_is_chainable_and_does_not_mutate():
    primal = svm.SoftMargin(X, y).primal()
    before = str(primal), len(primal.problem.constraints)
    first = primal.extend(primal.w[0] >= 1)
    second = first.extend([primal.b == 0])
    third = second.extend(penalty=cp.norm1(primal.w)).extend(penalty=cp.norm1(primal.w))

    def build_both_constraints(w, b):
        return [w[0] >= 1, b == 0]

    assert_certifies_optimum(second.solve(), solve_reference(build_both_constraints)[0])
    assert_certifies_optimum(first.solve(), solve_reference(lambda w, b: [w[0] >= 1])[0])
    optimum = solve_reference(build_both_constraints, penalty=lambda w: 2 * cp.norm1(w))[0]
    assert third.solve().objective == pytest.approx(optimum)
    assert third.problem.solve(**REFERENCE_OPTIONS) == pytest.approx(optimum)
    assert (str(primal), len(primal.problem.constraints)) == before
    assert "b == 0" in str(second) and "b == 0" not in str(first)


def test_cvxpy_parameters_are_read_at_each_solve():
    primal, limit = svm.SoftMargin(X, y).primal(), cp.Parameter(name="limit")
    extension = primal.extend([primal.w[0] == limit, primal.w <= np.inf])
    with pytest.raises(svm.InputError, match="limit has no value"):
        extension.solve()
    for limit.value in (0.1, 0.7):
        assert extension.solve().w[0] == limit.value


@pytest.mark.parametrize(
    ("build_arguments", "message"),
    [
        (lambda p: {"constraints": [cp.norm(p.w) >= 1]}, "not convex"),
        (lambda p: {"penalty": -cp.norm(p.w)}, "not convex"),
        (lambda p: {"constraints": [p.w <= cp.Variable(4, boolean=True)]}, "integer variable"),
        (lambda p: {"penalty": cp.abs(p.w)}, "one real number"),
        (lambda p: {"penalty": svm.L1()}, "CVXPY expression"),
        (lambda p: {"constraints": "w >= 0"}, "must compare"),
        (lambda p: {"constraints": [p.rho == 0]}, "lacks is None"),
        (lambda p: {"constraints": [p.w >= np.nan]}, "NaN"),
        (lambda p: {"constraints": [p.w >= np.inf]}, "infinity"),
        (lambda p: {"constraints": [p.source.primal().w >= 0]}, "another declaration"),
        (lambda p: {"penalty": -1000 * p.b}, "unbounded"),
        (lambda p: {"constraints": [cp.norm(p.w) <= 1, p.w >= 1]}, "infeasible"),
        (lambda p: {"constraints": [p.b <= -1], "penalty": -cp.log(p.b)}, "b <= -1.0 and 0.0 <= b"),
        (lambda p: {"constraints": [p.slack == 0]}, "infeasible. No solution of this problem"),
    ],
)
def test_invalid_extension_error_names_cause(build_arguments, message):
    primal = svm.SoftMargin(X, y).primal()
    with pytest.raises(svm.InputError, match=message):
        primal.extend(**build_arguments(primal)).solve()


def test_infeasibility_error_lists_only_conflicting_constraints():
    with pytest.raises(svm.InputError, match="infeasible") as exc_info:
        solve_extended(svm.SoftMargin(X, y), lambda w, b: [w[0] >= 11, b <= 22, w[0] <= -33])
    assert [number in str(exc_info.value) for number in ("11", "22", "33")] == [True, False, True]


def test_unsolvable_extension_error_names_cause():
    with pytest.raises(svm.InputError, match="kernel model has no weights"):
        solve_extended(svm.SoftMargin(X, y, kernel=svm.RBF()), LINEAR_CONSTRAINTS["signs"])
    with pytest.raises(svm.NotSeparableError):
        solve_extended(svm.HardMargin(X, y), LINEAR_CONSTRAINTS["signs"])
    with pytest.raises(svm.InputError, match="needs a CVXPY solver"):
        solve_extended(svm.SoftMargin(X, y), LINEAR_CONSTRAINTS["signs"], "subgradient")
    with pytest.raises(
        svm.NotCertifiedError, match=r"\(osqp said solver_error\). OSQP may not suit"
    ):
        solve_extended(svm.SoftMargin(X, y), lambda w, b: [cp.norm(w) <= 0.3], "osqp")
    with pytest.raises(svm.NotCertifiedError, match="time limit"):
        solve_extended(svm.SoftMargin(X, y), LINEAR_CONSTRAINTS["signs"], time_limit=1e-9)


def test_conic_extension_reports_time_limit():
    with pytest.raises(svm.NotCertifiedError, match="time limit"):
        solve_extended(svm.SoftMargin(X, y), lambda w, b: [cp.norm(w) <= 0.3], time_limit=1e-9)


def test_conic_extension_rejects_kernel_whose_shift_changes_objective():
    K = np.array([[2, -5, 4, 6], [-5, 4, -3, -1], [4, -3, 0, -1], [6, -1, -1, 6.0]]) + 1e6
    with pytest.raises(svm.InputError, match="not positive semidefinite"):
        primal = svm.SoftMargin(K, [1, -1, 1, -1], kernel=svm.Precomputed()).primal()
        primal.extend(penalty=cp.square(primal.decision_values[0])).solve()


def test_conic_extension_raises_without_gap_or_returns_best_if_not_strict(monkeypatch):
    problem, solver = svm.SoftMargin(X, y), svm.Backend("clarabel", max_iter=6)
    with pytest.raises(svm.NotCertifiedError, match="relative gap") as exc_info:
        solve_extended(problem, lambda w, b: [cp.norm(w) <= 0.3], solver)
    best = solve_extended(problem, lambda w, b: [cp.norm(w) <= 0.3], solver, strict=False)
    assert not best.certificate.certified and best.objective == exc_info.value.solution.objective
    optimum, _ = solve_reference(lambda w, b: [cp.norm(w) <= 0.3])
    assert best.certificate.dual <= optimum <= best.certificate.primal
    fail_backends(monkeypatch, "ecos", "clarabel", "scs")
    with pytest.raises(svm.NotCertifiedError, match="No solution was found"):
        solve_extended(problem, lambda w, b: [cp.norm(w) <= 0.3], strict=False)


@pytest.mark.parametrize(
    "build_additions",
    [
        lambda p: ([p.slack <= 1.2], None),
        lambda p: ([], cp.sum(p.w)),
        lambda p: ([cp.norm1(p.w) <= 1], None),
        lambda p: ([cp.norm(p.w) <= 0.5], None),
        lambda p: ([p.w >= 0], cp.norm(p.w[:2])),
    ],
    ids=["slack", "linear penalty", "l1 ball", "l2 ball", "group"],
)
@pytest.mark.parametrize("data", [(X, y), load_cancer()], ids=["scaled", "unscaled"])
def test_conic_extension_is_certified(data, build_additions):
    primal = svm.SoftMargin(*data).primal()
    solution = primal.extend(*build_additions(primal)).solve()
    program = textbook.build_soft_margin_primal(data[0], 2.0 * data[1] - 1)
    constraints, penalty = build_additions(SimpleNamespace(**program.var_dict))
    program += cp.Problem(cp.Minimize(0 if penalty is None else penalty), constraints)
    assert_brackets_optimum(solution, program.solve(**REFERENCE_OPTIONS))


@pytest.mark.parametrize("is_conic", [False, True])
@pytest.mark.parametrize(
    "penalty", [svm.GroupLasso([[0, 1], [2, 3]]), lambda w: cp.norm(w[:2]) + cp.norm(w[2:])]
)
def test_extension_of_custom_penalty_is_certified(penalty, is_conic):
    primal = svm.SoftMargin(X, y, penalty=penalty).primal()
    constraint = cp.sum(primal.w) == 1
    solution = primal.extend([constraint], 0 if is_conic else None).solve()
    program = build_margin_program(X, SIGNS, regularizer=lambda w: cp.norm(w[:2]) + cp.norm(w[2:]))
    assert_brackets_optimum(solution, solve_reference(LINEAR_CONSTRAINTS["budget"], program)[0])


@pytest.mark.parametrize("name", ["pinball", "exponential", "huber", "quartic"])
def test_linear_constraint_on_custom_loss_is_certified(name):
    primal = PROBLEMS[name]().primal()
    extension = primal.extend([constraint := cp.sum(primal.w) <= -1])
    solution, multiplier = extension.solve(), constraint.dual_value
    assert_brackets_optimum(solution, extension.problem.solve("CLARABEL", tol_gap_rel=1e-9))
    assert multiplier == pytest.approx(constraint.dual_value, rel=1e-3, abs=1e-6)


def test_conic_extension_is_certified_on_features_of_magnitude_1e6():
    # With x = 1e6 z + 1e9, the weights are 1e-6 times those for z, and so is their penalty.
    primal = svm.SoftMargin(1e6 * X + 1e9, y).primal()
    solution = primal.extend([cp.norm(1e6 * primal.w) <= 0.3]).solve()
    program = build_margin_program(X, SIGNS, regularizer=lambda w: 5e-13 * cp.sum_squares(w))
    assert_brackets_optimum(solution, solve_reference(lambda w, b: [cp.norm(w) <= 0.3], program)[0])


def test_conic_extension_distinguishes_small_optimum_from_zero():
    primal = svm.NuMargin(X, y, nu=0.9).primal()
    solution = primal.extend(penalty=1e4 * cp.norm1(primal.w)).solve()
    assert abs(solution.w).max() < 1e-12 and "the optimum is 0" in solution.certificate.note
    solution = primal.extend(penalty=1e4 * cp.norm1(primal.w) + 1e-5).solve()
    assert_brackets_optimum(solution, 1e-5)


def test_robust_constraint_determines_slack_and_takes_over_multipliers():
    primal = svm.SoftMargin(X, y).primal()
    robust = (
        cp.multiply(SIGNS, primal.decision_values) - 0.2 * cp.norm(primal.w) >= 1 - primal.slack
    )
    solution = primal.extend([robust]).solve()
    norm = np.linalg.norm(solution.w)
    slack = np.maximum(1 - SIGNS * solution.decision_function(X) + 0.2 * norm, 0)
    assert solution.slack == pytest.approx(slack, abs=1e-6)
    assert primal.slack.value == pytest.approx(slack, abs=1e-6)
    assert solution.objective == pytest.approx(norm**2 / 2 + solution.slack.sum(), rel=1e-12)
    assert not solution.alpha.any() and not len(
        solution.support
    )  # the nominal margins are inactive
    mu = robust.dual_value
    assert mu[slack > 1e-3] == pytest.approx(1, abs=1e-5)
    assert solution.w * (1 + 0.2 * mu.sum() / norm) == pytest.approx(mu * SIGNS @ X, abs=1e-4)


@pytest.mark.parametrize("is_conic", [False, True])
@pytest.mark.parametrize("lam", [None, 0.05])
@pytest.mark.parametrize(
    "name", ["signs", "monotone", "budget", "intercept", "mixed", "fairness", "box"]
)
def test_multipliers_slack_and_support_match_reference(name, lam, is_conic):
    primal = svm.SoftMargin(X + 8, y, lam=lam).primal()
    constraints = LINEAR_CONSTRAINTS[name](primal.w, primal.b)
    solution = primal.extend(constraints, 0 if is_conic else None).solve()
    C = 1 / (60 * lam) if lam else 1.0
    program = textbook.build_soft_margin_primal(X + 8, SIGNS, C)
    expected = LINEAR_CONSTRAINTS[name](program.var_dict["w"], program.var_dict["b"])
    solve_reference(lambda w, b: expected, program)
    for actual, reference in zip(constraints, expected, strict=True):
        assert np.shape(actual.dual_value) == actual.shape
        assert actual.dual_value == pytest.approx((lam or 1) * reference.dual_value, 1e-4, 1e-5)
    alpha = program.constraints[0].dual_value
    slack = np.maximum(1 - SIGNS * solution.decision_function(X + 8), 0)  # b need not be unique
    assert solution.alpha == pytest.approx(alpha, abs=1e-4)
    assert np.array_equal(solution.support, np.flatnonzero(alpha > 1e-6))
    assert np.array_equal(solution.at_cap, alpha > C - 1e-6)
    assert solution.slack == pytest.approx(slack, abs=1e-12)
    assert primal.slack.value == pytest.approx(solution.slack, abs=1e-12)


@pytest.mark.parametrize("penalty", [None, 0], ids=["linear", "conic"])
def test_matrix_constraint_with_infinite_bounds_gets_multipliers_in_its_shape(penalty):
    bounds = np.where(np.arange(12).reshape(3, 4) % 5, 0.1, np.inf)
    primal, program = (
        svm.CrammerSinger(X3, y3).primal(),
        textbook.build_crammer_singer_primal(X3, y3),
    )
    extension = primal.extend([constraint := primal.w <= bounds, primal.b >= -np.inf], penalty)
    extension.solve()
    reference = program.var_dict["w"] <= bounds.clip(max=100)
    optimum, _ = solve_reference(lambda w, b: [reference], program)
    assert extension.dual().problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
    assert constraint.dual_value == pytest.approx(reference.dual_value, abs=1e-4)


PROBLEMS = {
    "hard": lambda **options: svm.HardMargin(X + 3 * SIGNS[:, None], y, **options),
    "soft": lambda **options: svm.SoftMargin(X, y, sample_weight=np.arange(60) % 3, **options),
    "squared": lambda **options: svm.SquaredHinge(X, y, lam=0.1, intercept="none", **options),
    "smoothed": lambda **options: svm.SmoothedHinge(X, y, intercept="penalized", **options),
    "logistic": lambda **options: svm.Logistic(X, y, **options),
    "crammer-singer": lambda **options: svm.CrammerSinger(X3, y3, **options),
    "weston-watkins": lambda **options: svm.WestonWatkins(X3, y3, **options),
    "regression": lambda **options: svm.Regression(X, 50 * X[:, 0] ** 2, C=10, **options),
    "nu": lambda **options: svm.NuMargin(X, y, nu=0.7, **options),
    "nu-regression": lambda **options: svm.NuRegression(X, 5 * X[:, 0] ** 2, **options),
    "one-class": lambda **options: svm.OneClass(X + 3, **options),
    "pinball": lambda **options: svm.CustomMargin(
        X, y, loss=lambda m: cp.maximum(3 - m, 2 + 0.3 * (m - 1)), **options
    ),
    "exponential": lambda **options: svm.CustomMargin(X, y, loss=lambda m: cp.exp(-m), **options),
    "huber": lambda **options: svm.Regression(X, 9 * X[:, 0] ** 2, loss=cp.huber, **options),
    "quartic": lambda **options: svm.Regression(X, X[:, 0] ** 2, loss=lambda r: r**4, **options),
}


@pytest.mark.parametrize("kernel", [None, svm.RBF(0.3)], ids=["linear", "rbf"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_extension_through_decision_values_predicts_saves_and_loads(name, kernel, tmp_path):
    problem = PROBLEMS[name](kernel=kernel)
    primal, samples = problem.primal(), problem.X[problem.weighted_indices]
    expected = primal.solve().decision_function(samples)
    assert primal.decision_values.value == pytest.approx(expected, abs=1e-7)

    penalty = 0.1 * cp.sum_squares(primal.decision_values[:5] - 2 * expected[:5])
    extension = primal.extend(None if primal.slack is None else cp.sum(primal.slack) >= 1, penalty)
    solution = extension.solve()
    values = primal.decision_values.value
    assert solution.decision_function(samples) == pytest.approx(values, abs=1e-8)
    assert_brackets_optimum(solution, extension.problem.solve(**REFERENCE_OPTIONS))
    for per_sample in (True, False):
        solution.save(tmp_path / "model.npz", per_sample)
        actual = svm.load(tmp_path / "model.npz").decision_function(X3)
        assert actual == pytest.approx(solution.decision_function(X3), abs=1e-12)


@pytest.mark.parametrize("gamma", [0.3, 1e-3])
def test_kernel_model_with_fixed_decision_value_matches_dual_on_new_samples(gamma):
    problem = svm.SoftMargin(X, y, kernel=svm.RBF(gamma))
    primal, index = problem.primal(), problem.solve().margins.argmax()
    constraint = primal.decision_values[index] == 2 * SIGNS[index]
    solution = primal.extend([constraint]).solve()
    assert f"decision_values[{index}] == " in repr(primal.extend([constraint]))

    alpha, mu, K = cp.Variable(60), cp.Variable(), rbf_kernel(X, gamma=gamma)
    beta = cp.multiply(SIGNS, alpha) - mu * np.eye(60)[index]
    dual = cp.sum(alpha) - 2 * SIGNS[index] * mu - cp.quad_form(beta, K, assume_PSD=True) / 2
    program = cp.Problem(cp.Maximize(dual), [alpha >= 0, alpha <= 1, cp.sum(beta) == 0])
    assert_brackets_optimum(solution, program.solve(**REFERENCE_OPTIONS))
    expected = rbf_kernel(X3, X, gamma=gamma) @ beta.value
    assert solution.decision_function(X3) - solution.b == pytest.approx(expected, abs=1e-5)
    assert constraint.dual_value == pytest.approx(mu.value, rel=1e-4)
    assert solution.alpha[index] == 0
    assert np.array_equal(solution.support, np.flatnonzero(abs(beta.value) > 1e-6))


EXTENSIONS = {
    "linear": lambda p: p.extend([p.w <= 0.1, cp.sum(p.w) + p.b == 0.2]),
    "conic": lambda p: p.extend([cp.norm(p.w) <= 0.3], cp.norm1(p.w)),
    "slack": lambda p: p.extend(
        [p.slack >= 1 - cp.multiply(SIGNS, p.decision_values) + cp.norm(p.w)]
    ),
    "auxiliary": lambda p: p.extend([cp.abs(p.w) <= (t := cp.Variable(name="t")), t <= 0.3], t),
}


@pytest.mark.parametrize("name", EXTENSIONS)
def test_dual_has_same_optimal_value(name):
    extension = EXTENSIONS[name](svm.SoftMargin(X, y, lam=0.1).primal())
    dual = extension.dual()
    solution = dual.solve()
    assert isinstance(dual.problem.objective, cp.Maximize) and repr(dual) == str(dual.problem)
    assert dual.problem.objective.value == pytest.approx(solution.objective, rel=1e-7)
    assert dual.problem.solve("CLARABEL") == pytest.approx(solution.objective, rel=1e-6)


@pytest.mark.parametrize("name", EXTENSIONS)
def test_compare_runs_primal_and_dual_of_extension(name):
    extension = EXTENSIONS[name](svm.SoftMargin(X, y).primal())
    comparison, optimum = svm.compare(extension), extension.problem.solve(**REFERENCE_OPTIONS)
    runs = [run for run in comparison.runs if run.was_attempted]
    assert comparison.agree and comparison.problem.endswith("extended")
    assert {run.form for run in runs} == {"primal", "dual"}
    assert [run.objective for run in runs] == pytest.approx([optimum] * len(runs), rel=2e-8)


@pytest.mark.parametrize("name", EXTENSIONS)
def test_verify_accepts_only_optimum_of_extension(name):
    problem = svm.SoftMargin(X, y)
    extension, unconstrained = EXTENSIONS[name](problem.primal()), problem.solve()
    extension.problem.solve(**REFERENCE_OPTIONS)
    w, b = extension.w.value, extension.b.value
    assert svm.verify(extension, w=w, b=b).optimal and svm.verify(extension, w=w).optimal
    verdict = svm.verify(extension, w=unconstrained.w, b=unconstrained.b)
    assert not verdict.optimal and "ignored additions" in verdict.causes
    assert ("infeasible" in verdict.causes) == (name != "slack")
    with pytest.raises(svm.InputError, match="do not determine"):
        svm.verify(extension, alpha=unconstrained.alpha)


def test_verify_evaluates_extended_objective_of_feasible_candidate():
    w = np.array([0.1, -0.2, 0.0, 0.1])
    verdict = svm.verify(EXTENSIONS["conic"](svm.SoftMargin(X, y).primal()), w=w, b=0.5)
    expected = w @ w / 2 + np.maximum(1 - SIGNS * (X @ w + 0.5), 0).sum() + 0.4
    assert verdict.objective == pytest.approx(expected, rel=1e-7)
    assert not verdict.optimal and verdict.causes == ("unknown",)


@pytest.mark.parametrize("name", ["hard", "crammer-singer", "nu", "one-class", "soft"])
def test_verify_accepts_solution_of_kernel_extension(name):
    primal = PROBLEMS[name](kernel=svm.RBF(0.3)).primal()
    extension = primal.extend(penalty=cp.sum_squares(primal.decision_values[:5]))
    solution = extension.solve()
    for b in (solution.b, None):
        assert svm.verify(extension, dual_coef=solution.dual_coef, b=b).optimal
    assert not svm.verify(extension, dual_coef=1.1 * solution.dual_coef, b=solution.b).optimal


def test_free_variable_in_penalty_is_unbounded():
    X, y = load_breast_cancer(return_X_y=True)
    primal = svm.SoftMargin(scale(X)[::5], y[::5]).primal()
    with pytest.raises(svm.InputError, match="unbounded below"):
        primal.extend(penalty=cp.Variable()).solve()
