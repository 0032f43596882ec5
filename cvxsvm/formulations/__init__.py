"""The primal and the dual, assembled from the terms of a standard form, in CVXPY and in print."""
