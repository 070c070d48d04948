"""Selection of model complexity: cross-validation, information criteria and kernel tuning."""
