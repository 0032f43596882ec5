"""Proof files: an exporter, and a checker that depends on the standard library only."""
