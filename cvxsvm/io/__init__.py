"""Readers for the data files that the command line accepts.

Decisions that the user should know about, such as the choice of the target column, are logged at
level INFO.
"""

from .columns import ColumnSpec
from .layout import Dialect
from .reader import Reader, prefix_errors
from .table import Table

__all__ = ["ColumnSpec", "Dialect", "Reader", "Table", "prefix_errors"]
