"""Wavelength labels: their spelling, matching and spacing, and the notes on other columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy.signal import savgol_filter
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kpls
from kpls.inputs.axis import Axis
from kpls.variable_selection.candidates import is_ordered

pytestmark = pytest.mark.filterwarnings("ignore:.*is not applied to the columns")

SPELLINGS = {
    "text": str,
    "prefix": "X{}".format,
    "axis_name": "wl_{}".format,
    "unit": "{} nm".format,
    "padded": " {} ".format,
    "rounded": lambda wavelength: round(wavelength, 2),
    "decimal_comma": lambda wavelength: f"{wavelength:.4f}".replace(".", ","),
}


def make_spectra(wavelengths, seed=0, row_count=40):
    """Return spectra with 8 Gaussian peaks, and a response that is linear in one of them."""
    rng = np.random.default_rng(seed)
    axis = np.linspace(0, 1, len(wavelengths))
    peaks = np.exp(-(((axis - np.linspace(0.05, 0.95, 8)[:, None]) / 0.08) ** 2))
    concentrations = rng.uniform(0.5, 1.5, (row_count, 8))
    X = concentrations @ peaks + 1 + 0.005 * rng.normal(size=(row_count, len(axis)))
    y = 3 * concentrations[:, 2] + 0.05 * rng.normal(size=row_count)
    return pd.DataFrame(X, columns=wavelengths), y


def make_axis(labels):
    return Axis(len(labels), pd.Index(labels))


def compute_outputs(X, y, X_new, band):
    """Return, by name, each kind of output that depends on the wavelength labels."""
    steps = [kpls.SNV(), kpls.SavitzkyGolay(7, 2, 1)]
    model = kpls.PLS(3, preprocess=steps).fit(X, y)
    shuffled_result = kpls.PLS(3).fit(X.sample(frac=1, axis=1, random_state=0), y).result_
    return {
        "coefficients": model.result_.coef,
        "correction": kpls.MSC().fit(X).transform(X_new),
        "prediction": model.predict(X_new),
        "slice": shuffled_result.select_variables(groups={"band": band}, assume="dense").estimate,
        "bands": shuffled_result.select_variables(groups=4, assume="dense").estimate,
        "regions": shuffled_result.regions().member,
    }


@pytest.mark.parametrize(("seed", "spelling"), list(enumerate(SPELLINGS)))
def test_label_spelling_does_not_change_outputs(seed, spelling):
    rng = np.random.default_rng(seed)
    step = 2 if spelling == "padded" else rng.uniform(2, 4)
    wavelengths = 950 + step * np.r_[0:24, 40:64]
    X, y = make_spectra(wavelengths[:: rng.choice([-1, 1])], seed)
    X.insert(rng.integers(48), "temperature", rng.normal(20, 1, len(X)))
    relabel = SPELLINGS[spelling]
    relabeled = X.rename(columns={value: relabel(value) for value in wavelengths.tolist()})
    low, high = wavelengths[[5, 30]].tolist()

    expected = compute_outputs(X, y, X.iloc[:, ::-1], slice(low, high))
    actual = compute_outputs(relabeled, y, X.iloc[:, ::-1], slice(relabel(low), high))

    assert expected["regions"].any()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["4000 cm-1", "3998 cm-1"], [4000, 3998]),
        (["X-0.5", "X0", "X0.5"], [-0.5, 0, 0.5]),
        (["wl-2", "wl-10"], [2, 10]),
        (["998", "1,000"], [998, 1000]),
        (["1.1e+03", "1102"], [1100, 1102]),
        (["X....908.1", "X914.29435"], [908.1, 914.29435]),
        (["1198.0", "1198.0.1", "1200.0"], [1198, 1198, 1200]),
        (["x2", "x0", "x1"], [np.nan] * 3),
        ([f"sensor_{index**3}" for index in range(20)], [np.nan] * 20),
        ([f"{index}-{index + 1}" for index in range(20)], [np.nan] * 20),
    ],
)
def test_labels_are_parsed_as_wavelengths(labels, expected):
    np.testing.assert_array_equal(make_axis(labels).wavelengths, expected)


@pytest.mark.parametrize(
    ("labels", "label"),
    [
        (["x1", "x2", "x3"], "z1"),
        ([f"x{index}" for index in range(1, 21)], "z1"),
        ([f"x{index}" for index in range(1, 21)], 3),
        ([f"nir_{index}" for index in range(900, 920)], "mir_900"),
        (["1100 nm", "1102 nm"], "1100 cm-1"),
        ([1100, 1102, 1104], 1100.5),
        ([1100, 1500, 1900], 1102),
        ([70.03364, 70.03413, 70.03427], 70.03375),
        ([70.03364, 70.03375, 70.03413, 73.0584, 80.0], 73.05853),
    ],
)
def test_different_columns_do_not_match(labels, label):
    assert make_axis(labels).match_labels([label]).tolist() == [-1]


def test_two_columns_cannot_match_one_wavelength():
    X, y = make_spectra(np.arange(1100, 1140, 2))
    model = kpls.PLS(2).fit(X, y)
    with pytest.raises(ValueError, match="same wavelength"):
        model.predict(X.assign(X1100=0.0))
    with pytest.raises(ValueError, match="Missing: 1102"):
        model.predict(X.rename(columns={1102: 1100.001}))


def test_every_container_and_loaded_model_matches_wavelengths(tmp_path):
    X, y = make_spectra(np.arange(1100, 1140, 2))
    model = kpls.PLS(2, preprocess=kpls.SNV()).fit(X, y)
    model.result_.save(tmp_path / "model.nc")
    relabeled = X.add_prefix("X").iloc[:, ::-1]
    tables = [pl.DataFrame(relabeled.to_dict("list")), xr.DataArray(relabeled)]
    for predict in (model.predict, kpls.load(tmp_path / "model.nc").values):
        for table in tables:
            np.testing.assert_allclose(predict(table), model.predict(X))
        np.testing.assert_allclose(predict(relabeled.iloc[0]), model.predict(X[:1]))


def test_slice_stays_in_its_spectrum():
    labels = [f"{name}_{value}" for name in ("nir", "mir") for value in range(900, 920)]
    result = kpls.PLS(2).fit(*make_spectra(labels)).result_
    assert result.labels.find_columns(slice("mir_901", "mir_903"), "band").tolist() == [21, 22, 23]
    with pytest.raises(ValueError, match="several spectra"):
        result.select_variables(groups={"band": slice(901, 903)})


@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("direction", [1, -1])
def test_savitzky_golay_is_exact_for_polynomials_on_uneven_spacing(derivative, direction, rng):
    wavelengths = (1000 + rng.uniform(1, 2, 41).cumsum())[::direction]
    polynomial = np.polynomial.Polynomial([1, 0.3, 0.02])
    X = pd.DataFrame([polynomial(wavelengths - 1000)], columns=wavelengths)
    median_step = np.median(np.diff(wavelengths))
    expected = polynomial.deriv(derivative)(wavelengths - 1000) * median_step**derivative
    actual = kpls.SavitzkyGolay(7, 2, derivative).fit_transform(X)
    np.testing.assert_allclose(actual.iloc[0], expected, rtol=1e-9)


def test_savitzky_golay_uses_one_unit_on_both_sides_of_a_gap():
    wavelengths = np.r_[1000:1030, 1200:1240:2]
    X = pd.DataFrame([0.5 * wavelengths], columns=wavelengths)
    np.testing.assert_allclose(kpls.SavitzkyGolay(7, 2, 1).fit_transform(X), 0.5)


@pytest.mark.parametrize("label_format", [".0f", ".1f", ".5g", ".8g"])
def test_savitzky_golay_treats_rounded_labels_as_even(label_format):
    X, _ = make_spectra([format(value, label_format) for value in np.linspace(908.1, 1676.2, 125)])
    actual = kpls.SavitzkyGolay(11, 2, 2).fit_transform(X)
    np.testing.assert_allclose(actual, savgol_filter(X, 11, 2, 2), atol=1e-12)


def test_set_output_keeps_the_gap():
    X, _ = make_spectra(np.r_[900:920:2, 1500:1520:2])
    pipeline = make_pipeline(kpls.SNV(), kpls.SavitzkyGolay(5, 2, 1))
    expected = pipeline.fit_transform(X)
    np.testing.assert_allclose(pipeline.set_output(transform="pandas").fit_transform(X), expected)


@pytest.mark.parametrize("relabel", [int, *SPELLINGS.values()])
def test_skipped_columns_are_named(relabel, rng):
    X, y = make_spectra([relabel(value) for value in range(1100, 1220, 10)])
    X["temperature"] = rng.normal(20, 1, len(X))
    with pytest.warns(UserWarning, match="SNV.*'temperature'"):
        correction = kpls.SNV().fit(X)
    assert correction.skipped_columns_ == ["temperature"]
    np.testing.assert_array_equal(correction.transform(X)["temperature"], X["temperature"])
    for method, response in [(kpls.PLS, y), (kpls.PLSDA, y > 3)]:
        notes = method(2, preprocess=kpls.SNV()).fit(X, response).result_.notes
        assert "'temperature'" in " ".join(notes)


@pytest.mark.parametrize("preprocess", [None, kpls.SNV(), StandardScaler()])
@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "", "counter"])
def test_row_number_column_is_named(name, preprocess):
    X, y = make_spectra(np.arange(1100, 1140, 2))
    X.insert(0, name, np.arange(len(X)))
    if name != "counter":
        X = X.sample(frac=1, random_state=0)
    notes = kpls.PLS(2, preprocess=preprocess).fit(X, y).result_.notes
    assert any("row numbers" in note and repr(name) in note for note in notes)


def test_measurements_and_covariates_are_not_row_numbers(rng):
    X = pd.DataFrame({"day": np.arange(40), "index": rng.normal(size=40), "row": np.arange(40)})
    result = kpls.PLS(1, covariates=["row"]).fit(X, rng.normal(size=40)).result_
    assert "row numbers" not in " ".join(result.notes)


def test_peaks_on_empty_baseline_give_a_range(rng):
    wavelengths = np.arange(1100, 1500, 2)
    peaks = np.exp(-0.5 * ((wavelengths - np.array([[1200], [1400]])) / 8) ** 2)
    concentrations = rng.uniform(size=(60, 2))
    X = pd.DataFrame(concentrations @ peaks + rng.normal(0, 0.005, (60, 200)), columns=wavelengths)
    regions = kpls.PLS(2).fit(X, concentrations[:, 0] + rng.normal(0, 0.01, 60)).result_.regions()
    assert regions.columns == "ordered"
    assert regions.member.sel(feature=slice(1184, 1216)).any()


@pytest.mark.parametrize("seed", range(5))
def test_blocks_among_independent_variables_are_unordered(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 150))
    X[:, 20:80] = rng.normal(size=(60, 4)).repeat(15, 1) + rng.uniform(0.1, 0.8, 60) * X[:, 20:80]
    assert not is_ordered(X - X.mean(0))


def test_row_numbers_are_never_corrected_as_a_wavelength():
    X, y = kpls.datasets.load("gasoline")
    X = X.rename(columns=str)
    X.insert(0, "...1", np.arange(1, 61))
    model = kpls.PLS(2, preprocess=kpls.SNV())
    assert "row numbers" in " ".join(model.fit(X, y).result_.notes)
    with pytest.raises(ValueError, match="'0', which holds row numbers"):
        model.fit(X.rename(columns={"...1": "0"}), y)
