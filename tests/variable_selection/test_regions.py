"""`Result.regions` finds true effects. The full simulation is benchmarks/variables_study.py."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
from scipy.signal import savgol_filter

import kpls
from kpls.variable_selection.candidates import is_ordered


def make_spectra(rng, n=80, p=120, smoothing_sd=3):
    X = gaussian_filter1d(rng.normal(size=(n, p)), smoothing_sd, axis=1)
    return X / X.std(0)


def get_members(regions):
    """Return the labels of the columns in each region of the table."""
    return [regions.feature.values[is_member].tolist() for is_member in regions.member.values]


def fit_regions(X, y, **options):
    return kpls.PLS(0).fit(X, y).result_.regions(**options)


def assert_regions_overlap(tables):
    """Assert that every region in each table overlaps a region in each other table."""
    for first, second in itertools.permutations(tables, 2):
        assert (first.member & second.member.any("region")).any("feature").all()


def test_ranges_follow_wavelength_labels_in_any_column_order(rng):
    X = pd.DataFrame(make_spectra(rng), columns=np.arange(120) * 2.5 + 1000)
    y = X[1050.0] - X.loc[:, 1200:1225].mean(axis=1) + 0.1 * rng.normal(size=80)
    regions = fit_regions(X, y)
    assert regions["sign"].values.tolist() == [1, -1]
    assert regions.columns == "ordered"
    assert regions["first"][0] <= 1050 <= regions["last"][0]
    assert regions.n_columns[0] <= 3
    assert 1190 <= regions["first"][1] <= regions["last"][1] <= 1235
    assert "few regions" in regions.assumption
    assert (regions.probability >= 0.95).all()
    shuffled = fit_regions(X.sample(frac=1, axis=1, random_state=0) * 1e3 + 7, 5 - y)
    assert (shuffled["sign"] == -regions["sign"]).all()
    assert shuffled.member.sel(feature=[1050, 1212.5]).any("region").all()


@pytest.mark.parametrize("label_type", [int, str])
def test_descending_wavelengths_are_recognized_beside_covariate(label_type, rng):
    labels = [label_type(980 + 4 * j) for j in range(120)]
    X = pd.DataFrame(make_spectra(rng), columns=labels).iloc[:, ::-1]
    y = X[label_type(1100)] + 0.05 * rng.normal(size=80)
    X.insert(0, "age", rng.normal(size=80))
    result = kpls.PLS(1, covariates="age").fit(X, y).result_
    regions = result.regions()
    assert regions["first"].values.tolist() == [label_type(1100)]
    assert not regions.note
    table = result.select_variables(groups={"a": slice(990, 1105), "b": slice("1106", None)})
    assert table.selected.values.tolist() == [True, False]
    ax = result.plot.regions(ax=Figure().subplots())
    assert ax.lines[0].get_xdata()[[0, -1]].tolist() == [980, 1456]
    assert ax.collections[0].get_paths()[0].vertices[:, 0].min() == 1098


def test_regions_control_false_selection_and_find_single_columns():
    X, _ = kpls.datasets.load("tecator")
    coef = np.isin(np.arange(100), [15, 50, 85]) / X.std().to_numpy()
    table = kpls.calibrate(kpls.PLS(0), X, coef=coef, sigma=0.05, n_runs=12).sel(interval="regions")
    assert table.false_selection <= 0.1
    assert table.power >= 0.7


def test_unordered_set_includes_near_duplicates_but_not_weaker_correlates(rng):
    X = rng.normal(size=(60, 100))
    X[:, [40, 90]] = X[:, [3]] + 0.02 * rng.normal(size=(60, 2))
    X[:, 4] = X[:, 3] + 0.8 * X[:, 4]
    regions = fit_regions(X, X[:, 40] - X[:, 7] + 0.3 * rng.normal(size=60))
    assert get_members(regions) == [[3, 40, 90], [7]]
    assert regions.columns == "unordered"
    assert regions["sign"].values.tolist() == [1, -1]


def test_more_effects_than_initial_slots_are_found(rng):
    X = rng.normal(size=(120, 200))
    regions = fit_regions(X, X[:, :13].sum(1) + 0.3 * rng.normal(size=120))
    assert get_members(regions) == [[j] for j in range(13)]


def test_column_order_is_detected_from_x(rng):
    gasoline = kpls.datasets.load("gasoline")[0].to_numpy()
    second_derivatives = savgol_filter(gasoline, window_length=11, polyorder=2, deriv=2)
    noisy_spectra = make_spectra(rng, smoothing_sd=10) + 0.3 * rng.normal(size=(80, 120))
    for X in (gasoline, second_derivatives, noisy_spectra):
        assert is_ordered(X - X.mean(0))
    blocks = rng.normal(size=(80, 12)).repeat(10, axis=1) + 0.3 * rng.normal(size=(80, 120))
    for X in (rng.permutation(gasoline.T).T, blocks, rng.normal(size=(9, 50))):
        assert not is_ordered(X - X.mean(0))
    assert fit_regions(blocks, blocks[:, 5], ordered=True).columns == "ordered"


def test_least_squares_regions_match_selected_variables(ozone):
    result = kpls.PLS().fit(*ozone).result_
    regions = result.regions()
    table = result.select_variables()
    selected = table.sel(feature=table.selected)
    assert regions.method == "least squares"
    assert get_members(regions) == [[label] for label in selected.feature.data]
    np.testing.assert_allclose(regions.probability, 1 - selected.p_value)
    assert (regions["sign"].values == np.sign(selected.estimate.values)).all()


@pytest.mark.parametrize(("separation", "min_sign"), [(0, 0), (1e-3, 1)])
def test_least_squares_tests_collinear_columns_as_set(separation, min_sign, rng):
    X = rng.normal(size=(300, 12))
    X[:, 5] = X[:, 1] + separation * X[:, 5]
    X[:, 7] = X[:, 6] + separation * X[:, 7]
    regions = fit_regions(X, X[:, 1] + X[:, 2] + rng.normal(size=300))
    assert regions.method == "least squares"
    assert get_members(regions) == [[1, 5], [2]]
    assert regions["sign"][0] >= min_sign


def test_power_is_retained_when_rows_exceed_columns(rng):
    X = make_spectra(rng, n=400, p=100) + 0.01 * rng.normal(size=(400, 100))
    y = X[:, 20:30].mean(1) + 0.3 * rng.normal(size=400)
    for row_count in (90, 110, 400):
        result = kpls.PLS(0).fit(X[:row_count], y[:row_count]).result_
        assert np.flatnonzero(result.select_variables(groups=10).selected).tolist() == [2]
        assert result.regions().member[:, 20:30].any()


def test_borderline_ranges_overlap_across_seeds():
    result = kpls.PLS(0).fit(*kpls.datasets.load("gasoline")).result_
    assert_regions_overlap([result.regions(random_state=seed) for seed in range(3)])


def test_dense_effects_give_wide_regions_and_note():
    result = kpls.PLS(0).fit(*kpls.datasets.load("tecator", "water")).result_
    tables = [result.regions(random_state=seed) for seed in range(3)]
    for regions in tables:
        assert "more cautious" in regions.note
        assert regions.n_columns.min() >= 5
    assert_regions_overlap(tables)


def test_regions_use_weights_known_sigma_and_groups(rng):
    X = rng.normal(size=(60, 90))
    weights = np.where(np.arange(60) % 3, 1, 1e-4)
    y = X[:, 0] + 0.5 * rng.normal(size=60) / np.sqrt(weights)
    assert get_members(kpls.PLS(0).fit(X, y, weights).result_.regions()) == [[0]]
    assert get_members(kpls.PLS(0, noise="dof").fit(X, y).result_.regions()) == []
    assert get_members(kpls.PLS(0, noise=50.0).fit(X, y, weights).result_.regions()) == []

    batches = np.arange(60) // 10
    batch_effects = rng.normal(size=6)[batches]
    X[:, 1] = batch_effects + 0.5 * rng.normal(size=6)[batches]
    y = 3 * batch_effects + 0.3 * rng.normal(size=60)
    assert [1] in get_members(fit_regions(X, y))
    assert get_members(kpls.PLS(0).fit(X, y, groups=batches).result_.regions()) == []


def test_heteroskedasticity_is_detected_when_dense_fit_is_saturated(rng):
    X = rng.normal(size=(120, 100))
    y = 12 * X[:, :3].sum(1) + np.exp(X[:, -1]) * rng.normal(size=120)
    regions = fit_regions(X, y)
    assert regions.noise == "varying"
    assert get_members(regions) == [[0], [1], [2]]


def test_empty_result_has_explanatory_note(rng):
    X = rng.normal(size=(60, 200))
    for y, level, expected_note in [
        (rng.normal(size=60), 0.95, "do not show"),
        (np.ones(60), 0.95, "constant"),
        (X[:, 0], 0.99999, "lower"),
    ]:
        result = kpls.PLS(0).fit(X, y).result_
        regions = result.regions(level)
        assert regions.member.shape == (0, 200)
        assert expected_note in regions.note
        table = result.select_variables(level)
        assert not table.selected.any()
        assert expected_note in table.note
    X = X[:, :1] + 2 * X
    assert "widely spread" in fit_regions(X, X.mean(1) + rng.normal(size=60)).note
    assert "No column varies" in fit_regions(0 * X, X[:, 0]).note


def test_regions_are_independent_of_estimator_and_earlier_calls(rng):
    X = make_spectra(rng)
    y = X[:, 30] + 0.5 * rng.normal(size=80)
    result = kpls.Ridge().fit(X, y).result_
    result.regions(level=0.99)
    result.select_variables(groups=3)
    xr.testing.assert_identical(result.regions(), fit_regions(X, y))


def test_regions_of_several_responses_appear_in_summary(rng):
    X = make_spectra(rng)
    Y = np.c_[X[:, 30] - X[:, 90], np.zeros(80)] + 0.05 * rng.normal(size=(80, 2))
    results = kpls.PLS(2).fit(X, Y).result_
    regions = results.regions()
    assert regions.member.dtype == bool
    assert regions.member.sum(["region", "feature"])[1] == 0
    assert results.summary().facts["regions"] == "30 (+); 90 (-) | none"
    assert np.flatnonzero(results[0].summary().to_frame().selected).tolist() == [30, 90]
    assert "few regions" in " ".join(results.summary().notes)


def test_memory_is_linear_in_column_count(rng):
    X = make_spectra(rng, n=20, p=6000)
    result = kpls.PLS(0).fit(X, X[:, 1000] + 0.01 * rng.normal(size=20)).result_
    tracemalloc.start()
    regions = result.regions()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert regions.member[:, 1000].any()
    assert peak_bytes < 6000**2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": 95}, "level"), ({"ordered": "yes"}, "ordered"), ({"random_state": "a"}, "seed")],
)
def test_invalid_region_options_raise(options, message, ozone):
    with pytest.raises(ValueError, match=message):
        fit_regions(*ozone, **options)


def test_regions_require_linear_model(ozone):
    with pytest.raises(ValueError, match="no coefficients"):
        kpls.KNN().fit(*ozone).result_.regions()


@pytest.mark.parametrize("make_label", [int, str, "nm{}".format])
def test_named_column_beside_wavelengths_joins_no_range(make_label, rng):
    labels = [make_label(900 + 2 * j) for j in range(120)]
    X = pd.DataFrame(make_spectra(rng, n=60), columns=labels)
    last_channel = X.iloc[:, -1]
    X = X.assign(age=last_channel + 0.01 * rng.normal(size=60), dose=rng.normal(size=60))
    y = last_channel + X.iloc[:, 40] + X.dose + 0.3 * rng.normal(size=60)
    result = kpls.PLS(2).fit(X, y).result_
    regions = get_members(result.regions())
    assert ["dose"] in regions
    assert any(make_label(980) in members for members in regions)
    assert all(len(members) == 1 for members in regions if set(members) & {"age", "dose"})
    last_band = result.select_variables(groups=4).group.values[-1]
    assert last_band == f"{make_label(1080)}–{make_label(1138)}"
    for plot in (result.plot.vip, result.plot.coefficients, result.plot.regions):
        ax = plot(ax=Figure().subplots())
        assert max(len(line.get_xdata()) for line in ax.lines) == 120
        assert "without age and 1 more" in ax.get_xlabel()
    _, legend_labels = ax.get_legend_handles_labels()
    assert "also dose (raises y)" in legend_labels
