"""Reference objectives and duality gaps in extended precision, independent of cvxsvm."""

from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.special import xlogy

LONGDOUBLE = np.longdouble


def to_longdouble(X):
    return (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(LONGDOUBLE)


def compute_reference_gap(X, y, solution, C=None, squared=False, intercept=True):
    """Return (primal − dual) / primal for a binary linear model; ``C=None`` is the hard margin."""
    X = to_longdouble(X)
    signs = np.where(np.asarray(y) == np.max(y), 1, -1).astype(LONGDOUBLE)
    w, b, alpha = (
        solution.w.astype(LONGDOUBLE),
        LONGDOUBLE(solution.b),
        solution.alpha.astype(LONGDOUBLE),
    )
    if intercept:  # center X and shift b in rational arithmetic, to avoid cancellation
        center = np.median(X, axis=0).astype(float)
        shifted_b = Fraction(solution.b) + sum(
            Fraction(a) * Fraction(c) for a, c in zip(solution.w, center, strict=True)
        )
        X, b = (
            X - center,
            LONGDOUBLE(float(shifted_b))
            + LONGDOUBLE(float(shifted_b - Fraction(float(shifted_b)))),
        )
    margins = signs * (X @ w + b)
    if C is None:
        assert margins.min() >= 1, "the solution violates a hard-margin constraint"
        primal = w @ w / 2
    else:
        primal = w @ w / 2 + C * (np.maximum(0, 1 - margins) ** (2 if squared else 1)).sum()

    assert alpha.min() >= 0
    assert C is None or squared or alpha.max() <= C
    if intercept and alpha.any():
        positive_sum, negative_sum = alpha[signs > 0].sum(), alpha[signs < 0].sum()
        alpha = (
            alpha
            * min(positive_sum, negative_sum)
            / np.where(signs > 0, positive_sum, negative_sum)
        )
    v = (alpha * signs) @ X
    dual = alpha.sum() - v @ v / 2 - (alpha @ alpha / (4 * C) if squared else 0)
    return float((primal - dual) / primal)


def assert_infeasibility_certificate(X, y, error, intercept=True):
    """Assert that ``error.witness`` defines a point in the convex hulls of both classes."""
    X, weights = to_longdouble(X), error.witness.astype(LONGDOUBLE)
    is_positive = np.asarray(y) == np.max(y)
    assert weights.min() >= 0
    if intercept:
        assert abs(weights[is_positive].sum() - 1) < 1e-12
        assert abs(weights[~is_positive].sum() - 1) < 1e-12
        X = X - X[0]
        weights = weights / np.where(
            is_positive, weights[is_positive].sum(), weights[~is_positive].sum()
        )
    hull_difference = np.where(is_positive, weights, -weights) @ X / weights.sum()
    assert (
        np.sqrt(hull_difference @ hull_difference)
        <= error.margin_bound
        <= 1e-10 * abs(X).max(initial=1e-300)
    )


def compute_reference_bounds(
    name,
    X,
    y,
    solution,
    *,
    gram=None,
    C=1.0,
    weights=1.0,
    intercept="free",
    l1_ratio=0.0,
    cost=None,
    delta=1.0,
    epsilon=0.1,
    squared=False,
    nu=0.5,
):
    """Return the primal and dual objectives of ``solution`` for the problem class ``name``.

    ``X`` must be well scaled, and ``solution`` must be feasible without repair. ``gram`` is the
    Gram matrix of a kernel model. The intermediate arrays have one row per sample and one column
    per constraint ``margin ≥ target`` of that sample.
    """
    n, b, rho = len(solution.alpha), to_longdouble(solution.b), LONGDOUBLE(solution.rho or 0.0)
    alpha, c = (
        to_longdouble(solution.alpha).reshape(n, -1),
        to_longdouble(C * weights * np.ones(n))[:, None],
    )
    X = to_longdouble(X) if gram is None else None
    f = X @ solution.w.T if gram is None else gram @ solution.dual_coef
    scores = f.reshape(n, -1) + b

    if name in ("CrammerSinger", "WestonWatkins"):
        classes, class_indices = np.unique(y, return_inverse=True)
        target = (1 - np.eye(len(classes)) if cost is None else np.asarray(cost))[class_indices]
        margins = scores[np.arange(n), class_indices, None] - scores
        coef = np.eye(len(classes))[class_indices] * alpha.sum(axis=1, keepdims=True) - alpha
        assert not alpha[np.arange(n), class_indices].any()
    elif name in ("Regression", "NuRegression"):
        target = np.outer(y, [1, -1]) - (epsilon if name == "Regression" else 0)
        margins, coef = scores * [1, -1] + rho, alpha[:, :1] - alpha[:, 1:]
    elif name == "OneClass":
        target, margins, coef, intercept = 0.0, scores, alpha, "none"
    else:
        signs = np.where(np.asarray(y) == np.unique(y)[1], 1, -1)[:, None]
        target = 0.0 if name in ("Logistic", "NuMargin") else 1.0
        margins, coef = signs * scores - rho, signs * alpha
    reported_coef = solution.dual_coef.reshape(n, -1)
    if gram is None:
        assert abs(coef - reported_coef).max() <= 1e-13 * alpha.max()

    residual, nonzero_c = target - margins, np.where(c > 0, c, 1)
    slack, bounded_alpha, upper_bound, conjugate = np.maximum(residual, 0), alpha, c, 0.0
    if name == "HardMargin":
        assert (c * slack).max() <= 0, "the solution violates a hard-margin constraint"
        loss, upper_bound = 0.0, np.where(c > 0, np.inf, 0)
    elif name == "CrammerSinger":
        loss, bounded_alpha = slack.max(axis=1, keepdims=True), alpha.sum(axis=1, keepdims=True)
    elif name == "SquaredHinge" or squared:
        loss, conjugate, upper_bound = (
            slack**2,
            alpha**2 / (4 * nonzero_c),
            np.where(c > 0, np.inf, 0),
        )
    elif name == "SmoothedHinge":
        loss = np.where(slack < delta, slack**2 / (2 * delta), slack - delta / 2)
        conjugate = delta * alpha**2 / (2 * nonzero_c)
    elif name == "Logistic":
        p = (alpha / nonzero_c).astype(float).clip(max=1)
        loss, conjugate = np.logaddexp(0, residual), c * (xlogy(p, p) + xlogy(1 - p, 1 - p))
    else:
        loss = slack
    assert alpha.min() >= 0
    assert np.all(bounded_alpha <= upper_bound * (1 + 1e-14))
    primal, dual = np.sum(c * loss), np.sum(alpha * target) - np.sum(conjugate)

    if gram is not None:
        primal += np.sum(reported_coef * f.reshape(n, -1)) / 2
        dual -= np.sum(coef * (gram @ coef.astype(float))) / 2
    else:
        w, soft_thresholded = to_longdouble(solution.w), np.maximum(abs(coef.T @ X) - l1_ratio, 0)
        primal += l1_ratio * abs(w).sum() + (1 - l1_ratio) * np.sum(w**2) / 2
        assert l1_ratio < 1 or not soft_thresholded.any()
        dual -= np.sum(soft_thresholded**2) / (2 * (1 - l1_ratio)) if l1_ratio < 1 else 0

    if intercept == "free":
        assert abs(coef.sum(axis=0)).max() <= 1e-13 * alpha.sum()
    elif intercept == "penalized":
        primal, dual = primal + np.sum(b**2) / 2, dual - np.sum(coef.sum(axis=0) ** 2) / 2
    else:
        assert name == "OneClass" or not b.any()
    if solution.rho is not None:
        assert abs(alpha.sum() / (nu * c.sum()) - 1) <= 1e-13
        primal += nu * rho * c.sum() * (1 if name == "NuRegression" else -1)
    return float(primal), float(dual)


def assert_optimal(name, X, y, solution, tol=1e-8, **parameters):
    """Assert that the reference bounds confirm the certificate and a relative gap of ``tol``."""
    primal, dual = compute_reference_bounds(name, X, y, solution, **parameters)
    assert solution.certificate.certified
    assert abs(solution.objective - primal) <= 1e-10 * abs(primal)
    assert -1e-11 <= (primal - dual) / abs(primal) <= tol
    assert solution.certificate.dual <= dual + 1e-11 * abs(primal)
