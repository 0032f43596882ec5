"""An optimum in rational numbers, which prints as a worked example."""

from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from .._utils.text import format_table

MAX_PRINTED_ENTRIES = 20  # support vectors in the table, and entries of w
MAX_PRINTED_INTEGER = 10**12  # a fraction with a larger term prints as a decimal


@dataclass(frozen=True, repr=False, kw_only=True)
class ExactSolution:
    """An optimal solution without rounding error. Every number is a ``fractions.Fraction``.

    Attributes:
        problem: A one-line description of the problem.
        w: The weights. None for a kernel model.
        b: The intercept, which is the midpoint of ``b_interval``.
        b_interval: The minimum and maximum optimal intercepts.
        alpha: Optimal Lagrange multipliers, in sample order. They need not be unique.
        dual_coef: α y, so that f(x) = Σ dual_coef_i k(x_i, x) + b.
        margins: The functional margin y f(x) of each sample. None for a sample of weight 0.
        slack: The slack max(0, 1 − y f(x)) of each sample. None for a sample of weight 0.
        objective: The optimal primal and dual value, in the problem's form with ``C`` or ``lam``.
        regulariser: The regularisation term of ``objective``, such as ½‖w‖².
    """

    problem: str
    w: tuple[Fraction, ...] | None
    b: Fraction
    b_interval: tuple[Fraction, Fraction]
    alpha: tuple[Fraction, ...]
    dual_coef: tuple[Fraction, ...]
    margins: tuple[Fraction | None, ...]
    slack: tuple[Fraction | None, ...]
    objective: Fraction
    regulariser: Fraction

    @property
    def support(self) -> tuple[int, ...]:
        """The indices of the samples with α > 0."""
        return tuple(index for index, alpha in enumerate(self.alpha) if alpha)

    def __repr__(self) -> str:
        lines = [f"{self.problem}, exactly"]
        if self.w is not None:
            entries = ", ".join(map(_format_fraction, self.w[:MAX_PRINTED_ENTRIES]))
            lines.append(f"w = Σ α y x = ({entries}{', …' * (len(self.w) > MAX_PRINTED_ENTRIES)})")
        low, high = self.b_interval
        interval = f", the midpoint of [{_format_fraction(low)}, {_format_fraction(high)}]"
        rows = [
            [str(i), "+1" if self.dual_coef[i] > 0 else "-1"]
            + [_format_fraction(values[i]) for values in (self.alpha, self.margins, self.slack)]
            for i in self.support[:MAX_PRINTED_ENTRIES]
        ]
        lines += [
            f"b = {_format_fraction(self.b)}{interval if low < high else ''}",
            *format_table([["sample", "y", "α", "y f(x)", "slack"], *rows]),
        ]
        if omitted_count := len(self.support) - len(rows):
            lines.append(f"… and {omitted_count:,} more support vectors")
        if len(self.support) + self.margins.count(None) < len(self.alpha):
            lines.append("every other sample has α = 0 and y f(x) ≥ 1")
        lines += [
            f"Σ α y = {_format_fraction(sum(self.dual_coef, Fraction(0)))}",
            f"primal = regulariser + loss = {_format_fraction(self.regulariser)} + "
            f"{_format_fraction(self.objective - self.regulariser)} = "
            f"{_format_fraction(self.objective)} = dual",
        ]
        return "\n  ".join(lines)


def _format_fraction(value: Fraction | None) -> str:
    if value is None or max(abs(value.numerator), value.denominator) < MAX_PRINTED_INTEGER:
        return str(value)
    return f"≈{Context(prec=10).divide(value.numerator, value.denominator):g}"
