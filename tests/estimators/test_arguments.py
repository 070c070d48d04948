"""Invalid and ineffective arguments raise an error that names the parameter and its value."""

import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process.kernels import ExpSineSquared
from support import METHODS, make_regression_data

import kpls

NESTED_LIST = [[1, 2], [3, 4]]
# Each of these may be set only if the other is None.
EXCLUSIVE_PARAMETERS = {"alpha": "dof", "dof": "alpha", "span": "bandwidth", "bandwidth": "span"}


def get_name_pattern(parameter):
    return rf"\b{parameter}\b"


def get_value_pattern(parameter, value):
    """Return a pattern for `value`, or for the part of it that the message should show."""
    if parameter == "smoother" and not isinstance(value, str):
        return re.escape(str(np.shape(value)))
    if value is NESTED_LIST:  # the first invalid entry is enough
        return r"\b1\b" if parameter == "preprocess" else r"\[1, 2\]"
    return re.escape(str(value))


@pytest.mark.parametrize("value", ["sideways", -3, np.nan, NESTED_LIST], ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_invalid_parameter_is_named_with_its_value(method, value):
    model = METHODS[method]
    X, y = make_regression_data(p=1 if model.one_input else 4)
    for parameter in model.get_params(deep=False):
        if parameter == "values" and value == -3:  # a user-defined filter takes any real value
            continue
        invalid_model = clone(model).set_params(**{parameter: value})
        if parameter in EXCLUSIVE_PARAMETERS:
            invalid_model.set_params(**{EXCLUSIVE_PARAMETERS[parameter]: None})
        with pytest.raises(ValueError, match=get_name_pattern(parameter)) as error:
            invalid_model.fit(X, y)
        error.match(get_value_pattern(parameter, value))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kpls.Ridge(1.0, dof=2), "alpha.*dof"),
        (kpls.LocalPolynomial(bandwidth=0.8, span=0.5), "bandwidth=0.8 and span=0.5"),
    ],
)
def test_mutually_exclusive_parameters_are_rejected(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_regression_data(p=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "linear", "gamma": 0.1}, "gamma=0.1 would have no effect"),
        ({"kernel": ExpSineSquared(), "gamma": 0.1}, "gamma=0.1 would have no effect"),
        ({"degree": 2}, "degree=2 would have no effect"),
        ({"coef0": 0}, "coef0=0 would have no effect"),
        ({"nu": 2.5}, "nu=2.5 would have no effect"),
        ({"solver": "exact", "rank": 5}, "rank=5.*solver='exact'"),
        ({"solver": "iterative", "tol": 0.1}, "tol=0.1.*solver='iterative'"),
        ({"dof_method": "lanczos"}, "dof_method=.lanczos.*solver='auto'"),
        ({"n_components": 3, "max_components": 2}, "n_components=3 exceeds max_components=2"),
    ],
    ids=str,
)
def test_parameter_without_effect_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        kpls.KernelPLS(**options).fit(*make_regression_data(p=1))


@pytest.mark.filterwarnings("ignore:A Nyström")
def test_rank_selects_the_nystrom_solver():
    result = kpls.KernelRidge(rank=5).fit(*make_regression_data()).result_
    assert result.settings["rank"] == 5


@pytest.mark.parametrize(
    ("method", "parameter", "value", "message"),
    [
        ("conf_int", "assume", "bogus", "assume.*'bogus'"),
        ("conf_int", "intercept", "no", "intercept.*'no'"),
        ("cov", "intercept", "no", "intercept.*'no'"),
        ("predict", "sample_weight", 2.0, "sample_weight.*observation"),
        ("predict", "derivative", 0.5, r"derivative.*0\.5"),
        ("bootstrap", "n_resamples", 10.5, r"n_resamples.*10\.5"),
        ("bootstrap", "random_state", "seed", "random_state.*'seed'"),
        ("jackknife", "n_jobs", 1.5, r"n_jobs.*1\.5"),
        ("summary", "target", "beta", "target.*'beta'"),
        ("at", "step", True, "step.*True"),
        ("select", "rule", lambda path: path.rss < 100, "rule.*True"),
    ],
)
def test_invalid_result_argument_is_named(method, parameter, value, message):
    result = kpls.PLS(2).fit(*make_regression_data()).result_
    with pytest.raises(ValueError, match=message):
        getattr(result, method)(**{parameter: value})
