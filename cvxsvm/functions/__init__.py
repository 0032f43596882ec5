"""Losses, penalties and constraints, each with its primal, conjugate, value and formula."""

from .base import ConvexFunction, Formula
from .capabilities import ProxJacobian
from .loss import Loss, SmoothLoss
from .penalties import Penalty

__all__ = ["ConvexFunction", "Formula", "Loss", "Penalty", "ProxJacobian", "SmoothLoss"]
