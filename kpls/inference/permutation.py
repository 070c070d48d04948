"""The permuted responses and the test statistic of the permutation test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.data import Data
from ..core.unpenalized import UnpenalizedBlock
from ..covariance.exchangeability import PermutationScheme
from ..utils.arrays import Array, divide_or_zero, scale_rows
from .fit import Fit


@dataclass(frozen=True, eq=False)
class ResponsePermuter:
    """Draws responses under the null hypothesis that only the covariates have an effect.

    The dependence between the rows decides which permutations are valid. Class labels without
    weights or covariates are permuted directly. Otherwise the weighted residuals of Y on the
    intercept and covariates are permuted (Freedman and Lane, 1983).

    Attributes
    ----------
    data : Data
        The training inputs, weights and covariates.
    Y : ndarray of shape (n, responses)
        The observed responses of one model.
    fit : Fit
        The source of the cross-validation splits and of the dependence between rows.
    is_classification : bool
        Whether Y holds class indicators. A Y with two distinct rows always counts as two classes.
    """

    data: Data
    Y: Array
    fit: Fit
    is_classification: bool = False

    @cached_property
    def _class_count(self) -> int | None:
        """The number of classes if class labels are permuted, and None if residuals are."""
        if self.data.covariates or self.data.is_weighted:
            return None
        distinct_count = len(np.unique(self.Y, axis=0))
        return distinct_count if self.is_classification or distinct_count == 2 else None

    @cached_property
    def _permutations(self) -> PermutationScheme:
        """The valid permutations of the class labels, or of the mean residuals of the units."""
        dependence = self.fit.declared_dependence
        permutes_labels = self._class_count is not None
        units = dependence.find_exchangeable_units(self.data, self.Y, permutes_labels)
        if permutes_labels:
            unit_values = self.Y[units.first_rows]
        else:
            _, residuals = self.data.unpenalized.regress_out(self.Y)
            unit_values = units.compute_means(residuals)
        return dependence.build_permutation_scheme(units, unit_values, self._class_count)

    @property
    def scheme(self) -> str:
        """A description of what is permuted, such as "rows"."""
        return self._permutations.description

    def draw_responses(self, rng: np.random.Generator) -> Array:
        """Return one permuted response, with the shape of `Y`."""
        permutations = self._permutations
        permuted = permutations.draw_values(rng)
        unit_codes = permutations.units.codes
        if self._class_count is not None:
            return permuted[unit_codes]
        residual_change = (permuted - permutations.values)[unit_codes]
        return self.Y + scale_rows(1 / self.data.sqrt_weights, residual_change)

    def compute_error_reduction(self, Y: Array, errors: Array) -> Array:
        """Return the fraction by which each of m models reduces the null model's held-out error.

        The null model has the intercept and the covariates. `Y`, of shape (n, m × responses), has
        the responses of the models side by side, and `errors` has the cross-validated mean squared
        error for each of its columns. The fractions are averaged over a model's responses.
        """
        data = self.data
        covariates = data.unpenalized.values[:, 1:]
        covariate_indices = list(range(covariates.shape[1]))
        null_ss = np.zeros(Y.shape[1])
        test_count = 0
        for train, test in self.fit.splits():
            null_model = UnpenalizedBlock(
                covariates[train], covariate_indices, data.weights[train], data.sqrt_weights[train]
            )
            coef, _ = null_model.regress_out(Y[train])
            predictions = null_model.features(covariates[test]) @ coef
            null_ss += data.weights[test] @ (Y[test] - predictions) ** 2
            test_count += len(test)
        fractions = divide_or_zero(null_ss - test_count * errors, null_ss)
        return fractions.reshape(-1, self.Y.shape[1]).mean(axis=1)
