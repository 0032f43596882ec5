"""CVXPY backends: option handling, output, warnings, signals and thread safety."""

import re
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import cvxpy as cp
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from support import ECOS, load_cancer, load_iris, load_wine, make_blobs, run_python

import cvxsvm as svm
from cvxsvm.solvers import cvxpy_call
from cvxsvm.solvers.cvxpy_call import call_solver

ITERATION_LIMIT_OPTIONS = {
    "osqp": "max_iter",
    "ecos": "max_iters",
    "clarabel": "max_iter",
    "scs": "max_iters",
}


@pytest.mark.parametrize("name", ["osqp", ECOS, "clarabel", "scs"])
def test_backend_options_apply_to_one_call_only(name):
    problem = svm.SoftMargin(*load_iris(1, 2)).primal().problem
    limited = call_solver(name, problem, {ITERATION_LIMIT_OPTIONS[name]: 2})
    assert limited.status != "optimal" and limited.iteration_count <= 2
    assert call_solver(name, problem, {}).status == "optimal"
    assert problem.value == pytest.approx(15.7598719, rel=1e-4)


@pytest.mark.parametrize("name", ["osqp", ECOS, "clarabel", "scs", "highs"])
def test_unknown_backend_option_raises_input_error(name):
    with pytest.raises(svm.InputError, match="max_itr"):
        svm.SoftMargin(*make_blobs(20, 2)).solve(svm.Backend(name, max_itr=5))


@pytest.mark.parametrize("name", ["osqp", ECOS, "clarabel", "scs"])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_unconverged_backend_emits_no_output_or_warning(name, form, capfd):
    iteration_limited_solver = svm.Backend(name, **{ITERATION_LIMIT_OPTIONS[name]: 3})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        solution = svm.SoftMargin(*load_cancer()).solve(
            iteration_limited_solver, form=form, polish=False, strict=False
        )
    assert not solution.certificate.certified
    assert capfd.readouterr() == ("", "")


def test_osqp_is_silent_when_no_constraint_is_active(capfd):
    w = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w)), [w >= -5])
    assert call_solver("osqp", problem, {}).status == "optimal"
    assert capfd.readouterr() == ("", "")


def test_verbose_backend_prints_its_log(capfd):
    svm.SoftMargin(*make_blobs(20, 2)).solve(svm.Backend("osqp", verbose=True))
    assert "OSQP" in capfd.readouterr().out


def test_osqp_rejects_logistic_loss_and_suggests_a_working_solver():
    problem = svm.Logistic(*make_blobs(20, 2))
    with pytest.raises(svm.InputError, match="exponential cone") as exc_info:
        problem.solve("osqp")
    assert problem.solve(str(exc_info.value).split('"')[1]).certificate.certified


# The tolerances are unattainable, so the backend iterates until it is interrupted.
NONTERMINATING_SCRIPT = """
import signal, sys
import cvxsvm as svm
from sklearn.datasets import make_classification

signal.signal(signal.SIGINT, signal.default_int_handler)
problem = svm.SoftMargin(*make_classification(6000, 40, random_state=0))
backend = svm.Backend({name!r}, verbose=True, **{options})
try:
    problem.solve(backend, screen=False, polish=False, tol=1e-17, strict=False)
except KeyboardInterrupt:
    sys.exit(42)
"""
UNATTAINABLE_TOLERANCES = {
    "osqp": {"eps_abs": 1e-30, "eps_rel": 1e-30, "max_iter": 10**9, "time_limit": 10},
    # ECOS returns "optimal_inaccurate" on SIGINT once the `_inacc` tolerances are met.
    "ecos": dict.fromkeys(["abstol", "reltol", "abstol_inacc", "reltol_inacc"], 1e-30),
    "scs": {"eps": 1e-30, "max_iters": 10**9, "time_limit_secs": 10},
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["osqp", ECOS, "scs"])
def test_sigint_in_backend_raises_keyboard_interrupt(name):
    code = NONTERMINATING_SCRIPT.format(name=name, options=UNATTAINABLE_TOLERANCES[name])
    with subprocess.Popen(
        [sys.executable, "-uc", code], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            # Wait for three log lines: ECOS ignores SIGINT until it has a best iterate.
            iteration_lines = (
                line for line in process.stdout if re.match(r" *\d+[ |]+[-+]?\d\.\d+e", line)
            )
            assert len(list(islice(iteration_lines, 3))) == 3
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 42


def test_auto_uses_clarabel_when_ecos_is_missing():
    output = run_python("""
import sys
sys.modules["ecos"] = None  # makes `import ecos` fail
import cvxsvm as svm

problem = svm.SoftMargin([[0], [1], [3], [4]], [0, 0, 1, 1])
print(*(step.name for step in problem.solve().steps if step.form))
try:
    problem.solve("ecos")
except svm.InputError as error:
    print(error)
""")
    assert output.startswith("clarabel\nECOS is not installed")
    assert "pip install" in output


def test_concurrent_solves_preserve_stdout():
    problem, stdout = svm.SoftMargin(*make_blobs(60, 3)), sys.stdout
    with ThreadPoolExecutor(4) as pool:
        objectives = list(pool.map(lambda _: problem.solve().objective, range(60)))
    assert sys.stdout is stdout
    assert len(set(objectives)) == 1


@pytest.mark.parametrize("name", ["osqp", ECOS])
def test_backend_call_does_not_capture_output_or_warnings_of_other_threads(
    name, monkeypatch, capsys
):
    solve_via_data = SolvingChain.solve_via_data

    def write_output():
        print("from another thread")
        warnings.warn("from another thread", RuntimeWarning, stacklevel=1)

    def solve_beside_thread(*arguments):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write_output).result()
        return solve_via_data(*arguments)

    monkeypatch.setattr(SolvingChain, "solve_via_data", solve_beside_thread)
    with pytest.warns(RuntimeWarning, match="from another thread"):
        svm.SoftMargin(*make_blobs(20, 2)).solve(name)
    assert "from another thread" in capsys.readouterr().out


def test_unpolished_osqp_solution_has_accuracy_of_admm():
    problem = svm.SoftMargin(*load_iris(1, 2))
    assert problem.solve("osqp", polish=False, tol=1e-3).certificate.relative_gap > 1e-9
    for run in svm.compare(problem).runs[:2]:
        assert run.solver == "osqp" and run.gap < 1e-11 and run.raw_gap > 1e-9


@pytest.mark.parametrize("name", ["osqp", ECOS, "clarabel", "scs"])
def test_history_counts_backend_iterations(name):
    problem, limit = svm.SoftMargin(*load_cancer()), {ITERATION_LIMIT_OPTIONS[name]: 4}
    solution = problem.solve(svm.Backend(name, **limit), polish=False, strict=False)
    assert [entry.iteration for entry in solution.history[:2]] == [4, 8]


@pytest.mark.parametrize("solver", ["auto", "native", "osqp", "clarabel", "subgradient"])
def test_max_iter_limits_iterations_of_every_solver(solver):
    with pytest.raises(svm.NotCertifiedError, match="limit of 2 iterations") as exc_info:
        svm.SoftMargin(*load_cancer()).solve(solver, max_iter=2)
    assert exc_info.value.solution.history[-1].iteration == 2


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [2, 3, 4]])
def test_osqp_reaches_tolerance_where_adaptive_step_size_cycles(columns):
    X, y = load_wine()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    problem = svm.WestonWatkins(X[:, columns], y)
    solution = problem.solve("osqp", form="dual", screen=False, polish=False, tol=1e-5)
    assert solution.objective == pytest.approx(problem.solve().objective, rel=1e-5)


@pytest.mark.parametrize("reported_seconds", [0.0, 5e-324, float("nan"), -1.0])
def test_time_limit_tolerates_invalid_reported_solve_time(reported_seconds, monkeypatch):
    solve_problem = cvxpy_call._solve_problem
    monkeypatch.setattr(
        cvxpy_call,
        "_solve_problem",
        lambda *arguments: solve_problem(*arguments)._replace(solve_seconds=reported_seconds),
    )
    assert svm.SoftMargin(*make_blobs(20, 2)).solve(time_limit=600).certificate.certified
