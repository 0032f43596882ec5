"""Seeded ill-conditioned problems, and their optima in 600-bit arithmetic.

The problems are restated here from their documented formulas, and share no code with cvxsvm.
"""

from dataclasses import dataclass
from functools import cached_property

import dask.array as da
import flint
import numpy as np
from flint import arb, arb_mat
from scipy import sparse

import cvxsvm as svm

PRECISION = 600
BINARY = ["HardMargin", "SoftMargin", "SquaredHinge", "SmoothedHinge", "Logistic", "NuMargin"]
REGRESSION = ["Regression", "SquaredRegression", "NuRegression"]
MULTICLASS = ["CrammerSinger", "WestonWatkins"]
NU = ["NuMargin", "OneClass", "NuRegression"]
NAMES = [*BINARY, *REGRESSION, *MULTICLASS, "OneClass", "TripletMetric"]
KERNELS = ["linear", "L1", "elastic", "constrained", "rbf", "polynomial", "precomputed", "function"]
KERNELS += ["unscaled polynomial"]  # with entries of up to 1e70, which often exceed float64
DEFECTS = ["none", "clusters", "scales", "offsets", "duplicates"]

to_arb = np.frompyfunc(arb, 1, 1)
get_midpoints = np.frompyfunc(lambda x: arb(x).mid(), 1, 1)


def multiply_matrices(A, B):
    product = arb_mat(*A.shape, list(A.flat)) * arb_mat(*B.shape, list(B.flat))
    return np.reshape(product.mid().entries(), (len(A), B.shape[1]))


def solve_linear(A, b):
    A, b = arb_mat(*A.shape, list(A.flat)), arb_mat(len(b), 1, list(b))
    return np.array(A.solve(b, algorithm="approx").entries())


@dataclass
class Case:
    """A problem of each class, kernel and defect in turn, with random data and parameters."""

    seed: int
    constraints = None  # (A, h, is_equality) for A (w, b) ≥ h

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        self.name, self.defect = NAMES[self.seed % len(NAMES)], DEFECTS[self.seed % len(DEFECTS)]
        self.kind = KERNELS[self.seed % len(KERNELS)]
        if self.name == "TripletMetric" or self.name in NU and self.kind in ("L1", "elastic"):
            self.kind = "linear"
        self.class_count = 3 if self.name in MULTICLASS else 2
        n, d = rng.integers(6, 9 if self.name in BINARY else 7), rng.integers(1, 4)
        self.labels = np.arange(n) % self.class_count
        separation = rng.choice([1, 6, 20] if self.name == "HardMargin" else [0, 1, 4])
        X = rng.normal(size=(n, d)) + rng.normal(size=(3, d))[self.labels] * separation
        self.y = X[:, 0] + rng.normal(size=n) if self.name in REGRESSION else self.labels
        if self.defect == "clusters":
            X[n // 2 :] = X[n // 2 :] * 10 ** rng.uniform(-2, 0) + 10 ** rng.uniform(1, 4)
        elif self.defect == "scales":
            X *= 10 ** rng.uniform(-8, 8, d)
        elif self.defect == "offsets":
            X += 10 ** rng.uniform(2, 8, d)
        elif self.defect == "duplicates":
            X[rng.integers(n, size=2)] = X[rng.integers(n, size=2)]
        self.X, self.C = X, 10 ** rng.uniform(-9, 10)
        self.weights = rng.uniform(0.5, 2, n) if rng.random() < 0.3 else np.ones(n)
        self.intercept = rng.choice(["free", "free", "free", "none", "penalized"])
        self.nu, self.delta, self.epsilon = (
            rng.uniform(0.05, 0.3),
            rng.uniform(0.1, 2),
            rng.choice([0, 0.1]),
        )
        self.l1_weight = {"L1": 1.0, "elastic": rng.uniform(0.1, 0.9)}.get(self.kind, 0.0)
        self.gamma = 10 ** rng.uniform(-2, 1) / rng.choice([1, d * X.var()])
        if self.kind == "polynomial":
            self.gamma = 10 ** rng.uniform(-2, 1) / (X * X).sum(axis=1).max()
        self.degree, self.coef0 = int(rng.integers(1, 5)), float(rng.integers(2))
        self.storage = rng.choice(["dense", "sparse", "chunked"], p=[0.84, 0.15, 0.01])
        if self.name in ("OneClass", "TripletMetric"):
            self.intercept = "none"
        if self.name in ("HardMargin", "NuMargin", "OneClass"):
            self.C = 1.0

    @property
    def is_moderate(self):
        """Whether C ≤ 1e6, where a hard margin has C = ∞, and the kernel's entries are moderate."""
        return self.C <= 1e6 and self.name != "HardMargin" and self.kind != "unscaled polynomial"

    @property
    def is_linear(self):
        return self.kind in KERNELS[:4]

    @cached_property
    def problem(self):
        name, X, rng = self.name, self.X, self.rng
        keywords = {"sample_weight": self.weights}
        keywords |= (
            {} if name in ("OneClass", "TripletMetric") else {"intercept": str(self.intercept)}
        )
        keywords |= {} if name in ("HardMargin", "NuMargin", "OneClass") else {"C": self.C}
        keywords |= {"nu": self.nu} if name in NU else {}
        keywords |= {"delta": self.delta} if name == "SmoothedHinge" else {}
        if name in REGRESSION[:2]:
            keywords |= {"epsilon": self.epsilon, "squared": name == "SquaredRegression"}
        if self.l1_weight:
            keywords["penalty"] = svm.L1() if self.kind == "L1" else svm.ElasticNet(self.l1_weight)
        if self.kind in ("precomputed", "function"):
            Z = (X - X.mean(axis=0)) / X.std(axis=0)
            self.K = Z @ Z.T if rng.random() < 0.5 else np.exp(-abs(Z[:, None] - Z).sum(axis=2))
            lookup = lambda A, B: self.K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]  # noqa: E731
            keywords["kernel"] = svm.Precomputed() if self.kind == "precomputed" else lookup
            X = self.K if self.kind == "precomputed" else np.arange(len(X))[:, None]
        elif self.storage == "sparse":  # enough empty columns to stay sparse
            X = sparse.csr_array(self.pad_columns(X))
        elif self.storage == "chunked" and self.is_linear and name != "TripletMetric":
            X = da.from_array(X, (4, -1))
        if self.kind == "rbf" or "polynomial" in self.kind:
            polynomial = svm.Polynomial(self.degree, self.gamma, self.coef0)
            keywords["kernel"] = svm.RBF(self.gamma) if self.kind == "rbf" else polynomial
        if name == "TripletMetric":
            triplets = np.array([rng.permutation(len(self.X))[:3] for _ in self.X])
            problem = svm.TripletMetric(self.X, triplets, **keywords)
            self.X = problem.X
            return problem
        arguments = (X,) if name == "OneClass" else (X, self.y)
        return getattr(svm, name.replace("SquaredR", "R"))(*arguments, **keywords)

    def pad_columns(self, X):
        return np.pad(X, [(0, 0), (0, 6 * X.shape[1])])

    def solve(self, solver):
        if self.kind != "constrained" or self.name == "HardMargin" or self.storage == "chunked":
            return self.problem.solve(solver, strict=False)
        # One constraint on the weights, and one bound on the intercept if there is one.
        primal, rng, d = self.problem.primal(), self.rng, self.X.shape[1]
        output_count = 3 if self.name in MULTICLASS else 1
        w = primal.w[0] if self.name in MULTICLASS else primal.w
        A, h = np.zeros((2, output_count * (d + 1))), rng.normal(size=2) / 4
        A[0, :d], is_equality = (
            rng.normal(size=d) * (self.X.std(axis=0) + 1e-3),
            rng.random(2) < 0.4,
        )
        A[1, output_count * d] = 1
        expressions = [A[0, :d] @ w[:d]]
        if self.intercept != "none" and self.defect != "offsets" and self.name not in NU:
            expressions.append(primal.b[0] if self.name in MULTICLASS else primal.b)
        count = len(expressions)
        self.constraints = A[:count], h[:count], is_equality[:count]
        added = [e == h[i] if is_equality[i] else e >= h[i] for i, e in enumerate(expressions)]
        return primal.extend(added).solve(strict=False)


class Reference:
    """min g(w) + Σ loss(target − S f(x) − sign·ρ), and its dual, for the shift δ of the kernel."""

    def __init__(self, case, shift=0.0):
        flint.ctx.prec = PRECISION
        self.case, name, n = case, case.name, len(case.X)
        # Constraint j involves the sample indices[j], and combines its scores by the row S[j].
        indices, S, target = np.arange(n), 2 * case.labels[:, None] - 1, np.ones(n, int)
        if name in REGRESSION:
            indices, S = np.tile(indices, 2), np.repeat([[1], [-1]], n, axis=0)
            target = S[:, 0] * to_arb(case.y)[indices] - (0 if name in NU else case.epsilon)
        elif name in MULTICLASS:
            self.classes, indices = np.nonzero(case.labels != np.arange(3)[:, None])
            S, target = np.eye(3)[case.labels[indices]] - np.eye(3)[self.classes], np.ones(2 * n)
        elif name in ("OneClass", "TripletMetric"):
            S = abs(S)
        self.indices, self.S = indices, to_arb(S * 1.0)
        self.target = to_arb(target) * (name not in ("Logistic", "NuMargin", "OneClass"))
        C = to_arb(case.weights) * case.C
        self.C, self.rho_weight = C[indices], C.sum() * case.nu
        self.rho_sign = 1 if name in REGRESSION else -1
        X = to_arb(case.X)
        if case.kind == "rbf":
            self.K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) * case.gamma)
        elif "polynomial" in case.kind:
            self.K = np.prod(
                [multiply_matrices(X, X.T) * case.gamma + case.coef0] * case.degree, axis=0
            )
        elif not case.is_linear:
            self.K = (to_arb(case.K) + to_arb(case.K.T)) / 2 + to_arb(shift * np.eye(n))
        self.X = X

    def compute_objective(self, solution):
        """Return the objective at the solution's model, which is ∞ if that is infeasible."""
        case, name, r = self.case, self.case.name, arb(self.case.l1_weight)
        if case.is_linear:
            w = to_arb(np.atleast_2d(solution.w))[:, : self.X.shape[1]]
            scores, value = multiply_matrices(self.X, w.T), (r * abs(w) + (1 - r) * w * w / 2).sum()
        else:
            coefficients = to_arb(solution.dual_coef.reshape(len(self.X), -1))
            scores = multiply_matrices(self.K, coefficients)
            value = (coefficients * scores).sum() / 2
        b = to_arb(np.ravel(solution.b)) * (name != "OneClass")
        value += (b * b).sum() / 2 * (case.intercept == "penalized")
        t = self.target - (self.S * (scores + b)[self.indices]).sum(axis=1)
        if name in NU:
            t -= self.rho_sign * solution.rho
            value += self.rho_weight * (self.rho_sign * solution.rho)
        t = get_midpoints(t)
        slack, is_feasible = np.maximum(t, arb(0)), name != "TripletMetric" or solution.w.min() >= 0
        if case.constraints is not None:
            A, h, is_equality = case.constraints
            excess = to_arb(A) @ np.append(w, b) - h
            is_feasible &= all(e == 0 if is_equality[i] else e >= 0 for i, e in enumerate(excess))
        if name == "HardMargin":
            losses, is_feasible = 0, is_feasible and max(t) <= 0
        elif name in ("SquaredHinge", "SquaredRegression"):
            losses = slack * slack
        elif name == "SmoothedHinge":
            losses = [
                s * s / 2 / case.delta if s < case.delta else s - case.delta / 2 for s in slack
            ]
        elif name == "Logistic":
            losses = slack + [(-abs(x)).exp().log1p() for x in t]
        elif name == "CrammerSinger":
            losses = np.array([max(slack[self.indices == i]) / 2 for i in self.indices])
        else:
            losses = slack
        return (value + (self.C * losses).sum()).mid() if is_feasible else arb("inf")

    @cached_property
    def dual(self):
        """(H, c, E, e, G, g): maximize c·x − ½ xᵀHx − entropy subject to E x = e and G x ≤ g.

        The vector x is α, then the multipliers of any constraints, then any L1 subgradient.
        """
        case, name, S, C = self.case, self.case.name, self.S, self.C
        m, size = len(S), S.shape[1] * self.X.shape[1]
        A, h, is_equality = case.constraints or (np.zeros((0, size + S.shape[1])), [], [])
        split_count = size * (case.kind == "elastic" or name == "TripletMetric")
        count = m + len(h) + split_count
        identity = np.eye(count)
        B = np.vstack([S, A[:, size:], np.zeros((split_count, S.shape[1]))])
        G, g = [-identity[:m], -identity[m : m + len(h)][~np.array(is_equality, bool)]], [0] * m
        g += [0] * len(G[1])
        if case.is_linear:
            V = (S[:, :, None] * self.X[self.indices, None]).reshape(m, size)
            V = np.vstack([V, A[:, :size], -np.eye(split_count, size)])
            H = multiply_matrices(V, V.T) * (
                0 if case.kind == "L1" else 1 / (1 - arb(case.l1_weight))
            )
        else:
            H = multiply_matrices(S, S.T) * self.K[np.ix_(self.indices, self.indices)]
        if case.l1_weight:
            bounded = V.T if case.kind == "L1" else identity[-size:]
            G, g = [*G, bounded, -bounded], g + [case.l1_weight] * (2 * size)
        elif name == "TripletMetric":
            G, g = [*G, identity[-size:]], g + [0] * size
        if case.intercept == "penalized":
            H = H + multiply_matrices(B, B.T)
        if name in ("SquaredHinge", "SquaredRegression", "SmoothedHinge"):
            H[range(m), range(m)] += case.delta / C if name == "SmoothedHinge" else 1 / (2 * C)
        if name == "CrammerSinger":
            G.append((self.indices == np.arange(len(self.X))[:, None]) @ identity[:m])
            g += [C[self.indices == i][0] for i in range(len(self.X))]
        elif name not in ("HardMargin", "SquaredHinge", "SquaredRegression"):
            G, g = [*G, identity[:m]], g + list(C)
        E, e = list(B.T) * (case.intercept == "free"), [0] * S.shape[1] * (case.intercept == "free")
        if name in NU:
            E, e = [*E, identity[:m].sum(axis=0)], [*e, self.rho_weight]
        c = np.concatenate([self.target, h, np.zeros(split_count)])
        parts = H, c, np.reshape(E, (-1, count)), np.array(e), np.vstack(G), np.array(g)
        return [get_midpoints(part) for part in parts]

    def compute_dual_objective(self, x):
        H, c = self.dual[:2]
        value = c @ x - x @ multiply_matrices(H, x[:, None])[:, 0] / 2
        if self.case.name == "Logistic":
            parts = zip(
                [*x[: len(self.C)], *(self.C - x[: len(self.C)])], [*self.C] * 2, strict=True
            )
            value -= sum(part * (part / C).log() for part, C in parts if part > 0)
        return value.mid()

    def bound_from_alpha(self, solution):
        """Return the dual objective after a simple repair of α, or −∞ if that does not succeed."""
        H, _, E, e, G, g = self.dual
        alpha = (
            solution.alpha.T[self.classes, self.indices]
            if self.case.name in MULTICLASS
            else solution.alpha.T
        )
        x, m = to_arb(alpha.ravel()), alpha.size
        if self.case.constraints is not None:
            return arb("-inf")
        if len(H) > m:  # the L1 subgradient that is optimal for α
            v, r = -(H[m:, :m] @ x) / H[-1, -1], arb(self.case.l1_weight)
            x = np.append(x, np.minimum(get_midpoints(v), r).clip(-r if r else None, r))
        if len(E):
            weights = np.append(x[:m] * (self.C - x[:m] if self.case.name in NU else 1), x[m:] * 0)
            matrix = multiply_matrices(E * weights, E.T)
            matrix += np.eye(len(E)) * (matrix.trace() * 1e-90 + 1e-290)
            for _ in range(2):
                x = get_midpoints(x + weights * (solve_linear(matrix, e - E @ x) @ E))
        products = multiply_matrices(G, x[:, None])[:, 0]
        x = x / max(
            [1, *(p / bound for p, bound in zip(products, g, strict=True) if p > bound > 0)]
        )
        violations = [*abs(E @ x - e), *products * (g == 0)]
        is_feasible = not any(v > 1e-140 * abs(x).sum() for v in violations)
        return self.compute_dual_objective(x) if is_feasible else arb("-inf")

    def compute_optimum(self):
        """Return the optimum to about 30 digits, by a primal-dual interior-point method."""
        (H, c, E, e, G, g), m, C = self.dual, len(self.C), self.C
        x = np.append(C / 4, to_arb(np.zeros(len(c) - m)))
        slacks = get_midpoints(g - G @ x)
        slacks = np.array([s if s > 0 else abs(s) + 1 + C[0] for s in slacks])
        scale = abs(x @ H @ x) + abs(c) @ abs(x) + x.sum()
        z, y, centering, residual = (
            get_midpoints(scale / slacks),
            to_arb(np.zeros(len(e))),
            0.3,
            1.0,
        )
        for _ in range(1000):
            gradient, hessian = (
                multiply_matrices(H, x[:, None])[:, 0] - c,
                H + multiply_matrices(G.T * (z / slacks), G),
            )
            if self.case.name == "Logistic":
                gradient[:m] += [(a / (bound - a)).log() for a, bound in zip(x, C, strict=False)]
                hessian[range(m), range(m)] += C / x[:m] / (C - x[:m])
            r_dual, r_primal = gradient + y @ E + z @ G, G @ x + slacks - g
            gap = z @ slacks + abs(r_dual) @ abs(x) + abs(r_primal) @ z + abs(E @ x - e) @ abs(y)
            value = self.compute_dual_objective(x)
            if residual < 1e-35 and gap < 1e-30 * abs(value) + 1e-130 * scale:
                return arb(value, 10 * gap.upper())
            target = centering * (z @ slacks) / len(z)
            hessian[range(len(x)), range(len(x))] *= 1 + arb(1e-160)
            regularization = -np.eye(len(e)) * (1e-160 / max(get_midpoints(hessian.diagonal())))
            matrix = get_midpoints(np.block([[hessian, E.T], [E, regularization]]))
            rhs = -r_dual - (target / slacks - z + z / slacks * r_primal) @ G
            dx, dy = np.split(solve_linear(matrix, np.append(rhs, e - E @ x)), [len(x)])
            ds = get_midpoints(-r_primal - G @ dx)
            dz = get_midpoints(target / slacks - z - z / slacks * ds)
            step = 1 / max(1, max(map(float, np.append(-ds / slacks, -dz / z))) / 0.99)
            x, y, z, slacks = (
                get_midpoints(a + step * b) for a, b in [(x, dx), (y, dy), (z, dz), (slacks, ds)]
            )
            centering, residual = max(0.005, (1 - step) ** 2 / 2), residual * (1 - step)
        raise ArithmeticError(f"The reference did not converge for {self.case}.")


def judge_case(case, solver="native"):
    """Return "certified", "uncertified", "refused", "false", or "undecided" by the reference."""
    try:
        solution = case.solve(solver)
    except svm.NotSeparableError as error:
        return "certified" if is_valid_witness(case, error) else "false"
    except svm.CvxsvmError:
        return "refused"
    certificate = solution.certificate
    reference = Reference(case, certificate.indefiniteness)
    upper, lower = reference.compute_objective(solution), reference.bound_from_alpha(solution)
    if upper.is_finite() and not upper <= certificate.primal:
        return "false"
    if not (upper <= certificate.primal and certificate.dual <= lower):
        try:
            optimum = reference.compute_optimum()
        except ArithmeticError:
            return "undecided"
        if certificate.dual > optimum or certificate.primal < optimum:
            return "false"
    return "certified" if certificate.certified and certificate.rigorous else "uncertified"


def is_valid_witness(case, error):
    """Return whether ‖Σ α y φ(x)‖ / Σ α is at most ``margin_bound``, once Σ α y is exactly 0."""
    reference, alpha = Reference(case), to_arb(error.witness)
    if case.intercept != "none":
        alpha /= np.array([alpha[case.labels == k].sum() for k in (0, 1)])[case.labels]
    coefficients = alpha * reference.S[:, 0]
    K = multiply_matrices(reference.X, reference.X.T) if case.is_linear else reference.K
    return not coefficients @ K @ coefficients > (alpha.sum() * error.margin_bound) ** 2
