"""Figures for print. Each takes ``ax=`` and returns the axes; matplotlib loads on first use."""

from .accessor import Plots
from .studies import calibration, comparison, permutation_test

__all__ = ["Plots", "calibration", "comparison", "permutation_test"]
