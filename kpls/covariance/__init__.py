"""Covariance structures of the errors: independent, heteroskedastic and clustered.

`dependence.RowDependence` states which rows are dependent, and is the interface that inference
uses. At each step of a fit it estimates the covariance, as a `structures.CovarianceStructure`.
"""
