"""The `cv` parameter: the user's splitters and splits, and the default folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit
from support import METHODS, assert_close, assert_close_in_norm, make_regression_data

import kpls


@pytest.fixture(params=METHODS)
def model_and_data(request):
    model = clone(METHODS[request.param])
    return model, *make_regression_data(p=1 if model.one_input else 4)


class RecordingKFold(KFold):
    """Records the X of each call in a class attribute, which copies of the splitter share."""

    received_inputs = []

    def split(self, X, y=None, groups=None):
        RecordingKFold.received_inputs.append(X)
        return super().split(X)


def test_splitter_is_called_once_with_the_original_x(model_and_data):
    model, X, y = model_and_data
    frame = pd.DataFrame(X)
    RecordingKFold.received_inputs = []
    cv = RecordingKFold(4, shuffle=True, random_state=np.random.RandomState(0))
    errors = model.set_params(cv=cv).fit(frame, np.column_stack([y, y])).result_.cv.error
    assert_close(errors[0], errors[1])
    assert len(RecordingKFold.received_inputs) == 1
    assert RecordingKFold.received_inputs[0] is frame
    assert cv.random_state.rand() == np.random.RandomState(0).rand()


def compute_error_se(cv):
    return kpls.PLS(2, cv=cv).fit(*make_regression_data(100)).result_.cv.error_se


@pytest.mark.parametrize("cv", [RepeatedKFold(n_repeats=40), ShuffleSplit(200, test_size=0.2)])
def test_repeated_splits_do_not_reduce_the_standard_error(cv):
    assert_close_in_norm(compute_error_se(cv), compute_error_se(LeaveOneOut()), 0.2)


def test_duplicated_splits_do_not_change_the_standard_error():
    splits = list(KFold(5).split(np.arange(100)))
    assert_close(compute_error_se(splits), compute_error_se(3 * splits))


def test_overlapping_split_is_rejected():
    model = kpls.PLS(cv=[(np.arange(30), np.arange(25, 40))])
    with pytest.raises(ValueError, match="cv split 0 has 5 rows in both its training and test"):
        model.fit(*make_regression_data())


def test_default_folds_of_few_rows_do_not_depend_on_row_order(model_and_data, rng):
    model, X, y = model_and_data
    rows = rng.permutation(28)
    errors = model.fit(X[rows], y[rows]).result_.cv.error
    reversed_errors = model.fit(X[rows[::-1]], y[rows[::-1]]).result_.cv.error
    assert_close(errors, reversed_errors, 1e-6)
