"""Selection of the kernel width with gamma="auto"."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import assert_close

import kpls


@pytest.mark.parametrize(
    "model",
    [kpls.KernelPLS(), kpls.KernelRidge(), kpls.KernelRidge(0.1), kpls.KernelPCR()],
    ids=repr,
)
def test_automatic_gamma_fits_a_frequency_that_the_median_heuristic_misses(model, rng):
    x = rng.uniform(size=(1400, 1))
    y = np.sin(60 * x[:, 0]) + 0.2 * rng.normal(size=1400)
    train_count = 1000 if model.fixed_complexity else 200

    def fit_with_gamma(gamma):
        return clone(model).set_params(gamma=gamma).fit(x[:train_count], y[:train_count])

    automatic = fit_with_gamma("auto")
    assert automatic.score(x[1000:], y[1000:]) > 0.85
    assert fit_with_gamma("median").score(x[1000:], y[1000:]) < 0.5
    refitted = fit_with_gamma(automatic.result_.settings["gamma"])
    assert_close(refitted.predict(x), automatic.predict(x))


def test_gamma_search_extends_beyond_its_initial_grid():
    X, y = kpls.datasets.load("gasoline")
    automatic = kpls.KernelRidge().fit(X, y).result_
    median = kpls.KernelRidge(gamma="median").fit(X, y).result_
    assert automatic.settings["gamma"] < median.settings["gamma"] / 2**5


@pytest.mark.parametrize("model", [kpls.KernelPLS(3), kpls.KernelRidge()], ids=repr)
def test_gamma_is_selected_per_response_and_is_invariant_to_row_order(model, rng):
    X = rng.uniform(size=(80, 2))
    order = rng.permutation(80)
    Y = np.c_[np.sin(12 * X[:, 0]), X[:, 1]] + 0.1 * rng.normal(size=(80, 2))
    gammas = [pd.Series(result.settings["gamma"]) for result in model.fit(X, Y).result_]
    for expected, y in zip(gammas, Y[order].T, strict=True):
        actual = pd.Series(model.fit(X[order], y).result_.settings["gamma"])
        assert_close(actual, expected, rtol=1e-3)
    rough_gammas, smooth_gammas = gammas
    assert rough_gammas[0] > 4 * smooth_gammas[0]
