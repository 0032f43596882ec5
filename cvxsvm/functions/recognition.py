"""Recognition of piecewise linear-quadratic functions in a CVXPY expression tree, in rationals."""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from math import inf, isqrt
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression

from .tracing import TracedFunction


class UnrecognizedError(Exception):
    """The expression is not piecewise linear-quadratic with rational breakpoints."""


class Quadratic(NamedTuple):
    """a t² + b t + c."""

    a: Any = 0
    b: Any = 0
    c: Any = 0

    def compute_value(self, t: Any) -> Any:
        return (self.a * t + self.b) * t + self.c

    def compute_slope(self, t: Any) -> Any:
        return 2 * self.a * t + self.b

    def find_roots(self, low: Any, high: Any) -> list[Fraction]:
        """Return the points strictly between ``low`` and ``high`` where the sign changes."""
        (a, b, c), roots = map(Fraction, self), []
        if not a:
            roots = [-c / b] if b else []
        elif (discriminant := b * b - 4 * a * c) > 0:
            root = Fraction(isqrt(discriminant.numerator), isqrt(discriminant.denominator))
            if root * root == discriminant:
                roots = [(-b - root) / (2 * a), (-b + root) / (2 * a)]
            else:  # the roots are irrational, which matters only if the interval contains one
                points = low, min(max(-b / (2 * a), low), high), high
                if len({(a if abs(t) == inf else self.compute_value(t)) > 0 for t in points}) > 1:
                    raise UnrecognizedError
        return sorted(t for t in roots if low < t < high)


class PiecewiseQuadratic(NamedTuple):
    """A continuous function that is ``segments[k]`` between the breakpoints k − 1 and k."""

    segments: tuple[Quadratic, ...]
    breakpoints: tuple[Fraction, ...] = ()

    @property
    def intervals(self) -> list[tuple[Any, Any]]:
        return list(pairwise([-inf, *self.breakpoints, inf]))

    def get_segment(self, t: Any) -> Quadratic:
        return self.segments[bisect_left(self.breakpoints, t)]

    def compute_value(self, t: Any) -> Any:
        return self.get_segment(t).compute_value(t)

    def reflect_argument(self) -> "PiecewiseQuadratic":
        """Return t ↦ f(−t)."""
        segments = tuple(Quadratic(a, -b, c) for a, b, c in self.segments[::-1])
        return PiecewiseQuadratic(segments, tuple(-t for t in self.breakpoints[::-1]))

    def list_critical_points(self) -> list[Fraction]:
        """Return the breakpoints and the stationary points inside the segments."""
        pairs = zip(self.segments, self.intervals, strict=True)
        roots = [t for (a, b, _), ends in pairs for t in Quadratic(0, 2 * a, b).find_roots(*ends)]
        return sorted([*self.breakpoints, *roots])


def recognize_function(function: TracedFunction) -> PiecewiseQuadratic:
    """Return the scalar function that ``function`` applies to each entry, exactly.

    Raises:
        UnrecognizedError: It has another atom, a degree above 2 or an irrational breakpoint.
    """

    def convert_node(node: Any) -> PiecewiseQuadratic:
        if node is function.variable:
            return PiecewiseQuadratic((Quadratic(0, Fraction(1)),))
        if not node.args and len(values := np.unique(node.value)) == 1:
            return _create_constant(Fraction(float(values[0])))
        if type(node) not in RULES:
            raise UnrecognizedError
        return RULES[type(node)](node, *map(convert_node, node.args))

    return convert_node(function.expression)


def _create_constant(value: Any) -> PiecewiseQuadratic:
    return PiecewiseQuadratic((Quadratic(c=Fraction(value)),))


def _combine_segments(
    operation: Callable, f: PiecewiseQuadratic, g: PiecewiseQuadratic, extra_points: Any = ()
) -> PiecewiseQuadratic:
    """Apply ``operation(p, q, t)`` to the segments of f and g at a point t of each interval."""
    points = sorted({*f.breakpoints, *g.breakpoints, *extra_points})
    ends = [min(points, default=0) - 1, *points, max(points, default=0) + 1]
    midpoints = [Fraction(low + high) / 2 for low, high in pairwise(ends)]
    segments = [operation(f.get_segment(t), g.get_segment(t), t) for t in midpoints]
    changes = [k for k in range(len(points)) if segments[k] != segments[k + 1]]
    return PiecewiseQuadratic(
        (segments[0], *(segments[k + 1] for k in changes)), tuple(points[k] for k in changes)
    )


def _add_functions(f: PiecewiseQuadratic, g: PiecewiseQuadratic) -> PiecewiseQuadratic:
    return _combine_segments(lambda p, q, _: Quadratic(p.a + q.a, p.b + q.b, p.c + q.c), f, g)


def _multiply_functions(f: PiecewiseQuadratic, g: PiecewiseQuadratic) -> PiecewiseQuadratic:
    def multiply_segments(p: Quadratic, q: Quadratic, _: Fraction) -> Quadratic:
        if p.a * q.a or p.a * q.b + p.b * q.a:
            raise UnrecognizedError
        return Quadratic(p.a * q.c + p.b * q.b + p.c * q.a, p.b * q.c + p.c * q.b, p.c * q.c)

    return _combine_segments(multiply_segments, f, g)


def _negate_function(f: PiecewiseQuadratic) -> PiecewiseQuadratic:
    return _multiply_functions(f, _create_constant(-1))


def _compute_maximum(f: PiecewiseQuadratic, g: PiecewiseQuadratic) -> PiecewiseQuadratic:
    difference = _add_functions(f, _negate_function(g))
    pairs = zip(difference.segments, difference.intervals, strict=True)
    roots = [t for segment, ends in pairs for t in segment.find_roots(*ends)]

    def select_larger(p: Quadratic, q: Quadratic, t: Fraction) -> Quadratic:
        # If two segments only touch at t, the one with more curvature is the larger elsewhere.
        return max(p, q, key=lambda segment: (segment.compute_value(t), segment.a))

    return _combine_segments(select_larger, f, g, roots)


def _compute_minimum(f: PiecewiseQuadratic, g: PiecewiseQuadratic) -> PiecewiseQuadratic:
    return _negate_function(_compute_maximum(_negate_function(f), _negate_function(g)))


def _compute_absolute_value(f: PiecewiseQuadratic) -> PiecewiseQuadratic:
    return _compute_maximum(f, _negate_function(f))


def _apply_division(_: Any, f: PiecewiseQuadratic, divisor: PiecewiseQuadratic) -> Any:
    if not (value := divisor.compute_value(0)):  # the DCP rules make the divisor a constant
        raise UnrecognizedError
    return _multiply_functions(f, _create_constant(1 / value))


def _apply_power(node: Any, f: PiecewiseQuadratic) -> PiecewiseQuadratic:
    if (exponent := node.p.value) not in (1, 2):
        raise UnrecognizedError
    return f if exponent == 1 else _multiply_functions(f, f)


def _apply_huber(node: Any, f: PiecewiseQuadratic) -> PiecewiseQuadratic:
    """CVXPY's ``huber(x, M)`` is c (2∣x∣ − c), for c = min(∣x∣, M)."""
    magnitude = _compute_absolute_value(f)
    clipped = _compute_minimum(magnitude, _create_constant(float(node.M.value)))
    factor = reduce(_add_functions, [magnitude, magnitude, _negate_function(clipped)])
    return _multiply_functions(clipped, factor)


# For each atom, its value as a function of the node and the values of its arguments.
RULES: dict[type, Callable[..., PiecewiseQuadratic]] = {
    Promote: lambda _, f: f,
    NegExpression: lambda _, f: _negate_function(f),
    AddExpression: lambda _, *terms: reduce(_add_functions, terms),
    cp.multiply: lambda _, f, g: _multiply_functions(f, g),
    DivExpression: _apply_division,
    cp.maximum: lambda _, *terms: reduce(_compute_maximum, terms),
    cp.minimum: lambda _, *terms: reduce(_compute_minimum, terms),
    cp.abs: lambda _, f: _compute_absolute_value(f),
    type(cp.square(0)): _apply_power,  # the names of these two classes vary between versions
    type(cp.huber(0)): _apply_huber,
}
