"""Each function's CVXPY declarations, values, conjugates and proximal operators must agree."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from cvxsvm.functions.base import ScaledFunction
from cvxsvm.functions.constraints import ConstraintIndicator
from cvxsvm.functions.losses import (
    HardMarginLoss,
    HingeLoss,
    HuberHingeLoss,
    LogisticLoss,
    SquaredHingeLoss,
)
from cvxsvm.functions.max_hinge import MaxHingeLoss
from cvxsvm.functions.penalties import (
    L1,
    ElasticNet,
    NonnegativeSquaredNorm,
    SquaredNorm,
    ZeroPenalty,
)

C = np.array([0.5, 1.0, 2.0, 3.0])
SCALES = np.array([0.5, 2.0, 1.0, 4.0])
# Each function, with the shape of its argument.
PROXIMAL_FUNCTIONS = {
    "hard margin": (HardMarginLoss(C), (4,)),
    "hinge": (HingeLoss(C), (4,)),
    "two-sided hinge": (HingeLoss(C), (2, 4)),
    "squared hinge": (SquaredHingeLoss(C), (2, 4)),
    "huber hinge": (HuberHingeLoss(C, 0.7), (4,)),
    "max hinge": (MaxHingeLoss(C), (3, 4)),
    "constraints": (ConstraintIndicator(np.array([True, False, False, True])), (4,)),
}
PENALTIES = [ZeroPenalty(), SquaredNorm(), NonnegativeSquaredNorm(), L1(), ElasticNet(0.3)]
FUNCTIONS = (
    PROXIMAL_FUNCTIONS
    | {"logistic": (LogisticLoss(C), (4,))}
    | {type(penalty).__name__: (penalty, (4,)) for penalty in PENALTIES}
    | {f"scaled {type(p).__name__}": (p.apply_scaling(SCALES, 0.4), (4,)) for p in PENALTIES}
    | {"wrapped L1": (ScaledFunction(L1(), SCALES, 0.4), (4,))}
    | {"wrapped huber": (HuberHingeLoss(C, 0.7).apply_scaling(3.0, 0.4), (4,))}
)
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
seeds = st.integers(0, 10**6)


def solve_prox(build_declaration, center):
    """Return the minimizer of f + ½‖· − center‖², f there, and the multipliers, all by CVXPY."""
    x = cp.Variable(center.shape)
    value, constraints = build_declaration(x)
    problem = cp.Problem(cp.Minimize(value + cp.sum_squares(x - center) / 2), constraints)
    optimum = problem.solve(**TIGHT)
    multipliers = [constraint.dual_value for constraint in constraints]
    return x.value, optimum - np.sum((x.value - center) ** 2) / 2, multipliers


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("seed", range(3))
def test_declarations_are_conjugate_and_match_numpy_values(name, seed):
    function, shape = FUNCTIONS[name]
    center = 2 * np.random.default_rng(seed).normal(size=shape)
    z, value, _ = solve_prox(function.build_primal, center)
    y, conjugate, _ = solve_prox(function.build_conjugate, center)
    assert z + y == approx(center, abs=1e-4)  # Moreau's decomposition
    assert value + conjugate == approx(np.vdot(y, z), abs=1e-4)  # Fenchel-Young with equality
    z = np.where(abs(z) < 1e-6, 0.0, z)  # a solver's point may lie just outside the domain
    assert np.sum(function.compute_value(z)) == approx(value, abs=1e-5)
    assert np.sum(function.compute_conjugate(function.project_dual(y))) == approx(
        conjugate, abs=1e-5
    )


@pytest.mark.parametrize("name", [*PROXIMAL_FUNCTIONS, "logistic", "wrapped huber"])
def test_multipliers_of_primal_declaration_give_subgradient(name):
    function, shape = FUNCTIONS[name]
    center = np.random.default_rng(0).normal(size=shape)
    z, _, multipliers = solve_prox(function.build_primal, center)
    assert function.recover_dual(multipliers) == approx(center - z, abs=1e-4)


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if hasattr(FUNCTIONS[name][0], "recover_argument")]
)
def test_multipliers_of_conjugate_declaration_give_argument(name):
    function, shape = FUNCTIONS[name]
    center = 2 * np.random.default_rng(0).normal(size=shape)
    y, _, multipliers = solve_prox(function.build_conjugate, center)
    assert function.recover_argument(y, multipliers) == approx(center - y, abs=1e-4)


@pytest.mark.parametrize("name", PROXIMAL_FUNCTIONS)
@pytest.mark.parametrize("sigma", [0.1, 5.0])
def test_conjugate_prox_matches_cvxpy(name, sigma):
    function, shape = PROXIMAL_FUNCTIONS[name]
    alpha, residual = np.random.default_rng(1).normal(size=(2, *shape))

    def build_scaled(y):
        value, constraints = function.build_conjugate(y)
        return sigma * value, constraints

    expected = solve_prox(build_scaled, alpha + sigma * residual)[0]
    assert function.compute_conjugate_prox(alpha, residual, sigma) == approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", [*PROXIMAL_FUNCTIONS, "logistic"])
@given(seed=seeds)
def test_prox_jacobian_matches_finite_differences(name, seed):
    function, shape = FUNCTIONS[name]
    alpha, residual, direction = np.random.default_rng(seed).normal(size=(3, *shape))
    low, middle, high = (
        function.compute_conjugate_prox(alpha, residual + step * direction, 0.8)
        for step in (-1e-7, 0, 1e-7)
    )
    jacobian = function.compute_prox_jacobian(middle, 0.8)
    product = jacobian.scatter_components(
        jacobian.weights * jacobian.gather_components(direction), 4
    )
    assert product == approx((high - low) / 2e-7, abs=1e-6)


@pytest.mark.parametrize("name", ["hinge", "squared hinge", "huber hinge", "max hinge", "logistic"])
@given(seed=seeds)
def test_fenchel_young_gap_is_nonnegative_and_zero_at_subgradient(name, seed):
    loss, shape = FUNCTIONS[name]
    residual, alpha = 2 * np.random.default_rng(seed).normal(size=(2, *shape))
    subgradient = loss.compute_subgradient(residual)
    assert loss.is_dual_feasible(subgradient) and not loss.is_dual_feasible(subgradient - 100)
    assert loss.compute_gaps(subgradient, residual) == approx(0, abs=1e-12)
    assert loss.compute_gaps(loss.project_dual(alpha), residual).min() >= -1e-12


@pytest.mark.parametrize(
    "name", ["hinge", "squared hinge", "huber hinge", "logistic", "ElasticNet"]
)
@given(seed=seeds, argument_scale=st.sampled_from([1.0, 0.25, 3.0]))
def test_rescaled_function_has_scaled_value(name, seed, argument_scale):
    function, shape = FUNCTIONS[name]
    z = np.random.default_rng(seed).normal(size=shape)
    expected = 0.4 * function.compute_value(argument_scale * z)
    assert function.apply_scaling(argument_scale, 0.4).compute_value(z) == approx(
        expected, rel=1e-12
    )
