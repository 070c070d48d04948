"""Variable selection with error control, by least-squares tests or a sparse Bayesian model."""
