"""Solutions as a function of C."""
