"""The multi-response, class and loaded results stay consistent with the members of `Result`."""

import inspect

import numpy as np
import pytest
from support import make_regression_data

import kpls

PUBLIC_MEMBERS = [name for name in vars(kpls.Result) if not name.startswith("_")]
UNSTACKABLE_MEMBERS = [
    "filter_factors",
    "held_out",
    "inverse_transform",
    "jacobian",
    "plot",
    "settings",
    "values_and_spread",
]
STACKED_METHODS = [
    name
    for name in PUBLIC_MEMBERS
    if inspect.isfunction(vars(kpls.Result)[name]) and name not in UNSTACKABLE_MEMBERS
]


def list_parameters(cls, method_name):
    parameters = inspect.signature(getattr(cls, method_name)).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


def test_multi_result_defines_every_public_member_of_result():
    assert [name for name in PUBLIC_MEMBERS if not hasattr(kpls.MultiResult, name)] == []


@pytest.mark.parametrize(
    ("cls", "method_names"),
    [
        (kpls.MultiResult, STACKED_METHODS),
        (kpls.JointResult, [*STACKED_METHODS, "inverse_transform", "jacobian"]),
        (kpls.ClassResult, ["regions", "select_variables", "permutation_test", "outliers"]),
        (kpls.SavedModel, ["metrics", "outliers", "values", "values_and_spread"]),
    ],
)
def test_delegating_methods_have_the_parameters_and_defaults_of_result(cls, method_names):
    for name in method_names:
        assert list_parameters(cls, name) == list_parameters(kpls.Result, name), name


@pytest.mark.parametrize("name", UNSTACKABLE_MEMBERS)
def test_unstackable_member_points_to_a_single_response(name):
    X, y = make_regression_data()
    result = kpls.PLS(2).fit(X, np.c_[y, y**2]).result_
    with pytest.raises(AttributeError, match=rf"result\[response\]\.{name}"):
        getattr(result, name)


def test_stacked_tables_align_training_rows_but_not_new_rows():
    X, y = make_regression_data()
    Y = np.c_[y, y**2]
    Y[0, 1] = np.nan
    result = kpls.PLS(2).fit(X, Y).result_
    np.testing.assert_array_equal(result.predict().estimate.isnull(), np.isnan(Y.T))
    for table in (result.predict(X[:3]), result.jackknife(X=X[:3])):
        assert table.estimate.shape == (2, 3)
        assert table.estimate.notnull().all()
