"""Dates and durations as the single input of a smoother."""

import matplotlib.dates
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.base import clone
from support import assert_close

import kpls

DAYS = pd.date_range("2021-03-01", periods=60)
TIMES = {
    "index": DAYS,
    "seconds": DAYS.to_numpy().astype("M8[s]"),
    "zoned": pd.Series(DAYS.tz_localize("Asia/Tokyo"), name="when"),
    "dates": list(DAYS.date),
    "periods": pd.DataFrame({"when": DAYS.to_period("D")}),
    "polars": pl.DataFrame({"when": list(DAYS.date)}),
    "xarray": xr.DataArray(DAYS.to_numpy(), dims="row", name="when"),
    "durations": DAYS - DAYS[0],
}
TREND = np.arange(60.0) + np.sin(np.arange(60))  # a response that rises by 1 per day


@pytest.mark.parametrize(
    "model", [kpls.SmoothingSpline(), kpls.LocalPolynomial(bandwidth=9)], ids=repr
)
@pytest.mark.parametrize("time_type", TIMES)
def test_times_give_the_same_fit_as_day_numbers(model, time_type, rng):
    day_numbers = np.arange(60.0)
    times = TIMES[time_type]
    y = np.sin(day_numbers / 8) + 0.1 * rng.normal(size=60)
    expected = clone(model).fit(day_numbers, y).result_.predict(day_numbers[20:30])
    result = clone(model).fit(times, y).result_
    predictions = result.predict(times[20:30])
    assert_close(predictions.to_dataarray(), expected.to_dataarray())

    coordinate_name = "when" if "when" in predictions.coords else "x"
    assert (predictions[coordinate_name].to_index().diff()[1:] == pd.Timedelta(days=1)).all()
    assert coordinate_name in result.fitted.coords

    plotted_x = result.plot.smoother(ax=Figure().subplots()).lines[-1].get_xydata()[:, 0]
    assert_close(np.ptp(plotted_x), 59)
    if time_type != "durations":
        assert abs(plotted_x[0] - matplotlib.dates.date2num(DAYS[0])) < 1

    with pytest.raises(ValueError, match="held times"):
        result.predict(day_numbers)


def test_duration_bandwidth_equals_its_number_of_days():
    by_days = kpls.LocalPolynomial(bandwidth=7).fit(DAYS, TREND)
    by_duration = kpls.LocalPolynomial(bandwidth=pd.Timedelta(weeks=1)).fit(DAYS, TREND)
    assert_close(by_days.predict(DAYS), by_duration.predict(DAYS))


def test_derivative_is_per_day():
    result = kpls.SmoothingSpline(dof=2).fit(DAYS, TREND).result_
    assert result.predict(derivative=1).estimate[0] == pytest.approx(1, abs=0.01)


def test_studies_accept_times():
    assert kpls.calibrate(kpls.SmoothingSpline(), DAYS, TREND, n_runs=2).n_runs == 2
    assert kpls.compare([kpls.SmoothingSpline()], DAYS, TREND, n_repeats=2).test_error.min() < 1


def test_dates_outside_nanosecond_range_are_plotted():
    years = pd.date_range("1500", periods=60, freq="YS", unit="s")
    result = kpls.SmoothingSpline().fit(years, TREND).result_
    plotted_x = result.plot.smoother(ax=Figure().subplots()).lines[-1].get_xydata()[:, 0]
    assert_close(plotted_x[[0, -1]], matplotlib.dates.date2num(years.to_numpy()[[0, -1]]))


def test_duration_bandwidth_is_rejected_for_numeric_x():
    with pytest.raises(ValueError, match="plain numbers"):
        kpls.LocalPolynomial(bandwidth=pd.Timedelta(weeks=1)).fit(TREND, TREND)


def test_dates_are_rejected_by_model_fitted_to_numbers():
    with pytest.raises(ValueError, match="date columns"):
        kpls.SmoothingSpline().fit(np.arange(60), TREND).predict(DAYS)


def test_missing_date_is_rejected():
    with pytest.raises(ValueError, match="NaN"):
        kpls.SmoothingSpline().fit(DAYS.where(DAYS[5] != DAYS), TREND)
