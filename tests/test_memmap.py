"""Memory-mapped input, and the chunked matrix operations that it shares with Dask input."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from support import make_blobs, run_python

import cvxsvm as svm
from cvxsvm.operators import chunked, sources
from cvxsvm.operators.inputs import validate_features
from cvxsvm.operators.sources import is_lazy
from cvxsvm.results.preprocessing import Preprocessing


@pytest.fixture(scope="module")
def memmap_factory(tmp_path_factory):
    def create_memmap(X, mode="r"):
        path = tmp_path_factory.mktemp("memmap") / "X.npy"
        np.save(path, X)
        return np.load(path, mmap_mode=mode)

    return create_memmap


@pytest.fixture
def small_memory_budget(monkeypatch):
    """Chunks of about 1,000 samples with five features, and a budget of 8,000 samples."""
    monkeypatch.setattr(sources, "BLOCK", 5000)
    monkeypatch.setattr(chunked, "MEMORY", 8000 * 5 * 8)
    monkeypatch.setattr(chunked, "MEMORY_PER_ROW", 0)


@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 50), st.integers(0, 99), st.booleans())
def test_chunked_operations_match_numpy(memmap_factory, n, d, chunk_size, seed, use_subset):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)).astype(rng.choice(["f4", "f8", ">f8"]), order="CF"[seed % 2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK", chunk_size)
        data, X = validate_features(memmap_factory(X)), X.astype(float)
    for _ in range(2 * use_subset):
        shift, subset_indices = rng.normal(size=d), np.unique(rng.integers(len(X), size=len(X)))
        data, X = (
            data.subtract_shift(shift).select_lazily(subset_indices),
            (X - shift)[subset_indices],
        )
    indices = rng.integers(len(X), size=rng.integers(12))  # unsorted, repeated, or none
    W, coef = rng.normal(size=(3, d)), rng.normal(size=(3, len(X))) * (rng.random(len(X)) < 0.5)
    extra_columns = rng.normal(size=(len(indices), 2))
    Z = np.hstack([*(c[indices, None] * X[indices] for c in coef), extra_columns])
    selected, combined = data.select_and_rmatvec(indices, coef)
    for actual, expected in [
        (data.matvec(W), W @ X.T),
        (data.matvec(W[0]), X @ W[0]),
        (data.abs_matvec(W[0]), abs(X) @ W[0]),
        (data.rmatvec(coef[0]), coef[0] @ X),
        (combined, coef @ X),
        (selected.X, X[indices]),
        (data.select_samples(indices).X, X[indices]),
        (data.compute_gram(indices), X[indices] @ X[indices].T),
        (
            np.tril(data.compute_covariance(indices, coef[:, indices], extra_columns)),
            np.tril(Z.T @ Z),
        ),
        (data.column_bounds, (X.min(axis=0), X.max(axis=0))),
        (data.mean_squared_norm, (X**2).sum() / len(X)),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11, strict=True)


SAMPLE_COUNT = 30_000
X, y = make_blobs(SAMPLE_COUNT, 5)
X3, y3 = make_blobs(SAMPLE_COUNT, 5, classes=3)
TARGETS = X @ np.arange(5) + np.random.default_rng(1).normal(size=SAMPLE_COUNT)
X_SEPARABLE = X + 0.2 * np.sign(X[:, :1])

# Each entry: a constructor, its X, and the maximum number of passes to construct and solve.
PROBLEMS = {
    "soft": (lambda X: svm.SoftMargin(X, y), X, 12),
    "float32": (lambda X: svm.SoftMargin(X, y), X.astype("f4"), 12),
    "int8": (lambda X: svm.SoftMargin(X, y), (20 * X).clip(-99, 99).astype("i1"), 15),
    "offset": (lambda X: svm.SoftMargin(X, y), X + 1e6, 15),
    "weights": (lambda X: svm.SoftMargin(X, y, sample_weight=np.arange(SAMPLE_COUNT) % 3), X, 15),
    "squared": (lambda X: svm.SquaredHinge(X, y), X, 25),
    "logistic": (lambda X: svm.Logistic(X, y), X, 25),
    "hard": (lambda X: svm.HardMargin(X, X_SEPARABLE[:, 0] > 0), X_SEPARABLE, 15),
    "regression": (lambda X: svm.Regression(X, TARGETS), X, 15),
    "multiclass": (lambda X: svm.CrammerSinger(X, y3), X3, 25),
    "l1": (lambda X: svm.SoftMargin(X, y, penalty=svm.L1()), X, 40),
    "nu": (lambda X: svm.NuMargin(X, y, nu=0.8), X, 40),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_memmap_solution_matches_in_memory_within_pass_limit(
    name, memmap_factory, small_memory_budget, monkeypatch
):
    construct_problem, features, max_passes = PROBLEMS[name]
    chunk_sizes, compute_checksum = [], chunked._compute_fingerprint
    monkeypatch.setattr(
        chunked,
        "_compute_fingerprint",
        lambda chunk: chunk_sizes.append(len(chunk)) or compute_checksum(chunk),
    )
    memmap = memmap_factory(features)
    actual, expected = construct_problem(memmap).solve(), construct_problem(features).solve()
    assert 2 <= sum(chunk_sizes) / SAMPLE_COUNT <= max_passes
    assert actual.objective == pytest.approx(expected.objective, rel=1e-8)
    np.testing.assert_allclose(actual.margins, expected.margins, atol=1e-3)
    np.testing.assert_allclose(
        actual.decision_function(memmap), actual.decision_function(features), 0, 1e-8
    )


def test_memmap_solution_matches_libsvm(memmap_factory):
    solution = svm.SoftMargin(memmap_factory(X[:300]), y[:300]).solve()
    reference = SVC(kernel="linear", tol=1e-9).fit(X[:300], y[:300])
    np.testing.assert_allclose(solution.w, reference.coef_[0], atol=1e-5)


def test_inseparable_memmap_has_infeasibility_certificate(memmap_factory, small_memory_budget):
    with pytest.raises(svm.NotSeparableError) as exc_info:
        svm.HardMargin(memmap_factory(X), y).solve()
    multipliers = exc_info.value.witness
    assert multipliers[y == 1].sum() == pytest.approx(1)
    np.testing.assert_allclose((multipliers * (2 * y - 1)) @ X, 0, atol=1e-12)


def test_float32_memmap_is_not_copied_in_full(memmap_factory, monkeypatch):
    features, labels = make_blobs(100_000, 100, distance=2)
    memmap = memmap_factory(features.astype("f4"))
    monkeypatch.setattr(sources, "BLOCK", 20_000)
    monkeypatch.setattr(chunked, "MEMORY", 12_000_000)
    svm.SoftMargin(X[:200], y[:200]).solve()  # trigger lazy imports before tracing
    tracemalloc.start()
    try:
        svm.SoftMargin(memmap, labels, C=0.01).solve().predict(memmap)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < memmap.nbytes


@pytest.mark.parametrize("has_column_names", [False, True])
@pytest.mark.parametrize("storage", ["memmap", "dask"])
def test_preprocessing_is_applied_per_chunk(
    memmap_factory, small_memory_budget, monkeypatch, has_column_names, storage
):
    table = pd.DataFrame(X[:200], columns=list("abcde")) if has_column_names else X[:200]
    preprocessing = Preprocessing.fit(table, standardize=True)
    model = replace(
        svm.SoftMargin(preprocessing(table), y[:200]).solve(), preprocessing=preprocessing
    )
    expected = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0) @ model.w + model.b
    chunk_sizes, standardize = [], Preprocessing._standardize_features
    monkeypatch.setattr(
        Preprocessing,
        "_standardize_features",
        lambda s, chunk: chunk_sizes.append(len(chunk)) or standardize(s, chunk),
    )
    X_lazy = memmap_factory(X)
    if storage == "dask":
        X_lazy = pytest.importorskip("dask.array").from_array(X, ((0, *[1000] * 30), 5))
    np.testing.assert_allclose(model.decision_function(X_lazy), expected, atol=1e-12)
    assert max(chunk_sizes) < 1100


def test_audit_rejects_pipeline_on_memmap(memmap_factory):
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(X[:200], y[:200])
    with pytest.raises(svm.InputError, match="all of X into memory"):
        svm.audit(model, memmap_factory(X[:200]), y[:200])


def test_solve_does_not_modify_memmap(memmap_factory):
    features = X[:500] + 1e6
    memmap = memmap_factory(features, "r+")
    problem = svm.SoftMargin(memmap, y[:500])
    problem.solve()
    np.testing.assert_array_equal(memmap, features)
    assert np.shares_memory(problem.X, memmap)


def test_memmap_modified_after_construction_is_rejected(memmap_factory):
    memmap = memmap_factory(X[:500], "r+")
    problem = svm.SoftMargin(memmap, y[:500])
    memmap *= 2
    with pytest.raises(svm.InputError, match="changed between two passes"):
        problem.solve()


def test_loading_more_samples_than_memory_budget_is_rejected(memmap_factory, small_memory_budget):
    problem = svm.SoftMargin(memmap_factory(X), y)
    for load_all_samples in problem.primal, lambda: problem.solve(screen=False):
        with pytest.raises(svm.TooLargeError):
            load_all_samples()
    with pytest.raises(svm.TooLargeError, match="memory map is 8,000"):
        problem.standard_form.select_samples(np.arange(8001))


def test_invalid_memmap_error_names_cause(memmap_factory, small_memory_budget):
    features = X.copy()
    features[12_345, 3] = np.nan
    for invalid_features, message in [
        (features, "NaN, first at row 12345, column 3"),
        (X[:, 0], "must be 2-D"),
        (X[:9] * 1j, "complex"),
    ]:
        with pytest.raises(svm.InputError, match=message):
            svm.SoftMargin(memmap_factory(invalid_features), y)


def test_is_lazy_distinguishes_memmap_views_from_copies(memmap_factory):
    memmap = memmap_factory(X[:50])
    assert is_lazy(memmap) and is_lazy(memmap[::2, 1:])
    assert not any(map(is_lazy, [X, memmap.copy(), memmap.astype("f4"), memmap[[1, 2]]]))


def test_memmap_solve_does_not_import_dask(memmap_factory):
    output = run_python(f"""
import sys
import numpy as np
import cvxsvm as svm

X = np.load({str(memmap_factory(X[:50]).filename)!r}, mmap_mode="r")
print(svm.SoftMargin(X, X[:, 0] > 0).solve().certificate.certified, "dask" in sys.modules)
""")
    assert output.split() == ["True", "False"]
