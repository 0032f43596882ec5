"""Worst-case bounds on rounding errors. docs/certificate.md derives them."""
