"""k-nearest-neighbor regression against scikit-learn, and its treatment of ties."""

from sklearn.neighbors import KNeighborsRegressor
from support import assert_close, make_regression_data

import kpls


def test_knn_matches_scikit_learn():
    X, y = make_regression_data()
    expected = KNeighborsRegressor(4).fit(X, y).predict(X + 0.3)
    assert_close(kpls.KNN(4, scale=False).fit(X, y).predict(X + 0.3), expected)


def test_rows_tied_at_the_kth_distance_get_equal_weights():
    model = kpls.KNN(2).fit([[0], [1], [2], [9]], [4, 0, 8, 100])
    assert_close(model.predict([[1]]), [0.25 * 4 + 0.5 * 0 + 0.25 * 8])
