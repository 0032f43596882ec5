"""Small, degenerate problems on an integer grid: ties, duplicates and conflicting labels."""

import numpy as np
from hypothesis import strategies as st

import cvxsvm as svm


def make_1d_data(x, labels):
    """Return ``X`` with the single feature ``x``, and ``y`` from ``labels`` such as "--++"."""
    return np.array(x, float)[:, None], [int(label == "+") for label in labels]


@st.composite
def generate_grid_problems(draw, problem_class=svm.SoftMargin):
    n, d = draw(st.integers(2, 14)), draw(st.integers(1, 3))

    def draw_list(values, count):
        return draw(st.lists(st.sampled_from(values), min_size=count, max_size=count))

    X = np.reshape(draw_list(range(-2, 3), n * d), (n, d))
    return problem_class(
        X,
        [0, 1, *draw_list([0, 1], n - 2)],
        C=draw(st.sampled_from([0.01, 0.1, 1, 25])),
        intercept=draw(st.sampled_from(["free", "free", "none", "penalized"])),
        kernel=draw(st.sampled_from([None, None, svm.Polynomial(2, 0.5, 1)])),
        sample_weight=[1, 1, *draw_list([1, 1, 0, 0.5, 3], n - 2)],
        class_weight=draw(st.sampled_from([None, None, "balanced", {1: 2}])),
    )
