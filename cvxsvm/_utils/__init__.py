"""Helpers that do not depend on the optimisation problems."""
