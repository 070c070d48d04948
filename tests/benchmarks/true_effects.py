"""Random true coefficients for the simulation studies."""

import numpy as np


def draw_coefficients(pattern, column_count, rng):
    """Draw one coefficient vector, of shape (column_count,).

    `pattern` is "sparse" (±1 in three columns), "banded" (±1 throughout two of ten contiguous
    bands) or "dense" (standard normal in every column).
    """
    if pattern == "dense":
        return rng.normal(size=column_count)
    coefficients = np.zeros(column_count)
    if pattern == "sparse":
        signs = rng.choice([-1, 1], 3)
        coefficients[rng.choice(column_count, 3, replace=False)] = signs
    else:
        bands = np.array_split(np.arange(column_count), 10)
        for band_index in rng.choice(10, 2, replace=False):
            coefficients[bands[band_index]] = rng.choice([-1, 1])
    return coefficients


def draw_effects(pattern, column_count, rng):
    """Draw separate true effects, whose sum is the coefficient vector.

    Parameters
    ----------
    pattern : str
        "none": no effect. "spikes": three single columns of ±1. "two bands" and "five bands":
        that many of ten contiguous bands, each constant at ±1. "rough bands": two of ten bands,
        with normal coefficients. "half": one half of the columns, with normal coefficients.
        "peaks": three smooth peaks.
    column_count : int
        The number of columns of the design.
    rng : numpy.random.Generator
        The source of the positions, signs and magnitudes.

    Returns
    -------
    ndarray of shape (effect_count, column_count)
        The coefficients of each effect.
    """
    if pattern == "none":
        return np.zeros((0, column_count))
    if pattern == "peaks":
        return _draw_peaks(column_count, rng)
    effect_count, band_count = {
        "spikes": (3, column_count),
        "two bands": (2, 10),
        "five bands": (5, 10),
        "rough bands": (2, 10),
        "half": (1, 2),
    }[pattern]
    band_indices = rng.choice(band_count, effect_count, replace=False)
    masks = build_band_masks(column_count, band_count, band_indices)
    if pattern in ("rough bands", "half"):
        return masks * rng.normal(size=column_count)
    return masks * rng.choice([-1, 1], (effect_count, 1))


def build_band_masks(column_count, band_count, band_indices):
    """Split the columns into `band_count` contiguous bands, and mask those in `band_indices`.

    The result is boolean, of shape (len(band_indices), column_count).
    """
    columns = np.arange(column_count)
    bands = np.array_split(columns, band_count)
    return np.array([np.isin(columns, bands[index]) for index in band_indices])


def _draw_peaks(column_count, rng):
    """Draw three squared-cosine peaks with random widths, centers, signs and areas."""
    half_widths = (column_count * rng.uniform(0.01, 0.06, (3, 1))).clip(min=1.5)
    centers = rng.uniform(half_widths, column_count - half_widths)
    offsets = (np.arange(column_count) - centers) / half_widths
    shapes = np.cos(np.pi / 2 * offsets) ** 2 * (abs(offsets) < 1)
    signs = rng.choice([-1, 1], (3, 1))
    areas = rng.uniform(0.5, 1.5, (3, 1))
    return shapes / shapes.sum(axis=1, keepdims=True) * signs * areas
