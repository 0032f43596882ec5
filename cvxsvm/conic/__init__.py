"""Duals and certificates of arbitrary CVXPY problems, through their conic form."""
