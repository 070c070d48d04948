"""Spectral filters: ridge, principal components, PLS and PLS2."""
