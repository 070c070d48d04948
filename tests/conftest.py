import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

import kpls

matplotlib.use("Agg")

# The tests run in parallel processes. Tests of multithreading raise this limit.
threadpool_limits(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ozone():
    return kpls.datasets.load("ozone")


@pytest.fixture
def mcycle():
    return kpls.datasets.load("mcycle")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
