"""The primal and dual programs of four SVMs in CVXPY, as the textbooks state them.

Each function returns a ``cvxpy.Problem`` with a free intercept. ``X`` is an (n, d) NumPy array or
SciPy sparse matrix. ``y`` is an (n,) array of labels: ±1 for two classes, and 0 to K − 1 for
Crammer-Singer. ``C`` is the penalty parameter.

The variables are in ``var_dict``, named "w", "b" and "slack" in a primal and "alpha" in a dual. A
primal's first constraint is the margin constraint, whose Lagrange multipliers are α. A dual's last
constraint is the equality whose multiplier is b.

The arguments are not validated and the result is not certified. For both, use the problem classes.
"""

import cvxpy as cp
import numpy as np


def build_hard_margin_primal(X: np.ndarray, y: np.ndarray) -> cp.Problem:
    """Minimise ½‖w‖² subject to yᵢ(w·xᵢ + b) ≥ 1."""
    w = cp.Variable(X.shape[1], name="w")
    b = cp.Variable(name="b")
    objective = cp.sum_squares(w) / 2
    constraints = [cp.multiply(y, X @ w + b) >= 1]
    return cp.Problem(cp.Minimize(objective), constraints)


def build_hard_margin_dual(X: np.ndarray, y: np.ndarray) -> cp.Problem:
    """Maximise Σ αᵢ − ½‖Σ αᵢyᵢxᵢ‖² subject to αᵢ ≥ 0 and Σ αᵢyᵢ = 0."""
    alpha = cp.Variable(len(y), name="alpha")
    w = X.T @ cp.multiply(alpha, y)
    objective = cp.sum(alpha) - cp.sum_squares(w) / 2
    constraints = [alpha >= 0, y @ alpha == 0]
    return cp.Problem(cp.Maximize(objective), constraints)


def build_soft_margin_primal(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Minimise ½‖w‖² + C Σ ξᵢ subject to yᵢ(w·xᵢ + b) ≥ 1 − ξᵢ and ξᵢ ≥ 0."""
    w = cp.Variable(X.shape[1], name="w")
    b = cp.Variable(name="b")
    slack = cp.Variable(len(y), name="slack")
    objective = cp.sum_squares(w) / 2 + C * cp.sum(slack)
    constraints = [cp.multiply(y, X @ w + b) >= 1 - slack, slack >= 0]
    return cp.Problem(cp.Minimize(objective), constraints)


def build_soft_margin_dual(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Maximise Σ αᵢ − ½‖Σ αᵢyᵢxᵢ‖² subject to 0 ≤ αᵢ ≤ C and Σ αᵢyᵢ = 0."""
    alpha = cp.Variable(len(y), name="alpha")
    w = X.T @ cp.multiply(alpha, y)
    objective = cp.sum(alpha) - cp.sum_squares(w) / 2
    constraints = [alpha >= 0, alpha <= C, y @ alpha == 0]
    return cp.Problem(cp.Maximize(objective), constraints)


def build_squared_hinge_primal(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Minimise ½‖w‖² + C Σ ξᵢ² subject to yᵢ(w·xᵢ + b) ≥ 1 − ξᵢ and ξᵢ ≥ 0."""
    w = cp.Variable(X.shape[1], name="w")
    b = cp.Variable(name="b")
    slack = cp.Variable(len(y), name="slack")
    objective = cp.sum_squares(w) / 2 + C * cp.sum_squares(slack)
    constraints = [cp.multiply(y, X @ w + b) >= 1 - slack, slack >= 0]
    return cp.Problem(cp.Minimize(objective), constraints)


def build_squared_hinge_dual(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Maximise Σ αᵢ − ½‖Σ αᵢyᵢxᵢ‖² − Σ αᵢ²/4C subject to αᵢ ≥ 0 and Σ αᵢyᵢ = 0."""
    alpha = cp.Variable(len(y), name="alpha")
    w = X.T @ cp.multiply(alpha, y)
    objective = cp.sum(alpha) - cp.sum_squares(w) / 2 - cp.sum_squares(alpha) / (4 * C)
    constraints = [alpha >= 0, y @ alpha == 0]
    return cp.Problem(cp.Maximize(objective), constraints)


def build_crammer_singer_primal(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Minimise ½ Σₖ‖wₖ‖² + C Σ ξᵢ subject to f(xᵢ, yᵢ) − f(xᵢ, k) ≥ 1 − ξᵢ for k ≠ yᵢ, and ξᵢ ≥ 0.

    The score of class k is f(x, k) = wₖ·x + bₖ. ``w`` is (K, d) and ``b`` is (K,).
    """
    one_hot = np.eye(y.max() + 1)[y]
    w = cp.Variable((one_hot.shape[1], X.shape[1]), name="w")
    b = cp.Variable(one_hot.shape[1], name="b")
    slack = cp.Variable(len(y), name="slack")
    scores = X @ w.T + b[None, :]
    i, k = np.nonzero(one_hot == 0)  # every pair of a sample and an incorrect class
    objective = cp.sum_squares(w) / 2 + C * cp.sum(slack)
    constraints = [scores[i, y[i]] - scores[i, k] >= 1 - slack[i], slack >= 0]
    return cp.Problem(cp.Minimize(objective), constraints)


def build_crammer_singer_dual(X: np.ndarray, y: np.ndarray, C: float = 1.0) -> cp.Problem:
    """Maximise Σ αᵢₖ − ½ Σₖ‖Σᵢ βᵢₖxᵢ‖² subject to αᵢₖ ≥ 0, Σₖ αᵢₖ ≤ C and Σᵢ βᵢₖ = 0.

    ``alpha`` is (n, K). For k ≠ yᵢ, βᵢₖ = −αᵢₖ. For k = yᵢ, αᵢₖ = 0 and βᵢₖ = Σⱼ αᵢⱼ.
    """
    one_hot = np.eye(y.max() + 1)[y]
    alpha = cp.Variable(one_hot.shape, name="alpha")
    alpha_sums = cp.sum(alpha, axis=1, keepdims=True)
    beta = cp.multiply(one_hot, alpha_sums) - alpha
    objective = cp.sum(alpha) - cp.sum_squares(beta.T @ X) / 2
    constraints = [alpha >= 0, alpha[one_hot == 1] == 0, alpha_sums <= C, cp.sum(beta, axis=0) == 0]
    return cp.Problem(cp.Maximize(objective), constraints)
