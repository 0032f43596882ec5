"""Changes of variable that turn one standard form into another, and map its solution back."""
