"""Agreement with LIBSVM, LIBLINEAR and independent CVXPY formulations."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import linear_model, metrics
from sklearn import svm as sk
from support import make_blobs

import cvxsvm as svm

X, y = make_blobs(70, 5, distance=2, seed=1)
X3, y3 = make_blobs(45, 4, classes=3, distance=2)
X_TEST, X3_TEST = make_blobs(20, 5, seed=2)[0], make_blobs(20, 4, seed=2)[0]
SIGNS = 2.0 * y - 1
TARGETS = X @ [1, -2, 0, 0, 0.5] + np.sin(np.arange(70))
WEIGHTS = 1.0 + np.arange(70) % 3
COST = np.array([[0, 1, 2], [1, 0, 1], [3, 0.5, 0]])
REFERENCE_OPTIONS = {
    "solver": "CLARABEL",
    "tol_gap_abs": 1e-10,
    "tol_gap_rel": 1e-10,
    "tol_feas": 1e-10,
}
LIBLINEAR_OPTIONS = {"tol": 1e-10, "max_iter": 10**6, "random_state": 0}


def compute_laplacian_kernel(A, B):
    return metrics.pairwise.laplacian_kernel(A, B, gamma=0.3)


# Each entry: the cvxsvm kernel, the equivalent scikit-learn parameters, and the input transform.
KERNELS = {
    "linear": (None, {"kernel": "linear"}, lambda Z: Z),
    "rbf": (svm.RBF(0.2), {"gamma": 0.2}, lambda Z: Z),
    "scale": (svm.RBF(), {"gamma": "scale"}, lambda Z: Z),
    "polynomial": (
        svm.Polynomial(3, 0.2, 1.0),
        {"kernel": "poly", "degree": 3, "gamma": 0.2, "coef0": 1.0},
        lambda Z: Z,
    ),
    "callable": (compute_laplacian_kernel, {"kernel": compute_laplacian_kernel}, lambda Z: Z),
    "precomputed": (
        svm.Precomputed(),
        {"kernel": "precomputed"},
        lambda Z: compute_laplacian_kernel(Z, X),
    ),
}
LOSSES = {
    "SoftMargin": ({}, lambda m: cp.pos(1 - m)),
    "SquaredHinge": ({}, lambda m: cp.pos(1 - m) ** 2),
    "SmoothedHinge": ({"delta": 0.4}, lambda m: cp.huber(cp.pos(1 - m), 0.4) / 0.8),
    "Logistic": ({}, lambda m: cp.logistic(-m)),
}


def assert_close(actual, expected, tol=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tol * np.abs(expected).max())


def solve_reference(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(**REFERENCE_OPTIONS)


def compute_kernel_features(X_train, X_test, kernel):
    """Return features of ``X_train`` and ``X_test`` whose inner products equal ``kernel``."""
    if kernel is None:
        return X_train, X_test
    eigenvalues, eigenvectors = np.linalg.eigh(kernel(X_train, X_train))
    return eigenvectors * np.sqrt(eigenvalues), kernel(X_test, X_train) @ eigenvectors / np.sqrt(
        eigenvalues
    )


def build_intercept_terms(b, intercept):
    """Return the contributions of ``b`` to the decision values and to the objective."""
    return b * (intercept != "none"), cp.sum_squares(b) / 2 * (intercept != "free")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("problem_class", "reference_class", "targets", "parameters"),
    [
        (svm.SoftMargin, sk.SVC, y, {"C": 2.0}),
        # b and ρ can be non-unique if νn/2 is an integer.
        (svm.NuMargin, sk.NuSVC, y, {"nu": 0.61}),
        (svm.Regression, sk.SVR, TARGETS, {"C": 2.0, "epsilon": 0.3}),
        (svm.NuRegression, sk.NuSVR, TARGETS, {"C": 2.0, "nu": 0.41}),
    ],
    ids=["SVC", "NuSVC", "SVR", "NuSVR"],
)
def test_solution_matches_libsvm(problem_class, reference_class, targets, parameters, kernel):
    kernel, options, transform = KERNELS[kernel]
    solution = problem_class(transform(X), targets, kernel=kernel, **parameters).solve()
    reference = reference_class(tol=1e-10, **parameters, **options).fit(transform(X), targets)
    scores = getattr(reference, "decision_function", reference.predict)(transform(X_TEST))
    margin_scale = solution.rho if problem_class is svm.NuMargin else 1.0
    # LIBSVM caches its kernel in float32, which limits the agreement.
    assert_close(solution.decision_function(transform(X_TEST)) / margin_scale, scores, 2e-5)
    assert_close(
        solution.dual_coef[reference.support_] / margin_scale, reference.dual_coef_[0], 2e-4
    )
    assert list(solution.support) == sorted(reference.support_)


@pytest.mark.parametrize("kernel", ["rbf", "scale", "callable", "precomputed"])
def test_one_class_matches_libsvm(kernel):
    kernel, options, transform = KERNELS[kernel]
    solution = svm.OneClass(transform(X), 0.31, kernel=kernel).solve()
    reference = sk.OneClassSVM(nu=0.31, tol=1e-10, **options).fit(transform(X))
    assert_close(
        solution.decision_function(transform(X_TEST)),
        reference.decision_function(transform(X_TEST)),
        1e-5,
    )
    assert np.array_equal(solution.predict(transform(X_TEST)), reference.predict(transform(X_TEST)))
    assert solution.rho == pytest.approx(reference.offset_[0])


def test_sample_and_class_weights_match_libsvm():
    weights = {"class_weight": {0: 0.5, 1: 2.0}}
    solution = svm.SoftMargin(X, y, kernel=svm.RBF(0.2), sample_weight=WEIGHTS, **weights).solve()
    reference = sk.SVC(gamma=0.2, tol=1e-10, **weights).fit(X, y, WEIGHTS)
    assert_close(solution.decision_function(X_TEST), reference.decision_function(X_TEST), 1e-5)


def test_hard_margin_matches_libsvm_at_large_c():
    solution = svm.HardMargin(X, y, kernel=svm.RBF(0.5)).solve()
    reference = sk.SVC(C=1e6, gamma=0.5, tol=1e-10).fit(X, y)
    assert_close(solution.decision_function(X_TEST), reference.decision_function(X_TEST), 1e-5)


@pytest.mark.parametrize("intercept", ["none", "penalized"])
@pytest.mark.parametrize(
    ("problem_class", "reference", "data"),
    [
        (svm.SoftMargin, sk.LinearSVC(loss="hinge", **LIBLINEAR_OPTIONS), (X, y)),
        (svm.SquaredHinge, sk.LinearSVC(dual=True, **LIBLINEAR_OPTIONS), (X, y)),
        (
            svm.CrammerSinger,
            sk.LinearSVC(multi_class="crammer_singer", **LIBLINEAR_OPTIONS),
            (X3, y3),
        ),
        (svm.Regression, sk.LinearSVR(epsilon=0.1, **LIBLINEAR_OPTIONS), (X, TARGETS)),
        (
            lambda *data, **options: svm.Regression(*data, squared=True, **options),
            sk.LinearSVR(
                epsilon=0.1, loss="squared_epsilon_insensitive", dual=True, **LIBLINEAR_OPTIONS
            ),
            (X, TARGETS),
        ),
    ],
    ids=["hinge", "squared", "crammer-singer", "svr", "squared svr"],
)
def test_solution_matches_liblinear(problem_class, reference, data, intercept):
    solution = problem_class(*data, C=0.5, intercept=intercept).solve()
    reference.set_params(C=0.5, fit_intercept=intercept != "none").fit(*data)
    assert_close(solution.w, np.squeeze(reference.coef_))
    np.testing.assert_allclose(solution.b, np.squeeze(reference.intercept_), rtol=0, atol=1e-6)


def test_l1_solution_matches_liblinear_sparsity_pattern():
    solution = svm.SquaredHinge(X, y, 0.03, penalty=svm.L1(), intercept="none").solve()
    reference = sk.LinearSVC(penalty="l1", C=0.03, fit_intercept=False, **LIBLINEAR_OPTIONS).fit(
        X, y
    )
    assert_close(solution.w, reference.coef_[0])
    assert np.array_equal(solution.w == 0, reference.coef_[0] == 0) and not solution.w.all()


def test_logistic_probabilities_match_scikit_learn():
    solution = svm.Logistic(X, y, 2.0, sample_weight=WEIGHTS).solve()
    reference = linear_model.LogisticRegression(C=2.0, solver="newton-cholesky", tol=1e-12)
    assert_close(
        solution.predict_proba(X_TEST), reference.fit(X, y, WEIGHTS).predict_proba(X_TEST), 1e-8
    )
    with pytest.raises(svm.InputError, match="exponential cone"):
        svm.Logistic(X, y).solve("osqp")
    with pytest.raises(svm.InputError, match="predict_proba"):
        svm.SoftMargin(X, y).solve().predict_proba(X_TEST)


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("kernel", [None, compute_laplacian_kernel], ids=["linear", "kernel"])
@pytest.mark.parametrize("name", LOSSES)
def test_binary_loss_matches_cvxpy_reference(name, kernel, intercept):
    (parameters, loss), (features, test_features) = (
        LOSSES[name],
        compute_kernel_features(X, X_TEST, kernel),
    )
    w, (b, intercept_penalty) = (
        cp.Variable(features.shape[1]),
        build_intercept_terms(cp.Variable(), intercept),
    )
    losses = loss(cp.multiply(SIGNS, features @ w + b))
    optimum = solve_reference(cp.sum_squares(w) / 2 + intercept_penalty + 0.7 * WEIGHTS @ losses)
    options = {"kernel": kernel, "intercept": intercept, "sample_weight": WEIGHTS}
    solution = getattr(svm, name)(X, y, 0.7, **options, **parameters).solve()
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    assert_close(solution.decision_function(X_TEST), test_features @ w.value + b.value, 1e-4)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
@pytest.mark.parametrize("name", [*LOSSES, "Regression"])
def test_sparse_penalty_matches_cvxpy_reference_with_exact_zeros(name, l1_ratio):
    w, b = cp.Variable(5), cp.Variable()
    if name == "Regression":
        parameters, targets, losses = {}, TARGETS, cp.pos(cp.abs(TARGETS - X @ w - b) - 0.1)
    else:
        parameters, targets, losses = (
            LOSSES[name][0],
            y,
            LOSSES[name][1](cp.multiply(SIGNS, X @ w + b)),
        )
    regularizer = l1_ratio * cp.norm1(w) + (1 - l1_ratio) * cp.sum_squares(w) / 2
    optimum = solve_reference(0.15 * regularizer + cp.sum(losses) / 70)
    penalty = svm.L1() if l1_ratio == 1 else svm.ElasticNet(l1_ratio)
    solution = getattr(svm, name)(X, targets, lam=0.15, penalty=penalty, **parameters).solve()
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    assert np.array_equal(solution.w == 0, abs(w.value) < 1e-6)
    assert solution.w.any() and not solution.w.all()


@pytest.mark.parametrize("cost", [None, COST], ids=["unit", "cost"])
@pytest.mark.parametrize(
    ("kernel", "intercept", "penalty"),
    [
        (None, "free", None),
        (None, "none", None),
        (None, "free", svm.L1()),
        (compute_laplacian_kernel, "free", None),
        (compute_laplacian_kernel, "none", None),
    ],
)
@pytest.mark.parametrize("problem_class", [svm.CrammerSinger, svm.WestonWatkins])
def test_multiclass_matches_cvxpy_reference(problem_class, kernel, intercept, penalty, cost):
    features, test_features = compute_kernel_features(X3, X3_TEST, kernel)
    W, (b, intercept_penalty) = (
        cp.Variable((3, features.shape[1])),
        build_intercept_terms(cp.Variable(3), intercept),
    )
    scores = features @ W.T + np.ones((45, 1)) @ b[None]
    true_class_scores = cp.multiply(np.eye(3)[y3], scores) @ np.ones((3, 3))
    hinges = cp.pos((1 - np.eye(3) if cost is None else cost)[y3] + scores - true_class_scores)
    loss = cp.sum(cp.max(hinges, axis=1) if problem_class is svm.CrammerSinger else hinges)
    optimum = solve_reference(
        (cp.sum(cp.abs(W)) if penalty else cp.sum_squares(W) / 2) + intercept_penalty + 0.7 * loss
    )
    options = {"cost": cost, "kernel": kernel, "intercept": intercept, "penalty": penalty}
    solution = problem_class(X3, y3, 0.7, **options).solve()
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    if penalty is None:  # W is unique only under the L2 penalty
        assert_close(
            solution.decision_function(X3_TEST) - solution.b, test_features @ W.value.T, 1e-4
        )


def test_triplet_metric_matches_cvxpy_reference():
    rng = np.random.default_rng(0)
    triplets = np.array(
        [
            [i, rng.choice(np.flatnonzero(y == y[i])), rng.choice(np.flatnonzero(y != y[i]))]
            for i in range(70)
        ]
    )
    anchor, positive, negative = X[triplets.T]
    w = cp.Variable(5, nonneg=True)
    hinges = cp.pos(1 + (anchor - positive) ** 2 @ w - (anchor - negative) ** 2 @ w)
    optimum = solve_reference(cp.sum_squares(w) / 2 + 0.5 * cp.sum(hinges))
    solution = svm.TripletMetric(X, triplets, 0.5).solve()
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    assert np.array_equal(solution.w == 0, w.value < 1e-7)
    embedded = solution.transform(X_TEST)
    assert_close(((embedded[0] - embedded) ** 2).sum(axis=1), (X_TEST[0] - X_TEST) ** 2 @ w.value)


def test_feasible_nu_range_matches_libsvm():
    labels = np.arange(70) < 14
    with pytest.raises(ValueError, match="infeasible"):
        sk.NuSVC(nu=0.41).fit(X, labels)
    with pytest.raises(svm.InputError, match=r"infeasible.*\(0, 0\.4\]"):
        svm.NuMargin(X, labels, 0.41)
    solution = svm.NuMargin(X, labels, 0.39, kernel=svm.RBF(1.0)).solve()
    reference = sk.NuSVC(nu=0.39, gamma=1.0, tol=1e-10).fit(X, labels)
    assert_close(
        solution.decision_function(X_TEST) / solution.rho, reference.decision_function(X_TEST), 1e-5
    )


@pytest.mark.parametrize("nu", [0, -0.1, 1.01, np.nan])
def test_nu_outside_unit_interval_is_rejected(nu):
    for construct_problem in (
        lambda: svm.OneClass(X, nu),
        lambda: svm.NuRegression(X, TARGETS, nu=nu),
    ):
        with pytest.raises(svm.InputError, match=r"\(0, 1\]"):
            construct_problem()


@pytest.mark.parametrize("precomputed", [True, False])
def test_custom_kernel_must_be_symmetric_psd_up_to_rounding(precomputed):
    def build_kernel_problem(kernel):
        if precomputed:
            return svm.SoftMargin(kernel(X, X), y, kernel=svm.Precomputed())
        return svm.SoftMargin(X, y, kernel=kernel)

    def compute_sigmoid_kernel(A, B):
        return np.tanh(A @ B.T)

    def compute_float32_kernel(A, B):
        return (A @ B.T).astype(np.float32)

    with pytest.raises(svm.InputError, match="not symmetric"):
        build_kernel_problem(lambda A, B: A @ B.T + A[:, :1])
    with pytest.raises(
        svm.InputError, match=f"{np.linalg.eigvalsh(compute_sigmoid_kernel(X, X))[0]:.6g}"
    ):
        build_kernel_problem(compute_sigmoid_kernel)

    min_eigenvalue = np.linalg.eigvalsh(compute_float32_kernel(X, X).astype(float))[0]
    solution = build_kernel_problem(compute_float32_kernel).solve()
    assert min_eigenvalue < 0 and solution.certificate.certified
    assert solution.certificate.indefiniteness == pytest.approx(-min_eigenvalue, rel=1e-4)
    assert solution.objective == pytest.approx(svm.SoftMargin(X, y).solve().objective, rel=1e-5)
