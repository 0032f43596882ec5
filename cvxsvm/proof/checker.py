"""Check a cvxsvm proof: ``python -I checker.py proof.json`` exits 0 if it is valid, 1 if not.

With outputs f_k(x) = w_k . phi(x) + b_k, each problem minimizes (times lam, if lam is given)
    l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2 + [|b|^2 / 2] - nu rho sum c + sum c loss(slack)
subject to constraints slack >= target + rho - sum_k sign_k f_k(x_i). By weak duality, the optimum
lies between the dual objective at any feasible alpha and the primal objective at any feasible
(w, b, rho). All arithmetic is exact, or rounds away from the optimum.
"""

import hashlib
import json
import re
import sys
from collections import defaultdict, namedtuple
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from math import ceil, isqrt, lcm
from pathlib import Path
from typing import Any

Vector = dict[Any, Any]  # sparse: a missing key has the value 0
# column is the incorrect class, or the side of the regression tube; signs lists (k, sign_k).
Constraint = namedtuple("Constraint", "sample column target signs")
FORMAT, MAX_DEGREE, ZERO = "cvxsvm proof 1", 100, Fraction(0)
CONTEXT = Context(prec=42)  # divide, exp and ln are correctly rounded: relative error <= 5e-42
ERROR = Fraction(2, 10**40)
CLASSIFIER = "classes class_weight intercept kernel"
PROBLEMS = {  # name: (kind of constraints, loss, parameters); "lam" may replace "C"
    "HardMargin": ("binary", "hard", f"{CLASSIFIER} l1_ratio"),
    "SoftMargin": ("binary", "hinge", f"{CLASSIFIER} l1_ratio C"),
    "SquaredHinge": ("binary", "squared", f"{CLASSIFIER} l1_ratio C"),
    "SmoothedHinge": ("binary", "huber", f"{CLASSIFIER} l1_ratio C delta"),
    "Logistic": ("binary", "logistic", f"{CLASSIFIER} l1_ratio C"),
    "NuMargin": ("binary", "hinge", f"{CLASSIFIER} nu"),
    "CrammerSinger": ("multiclass", "hinge", f"{CLASSIFIER} l1_ratio C cost"),
    "WestonWatkins": ("multiclass", "hinge", f"{CLASSIFIER} l1_ratio C cost"),
    "Regression": ("regression", "hinge", "intercept kernel l1_ratio C epsilon squared"),
    "NuRegression": ("regression", "hinge", "intercept kernel C nu"),
    "OneClass": ("unlabeled", "hinge", "kernel nu"),
    "TripletMetric": ("unlabeled", "hinge", "C"),
}


class InvalidProofError(Exception):
    """The file is not a valid proof. The message names the failed condition."""


def assert_true(is_satisfied: object, condition: str) -> None:
    if not is_satisfied:
        raise InvalidProofError(f"failed condition: {condition}")


def parse_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert_true(len(dict(pairs)) == len(pairs), "the keys of each JSON object are distinct")
    return dict(pairs)


def parse_number(value: Any, name: str = "") -> Fraction:
    """Return a float64, an integer or "p/q" exactly. With a ``name``, it must be nonnegative."""
    is_number = type(value) in (int, float) or re.fullmatch("-?[0-9]+(/[0-9]+)?", str(value))
    assert_true(is_number, 'each number is a JSON number or a string "p/q"')
    assert_true(not name or Fraction(value) >= 0, f"{name} >= 0")
    return Fraction(value)


def parse_vectors(vectors: list[Vector]) -> list[Vector]:
    return [{key: parse_number(value) for key, value in vector.items()} for vector in vectors]


def hash_data(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def scale_to_integers(*vectors: Vector) -> tuple[list[Vector], int]:
    """Return the numerators of ``vectors`` over their common denominator, and that denominator."""
    scale = lcm(*{x.denominator for vector in vectors for x in vector.values()})
    return [{k: x.numerator * scale // x.denominator for k, x in v.items()} for v in vectors], scale


def compute_dot(u: Vector, v: Vector) -> int:
    return sum([x * v[key] for key, x in u.items() if key in v])


def approximate_exp(numerator: int, denominator: int) -> int:
    """Return 10^40 exp(x) for x = numerator / denominator <= 0, within 10^40 ERROR = 2."""
    # Errors: under 0.05 from divide (as |x| exp(x) < 1), 0.05 from exp, and 1 from truncation.
    return int(CONTEXT.exp(CONTEXT.divide(numerator, denominator)).scaleb(40, CONTEXT))


def bound_log(x: Fraction) -> Fraction:
    """Return an upper bound on log(x). Errors: under 6e-42 from divide, 6e-42 |value| from ln."""
    value = Fraction(CONTEXT.ln(CONTEXT.divide(x.numerator, x.denominator)))
    return value + (1 + abs(value)) * ERROR


class FeatureSpace:
    """The phi(x_i) as rows / scale, in the features or, with a kernel, the distinct phi(x_j)."""

    def __init__(self, samples: list[Vector], kernel: dict[str, Any] | None) -> None:
        self.rows, self.scale = scale_to_integers(*samples)
        self.kernel, self.error = kernel, ZERO  # error bounds that of each Gram matrix entry
        if kernel is None:
            return
        keys = {"RBF": {"name", "gamma"}, "Polynomial": {"name", "gamma", "coef0", "degree"}}
        assert_true(set(kernel) == keys.get(kernel["name"]), "the kernel is RBF or Polynomial")
        gamma = parse_number(kernel["gamma"], "gamma") / self.scale**2
        coef0 = parse_number(kernel.get("coef0", 0), "coef0")  # >= 0 implies semidefiniteness
        self.degree = kernel.get("degree", 1)
        assert_true(type(self.degree) is int and 0 < self.degree <= MAX_DEGREE, "degree in 1..100")
        (self.numerators,), self.denominator = scale_to_integers({"gamma": gamma, "coef0": coef0})
        self.error = ERROR if kernel["name"] == "RBF" else ZERO
        first: dict[frozenset, str] = {}
        basis = [first.setdefault(frozenset(x.items()), str(i)) for i, x in enumerate(self.rows)]
        self.points = dict(zip(basis, self.rows, strict=True))
        self.norms = {j: compute_dot(x, x) for j, x in self.points.items()}
        self.gram: dict[str, Vector] = {j: {} for j in basis}
        self.rows, self.scale = [{j: 1} for j in basis], 1

    def evaluate_kernel(self, i: str, j: str) -> int:
        """Return k(x_i, x_j), times denominator^degree (Polynomial) or 10^40 (RBF)."""
        gamma, dot = self.numerators["gamma"], compute_dot(self.points[i], self.points[j])
        if not self.error:
            return (gamma * dot + self.numerators["coef0"]) ** self.degree
        return approximate_exp(gamma * (2 * dot - self.norms[i] - self.norms[j]), self.denominator)

    def combine_samples(self, coefficients: dict[int, Fraction]) -> Vector:
        """Return sum_i coefficients[i] phi(x_i)."""
        (numerators,), scale = scale_to_integers(coefficients)
        total: Vector = defaultdict(int)
        for i, numerator in numerators.items():
            for key, x in self.rows[i].items():
                total[key] += numerator * x
        return {key: Fraction(x, scale * self.scale) for key, x in total.items() if x}

    def compute_products(self, w: Vector) -> tuple[list[Fraction], Fraction, Fraction]:
        """Return each w . phi(x_i), a bound on their errors, and an upper bound on |w|^2."""
        (image,), scale = (numerators,), w_scale = scale_to_integers(w)
        if self.kernel is not None:  # image / scale becomes the Gram matrix times w
            for j in w:
                for i in self.gram.keys() - self.gram[j].keys():
                    self.gram[i][j] = self.gram[j][i] = self.evaluate_kernel(i, j)
            image = {i: compute_dot(numerators, row) for i, row in self.gram.items()}
            scale *= 10**40 if self.error else self.denominator**self.degree
        l1_norm = sum(map(abs, w.values()))
        products = [Fraction(compute_dot(row, image), scale * self.scale) for row in self.rows]
        squared_norm = Fraction(compute_dot(numerators, image), scale * w_scale)
        return products, self.error * l1_norm, squared_norm + self.error * l1_norm**2


class Problem:
    """The problem that a name, its parameters and the data define."""

    def __init__(self, name: str, parameters: dict[str, Any], data: dict[str, Any]) -> None:
        assert_true(name in PROBLEMS, "the problem is a built-in one")
        self.name, self.parameters, (self.kind, loss, keys) = name, parameters, PROBLEMS[name]
        given = sorted("C" if key == "lam" else key for key in parameters)
        assert_true(given == sorted(keys.split()), f"the parameters of {name} are: {keys}")
        assert_true(type(parameters.get("squared", False)) is bool, "squared is true or false")
        self.loss = "squared" if parameters.get("squared") else loss
        self.intercept, self.has_rho = parameters.get("intercept", "none"), "nu" in parameters
        assert_true(self.intercept in ("free", "penalized", "none"), "intercept is a known mode")
        numbers = {"C": 1, "lam": 1, "l1_ratio": 0, "delta": 0, "epsilon": 0, "nu": 0}
        C, self.lam, self.l1, self.delta, self.epsilon, nu = (
            parse_number(parameters.get(key, default), key) for key, default in numbers.items()
        )
        assert_true(self.l1 <= (0 if parameters.get("kernel") else 1), "l1_ratio <= 1 (kernel: 0)")
        X = parse_vectors(data["X"])
        if name == "TripletMetric":  # one sample per triplet (anchor, positive, negative)
            assert_true(all(min(t) >= 0 for t in data["triplets"]), "triplet indices >= 0")
            X = [
                {k: (a[k] - n[k]) ** 2 - (a[k] - p[k]) ** 2 for k in a | p | n}
                for a, p, n in ([defaultdict(int, X[i]) for i in t] for t in data["triplets"])
            ]
        self.space = FeatureSpace(X, parameters.get("kernel"))
        weights = [parse_number(s, "sample_weight") for s in data["sample_weight"]]
        y = [None] * len(X) if self.kind == "unlabeled" else data["y"]
        assert_true(len(X) == len(y) == len(weights), "each sample has one y and one weight")
        C = 1 / (self.lam * sum(weights)) if "lam" in parameters else C
        self.c, self.classes = [C * s for s in weights], parameters.get("classes", [0, 1])
        self.output_count = len(self.classes) if self.kind == "multiclass" else 1
        is_distinct = len(self.classes) == len(set(self.classes)) == max(2, self.output_count)
        assert_true(is_distinct, "classes are distinct, and a binary problem has two")
        class_weight = parameters.get("class_weight", {})
        assert_true(
            isinstance(class_weight, dict), "class_weight is an object keyed by the classes"
        )
        self.constraints: list[Constraint] = []
        self.slacks: dict[tuple[int, int], list[int]] = defaultdict(list)  # and their constraints
        for i, label in enumerate(y):
            if "class_weight" in parameters:
                self.c[i] *= parse_number(class_weight[label], "class_weight")
            for column, target, signs in self.list_constraints(label) if self.c[i] else []:
                self.slacks[i, column * (name != "CrammerSinger")].append(len(self.constraints))
                self.constraints.append(Constraint(i, column, target, signs))
        self.alpha_sum = nu * sum(self.c)

    def list_constraints(self, y: Any) -> list[tuple[int, Fraction, Any]]:
        """Return (column, target, signs) for each constraint of a sample with this ``y``."""
        if self.kind == "regression":
            sides = enumerate([1, -1])
            return [(j, sign * parse_number(y) - self.epsilon, ((0, sign),)) for j, sign in sides]
        if self.kind == "multiclass":
            own, cost = self.classes.index(y), self.parameters["cost"]
            others = [k for k in range(self.output_count) if k != own]
            return [(k, parse_number(cost[own][k], "cost"), ((own, 1), (k, -1))) for k in others]
        target = Fraction(0 if self.loss == "logistic" or self.has_rho else 1)
        return [(0, target, ((0, 2 * self.classes.index(y) - 1 if self.kind == "binary" else 1),))]

    def compute_residuals(self, w: list[Vector], b: list, rho: Fraction) -> tuple[list, Fraction]:
        """Return upper bounds on the right-hand side of each constraint, and on |w|^2."""
        f, errors, norms = zip(*map(self.space.compute_products, w), strict=True)
        return [
            target + rho + sum(errors[k] - sign * (f[k][i] + b[k]) for k, sign in signs)
            for i, _, target, signs in self.constraints
        ], sum(norms, ZERO)

    def bound_primal(self, w: list[Vector], b: list[Fraction], rho: Fraction) -> Fraction:
        """Return an upper bound on the primal objective. Each loss is nondecreasing."""
        assert_true(len(w) == len(b) == self.output_count, "w and b have one entry per output")
        assert_true(self.intercept != "none" or not any(b), "b = 0 without an intercept")
        assert_true(self.has_rho or not rho, "rho = 0 without nu")
        entries = [x for vector in w for x in vector.values()]
        assert_true(self.name != "TripletMetric" or all(x >= 0 for x in entries), "w >= 0")
        residuals, squared_norm = self.compute_residuals(w, b, rho)
        assert_true(self.loss != "hard" or max(residuals) <= 0, "each hard margin is >= 1")
        total = self.l1 * sum(map(abs, entries)) + (1 - self.l1) * squared_norm / 2
        total += sum((x * x / 2 for x in b if self.intercept == "penalized"), -self.alpha_sum * rho)
        for (i, _), indices in self.slacks.items():
            t = max(residuals[j] for j in indices)
            loss = max(t, ZERO) ** (2 if self.loss == "squared" else 1)
            if self.loss == "huber":
                loss = loss**2 / (2 * self.delta) if loss < self.delta else loss - self.delta / 2
            elif self.loss == "logistic":  # log(1 + exp(t)) = max(t, 0) + log(1 + exp(-|t|))
                exp = Fraction(approximate_exp(-abs(t.numerator), t.denominator), 10**40)
                loss += bound_log(1 + exp + ERROR)
            total += self.c[i] * loss
        return self.lam * total

    def apply_adjoint(self, alpha: list[Fraction]) -> tuple[list[Vector], list[Fraction]]:
        """Check alpha. Return v_k = sum beta_ik phi(x_i) and sum beta_ik; beta sums sign alpha."""
        assert_true(len(alpha) == len(self.constraints), "alpha has one entry per constraint")
        assert_true(min(alpha) >= 0, "alpha >= 0")
        for (i, _), indices in self.slacks.items() if self.loss not in ("hard", "squared") else []:
            assert_true(sum(alpha[j] for j in indices) <= self.c[i], f"alpha <= c at sample {i}")
        assert_true(not self.has_rho or sum(alpha) == self.alpha_sum, "sum alpha = nu sum c")
        beta: list[Vector] = [defaultdict(int) for _ in range(self.output_count)]
        for (i, _, _, signs), a in zip(self.constraints, alpha, strict=True):
            for k, sign in signs if a else []:
                beta[k][i] += sign * a
        beta_sums = [sum(column.values(), ZERO) for column in beta]
        assert_true(self.intercept != "free" or not any(beta_sums), "sum beta = 0 (free intercept)")
        return list(map(self.space.combine_samples, beta)), beta_sums

    def bound_dual(self, alpha: list[Fraction]) -> Fraction:
        """Return a lower bound on the dual objective."""
        v, beta_sums = self.apply_adjoint(alpha)
        total = -sum((x * x / 2 for x in beta_sums if self.intercept == "penalized"), ZERO)
        for (i, _, target, _), a in zip(self.constraints, alpha, strict=True):
            c = self.c[i]  # below, the loss's conjugate is rounded up to keep denominators short
            conjugate = a * a / (4 * c) if self.loss == "squared" else self.delta * a * a / (2 * c)
            if self.loss == "logistic":
                conjugate = sum((x * bound_log(x / c) for x in (a, c - a) if x), ZERO)
            total += target * a - Fraction(ceil(conjugate * 2**1024), 2**1024)
        for vector in v:
            sizes = {k: x if self.name == "TripletMetric" else abs(x) for k, x in vector.items()}
            shrunk = {k: x - self.l1 for k, x in sizes.items() if x > self.l1}
            assert_true(self.l1 < 1 or not shrunk, "|v| <= 1 in each feature under the L1 penalty")
            squared_norm = self.space.compute_products(vector if self.space.kernel else shrunk)[2]
            total -= squared_norm / (2 * (1 - self.l1)) if shrunk else 0
        return self.lam * total

    def bound_margin(self, alpha: list[Fraction]) -> Fraction:
        """Return a bound on any margin m: if |w| = 1, then m sum alpha <= w . v <= |v|."""
        assert_true(self.loss == "hard", "a claim about the margin is about a HardMargin")
        (v,), (beta_sum,) = self.apply_adjoint(alpha)
        assert_true(any(alpha), "alpha is not zero")
        assert_true(self.intercept == "none" or not beta_sum, "sum beta = 0 (any intercept)")
        p, q = (self.space.compute_products(v)[2] / sum(alpha) ** 2).as_integer_ratio()
        return Fraction(isqrt(p * q * 4**64) + 1 if p else 0, q * 2**64)


def check_proof(path: str | Path) -> str:
    """Return the statement that the file ``path`` proves, or raise ``InvalidProofError``."""
    try:
        proof = json.loads(Path(path).read_bytes(), object_pairs_hook=parse_object)
        assert_true(proof["format"] == FORMAT, f'format is "{FORMAT}"')
        assert_true(proof["data_sha256"] == hash_data(proof["data"]), "data_sha256 matches data")
        problem = Problem(proof["problem"], proof["parameters"], proof["data"])
        lower, upper = parse_number(proof["lower_bound"]), parse_number(proof["upper_bound"])
        alpha = list(map(parse_number, proof["alpha"]))
        if proof["claim"] == "margin":
            assert_true(lower == 0, "lower_bound = 0 for the margin")
            assert_true(upper >= problem.bound_margin(alpha), "upper_bound >= |v| / sum alpha")
            claim = f"no margin exceeds {upper}" if upper else "the classes are not separable"
        else:
            assert_true(proof["claim"] == "optimum", 'claim is "optimum" or "margin"')
            w, b = parse_vectors(proof["w"]), list(map(parse_number, proof["b"]))
            primal = problem.bound_primal(w, b, parse_number(proof["rho"]))
            assert_true(upper >= primal, "upper_bound >= primal objective")
            assert_true(lower <= problem.bound_dual(alpha), "lower_bound <= dual objective")
            claim = f"{lower} <= optimum <= {upper}"
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise InvalidProofError(f"failed condition: the file is well formed ({e!a:.200})") from e
    low = Context(17, ROUND_FLOOR).divide(lower.numerator, lower.denominator)
    high = Context(17, ROUND_CEILING).divide(upper.numerator, upper.denominator)
    return (
        f"problem: {problem.name} {json.dumps(problem.parameters)}\n"
        f"data: {len(proof['data']['X'])} samples, SHA-256 {proof['data_sha256']}\n"
        f"valid: {claim}\nrounded outward: {low:g} <= {proof['claim']} <= {high:g}"
    )


if __name__ == "__main__":
    try:
        assert_true(len(sys.argv) == 2, "the only argument is the path of the proof")
        print(check_proof(sys.argv[1]))
    except (InvalidProofError, OSError, MemoryError) as error:
        sys.exit(f"invalid: {error}")
