"""Accumulated local effects and partial dependence surfaces."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close

import kpls


def test_effect_is_accurate_for_correlated_inputs(rng):
    X = rng.normal(size=(300, 1)) + 0.25 * rng.normal(size=(300, 2))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=300)
    effect = kpls.KernelRidge().fit(X, y).result_.effects(0)
    expected = np.sin(effect.point) - np.interp(X[:, 0], effect.point, np.sin(effect.point)).mean()
    assert ((effect.lower < expected) & (expected < effect.upper)).all()
    inner_edges = np.quantile(X[:, 0], [1 / 24, 23 / 24], method="nearest")
    assert abs(effect.estimate - expected).sel(point=slice(*inner_edges)).max() < 0.1
    assert (effect.upper - effect.lower).median() < 0.5


def test_surface_is_nan_far_from_the_data(rng):
    X = rng.normal(size=(200, 1)) + 0.3 * rng.normal(size=(200, 3))
    result = kpls.OLS().fit(X, X @ [1, -2, 5]).result_
    surface = result.effects([0, 1]).estimate
    plane = (surface.point - 2 * surface.point_2).where(surface.notnull())
    assert_close(surface.fillna(0), (plane - plane.mean()).fillna(0))
    assert surface[0, -1].isnull()
    assert surface[6, 6].notnull()


def test_effect_band_has_simultaneous_coverage(rng):
    X = rng.normal(size=(100, 5))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    Y = signal[:, None] + 0.4 * rng.normal(size=(100, 20))
    effect = kpls.KNN(5).fit(X, Y).result_.effects(0)
    expected = np.sin(2 * effect.point)
    expected -= np.interp(X[:, 0], effect.point, expected).mean()
    is_covered = (effect.lower < expected) & (expected < effect.upper)
    assert is_covered.all("point").mean() >= 0.85


def test_effect_of_dummy_requires_a_dropped_level(rng):
    X = np.c_[np.eye(3)[np.arange(60) % 3], rng.normal(size=60)]
    y = X @ [2, 0, 0, 1] + 0.1 * rng.normal(size=60)
    with pytest.raises(ValueError, match="full set of dummies"):
        kpls.KernelRidge().fit(X, y).result_.effects(0)
    effect = kpls.KernelRidge().fit(X[:, [0, 1, 3]], y).result_.effects(0).estimate
    assert np.ptp(effect.values) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("distribution", ["zero-inflated", "skewed"])
def test_effect_band_covers_the_curve_between_its_points(distribution, rng):
    low_doses = np.zeros(270) if distribution == "zero-inflated" else rng.uniform(0, 0.2, 270)
    dose = np.r_[low_doses, rng.uniform(0, 10, 30)]
    X = pd.DataFrame({"dose": dose, "other": rng.normal(size=300)})
    signal = 3 * np.sin(np.pi * dose / 5)
    y = signal + X.other + 0.3 * rng.normal(size=300)
    effect = kpls.KernelRidge().fit(X, y).result_.effects("dose")
    grid = np.linspace(0, dose.max(), 200)
    expected = 3 * np.sin(np.pi * grid / 5) - signal.mean()
    lower = np.interp(grid, effect.point, effect.lower)
    upper = np.interp(grid, effect.point, effect.upper)
    assert np.mean((lower <= expected) & (expected <= upper)) >= 0.9


def test_rare_dummy_and_rare_baseline_level_have_effects(rng):
    """Rows 1 and 2 are not in the evenly spaced sample of rows."""
    category = rng.integers(1, 3, 30_000)
    category[1] = 0
    X = pd.DataFrame(
        {"a": rng.normal(size=30_000), "b": category == 1, "c": category == 2, "rare": 0}
    )
    X.loc[2, "rare"] = 1
    y = X.a + 5 * X.rare + 0.01 * rng.normal(size=30_000)
    result = kpls.OLS().fit(X, y).result_
    for name in ("rare", "b"):
        change = np.diff(result.effects(name).estimate).item()
        assert change == pytest.approx(result.coef.sel(feature=name).item())
    assert result.effects(["rare", "a"]).point.values.tolist() == [0, 1]
    with pytest.raises(ValueError, match="full set of dummies"):
        kpls.OLS().fit(X.assign(d=category == 0), X.a).result_.effects("d")


def test_effect_points_are_specific_to_each_response(rng):
    X = pd.DataFrame({"a": np.linspace(0, 10, 100), "b": rng.normal(size=100)})
    y = 2 * X.a + 0.1 * rng.normal(size=100)
    result = kpls.OLS().fit(X, pd.DataFrame({"u": y, "v": y.where(X.a < 5)})).result_
    effect = result.effects("a").estimate.sel(response="v").dropna("point")
    np.testing.assert_array_equal(effect.point, result["v"].effects("a").point)
    np.testing.assert_allclose(np.diff(effect) / np.diff(effect.point), 2, rtol=0.02)
