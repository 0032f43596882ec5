"""The public problem classes, each of which builds a standard form from its arguments."""
