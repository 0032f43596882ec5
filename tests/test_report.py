import re
import struct
from base64 import b64decode
from hashlib import sha256
from html.parser import HTMLParser
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import fail_on_plot_warnings, load_iris, make_blobs

import cvxsvm as svm
from cvxsvm.reporting import sections
from cvxsvm.reporting.provenance import compute_hashes

X, y = make_blobs(24, 2, distance=3)


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.attributes = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)
        sources = [value for name, value in self.attributes if name == "src"]
        self.images = [b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())

    def get_text_after(self, label):
        return self.texts[self.texts.index(label) + 1]


def test_report_contains_problem_certificate_and_comparison(tmp_path):
    page = ReportParser(svm.report(svm.SoftMargin(*load_iris(1, 2)), path=tmp_path / "r.html"))
    assert "Certified:" in page.texts
    for label in ("primal objective", "dual bound"):
        assert float(page.get_text_after(label)) == pytest.approx(15.7598719)
    assert float(page.get_text_after("intercept b")) == pytest.approx(-6.781, abs=1e-3)
    for expected in ("minimise", "maximise", f"cvxpy {cp.__version__}"):
        assert expected in page.text
    assert page.text.count("15.759") >= 8 and "osqp" in page.texts  # the comparison table
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]


def test_report_escapes_user_names_and_has_no_external_resources(tmp_path):
    names = ["<script>alert(1)</script>", '"><a href=x>$\\bad{$ 花']
    labels = np.array(["</td><iframe>", "_&amp;", "bell\a"])[np.arange(24) % 3]
    problem = svm.CrammerSinger(pd.DataFrame(X, columns=names), labels)
    page = ReportParser(svm.report(problem, path=tmp_path / "r.html", time_limit=0.1))
    assert not page.tags & {"script", "a", "iframe", "link"}
    assert {*names, *labels} <= set(page.texts)
    assert not re.search("https?:|url\\(", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert {*names, "_&amp;"} <= set(ElementTree.fromstring(page.images[0]).itertext())


def build_extended_problem():
    primal = svm.SoftMargin(X, y).primal()
    return primal.extend(constraints=[primal.w >= 0])


@pytest.mark.parametrize(
    ("build_problem", "min_image_count"),
    [
        (lambda: svm.HardMargin(X + 1e3, y, kernel=svm.RBF(1.0)), 2),
        (lambda: svm.SquaredHinge(X @ X.T, y, lam=0.1, kernel=svm.Precomputed()), 1),
        (lambda: svm.Logistic(X + 100, y, penalty=svm.L1(), sample_weight=np.arange(24) % 3), 2),
        (lambda: svm.WestonWatkins(*make_blobs(30, 50, 14)), 1),
        (lambda: svm.NuMargin(X, y, nu=0.8), 2),
        (lambda: svm.OneClass(X, kernel=svm.RBF()), 2),
        (lambda: svm.Regression(X[:, :1], np.ones(24)), 2),
        (lambda: svm.NuRegression(X, X[:, 0] ** 2), 1),
        (lambda: svm.TripletMetric(X, np.arange(24).reshape(8, 3)), 1),
        (build_extended_problem, 2),
    ],
)
@fail_on_plot_warnings
def test_report_supports_every_problem_class(build_problem, min_image_count, tmp_path):
    problem = build_problem()
    solution = problem.solve()
    page = ReportParser(svm.report(problem, solution, tmp_path / "r.html", time_limit=0.1))
    assert float(page.get_text_after("primal objective")) == pytest.approx(solution.objective)
    assert len(page.images) >= min_image_count


def test_report_flags_uncertified_solution(tmp_path):
    problem = svm.SoftMargin(X, y)
    solution = problem.solve(svm.Backend("osqp", max_iter=2), polish=False, strict=False)
    page = ReportParser(svm.report(problem, solution, tmp_path / "r.html", time_limit=0.1))
    assert "NOT certified:" in page.texts and "Certified:" not in page.texts


def test_report_rejects_mismatched_solution_and_preserves_existing_file(tmp_path):
    path = tmp_path / "r.html"
    path.write_text("old")
    solution = svm.SoftMargin(X, y).solve()
    for other in (svm.SoftMargin(X, 1 - y), svm.SoftMargin(X * 1.01, y), svm.SoftMargin(X, y, C=2)):
        with pytest.raises(svm.InputError, match="does not solve"):
            svm.report(other, solution, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(svm.InputError, match="Cannot write"):
        svm.report(other, path=tmp_path / "missing" / "r.html")


def test_report_skips_comparison_for_large_problem(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "compare", lambda *_, **__: pytest.fail("compared"))
    page = ReportParser(
        svm.report(svm.SoftMargin(*make_blobs(20_000, 50)), path=tmp_path / "r.html")
    )
    assert "too large" in page.text and "40 largest of 50" in page.text
    assert (tmp_path / "r.html").stat().st_size < 300_000


def test_report_truncates_tables_of_many_classes(tmp_path):
    problem = svm.CrammerSinger(*make_blobs(45, 3, 45))
    page = ReportParser(svm.report(problem, path=tmp_path / "r.html", time_limit=0.1))
    assert "And 5 more." in page.texts and "first 12 of 45" in page.text
    assert "39" in page.texts and "40" not in page.texts


def test_hashes_match_documented_format_for_every_storage(tmp_path):
    matrix = np.array([[0, 1000.5, 0], [0, 1001.5, 0], [-2, 1000, 0]])
    entries = [(1, 1000.5), (4, 1001.5), (6, -2), (7, 1000)]
    packed = struct.pack("<qq", 3, 3) + b"".join(struct.pack("<qd", *entry) for entry in entries)
    expected = {"X": sha256(packed).hexdigest(), "y": sha256(b"['a', 'b', 'a']").hexdigest()}
    np.save(tmp_path / "X.npy", matrix)
    for stored in (matrix, sparse.csc_array(matrix), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert compute_hashes(svm.SoftMargin(stored, list("aba"))) == expected


@pytest.mark.parametrize("notes", ["<script>a & b</script>", ["first", "<script>a & b</script>"]])
def test_report_escapes_notes(notes, tmp_path):
    file = svm.report(svm.SoftMargin(X, y), path=tmp_path / "r.html", notes=notes, time_limit=0.1)
    page = ReportParser(file)
    assert "<script>a & b</script>" in page.texts and "script" not in page.tags
