"""The standard form of a problem, and the certificate that weak duality gives it."""
