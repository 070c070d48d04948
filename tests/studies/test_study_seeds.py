"""Simulations accept every kind of seed that NumPy or scikit-learn accepts."""

import numpy as np
import pytest
from support import make_regression_data

import kpls

X, y = make_regression_data()


def run_bootstrap(random_state):
    result = kpls.OLS().fit(X, y).result_
    return result.bootstrap(n_resamples=5, adjust="none", random_state=random_state).se


def run_comparison(random_state):
    return kpls.compare([kpls.OLS()], X, y, n_repeats=2, random_state=random_state).test_error


def run_dof_simulation(random_state):
    return kpls.simulate_dof(kpls.OLS(), X, y, 1, n_runs=3, random_state=random_state).dof


@pytest.mark.parametrize("run_study", [run_bootstrap, run_comparison, run_dof_simulation])
@pytest.mark.parametrize(
    "make_seed",
    [
        np.random.RandomState,
        np.random.default_rng,
        np.random.SeedSequence,
        np.random.PCG64,
        np.int64,
        pytest.param(lambda seed: [seed, 1], id="list"),
        pytest.param(lambda seed: 2**40 + seed, id="large integer"),
    ],
)
def test_seed_determines_the_result(make_seed, run_study):
    expected = run_study(make_seed(1))
    assert run_study(make_seed(1)).equals(expected)
    assert not run_study(make_seed(2)).equals(expected)


@pytest.mark.parametrize("run_study", [run_bootstrap, run_comparison, run_dof_simulation])
def test_result_without_a_seed_varies(run_study):
    assert not run_study(None).equals(run_study(None))
