"""Result classes of fitted and loaded models, and the functions that build their xarray tables."""
