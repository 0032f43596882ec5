"""Text formatting shared by the printed results."""

from collections.abc import Iterable, Sequence
from typing import Any


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def format_summary(heading: str, fields: Iterable[tuple[str, object]]) -> str:
    """Return ``heading``, followed by one indented line per (name, value) pair."""
    return "\n".join([heading, *(f"  {name:<12} {value}" for name, value in fields)])


def format_table(rows: Iterable[Sequence[str]], words: int = 0) -> list[str]:
    """Return the lines of a table. The first ``words`` columns align left, the others right."""
    columns = [
        [(str.ljust if j < words else str.rjust)(cell, max(map(len, column))) for cell in column]
        for j, column in enumerate(zip(*rows, strict=True))
    ]
    return ["  ".join(line) for line in zip(*columns, strict=True)]


def abbreviate_text(value: object, width: int = 80) -> str:
    """Return ``str(value)`` on one line, with the middle elided if it exceeds ``width``."""
    line = " ".join(str(value).split())
    return line if len(line) <= width else f"{line[: width // 2]} … {line[3 - width // 2 :]}"


def format_values(values: Any) -> str:
    """Return the entries of an array as a tuple, in mathematical notation."""
    text = ", ".join(f"{value + 0.0:g}" for value in values.flat)
    return f"({text})".replace("inf", "∞").replace("(-", "(−").replace(" -", " −")
