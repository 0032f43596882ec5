"""Solver comparison, verification of candidate solutions and auditing of fitted models."""
