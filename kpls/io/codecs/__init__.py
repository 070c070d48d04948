"""An encoder and a decoder for each tag of the schema. Importing this package registers them."""

from . import bases, delta_method, functions, inputs, limits, models, noise, outliers

__all__ = ["bases", "delta_method", "functions", "inputs", "limits", "models", "noise", "outliers"]
