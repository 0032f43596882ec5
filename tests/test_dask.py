"""Dask arrays and data frames, on the local scheduler and on a two-process cluster."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from support import make_blobs, run_python

import cvxsvm as svm
from cvxsvm.operators import chunked

SAMPLE_COUNT = 20_000
X, y = make_blobs(SAMPLE_COUNT, 5)
FEATURE_NAMES = list("abcde")


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """The cluster as the active scheduler. Tests without this fixture use the local one."""
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


@pytest.fixture(autouse=True)
def small_memory_budget(monkeypatch):
    """A memory budget of 8,000 samples, so that loading all of ``X`` fails."""
    monkeypatch.setattr(chunked, "MEMORY", 8000 * 5 * 8)
    monkeypatch.setattr(chunked, "MEMORY_PER_ROW", 0)


def assert_optimal(solution, X, y, c=1.0):
    """Assert a zero duality gap on ``X`` and ``y``, and agreement with the in-memory solve."""
    w, alpha, signs = solution.w, solution.alpha, 2.0 * (y == solution.classes[1]) - 1
    primal = w @ w / 2 + (c * (1 - signs * (X @ w + solution.b)).clip(0)).sum()
    dual = alpha.sum() - (((alpha * signs) @ X) ** 2).sum() / 2
    assert alpha.min() >= 0 and (alpha <= c).all() and abs(alpha @ signs) < 1e-9
    assert dual == pytest.approx(primal, rel=1e-8)
    in_memory = svm.SoftMargin(X, y, sample_weight=c * np.ones(len(y))).solve()
    assert solution.objective == pytest.approx(in_memory.objective, rel=1e-8)


def make_instrumented_array(hook):
    """Return ``X`` as a Dask array of four chunks that call ``hook`` on every read."""
    return da.from_array(X, (SAMPLE_COUNT // 4, 5)).map_blocks(
        lambda chunk: (hook(), chunk)[1], meta=np.empty((0, 0))
    )


def test_workers_read_data_in_at_most_twelve_passes(client, tmp_path):
    def record_read():
        with open(tmp_path / "reads", "a") as log_file:
            print(os.getpid(), file=log_file)

    messages = []
    solution = svm.SoftMargin(make_instrumented_array(record_read), y).solve(
        progress=messages.append
    )
    assert_optimal(solution, X, y)
    reader_pids = list(map(int, (tmp_path / "reads").read_text().split()))
    assert set(reader_pids) == set(client.run(os.getpid).values())
    assert len(reader_pids) <= 12 * 4
    assert {"screen on 20,000 samples", "certify on 20,000 samples"} <= set(messages)


def test_solve_handles_sorted_labels_in_uneven_and_empty_chunks(client):
    order, chunk_sizes = np.argsort(y), (0, 1, 9999, 0, 0, 7, 9993, 0)
    X_dask = da.from_array(X[order], (chunk_sizes, (2, 3)))
    solution = svm.SoftMargin(X_dask, da.from_array(y[order], 3000)).solve()
    assert_optimal(solution, X[order], y[order])
    np.testing.assert_allclose(
        solution.decision_function(X_dask), X[order] @ solution.w + solution.b
    )


def test_solve_handles_filtered_parquet_frame(client, tmp_path):
    table = pd.DataFrame(X + [0, 0, 1e4, 0, 0], columns=FEATURE_NAMES)
    table["label"], table["weight"] = np.array(["no", "yes"])[y], np.arange(SAMPLE_COUNT) % 3
    table["row"] = np.arange(SAMPLE_COUNT)
    dd.from_pandas(table, npartitions=5).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame, table = frame[frame.row >= 5000], table[5000:]  # this empties a partition
    solution = svm.SoftMargin(frame[FEATURE_NAMES], frame.label, sample_weight=frame.weight).solve()
    assert_optimal(
        solution, table[FEATURE_NAMES].to_numpy(), table.label.to_numpy(), table.weight.values
    )
    assert solution.feature_names == tuple(FEATURE_NAMES)
    np.testing.assert_array_equal(solution.predict(frame), solution.predict(table))


def test_logistic_solution_on_cluster_is_stationary(client):
    solution = svm.Logistic(da.from_array(X, (2000, 5)), y).solve()
    residual = solution.predict_proba(X)[:, 1] - y
    np.testing.assert_allclose(solution.w, -residual @ X, atol=1e-3)  # stationarity


def test_grid_search_runs_on_cluster_through_joblib(client):
    def run_grid_search():
        grid = GridSearchCV(svm.SVC(kernel="linear"), {"C": [1e-3, 1]}, cv=2, n_jobs=-1)
        return grid.fit(X[:400], y[:400]).cv_results_["mean_test_score"]

    def count_executed_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    with joblib.parallel_config("sequential"):
        expected, initial_task_count = run_grid_search(), count_executed_tasks()
    with joblib.parallel_config("dask"):
        np.testing.assert_array_equal(run_grid_search(), expected)
    assert count_executed_tasks() > initial_task_count


def test_solve_survives_worker_termination(client, tmp_path):
    kill_flag = tmp_path / "kill_flag"

    def exit_if_flagged():
        try:
            kill_flag.unlink()
        except FileNotFoundError:
            return
        os._exit(1)

    initial_pids = set(client.run(os.getpid).values())
    problem = svm.SoftMargin(make_instrumented_array(exit_if_flagged), y)
    solution = problem.solve(
        progress=lambda message: message.startswith("certify") and kill_flag.touch()
    )
    client.wait_for_workers(2, timeout=60)
    assert initial_pids - set(client.run(os.getpid).values())
    assert_optimal(solution, X, y)


def test_solve_handles_unknown_chunk_sizes_on_local_scheduler():
    X_dask, mask = da.from_array(X.astype("f4"), (3000, 2)), X[:, 0] < 1
    dask_mask = da.from_array(mask, 3000)
    X_dask, labels = X_dask[dask_mask], da.from_array(y, 3000)[dask_mask]
    assert np.isnan(X_dask.shape[0])
    problem = svm.SoftMargin(X_dask, labels)
    assert_optimal(problem.solve(), X.astype("f4").astype(float)[mask], y[mask])
    assert problem.X.name == X_dask.name


def test_estimator_accepts_unknown_chunk_sizes():
    X_dask, labels, mask = da.from_array(X, (7000, 5)), da.from_array(y, 7000), X[:, 1] > 0
    model = svm.SVC(kernel="linear").fit(X_dask[X_dask[:, 1] > 0], labels[X_dask[:, 1] > 0])
    assert model.shape_fit_ == (mask.sum(), 5)
    assert_optimal(model.solution_, X[mask], y[mask])


def test_estimator_validates_dask_frame_columns():
    frame = dd.from_pandas(pd.DataFrame(X[:300], columns=FEATURE_NAMES), 2)
    model = svm.SVC(kernel="linear").fit(frame, y[:300])
    assert list(model.feature_names_in_) == FEATURE_NAMES
    np.testing.assert_array_equal(model.predict(frame), model.predict(frame.compute()))
    with pytest.raises(svm.InputError, match="same order"):
        model.predict(frame[FEATURE_NAMES[::-1]])
    with pytest.raises(svm.InputError, match="cross-validates"):
        model.set_params(probability=True).fit(frame, y[:300])


def test_solve_does_not_require_distributed():
    output = run_python("""
import sys
sys.modules["distributed"] = None  # makes `import distributed` fail
import dask.array as da
import cvxsvm as svm

X = da.arange(8).reshape(4, 2)
solution = svm.SoftMargin(X, X[:, 0] > 3).solve()
print(*solution.w, solution.b, solution.objective)
""")
    # The support vectors are (2, 3) and (4, 5).
    assert list(map(float, output.split())) == pytest.approx([0.5, 0.5, -3.5, 0.25])


def test_regression_accepts_dask_targets():
    targets = X @ np.arange(5) + np.random.default_rng(1).normal(size=SAMPLE_COUNT)
    solution = svm.Regression(da.from_array(X, (6000, 5)), da.from_array(targets, 7000)).solve()
    assert solution.objective == pytest.approx(
        svm.Regression(X, targets).solve().objective, rel=1e-8
    )


def test_nondeterministic_sample_order_is_rejected():
    shuffled = da.from_array(X, (5000, 5)).map_blocks(
        lambda chunk: np.random.default_rng().permutation(chunk), meta=np.empty((0, 0))
    )
    with pytest.raises(svm.InputError, match="same order each time"):
        svm.SoftMargin(shuffled, y).solve()


def test_kernel_and_declaration_reject_out_of_core_data():
    X_dask = da.from_array(X, (5000, 5))
    with pytest.raises(svm.InputError, match="kernel.*in memory"):
        svm.SoftMargin(X_dask, y, kernel=svm.RBF(1.0))
    with pytest.raises(svm.TooLargeError):
        svm.SoftMargin(X_dask, y).primal()


def test_exact_rejects_dask_array():
    with pytest.raises(svm.InputError, match="in memory"):
        svm.exact(svm.SoftMargin(da.from_array(X[:20]), y[:20]))


def make_dask_frame(**columns):
    return dd.from_pandas(pd.DataFrame(columns), npartitions=2)


@pytest.mark.parametrize(
    ("X_dask", "message"),
    [
        (make_dask_frame(a=[1, 2, 3, 4], b=list("wxyz")), r"not numeric: \['b'\]"),
        (make_dask_frame(a=pd.array([1, 2, 3, None], "Int64")), "NaN, first at row 3, column 0"),
        (make_dask_frame(a=[1, 2, 3, 4]).query("a > 9"), r"empty: its shape is \(0, 1\)"),
        (make_dask_frame(a=[1, 2, 3, 4]).a, "must be 2-D"),
        (make_dask_frame(a=[1, 2, 3]), "X has 3 rows but y has 4"),
        (da.from_array(np.array([[0], [1], [np.inf], [2]]), 2), "infinity, first at row 2"),
        (da.ones((4, 2, 2)), "must be 2-D"),
        (da.ones((4, 2)).map_blocks(sparse.csr_matrix), "sparse chunks"),
        (dask.delayed(np.ones)((4, 2)), "Dask array or data frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_dask_input_error_names_cause(X_dask, message):
    with pytest.raises(svm.InputError, match=message):
        svm.SoftMargin(X_dask, [0, 1, 0, 1])
