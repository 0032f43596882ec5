"""A loss that is defined outside the package."""

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

from cvxsvm.functions import Loss


class ExponentialLoss(Loss):
    """C exp(t), whose slack is free."""

    def build_primal(self, residual):
        slack = cp.Variable(residual.shape, name="slack")
        return self.C @ cp.exp(slack), [slack >= residual]

    def build_conjugate(self, alpha):
        return cp.sum(cp.rel_entr(alpha, self.C) - alpha), [alpha >= 0]

    def compute_value(self, residual):
        return self.C * np.exp(residual)

    def compute_conjugate(self, alpha):
        return rel_entr(alpha, self.C) - alpha
