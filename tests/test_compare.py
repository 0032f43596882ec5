import json
from dataclasses import replace

import numpy as np
import pytest
from grids import make_1d_data
from sklearn.metrics.pairwise import rbf_kernel
from support import fail_backends, load_cancer, load_iris, load_libsvm, make_blobs

import cvxsvm as svm
from cvxsvm.analysis import comparison
from cvxsvm.solvers import cvxpy_backend, cvxpy_call

X, y = make_blobs(30, 3, distance=2)
X3, y3 = make_blobs(24, 2, classes=3, distance=2)
SOFT_MARGIN = svm.SoftMargin(X, y)
ITERATION_LIMITED_SUBGRADIENT = svm.Subgradient(max_iter=20)


@pytest.fixture(scope="module")
def result():
    return svm.compare(SOFT_MARGIN)


def get_statuses(result):
    return [run.status for run in result.runs]


def test_compare_all_five_runs_agree_on_heart_scale():
    result = svm.compare(svm.SoftMargin(*load_libsvm("heart_scale")))
    assert result.agree and result.verdict == "All five runs agree: the optimum is 92.4733746."
    assert [run.support for run in result.runs[:4]] == [101] * 4


def test_compare_runs_match_exact_optimum(result):
    expected = svm.exact(SOFT_MARGIN)
    for run, tol in zip(result.runs, [1e-8] * 4 + [1e-3], strict=True):
        distance = np.linalg.norm(run.solution.w - np.array(expected.w, float))
        assert run.objective == pytest.approx(float(expected.objective), rel=tol)
        assert run.distance == pytest.approx(distance, abs=1e-9)
        assert run.certified and run.gap <= tol


def test_compare_raw_gap_matches_unpolished_solve(result):
    for run in result.runs[2:4]:
        reference = SOFT_MARGIN.solve(
            run.solver, form=run.form, tol=1e-2, screen=False, polish=False
        )
        assert run.raw_gap == pytest.approx(reference.certificate.relative_gap, rel=1e-6, abs=0)
        assert run.gap < run.raw_gap / 10


def test_compare_runs_solve_full_problem_without_other_solvers():
    result = svm.compare(svm.SoftMargin(*make_blobs(1200, 2), C=0.01))
    for run in result.runs:
        steps = run.solution.steps
        assert {step.name for step in steps} <= {run.solver, "polish", "certify"}
        assert {step.rows for step in steps} == {1200}
        assert {step.form for step in steps} <= {run.form, ""}


@pytest.mark.parametrize(
    "problem",
    [
        svm.SquaredHinge(X + 100, y, lam=0.1),
        svm.SmoothedHinge(X, y, intercept="penalized"),
        svm.SoftMargin(X, y, penalty=svm.ElasticNet(), sample_weight=np.arange(30) % 3),
        svm.CrammerSinger(X3, y3, kernel=svm.RBF()),
        svm.WestonWatkins(X3, y3, intercept="none"),
        svm.Regression(X, X[:, 0] ** 2),
        svm.Regression(X, np.ones(30)),
        svm.NuMargin(X, y, nu=0.8),
        svm.NuRegression(X, X[:, 0] ** 2),
        svm.OneClass(X, kernel=svm.RBF()),
        svm.TripletMetric(X, np.arange(30).reshape(10, 3), C=0.1),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("error")
def test_compare_agrees_for_every_problem_type(problem):
    result = svm.compare(problem)
    assert result.agree and result.verdict.startswith("All five")
    assert max(run.distance for run in result.runs[:4]) < 1e-5


def test_compare_measures_kernel_distance_in_feature_space():
    result = svm.compare(svm.SoftMargin(X, y, kernel=svm.RBF(0.5)))
    delta = result.runs[4].solution.dual_coef - result.optimum.dual_coef
    assert result.runs[4].distance == pytest.approx(
        np.sqrt(delta @ rbf_kernel(X, gamma=0.5) @ delta)
    )


def test_compare_agrees_when_a_solver_declines():
    logistic, hard = svm.compare(svm.Logistic(X, y)), svm.compare(svm.HardMargin(*load_iris(0, 1)))
    assert logistic.agree and get_statuses(logistic)[:2] == ["declined"] * 2
    assert hard.agree and get_statuses(hard) == ["optimal"] * 4 + ["declined"]
    assert "exponential cone" in " ".join(str(logistic).split()) and "Four runs" in hard.verdict


def test_compare_raises_for_infeasible_hard_margin():
    with pytest.raises(svm.NotSeparableError):
        svm.compare(svm.HardMargin(*load_iris(1, 2)))


def test_compare_agrees_when_intercept_is_not_unique():
    result = svm.compare(svm.SoftMargin(*make_1d_data([-1, 1], "-+"), C=0.1))
    assert result.agree and "Every b from -0.8 to 0.8" in result.verdict


def patch_interior_point_solutions(monkeypatch, **changes):
    """Apply ``changes``, one function per attribute, to the interior-point runs' solutions."""
    measure_solver = comparison.measure_solver

    def run_and_modify(*arguments):
        run = measure_solver(*arguments)
        if run.solver != cvxpy_call.list_interior_point_solvers()[0]:
            return run
        values = {name: change(getattr(run.solution, name)) for name, change in changes.items()}
        return replace(run, solution=replace(run.solution, **values))

    monkeypatch.setattr(comparison, "measure_solver", run_and_modify)


def test_compare_agrees_when_multipliers_are_not_unique(monkeypatch):
    patch_interior_point_solutions(monkeypatch, alpha=lambda _: np.array([0.5, 0, 0.5, 0]))
    result = svm.compare(svm.SoftMargin([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 0, 1, 1], C=10))
    assert result.agree and "differ in α, which need not be unique" in result.verdict


def test_compare_agrees_when_l1_weights_are_not_unique(monkeypatch):
    patch_interior_point_solutions(monkeypatch, w=lambda _: np.array([1.0, 0.0]))
    collinear = [[0, 0], [1, 1], [3, 3], [4, 4]]
    result = svm.compare(svm.SoftMargin(collinear, [0, 0, 1, 1], penalty=svm.L1()))
    assert result.agree and "differ in w" in result.verdict


def test_compare_disagrees_on_invalid_certificate(monkeypatch):
    patch_interior_point_solutions(
        monkeypatch, certificate=lambda c: replace(c, primal=c.primal + 1e-6, dual=c.dual + 1e-6)
    )
    result = svm.compare(SOFT_MARGIN)
    assert not result.agree and "DISAGREE" in result.verdict


def test_compare_names_uncertified_run():
    result = svm.compare(svm.SoftMargin(*load_cancer()), subgradient=ITERATION_LIMITED_SUBGRADIENT)
    assert not result.agree and get_statuses(result)[4] == "step limit"
    assert result.verdict.startswith("Four runs agree") and "subgradient" in result.verdict
    assert max(map(len, str(result).splitlines())) <= 100


def test_compare_reports_backend_failure_as_status(monkeypatch):
    fail_backends(monkeypatch, "osqp")
    result = svm.compare(SOFT_MARGIN)
    assert get_statuses(result)[:3] == ["solver_error", "solver_error", "optimal"]
    assert not result.agree and result.verdict.startswith("Three runs")
    assert result.runs[0].objective is None


def test_compare_reports_time_limit_as_status():
    result = svm.compare(svm.SoftMargin(*load_cancer()), time_limit=1e-6)
    assert get_statuses(result) == ["time limit"] * 5 and not result.agree
    json.dumps(result.to_dict(), allow_nan=False)


def test_compare_skips_backends_that_would_exceed_time_limit():
    result = svm.compare(svm.SoftMargin(*make_blobs(500, 2), kernel=svm.RBF()), time_limit=1)
    assert (
        get_statuses(result)[:4] == ["too large"] * 4 and "Raise time_limit" in result.runs[0].note
    )
    assert not result.agree


def test_compare_propagates_keyboard_interrupt(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cvxpy_backend, "DualProgram", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        svm.compare(SOFT_MARGIN)


def test_compare_uses_clarabel_when_ecos_is_missing(monkeypatch):
    monkeypatch.setattr(cvxpy_call, "is_installed", lambda name: name != "ecos")
    result = svm.compare(SOFT_MARGIN)
    assert result.agree and [run.solver for run in result.runs[2:4]] == ["clarabel"] * 2


def test_comparison_to_frame_matches_to_dict(result):
    runs = json.loads(json.dumps(result.to_dict(), allow_nan=False))["runs"]
    assert runs == result.to_frame().to_dict("records")
    assert [run["objective"] for run in runs] == [run.objective for run in result.runs]


def test_comparison_html_escapes_text(result):
    html = replace(result, problem="<script>", verdict="a<b")._repr_html_()
    assert "&lt;script&gt;" in html and "a&lt;b" in html and html.count("<tr>") == 6


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (X, {}, "needs a problem"),
        (SOFT_MARGIN, {"time_limit": 0}, "time_limit"),
        (SOFT_MARGIN, {"subgradient": "pegasos"}, "subgradient"),
    ],
)
def test_compare_rejects_invalid_arguments(problem, options, message):
    with pytest.raises(svm.InputError, match=message):
        svm.compare(problem, **options)
