"""Proof files: the exporter against known optima, and the checker against modified files."""

import ast
import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import flint
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import (
    PENALIZED_PROBLEMS,
    PROBLEMS,
    build_problem,
    load_cancer,
    load_libsvm,
    make_blobs,
    make_problem_data,
)

import cvxsvm as svm
from cvxsvm.cli import main
from cvxsvm.proof import checker, definition, export
from cvxsvm.proof.checker import InvalidProofError, check_proof

LINE = np.array([[0.0], [1], [3], [4]]), [0, 0, 1, 1]
OVERLAPPING = [[-2], [-1], [0], [2], [3], [4], [5]], [0, 0, 0, 1, 1, 1, 0]
XOR = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 1, 0]
TRIPLET = [[0, 0], [1, 2], [3, 1]], [[0, 1, 2]]  # z = (8, -3)
QUADRATIC = svm.Polynomial(2, gamma=1, coef0=1)

# Each optimum is derived by hand.
KNOWN_OPTIMA = {
    "soft": (svm.SoftMargin(*LINE), "1/2"),
    "overlapping": (svm.SoftMargin(*OVERLAPPING), "102/25"),
    "hard": (svm.HardMargin([[0], [3]], [0, 1]), "2/9"),
    "lam": (svm.SoftMargin(*LINE, lam=0.25), "1/8"),
    "offset": (svm.SquaredHinge(LINE[0] + 100, LINE[1]), "2/5"),
    "no intercept": (svm.SoftMargin(*LINE, intercept="none"), "43/18"),
    "penalized": (svm.HardMargin([[0], [1]], [0, 1], intercept="penalized"), "5/2"),
    "zero weights": (svm.SoftMargin([[-1], [0], [1]], [1, 0, 1]), "2"),
    "smoothed": (svm.SmoothedHinge([[-1], [1]], [0, 1], delta=0.5), "2/5"),
    "l1": (svm.SoftMargin(LINE[0] * [1, 0.5], LINE[1], C=10, penalty=svm.L1()), "1"),
    "elastic net": (svm.HardMargin(*LINE, penalty=svm.ElasticNet(0.5)), "3/4"),
    "polynomial": (svm.HardMargin(*XOR, kernel=QUADRATIC), "1/4"),
    "crammer singer": (svm.CrammerSinger(*OVERLAPPING, C=0.5), "51/25"),
    "weston watkins": (svm.WestonWatkins(np.eye(3), [0, 1, 2], C=10), "1"),
    "regression": (svm.Regression([[0], [1]], [0, 2], C=10, epsilon=0.5), "1/2"),
    "nu margin": (svm.NuMargin([[-1], [1]], [0, 1], nu=0.5), "-1/2"),
    "nu regression": (svm.NuRegression([[0], [1]], [0, 2], nu=0.5), "7/8"),
    "one class": (svm.OneClass([[1], [3]], nu=0.75), "-25/8"),
    "triplet": (svm.TripletMetric(*TRIPLET), "1/128"),
}
TEMPLATES = {name: problem for name, (problem, _) in KNOWN_OPTIMA.items()} | {
    "rbf": svm.Logistic(*OVERLAPPING, kernel=svm.RBF(0.5), class_weight={0: 2}),
    "xor": svm.HardMargin(*XOR),
    "xor penalized": svm.HardMargin(*XOR, intercept="penalized"),
}


def solve_problem(problem):
    try:
        return problem.solve()
    except svm.NotSeparableError as error:
        return error


def export_bounds(problem, result, path):
    svm.export_proof(problem, result, path)
    check_proof(path)
    proof = json.loads(path.read_text())
    return Fraction(proof["lower_bound"]), Fraction(proof["upper_bound"])


def assert_matches_certificate(problem, path):
    solution = problem.solve()
    lower, upper = export_bounds(problem, solution, path)
    assert 0 <= upper - lower <= 1e-8 * abs(upper)
    assert float(upper) == pytest.approx(solution.objective, rel=1e-8, abs=0)


def run_checker(*arguments):
    command = [sys.executable, "-I", "-S", checker.__file__, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.json"


@pytest.fixture(scope="module")
def proofs(tmp_path_factory):
    """The text of a valid proof for each template."""
    path, texts = tmp_path_factory.mktemp("proofs") / "proof.json", {}
    for name, problem in TEMPLATES.items():
        svm.export_proof(problem, solve_problem(problem), path)
        texts[name] = path.read_text()
    return texts


@pytest.mark.parametrize("name", KNOWN_OPTIMA)
def test_bounds_enclose_known_optimum(name, path):
    problem, optimum = KNOWN_OPTIMA[name]
    lower, upper = export_bounds(problem, problem.solve(), path)
    assert lower <= Fraction(optimum) <= upper <= lower + abs(upper) / 10**12


def test_bounds_enclose_transcendental_optima(path, monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 300)
    rbf = svm.HardMargin([[0], [1]], [0, 1], kernel=svm.RBF(1.0))
    logistic = svm.Logistic([[0], [0], [0]], [0, 1, 1])  # the optimal probability is 2/3
    optima = [(rbf, 1 / (1 - flint.arb(-1).exp())), (logistic, (flint.arb(27) / 4).log())]
    for problem, optimum in optima:
        bounds = export_bounds(problem, problem.solve(), path)
        lower, upper = (flint.arb(x.numerator) / x.denominator for x in bounds)
        assert lower < optimum < upper < lower + 1e-12


def test_bounds_match_libsvm_on_heart_scale(path):
    problem = svm.SoftMargin(*load_libsvm("heart_scale"), kernel=svm.RBF(1 / 13))
    for bound in export_bounds(problem, problem.solve(), path):
        assert float(bound) == pytest.approx(100.877292, rel=1e-6)


@settings(max_examples=200)
@given(st.integers(1, 10**60), st.integers(1, 10**60))
def test_exp_and_log_enclosures_hold_at_400_bits(p, q):
    previous, flint.ctx.prec = flint.ctx.prec, 400
    try:
        x, bound = flint.arb(p) / q, checker.bound_log(Fraction(p, q))
        assert abs(checker.approximate_exp(-p, q) - (-x).exp() * 10**40) < 2
        assert 0 < flint.arb(bound.numerator) / bound.denominator - x.log() < 1e-37
    finally:
        flint.ctx.prec = previous


def list_options(name):
    weights = np.random.default_rng(0).random(24) * (np.arange(24) > 2)
    yield {"sample_weight": weights}
    yield {"kernel": svm.RBF(0.5)}
    yield {"kernel": svm.Polynomial(3, coef0=0.7)}
    if name != "OneClass":
        yield from [{"intercept": "none"}, {"intercept": "penalized"}]
    if name in PENALIZED_PROBLEMS:
        yield from [{"penalty": svm.L1()}, {"penalty": svm.ElasticNet(0.3)}]
    if name not in ("HardMargin", "NuMargin", "OneClass"):
        yield {"lam": 0.03, "sample_weight": weights}
    if name not in ("HardMargin", "OneClass", "Regression", "NuRegression"):
        yield {"class_weight": "balanced", "sample_weight": weights}
        yield {"class_weight": {1: 0.7}}
    if name in ("CrammerSinger", "WestonWatkins"):
        yield {"cost": [[0, 1, 2.5], [0.3, 0, 0], [1, 4, 0]]}
        yield {"class_weight": {1: 0}, "lam": 0.1}
    if name == "Regression":
        yield {"squared": True}


@pytest.mark.parametrize("name", PROBLEMS)
def test_bounds_match_certificate_for_each_option(name, path):
    for options in list_options(name):
        problem = build_problem(name, *make_problem_data(name, n=24), **options)
        assert_matches_certificate(problem, path)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_triplet_bounds_match_certificate(container, path):
    rng = np.random.default_rng(0)
    X = container(rng.normal(size=(20, 6)) * (rng.random((20, 6)) < 0.3))
    triplets, weights = rng.integers(0, 20, (30, 3)), rng.random(30)
    assert_matches_certificate(
        svm.TripletMetric(X, triplets, lam=0.01, sample_weight=weights), path
    )


@pytest.mark.parametrize("name", ["HardMargin", "SoftMargin", "Logistic", "CrammerSinger"])
def test_bounds_match_certificate_on_unscaled_data(name, path):
    X, y = load_cancer()
    assert_matches_certificate(build_problem(name, X[:150], y[:150]), path)


@pytest.mark.parametrize("penalty", [None, svm.L1()])
@pytest.mark.parametrize("name", ["SoftMargin", "SquaredHinge", "CrammerSinger", "Regression"])
def test_dual_correction_closes_gap_with_timestamp_column(name, penalty, path, monkeypatch):
    # Beyond a range of 1e6, the weight of the column is practically unpenalized. The solution is
    # then also that for nanosecond timestamps, where v is off by 1e3 with float64 multipliers.
    X, y = make_problem_data(name)
    X = np.c_[X, 1.7e8 + np.random.default_rng(0).integers(0, 10**6, len(X))]
    solution, scale = build_problem(name, X, y, penalty=penalty).solve(tol=1e-5), [1, 1, 1, 2**33]
    problem = build_problem(name, X * scale, y, penalty=penalty)
    solution = replace(solution, w=solution.w / scale)
    lower, upper = export_bounds(problem, solution, path)
    assert upper - lower <= solution.certificate.gap + 1e-8 * upper
    monkeypatch.setattr(export, "MAX_CORRECTIONS", 0)
    with pytest.raises(svm.InputError, match="exact duality gap"):
        svm.export_proof(problem, solution, path)


def test_largest_feasible_nu_is_not_rounded_up(path):
    problem = svm.NuMargin(np.arange(10.0)[:, None], [0] * 2 + [1] * 8, nu=0.4)
    assert_matches_certificate(problem, path)
    assert json.loads(path.read_text())["parameters"]["nu"] == "2/5"


def test_inexact_solution_gives_wide_valid_bounds(path):
    problem, optimum = KNOWN_OPTIMA["overlapping"]
    solution = problem.solve("subgradient", tol=1e-2)
    lower, upper = export_bounds(problem, solution, path)
    assert lower <= Fraction(optimum) <= upper <= lower + upper / 100


def test_data_hash_is_independent_of_storage(path):
    dask_array = pytest.importorskip("dask.array")
    X, y = np.diag([1.0, 2, 3, 4]), ["no", "yes", "no", "yes"]
    expected = {"X": [{str(j): j + 1.0} for j in range(4)], "y": y, "sample_weight": [1.0] * 4}
    for stored in (X, sparse.csc_array(X), dask_array.from_array(X, chunks=2)):
        assert_matches_certificate(svm.SoftMargin(stored, y), path)
        assert checker.hash_data(expected) in check_proof(path)


@pytest.mark.parametrize(
    "problem",
    [
        svm.HardMargin(*XOR),
        svm.HardMargin(*make_blobs(200, 8)),
        svm.HardMargin(*make_blobs(60, 3), intercept="penalized", penalty=svm.L1()),
        svm.HardMargin([[1], [2]], [0, 1], intercept="none"),
        svm.HardMargin(*make_blobs(80, 2), kernel=QUADRATIC),
        svm.HardMargin([[0.1], [5], [0.1]], [0, 0, 1], kernel=svm.RBF(1.0)),
    ],
    ids=repr,
)
def test_overlap_has_exact_infeasibility_certificate(problem, path):
    assert export_bounds(problem, solve_problem(problem), path) == (0, 0)
    assert "valid: the classes are not separable" in check_proof(path)


def test_overlap_within_rounding_error_gives_margin_bound(path):
    # The middle sample is 2**-53 above the segment between the others, so the margin is 2**-54.
    problem = svm.HardMargin([[0, 0.5], [1, 0.5 + 2**-53], [2, 0.5]], [0, 1, 0])
    error = svm.NotSeparableError("Overlap.", np.array([0.5, 1, 0.5]), 1e-15)
    _, upper = export_bounds(problem, error, path)
    assert Fraction(1, 2**54) <= upper < 1.001 * 2**-54
    assert "no margin exceeds" in check_proof(path)
    assert "not separable" not in check_proof(path)


def write_modified(text, changes, path):
    """Set the entries that ``changes`` addresses as "key.key", and recompute the data hash."""
    proof = json.loads(text)
    for address, value in changes.items():
        *parents, last = address.split(".")
        node = proof
        for key in parents:
            node = node[int(key) if isinstance(node, list) else key]
        node[int(last) if isinstance(node, list) else last] = value
    if "data_sha256" not in changes:
        proof["data_sha256"] = checker.hash_data(proof["data"])
    path.write_text(json.dumps(proof))


UPPER, LOWER = "upper_bound >= primal objective", "lower_bound <= dual objective"
MODIFICATIONS = [
    ("soft", {"format": "cvxsvm proof 2"}, "format"),
    ("soft", {"claim": "other"}, "claim is"),
    ("soft", {"claim": "margin", "lower_bound": "0"}, "HardMargin"),
    ("soft", {"data_sha256": "0" * 64}, "data_sha256"),
    ("soft", {"problem": "Other"}, "built-in"),
    ("soft", {"problem": "Logistic"}, UPPER),
    ("soft", {"problem": "SquaredHinge"}, LOWER),
    ("soft", {"parameters.lam": 1}, "parameters of SoftMargin"),
    ("soft", {"parameters.C": -1}, "C >= 0"),
    ("soft", {"parameters.C": 0.25}, "alpha <= c at sample 1"),
    ("soft", {"parameters.intercept": "other"}, "intercept is"),
    ("soft", {"parameters.intercept": "none"}, "b = 0"),
    ("soft", {"parameters.intercept": "penalized"}, UPPER),
    ("soft", {"parameters.l1_ratio": 2}, "l1_ratio <= 1"),
    ("soft", {"parameters.classes": ["1", "0"]}, UPPER),
    ("soft", {"parameters.classes": ["0", "1", "2"]}, "binary problem has two"),
    ("soft", {"parameters.class_weight.0": -1}, "class_weight >= 0"),
    ("soft", {"parameters.class_weight.0": 0.25}, "alpha <= c"),
    ("soft", {"data.sample_weight.0": -1}, "sample_weight >= 0"),
    ("soft", {"data.sample_weight.1": 0.25}, "alpha <= c"),
    ("soft", {"data.sample_weight": [1]}, "one y and one weight"),
    ("soft", {"data.X.1.0": 0.5}, LOWER),
    ("soft", {"data.y.0": "1"}, UPPER),
    ("soft", {"w.0.0": 2}, UPPER),
    ("soft", {"b.0": -1.5}, UPPER),
    ("soft", {"b": [0, 0]}, "one entry per output"),
    ("soft", {"rho": -1}, "rho = 0"),
    ("soft", {"alpha": [0]}, "one entry per constraint"),
    ("soft", {"alpha.0": -1, "alpha.3": -1}, "alpha >= 0"),
    ("soft", {"alpha.0": 1e-300}, "sum beta = 0"),
    ("soft", {"alpha": [0, 0, 0, 0]}, LOWER),
    ("soft", {"upper_bound": "1e999999999"}, "each number"),
    ("soft", {"upper_bound": True}, "each number"),
    ("soft", {"upper_bound": float("inf")}, "well formed"),
    ("soft", {"lower_bound": float("nan")}, "well formed"),
    ("soft", {"lower_bound": "1/0"}, "well formed"),
    ("soft", {"parameters.class_weight": [100, 1]}, "class_weight is an object"),
    ("lam", {"parameters.lam": 0.3}, UPPER),
    ("hard", {"w.0.0": 0.66}, "hard margin"),
    ("hard", {"claim": "margin", "lower_bound": "0", "upper_bound": "149/100"}, "upper_bound >="),
    ("smoothed", {"parameters.delta": 0.6}, LOWER),
    ("l1", {"alpha": [0, 0.6, 0.6, 0]}, "L1 penalty"),
    ("elastic net", {"parameters.l1_ratio": 0.4}, LOWER),
    ("polynomial", {"parameters.kernel.coef0": -1}, "coef0 >= 0"),
    ("polynomial", {"parameters.kernel.coef0": 2, "parameters.kernel.degree": 3}, UPPER),
    ("polynomial", {"parameters.kernel.degree": -2}, "degree in"),
    ("polynomial", {"parameters.kernel.degree": 2.5}, "degree in"),
    ("polynomial", {"parameters.kernel.name": "Sigmoid"}, "RBF or Polynomial"),
    ("polynomial", {"parameters.l1_ratio": 0.5}, "l1_ratio <= 1"),
    ("rbf", {"parameters.kernel.gamma": -0.5}, "gamma >= 0"),
    ("rbf", {"parameters.kernel.gamma": 0.4}, LOWER),
    ("rbf", {"w.0.7": 1}, "well formed"),
    ("weston watkins", {"parameters.cost.0.1": 2}, UPPER),
    ("weston watkins", {"problem": "CrammerSinger", "parameters.C": 0.5}, "alpha <= c"),
    ("regression", {"parameters.epsilon": 0.6}, LOWER),
    ("regression", {"parameters.squared": True}, LOWER),
    ("regression", {"parameters.squared": "false"}, "squared is"),
    ("regression", {"data.y.1": 3}, UPPER),
    ("nu margin", {"parameters.nu": 0.6}, "sum alpha = nu sum c"),
    ("one class", {"rho": 0}, UPPER),
    ("triplet", {"w.0.1": -0.01}, "w >= 0"),
    ("triplet", {"data.triplets.0": [0, 2, 1]}, UPPER),
    ("triplet", {"data.triplets.0.2": -1}, "triplet indices"),
    ("xor", {"alpha": [0, 0, 0, 0]}, "alpha is not zero"),
    ("xor", {"data.X.0.0": -1.5}, "upper_bound >="),
    ("xor", {"lower_bound": "1"}, "lower_bound = 0"),
    ("xor penalized", {"alpha": [1, 0, 0, 1]}, "sum beta = 0"),
]


@pytest.mark.parametrize(("name", "changes", "condition"), MODIFICATIONS, ids=str)
def test_modified_proof_names_failed_condition(proofs, name, changes, condition, path):
    write_modified(proofs[name], changes, path)
    with pytest.raises(InvalidProofError, match=condition):
        check_proof(path)


def list_addresses(node, prefix=""):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield f"{prefix}{key}"
            yield from list_addresses(child, f"{prefix}{key}.")


@settings(max_examples=400)
@given(data=st.data(), name=st.sampled_from(list(KNOWN_OPTIMA)), is_lower=st.booleans())
def test_no_point_proves_false_bound(proofs, tmp_path_factory, data, name, is_lower):
    path = tmp_path_factory.getbasetemp() / "false.json"
    proof, optimum = json.loads(proofs[name]), Fraction(KNOWN_OPTIMA[name][1])
    point = {key: proof[key] for key in (["alpha"] if is_lower else ["w", "b", "rho"])}
    addresses = [key for key in list_addresses(point) if key not in ("alpha", "w", "b")]
    addresses = [key for key in addresses if not key.startswith("w") or key.count(".") == 2]
    values = st.fractions(-3, 3, max_denominator=8).map(str)
    changes = data.draw(st.dictionaries(st.sampled_from(addresses), values))
    offset = Fraction(1, 10**30)
    bounds = (optimum + offset, 10**9) if is_lower else (-(10**9), optimum - offset)
    changes |= {"lower_bound": str(bounds[0]), "upper_bound": str(bounds[1])}
    write_modified(proofs[name], changes, path)
    with pytest.raises(InvalidProofError):
        check_proof(path)


@pytest.mark.parametrize("name", ["polynomial", "weston watkins", "regression", "triplet", "xor"])
def test_wrong_type_in_any_field_is_invalid(proofs, name, path):
    proof = json.loads(proofs[name])
    for address in list_addresses(proof):
        for value in ("text", [[None]], {"key": None}):
            if not (address.startswith("parameters.cost.") and address[-1] == address[-3]):
                write_modified(proofs[name], {address: value}, path)
                with pytest.raises(InvalidProofError):
                    check_proof(path)


def test_checker_runs_without_site_packages(proofs, path):
    path.write_text(proofs["overlapping"])
    result = run_checker(path)
    assert (result.returncode, result.stdout) == (0, check_proof(path) + "\n")
    assert "SoftMargin" in result.stdout
    assert json.loads(proofs["overlapping"])["data_sha256"] in result.stdout


@pytest.mark.parametrize(
    "content",
    [None, b"", b"[]", b"{}", b"\xff\x00", b"[" * 100_000, b'{"a": 1, "a": 2}', b"9" * 5000],
    ids=["missing", "empty", "list", "no keys", "binary", "nested", "duplicate key", "long"],
)
def test_checker_exits_1_on_malformed_file(content, path):
    if content is not None:
        path.write_bytes(content)
    result = run_checker(path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("invalid: ")
    assert result.stderr.count("\n") == 1


def test_check_command_matches_standalone_checker(proofs, path, capsys):
    assert main(["check", str(path)]) == 2
    capsys.readouterr()
    for upper_bound, exit_code in [("1", 0), ("1/3", 1)]:
        write_modified(proofs["soft"], {"upper_bound": upper_bound}, path)
        expected = run_checker(path)
        assert main(["check", str(path)]) == expected.returncode == exit_code
        assert capsys.readouterr() == (expected.stdout, expected.stderr)


def test_duplicate_key_is_invalid(proofs, path):
    path.write_text(proofs["soft"].replace("{", '{"lower_bound": "7",', 1))
    with pytest.raises(InvalidProofError, match="distinct"):
        check_proof(path)


def test_checker_is_short_and_has_no_float_literal():
    source = Path(checker.__file__).read_text(encoding="ascii")
    constants = [x.value for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Constant)]
    assert not any(isinstance(value, float) for value in constants)
    assert source.count("\n") <= 320


@pytest.mark.parametrize(
    ("X", "kernel", "message"),
    [
        (np.eye(4), svm.Precomputed(), "Precomputed"),
        (LINE[0], lambda A, B: A @ B.T, "semidefiniteness"),
        (np.eye(4), svm.Polynomial(1, gamma=1, coef0=-0.1), "coef0 ≥ 0"),
    ],
)
def test_export_rejects_unsupported_kernel(X, kernel, message, path):
    problem = svm.SoftMargin(X, LINE[1], kernel=kernel)
    with pytest.raises(svm.InputError, match=message):
        svm.export_proof(problem, problem.solve(), path)


def test_export_rejects_custom_penalty(path):
    problem = svm.SoftMargin(*LINE, penalty=type("Custom", (svm.L1,), {})())
    with pytest.raises(svm.InputError, match="does not support the penalty"):
        svm.export_proof(problem, problem.solve(), path)


def test_export_rejects_extension_and_subclass(path):
    problem = svm.SoftMargin(*LINE)
    primal = problem.primal()
    extension = primal.extend([primal.w[0] <= 0.5])
    subclass = type("SoftMargin", (svm.SoftMargin,), {"__module__": __name__})
    for unsupported in (extension, subclass(*LINE)):
        with pytest.raises(svm.InputError, match="only the built-in problems"):
            svm.export_proof(unsupported, unsupported.solve(), path)
    with pytest.raises(svm.InputError):
        svm.export_proof(problem, extension.solve(), path)


@pytest.mark.parametrize(
    ("problem", "other", "message"),
    [
        (svm.SoftMargin(*LINE), svm.SoftMargin(*LINE, C=2), "solution solves"),
        (svm.SoftMargin(*LINE), svm.SoftMargin(2 * LINE[0], LINE[1]), "other data"),
        (svm.SoftMargin(*XOR), svm.HardMargin(*XOR), "not raised by"),
        (svm.HardMargin(XOR[0], LINE[1]), svm.HardMargin(*XOR), "other data"),
    ],
)
def test_export_rejects_result_of_other_problem_and_keeps_file(problem, other, message, path):
    path.write_text("previous")
    with pytest.raises(svm.InputError, match=message):
        svm.export_proof(problem, solve_problem(other), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["previous"]


@pytest.mark.parametrize(
    "limit", ["MAX_CONSTRAINTS", "MAX_NONZEROS", "MAX_KERNEL_ENTRIES", "MAX_PRODUCTS"]
)
def test_export_checks_size_before_exact_arithmetic(limit, path, monkeypatch):
    monkeypatch.setattr(definition, limit, 3)
    monkeypatch.delattr(export.checker, "FeatureSpace")
    with pytest.raises(svm.TooLargeError, match="the limit is 3"):
        svm.export_proof(TEMPLATES["rbf"], TEMPLATES["rbf"].solve(), path)
