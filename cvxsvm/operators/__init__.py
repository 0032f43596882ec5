"""Linear operators: design matrices, Gram matrices and the margins built on them."""
