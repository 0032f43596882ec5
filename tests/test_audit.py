"""Tests of audit. A converged model passes only if its objective was imported correctly."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from support import ROOT, load_cancer, load_iris, make_blobs, standardize_columns

import cvxsvm as svm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODEL_DIRECTORY = ROOT / "tests" / "fixtures" / "models"
GENERATOR = runpy.run_path(str(MODEL_DIRECTORY / "make.py"))
MODELS = {
    f"{program}_{name}": case
    for program in ("libsvm", "liblinear")
    for name, case in GENERATOR[program.upper()].items()
}

X, MULTICLASS_Y = make_blobs(60, 4, classes=3, seed=3, distance=2)
X = X + 0.5
BINARY_Y = np.where(MULTICLASS_Y == 0, "yes", "no")
TARGETS = X[:, 0] - X[:, 1] + np.random.default_rng(0).normal(size=60)
WEIGHTS = np.random.default_rng(1).integers(0, 4, 60) / 2
TIGHT_TOL = {"tol": 1e-10}
TO_CONVERGENCE = {"tol": 1e-10, "max_iter": 10**6, "random_state": 0}

CONVERGED = [
    (SVC(kernel="linear", C=0.3, class_weight="balanced", **TIGHT_TOL), BINARY_Y),
    (SVC(class_weight={0: 2, 1: 0.5}, **TIGHT_TOL), MULTICLASS_Y),
    (SVC(kernel="poly", degree=2, coef0=1, gamma="auto", C=0.2, **TIGHT_TOL), MULTICLASS_Y),
    (NuSVC(nu=0.5, class_weight={0: 2}, **TIGHT_TOL), MULTICLASS_Y),
    (NuSVC(nu=0.4, **TIGHT_TOL), BINARY_Y),
    (SVR(epsilon=0.3, **TIGHT_TOL), TARGETS),
    (NuSVR(nu=0.3, C=2, **TIGHT_TOL), TARGETS),
    (OneClassSVM(nu=0.3, **TIGHT_TOL), None),
    (LinearSVC(class_weight="balanced", **TO_CONVERGENCE), BINARY_Y),
    (LinearSVC(class_weight={0: 3}, intercept_scaling=4, **TO_CONVERGENCE), MULTICLASS_Y),
    (LinearSVC(loss="hinge", fit_intercept=False, **TO_CONVERGENCE), BINARY_Y),
    (
        LinearSVC(penalty="l1", intercept_scaling=2, tol=1e-8, max_iter=5000, random_state=0),
        BINARY_Y,
    ),
    (LinearSVC(multi_class="crammer_singer", class_weight={0: 3}, **TO_CONVERGENCE), MULTICLASS_Y),
    (LinearSVC(multi_class="crammer_singer", intercept_scaling=2, **TO_CONVERGENCE), BINARY_Y),
    (LinearSVR(epsilon=0.2, **TO_CONVERGENCE), TARGETS),
    (LinearSVR(loss="squared_epsilon_insensitive", intercept_scaling=3, **TO_CONVERGENCE), TARGETS),
    (LogisticRegression(C=2, class_weight="balanced", **TO_CONVERGENCE), BINARY_Y),
    (LogisticRegression(solver="liblinear", intercept_scaling=2, **TO_CONVERGENCE), BINARY_Y),
    (LogisticRegression(solver="liblinear", **TO_CONVERGENCE), BINARY_Y),
    (LogisticRegression(solver="saga", l1_ratio=0.4, **TO_CONVERGENCE), BINARY_Y),
]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(("model", "y"), CONVERGED, ids=lambda case: type(case).__name__)
def test_audit_accepts_converged_estimator(model, y, weights):
    model = clone(model).fit(X, y, sample_weight=weights)
    result = svm.audit(model, X, y, weights)
    assert result.optimal and not result.findings, result
    if weights is not None:
        assert not svm.audit(model, X, y, explain=False).optimal


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({"class_weight": {0: 3}}, MULTICLASS_Y),
        ({"loss": "log_loss", "class_weight": "balanced"}, BINARY_Y),
        ({"loss": "modified_huber", "penalty": "elasticnet"}, BINARY_Y),
        ({"loss": "squared_hinge", "fit_intercept": False}, BINARY_Y),
    ],
)
def test_audit_sgd_suboptimality_decreases_with_epochs(options, y):
    def compute_suboptimality(epochs):
        model = SGDClassifier(alpha=0.05, tol=None, max_iter=epochs, random_state=0, **options)
        return svm.audit(
            model.fit(X, y, sample_weight=WEIGHTS), X, y, WEIGHTS, explain=False
        ).excess

    assert compute_suboptimality(40000) < 1e-4 < compute_suboptimality(2)


def test_audit_svc_is_two_percent_suboptimal_on_unscaled_breast_cancer():
    X, y = load_cancer()
    model = SVC(kernel="linear").fit(X, y)
    result, w = svm.audit(model, X, y), model.coef_[0]
    objective = w @ w / 2 + (1 - (2 * y - 1) * model.decision_function(X)).clip(0).sum()
    assert result.objective == pytest.approx(objective)
    assert not result.optimal and 0.015 < result.excess < 0.03
    assert result.causes == ("float32",)


def test_audit_distinguishes_float32_from_early_stopping():
    X, y = load_cancer()
    X = standardize_columns(X)
    assert svm.audit(SVC(**TIGHT_TOL).fit(X, y), X, y).optimal
    assert svm.audit(SVC(C=100, **TIGHT_TOL).fit(X, y), X, y).causes == ("float32",)
    assert svm.audit(SVC(C=100).fit(X, y), X, y).causes == ("stopped early",)


def test_audit_reports_textbook_suboptimality():
    model = LinearSVC(**TO_CONVERGENCE).fit(X, BINARY_Y)
    result, w = svm.audit(model, X, BINARY_Y), model.coef_[0]
    hinge = (1 - np.where(BINARY_Y == "yes", 1, -1) * model.decision_function(X)).clip(0).sum()
    optimum = svm.SoftMargin(X, BINARY_Y).solve().objective
    assert result.textbook_excess == pytest.approx((w @ w / 2 + hinge) / optimum - 1)
    assert "squares the loss and penalises the intercept" in result.notes[0]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["optimal"] is True


def test_audit_reports_each_class_pair_with_indices_into_X():
    model = SVC(**TIGHT_TOL).fit(X, MULTICLASS_Y)
    model.intercept_ = model.intercept_ + [0, 0, 1]
    result = svm.audit(model, X, MULTICLASS_Y)
    is_optimal = {name: verdict.optimal for name, verdict in result.verdicts.items()}
    assert is_optimal == {"0 vs 1": True, "0 vs 2": True, "1 vs 2": False}
    assert result.findings[0].startswith("1 vs 2: Only b is wrong")
    assert len(result.changed) and set(MULTICLASS_Y[[*result.changed, *result.worst_rows]]) <= {
        1,
        2,
    }


def test_audit_unwraps_pipelines_and_searches_on_data_frames():
    frame = pd.DataFrame(X * 50, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler(), "passthrough", SVC(**TIGHT_TOL))
    search = GridSearchCV(pipeline, {"svc__C": [0.3, 2]}, cv=2).fit(frame, BINARY_Y)
    assert svm.audit(search, frame, BINARY_Y).optimal
    inner = make_pipeline(StandardScaler(), GridSearchCV(SVC(**TIGHT_TOL), {"C": [2]}, cv=2))
    assert svm.audit(inner.fit(frame, BINARY_Y), frame, BINARY_Y).optimal
    assert svm.audit(SVC(**TIGHT_TOL).fit(frame, BINARY_Y), frame[list("dcba")], BINARY_Y).optimal


def test_audit_accepts_sparse_duplicated_and_permuted_samples():
    samples, y = (
        sparse.csr_array(np.vstack([X, X]).clip(0.8) - 0.8),
        np.r_[MULTICLASS_Y, MULTICLASS_Y],
    )
    assert svm.audit(SVC(**TIGHT_TOL).fit(samples, y), samples[::-1], y[::-1]).optimal
    assert svm.audit(
        LinearSVC(intercept_scaling=2, **TO_CONVERGENCE).fit(samples, y), samples, y
    ).optimal


def test_audit_accepts_callable_and_precomputed_kernels():
    def compute_kernel(A, B):
        return (A @ B.T / 4 + 1) ** 2

    K = compute_kernel(X, X)
    assert svm.audit(
        SVC(kernel=compute_kernel, C=0.2, **TIGHT_TOL).fit(X, MULTICLASS_Y), X, MULTICLASS_Y
    ).optimal
    assert svm.audit(
        SVC(kernel="precomputed", C=0.2, **TIGHT_TOL).fit(K, MULTICLASS_Y), K, MULTICLASS_Y
    ).optimal


def test_audit_accepts_cvxsvm_estimators_with_sklearn_parameters():
    for model, y in [
        (svm.SVC(class_weight="balanced"), MULTICLASS_Y),
        (svm.SVC(kernel="linear"), BINARY_Y),
        (svm.NuSVC(nu=0.7, kernel="linear"), MULTICLASS_Y),
        (svm.SVR(kernel="linear"), TARGETS),
        (svm.NuSVR(), TARGETS),
        (svm.OneClassSVM(), None),
    ]:
        assert svm.audit(model.fit(X, y, WEIGHTS), X, y, WEIGHTS).optimal
    unscaled = load_cancer()
    assert svm.audit(svm.SVC(kernel="linear", C=100).fit(*unscaled), *unscaled).optimal
    for parameters in ({"loss": "logistic"}, {"multi_class": "ovr"}):
        with pytest.raises(svm.InputError, match=next(iter(parameters))):
            svm.audit(svm.SVC(**parameters).fit(*load_iris()), *load_iris())


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SVC(kernel="sigmoid"), BINARY_Y, "kernel='sigmoid'"),
        (SGDClassifier(loss="perceptron"), BINARY_Y, "loss='perceptron'"),
        (SGDClassifier(penalty=None), BINARY_Y, "penalty=None"),
        (SGDClassifier(early_stopping=True), BINARY_Y, "early_stopping=True"),
        (LogisticRegression(C=np.inf), BINARY_Y, "C=inf"),
        (LogisticRegression(), MULTICLASS_Y, "multinomial"),
        (GridSearchCV(SVC(), {"C": [1]}, refit=False, cv=2), BINARY_Y, "refit=True"),
    ],
)
def test_audit_rejects_unsupported_parameter_by_name(model, y, message):
    with pytest.raises(svm.InputError, match=message):
        svm.audit(model.fit(X, y), X, y)


@pytest.mark.skipif(not hasattr(LogisticRegression(), "alpha"), reason="needs scikit-learn 1.10")
def test_audit_reads_logistic_regression_alpha():
    model = LogisticRegression(alpha=4, **TO_CONVERGENCE).fit(X, BINARY_Y, WEIGHTS)
    assert svm.audit(model, X, BINARY_Y, WEIGHTS).optimal
    with pytest.raises(svm.InputError, match="alpha=0"):
        svm.audit(LogisticRegression(alpha=0).fit(X, BINARY_Y), X, BINARY_Y)


def test_audit_rejects_invalid_arguments():
    model = SVC().fit(X, BINARY_Y)
    for arguments, message in [
        ((SVC(), X, BINARY_Y), "not fitted"),
        ((make_pipeline(StandardScaler(), SVC()), X, BINARY_Y), "not fitted"),
        ((LogisticRegressionCV(), X, BINARY_Y), "cannot read a LogisticRegressionCV"),
        ((None, X, BINARY_Y), "cannot read"),
        ((model, X), "y must be the training labels"),
        ((model, X * 2, BINARY_Y), "training data"),
        ((model, X, MULTICLASS_Y), "classes are"),
        ((model, X[:, :2], BINARY_Y), "2 features"),
    ]:
        with pytest.raises(svm.InputError, match=message):
            svm.audit(*arguments)
    with pytest.raises(svm.InputError, match="only for model files"):
        svm.audit(model, X, BINARY_Y, C=2)


def audit_file(name, **overrides):
    dataset, _, options = MODELS[name]
    return svm.audit(
        MODEL_DIRECTORY / f"{name}.model",
        *GENERATOR["load_dataset"](dataset),
        **options | overrides,
    )


@pytest.mark.parametrize(
    "name", sorted(MODELS.keys() - {"libsvm_sigmoid", "liblinear_free_intercept"})
)
def test_audit_accepts_model_file_only_with_its_training_options(name):
    assert audit_file(name).optimal, audit_file(name)
    parameter, value = next(iter(MODELS[name][2].items()))
    assert not audit_file(name, explain=False, **{parameter: value / 2}).optimal


def test_audit_diagnoses_unrecorded_training_options():
    assert audit_file("libsvm_linear", C=1).fitted_C == pytest.approx(0.5)
    assert audit_file("liblinear_free_intercept").causes == ("free intercept",)


def test_audit_rejects_invalid_model_files(tmp_path):
    with pytest.raises(svm.InputError, match="sigmoid"):
        audit_file("libsvm_sigmoid")
    with pytest.raises(svm.InputError, match="does not record C .* Pass C="):
        audit_file("libsvm_linear", C=None)
    with pytest.raises(svm.InputError, match="has no nu"):
        audit_file("libsvm_linear", nu=0.5)
    path, data = tmp_path / "model", GENERATOR["load_dataset"]("binary")
    with pytest.raises(svm.InputError, match="No such file"):
        svm.audit(path, *data, C=1)
    valid_files = [
        (MODEL_DIRECTORY / f"{name}.model").read_bytes()
        for name in ("libsvm_linear", "liblinear_s0")
    ]
    for content in [b"", b"\xff\xfe", b"1 1:2\n", *(valid[:-100] for valid in valid_files)]:
        path.write_bytes(content)
        with pytest.raises(svm.InputError, match="not a valid"):
            svm.audit(path, *data, C=1)
