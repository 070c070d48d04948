"""Transformation of X before a fit, repeated in each cross-validation fold and for new rows."""
