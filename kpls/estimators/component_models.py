"""The base class of the latent-component methods, which are also scikit-learn transformers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, override

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..results.result import Result
from ..results.steps import SelectionRule
from ..utils.arrays import Array
from .estimator import Estimator


@dataclass(eq=False, repr=False)
class ComponentEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A method whose path has 0, 1, 2, … latent components.

    `n_components` fixes their number. Otherwise it is selected, up to `max_components`.
    """

    n_components: int | None = None
    _: KW_ONLY
    max_components: int | None = None
    select: SelectionRule = "cv"

    @property
    @override
    def fixed_complexity(self) -> bool:
        return self.n_components is not None

    def transform(self, X: Any) -> Array:
        """Compute the component scores as an array. ``result_.transform`` adds labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A column for each component of the selected step, so none at step 0. The scores of
            separately fitted responses are concatenated, in the order of the responses; the
            responses of `PLS2` share one set of scores.

        Examples
        --------
        >>> import kpls
        >>> X, y = kpls.datasets.load("ozone")
        >>> kpls.PLS(n_components=3).fit_transform(X, y).shape
        (203, 3)
        """
        check_is_fitted(self)
        return np.hstack([result.transform(X).to_numpy() for result in self._model_results])

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows from their scores. ``result_.inverse_transform`` adds labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            The component scores.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows in the span of the loadings that have those scores.
        """
        check_is_fitted(self)
        return self.result_.inverse_transform(X).to_numpy()

    @property
    def _model_results(self) -> list[Result]:
        """One result for each distinct set of components."""
        return self._response_results[:1] if self.joint else self._response_results

    @property
    def _n_features_out(self) -> int:
        """The number of columns of `transform`, for scikit-learn's ``get_feature_names_out``."""
        return sum(result.scores.sizes["component"] for result in self._model_results)
