"""Exact solutions in rational arithmetic."""
