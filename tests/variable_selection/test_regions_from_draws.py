"""Ranges, correlated sets and error rates, from constructed posterior draws."""

import numpy as np
import pytest

from kpls.variable_selection.annealing import PosteriorDraws
from kpls.variable_selection.correlated_sets import find_correlated_sets
from kpls.variable_selection.ranges import find_ranges, stabilize_regions
from kpls.variable_selection.regions import compute_error_rates


def make_draws(positions, coefficients, monte_carlo_error_factor):
    """Return draws of single columns out of 100. `positions` has shape (draws, slots)."""
    return PosteriorDraws(
        columns=np.arange(100),
        spectrum_codes=np.zeros(100),
        first=positions,
        last=positions,
        coefficients=np.tile(coefficients, (len(positions), 1)),
        is_tempered=False,
        monte_carlo_error_factor=monte_carlo_error_factor,
    )


@pytest.mark.parametrize("seed", range(5))
def test_regions_are_disjoint_and_hold_jointly(seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(loc=[20, 45, 80], scale=[1, 3, 2], size=(300, 3)).astype(int)
    positions[rng.random(positions.shape) < 0.015] = -1
    draws = make_draws(positions, coefficients=[1, -1, 1], monte_carlo_error_factor=1.0)
    ranges = find_ranges(draws, level=0.9)
    correlated_sets = find_correlated_sets(draws, Z=np.ones((1, 100)), level=0.9)
    for regions in (ranges, correlated_sets):
        regions = sorted(regions, key=lambda region: region.columns[0])
        assert [region.sign for region in regions] == [1, -1, 1]
        has_effect = np.array([np.isin(positions, region.columns).any(1) for region in regions])
        assert 0.9 <= has_effect.all(axis=0).mean() < 0.95
        assert np.bincount(np.concatenate([region.columns for region in regions])).max() == 1


@pytest.mark.parametrize(
    ("miss_count", "position", "expected_bounds"),
    [
        (5, 30, [(10, 19), (30, 30)]),
        (45, 30, [(10, 30)]),
        (55, 30, [(10, 30)]),
        (99, 30, [(10, 30)]),
        (200, 30, [(10, 19)]),
        (45, 90, [(10, 19), (90, 90)]),
    ],
)
def test_borderline_range_widens_nearby_range(miss_count, position, expected_bounds):
    draw_indices = np.arange(1000)
    certain_effect = 10 + draw_indices % 10
    borderline_effect = np.where(draw_indices < miss_count, -1, position)
    positions = np.c_[certain_effect, borderline_effect]
    draws = make_draws(positions, coefficients=[1.0, 1.0], monte_carlo_error_factor=1.5)
    regions = stabilize_regions(draws, level=0.95)
    assert [(region.columns[0], region.columns[-1]) for region in regions] == expected_bounds


def test_error_rates_match_hand_calculation():
    miss_counts = np.array([4, 0, 9])
    has_effect = np.arange(99) >= miss_counts[:, None]
    has_effect[0] = has_effect[0, ::-1]  # so that the two sets miss different draws
    np.testing.assert_allclose(compute_error_rates(has_effect, "fwer"), [0.05, 0.01, 0.14])
    np.testing.assert_allclose(compute_error_rates(has_effect, "fdr"), [0.03, 0.01, 0.16 / 3])
