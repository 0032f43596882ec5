"""A conic program with a quadratic objective, and its diagonal scaling."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .cones import ProductCone


@dataclass(frozen=True)
class ConicProgram:
    """Minimize ½ xᵀPx + c·x + offset subject to b − Ax in ``cone``.

    Its dual maximizes −½ uᵀPu − b·z + offset subject to Pu + c + Aᵀz = 0 and z in the dual cone.
    """

    P: Any
    c: Array
    A: Any
    b: Array
    cone: ProductCone
    offset: float = 0.0

    def apply_scaling(self, scaling: "Scaling") -> "ConicProgram":
        """Return the program whose solution ``scaling.invert_point`` maps to this one's."""
        D, E = sparse.diags_array(scaling.columns), sparse.diags_array(scaling.rows)
        P, c = scaling.objective * (D @ self.P @ D), scaling.objective * (D @ self.c)
        offset = scaling.objective * self.offset
        return ConicProgram(P, c, E @ self.A @ D, E @ self.b, self.cone, offset)


class Scaling(NamedTuple):
    """Positive factors for the variables, the constraints and the objective."""

    columns: Array
    rows: Array
    objective: float = 1.0

    def invert_point(self, x: Array, z: Array) -> tuple[Array, Array]:
        return self.columns * x, self.rows * z / self.objective


def compute_equilibration(program: ConicProgram) -> Scaling:
    """Return powers of 2 that normalize the columns of A and P, and then the rows of A."""
    A, indices = program.A.tocoo(), program.cone.cone_indices
    column_norms, cone_norms = np.sqrt(abs(program.P.diagonal())), np.zeros(len(indices))
    np.maximum.at(column_norms, A.col, abs(A.data))
    columns = invert_magnitudes(column_norms)
    # A cone is invariant only under a factor that is common to its rows.
    np.maximum.at(cone_norms, indices[A.row], abs(A.data) * columns[A.col])
    return Scaling(columns, invert_magnitudes(cone_norms)[indices])


def invert_magnitudes(magnitudes: Any) -> Array:
    """Return the powers of 2 nearest to 1 / ``magnitudes``, with 1 for a magnitude of 0."""
    return 2 ** -np.round(np.log2(np.where(magnitudes > 0, magnitudes, 1.0)))
