"""Data sets, problem constructors and markers that the tests share."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets

import cvxsvm as svm
from cvxsvm.solvers import cvxpy_call

ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = Path(os.environ.get("CVXSVM_DATA", ROOT.parent / "shared" / "data"))

# Older versions of Matplotlib call functions that pyparsing has deprecated.
fail_on_plot_warnings = pytest.mark.filterwarnings(
    "error", r"ignore:'\w+' (argument is )?deprecated(,| -) use"
)
requires_ecos = pytest.mark.skipif(not find_spec("ecos"), reason="ECOS is not installed")
ECOS = pytest.param("ecos", marks=requires_ecos)
INTERIOR_POINT = "ecos" if find_spec("ecos") else "clarabel"

BASIC_PROBLEMS = ["HardMargin", "SoftMargin", "SquaredHinge", "CrammerSinger", "WestonWatkins"]
# The problem classes that accept `penalty`.
PENALIZED_PROBLEMS = [*BASIC_PROBLEMS, "SmoothedHinge", "Logistic", "Regression"]
PROBLEMS = [*PENALIZED_PROBLEMS, "NuMargin", "NuRegression", "OneClass"]


def get_data_path(name):
    """Return the path of the public data set ``name``.

    A missing file skips the calling test, or fails it if ``CVXSVM_REQUIRE_DATA`` is set.
    """
    path = DATA_DIRECTORY / name
    if not path.exists():
        abort_test = pytest.fail if "CVXSVM_REQUIRE_DATA" in os.environ else pytest.skip
        abort_test(f"{path} does not exist. Set CVXSVM_DATA to the directory that contains it.")
    return path


@cache
def load_libsvm(name):
    return datasets.load_svmlight_file(str(get_data_path(name)))


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def load_cancer():
    return datasets.load_breast_cancer(return_X_y=True)


def load_iris(*classes):
    X, y = datasets.load_iris(return_X_y=True)
    mask = np.isin(y, classes or (0, 1, 2))
    return X[mask], y[mask]


def make_blobs(n, d, classes=2, seed=0, distance=1.0):
    """Return ``n`` samples with ``d`` features from balanced, overlapping Gaussian classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    centers = rng.normal(size=(classes, d)) * distance / np.sqrt(d)
    return rng.normal(size=(n, d)) + centers[y], y


def load_wine(*classes):
    X, y = datasets.load_wine(return_X_y=True)
    mask = np.isin(y, classes or (0, 1, 2))
    return X[mask], y[mask]


def make_problem_data(name, n=40, d=3, seed=0):
    """Return well-scaled ``X`` and ``y`` for the problem class ``name``."""
    X, y = make_blobs(n, d, 3 if name in ("CrammerSinger", "WestonWatkins") else 2, seed)
    if name == "HardMargin":
        X[:, 0] = (abs(X[:, 0]) + 0.2) * (2 * y - 1)
    elif name == "NuMargin":  # separate the classes so that the optimal w is nonzero
        X[:, 0] = X[:, 0] + 3 * (2 * y - 1)
    elif name == "OneClass":
        X = X + 2
    elif name.endswith("Regression"):
        y = X.sum(axis=1) + np.random.default_rng(seed).normal(size=n) / 2 + 1
    return X, y


def build_problem(name, X, y, **parameters):
    return (
        svm.OneClass(X, **parameters)
        if name == "OneClass"
        else getattr(svm, name)(X, y, **parameters)
    )


def run_python(code):
    """Run ``code`` in a new interpreter and return its standard output."""
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def fail_backends(monkeypatch, *names):
    """Make these CVXPY solvers report an error instead of solving."""
    solve_problem = cvxpy_call._solve_problem

    def solve_or_fail(name, *arguments):
        failure = cvxpy_call.BackendResult("solver_error")
        return failure if name in names else solve_problem(name, *arguments)

    monkeypatch.setattr(cvxpy_call, "_solve_problem", solve_or_fail)
