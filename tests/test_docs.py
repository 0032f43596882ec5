"""Run the examples of the README and the manual, in order, in an empty directory.

| Fence   | Check                                                                     |
|---------|---------------------------------------------------------------------------|
| python  | It is executed. A page has one namespace.                                 |
| pycon   | It is a doctest.                                                          |
| sh      | Each line that starts with `cvxsvm` must exit with 0.                     |
| console | The same after the prompt `$ `, and standard output must be what follows. |

An example that needs a cluster or the reader's own files is fenced `py` or `bash`, and is not run.
Building the site runs the tutorials and the `plot` directives.
"""

import doctest
import io
import re
import shlex
from contextlib import redirect_stdout

import matplotlib.pyplot as plt
import pytest
from support import ROOT

import cvxsvm
from cvxsvm.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_page(page):
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in CODE_BLOCK_PATTERN.finditer(text):
        language, code = block.groups()
        line_number = text.count("\n", 0, block.start(2))
        if language == "python":
            exec(compile("\n" * line_number + code, page, "exec"), namespace)
        elif language == "pycon":
            run_doctest(code, namespace, page, line_number)
        elif language == "sh":
            for command in re.findall(r"^cvxsvm .*", code.replace("\\\n", ""), re.MULTILINE):
                run_command(command)
        elif language == "console":
            for example in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.MULTILINE):
                if example.startswith("cvxsvm "):
                    command, _, expected = example.partition("\n")
                    actual = run_command(command)
                    assert doctest.OutputChecker().check_output(expected, actual, DOCTEST_FLAGS), (
                        actual
                    )


def run_doctest(code, namespace, page, line_number):
    test = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), line_number)
    test.globs = namespace  # replace doctest's copy, so that later blocks share the variables
    report = io.StringIO()
    runner = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS, verbose=False)
    assert not runner.run(test, out=report.write, clear_globs=False).failed, report.getvalue()


def run_command(command):
    with redirect_stdout(io.StringIO()) as output:
        exit_code = main(shlex.split(command, comments=True)[1:])
    assert exit_code == 0, f"{command} exited with {exit_code}"
    return output.getvalue()


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run(page):
    run_page(page)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "assert 1 + 1 == 3"),
        ("pycon", ">>> 1 + 1\n3"),
        ("sh", "cvxsvm fit absent.csv"),
        ("console", "$ cvxsvm fit iris\nsomething else"),
    ],
)
def test_run_page_fails_on_incorrect_example(tmp_path, language, code):
    page = tmp_path / "wrong.md"
    page.write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page)


def test_api_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(cvxsvm.__all__) <= set(re.findall(r"\.\. auto\w+:: cvxsvm\.(\w+)", text))
