"""Inference on the true coefficients, the true regression function and new observations.

A shrinkage estimator is biased, so an interval centered on it need not cover the true value. The
estimates here come from one of three other models instead: least squares, the debiased lasso, or
a reference Gaussian process. These are fitted to X and y alone. The user's fitted model and the
selection of its step do not enter them, so their error rates hold for every method.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from ..bases.basis import Basis
from ..bases.functionals import LinearFunctionals
from ..bases.linear import LinearBasis
from ..bases.tall import get_linear_basis
from ..core.capabilities import SupportsCoefficients, SupportsPriorBasis, supports
from ..covariance.variance_function import is_univariate
from ..utils.arrays import Array
from ..utils.parallel import PicklableLock
from ..utils.validation import validate_choice
from .debiased_lasso import estimate_debiased
from .delta_method import FitDeltaMethod, estimate_predictions
from .estimates import Estimates, InferenceResult
from .fit import Fit
from .functionals import Functional
from .least_squares import LeastSquares
from .logistic import linearize_logistic
from .prediction_limits import (
    DeltaMethodLimits,
    MeanLimits,
    NoiseObservationLimits,
    ObservationLimits,
    ProcessLimits,
    ProcessObservationLimits,
    SpanSwitch,
)
from .reference import ReferenceGaussianProcess

#: The text that tables report for each value of the `assume` parameter.
ASSUMPTIONS = {
    "nothing": "a linear model with any coefficients (least squares)",
    "sparse": "a linear model in which few of the variables or groups have an effect",
    "dense": "a linear model whose scaled coefficients are like draws from one normal law",
}
_SMOOTHNESS_ASSUMPTION = "the true function is nowhere much rougher than it is on the whole"

# Numerical tolerances
_DOF_ATOL = 1e-6  # degrees of freedom (DoF) that differ by less are equal
_RSS_RTOL = 1e-6  # the same for residual sums of squares
_SIGMA_FLOOR_MULTIPLIER = 10  # a σ below this multiple of `Fit.sigma_floor` is rounding error

# Statistical constants
# Heuristic: from this sample size per coefficient, shrinkage barely improves a prediction, so
# least squares supplies the limits.
_MIN_ROWS_PER_COEFFICIENT = 10


class BiasCorrectedInference:
    """The estimators of the true values for one response, each fitted on first use.

    Several methods take `contrasts`, an array of shape (contrast_count, 1 + p) whose rows are
    linear combinations of the intercept and the p coefficients, and `step`, the index of the
    user's model on its path.

    Attributes
    ----------
    fit : Fit
        Supplies X, y, the groups of rows and the noise specification.
    uses_model_columns : bool
        Whether `fit.data` has the columns that `fit.path` was fitted to. See `from_fit`.
    searches : dict
        The most recent sampler of variable selection, by its settings.
    search_lock : PicklableLock
        Guards `searches`, because a sampler draws successive rounds from one random generator.
    """

    def __init__(self, fit: Fit, uses_model_columns: bool = True):
        self.fit = fit
        self.uses_model_columns = uses_model_columns
        self.searches: dict[Hashable, Any] = {}
        self.search_lock = PicklableLock()

    @classmethod
    def from_fit(cls, fit: Fit) -> BiasCorrectedInference:
        """Build the inference model for `fit`.

        If a preprocessing stage used y, take the columns from before that stage, to avoid
        selection bias.
        """
        if fit.data.before_selection is None:
            return cls(fit)
        design = replace(fit.design, data=fit.data.before_selection)
        return cls(replace(fit, design=design), uses_model_columns=False)

    @cached_property
    def least_squares(self) -> LeastSquares:
        """Least squares on all columns. The user's model must be linear in them."""
        self.fit.path.coefficients(0)  # raises UnavailableError if the model has no coefficients
        return LeastSquares(self.fit)

    @cached_property
    def reference(self) -> ReferenceGaussianProcess:
        """The Gaussian process for the true function.

        It has the method's kernel, unless that kernel is local: it assumes only that nearby rows
        are similar, as the RBF kernel does. Its smoothness would give overconfident limits.
        """
        basis = self._method_basis if self._has_structured_kernel else None
        return ReferenceGaussianProcess(self.fit, basis)

    @cached_property
    def matern_reference(self) -> ReferenceGaussianProcess:
        """The Gaussian process with a Matérn kernel, regardless of the method."""
        is_reference_matern = not self._has_structured_kernel and not self._is_univariate
        if is_reference_matern:
            return self.reference
        return ReferenceGaussianProcess(self.fit, None, splines=False)

    @property
    def selection_inference(self) -> BiasCorrectedInference:
        """The model for variable selection: the logistic one if y is binary, or else this one."""
        return self._logistic_inference or self

    @property
    def is_explained_by_covariates(self) -> bool:
        """Whether the intercept and the covariates fit y up to rounding error."""
        _, residuals = self.fit.data.unpenalized.regress_out(self.fit.y)
        return bool(residuals @ residuals <= len(residuals) * self._min_sigma**2)

    def detect_dependence(self, level: float) -> bool:
        """Return whether a likelihood ratio test rejects that no column has an effect.

        The test is of zero prior variance in `reference`, at significance 1 − `level`.
        """
        mixed_model = self.reference.posterior.mixed_model
        deviances, _ = mixed_model.compute_deviances(self.fit.noise_spec.known_sigma)
        # The first deviance is at the smallest prior variance, which represents the null model.
        p_value = special.chdtrc(1, deviances[0] - deviances.min())
        return bool(p_value < 1 - level)

    def resolve_assumption(self, assume: str, single: bool) -> str:
        """Validate the user's `assume`, and return the key of `ASSUMPTIONS` that it selects.

        `assume` is "nothing", "sparse", "dense", or "auto" for "nothing" if least squares is
        feasible and "sparse" otherwise.

        `single` is true if every coefficient is estimated individually, so that each must be
        estimable under "nothing". It is false for contrasts and groups of coefficients.
        """
        validate_choice("assume", assume, ["auto", *ASSUMPTIONS])
        least_squares = self.least_squares
        if assume == "auto":
            return "nothing" if least_squares.is_feasible else "sparse"
        if assume != "nothing":
            return assume
        is_varying = least_squares.is_varying
        is_estimable = not single or least_squares.check_estimable(None)[1:][is_varying].all()
        if not (least_squares.is_feasible and is_estimable):
            raise ValueError(
                'assume="nothing" needs estimable coefficients and residual degrees of freedom, '
                f"but X has {least_squares.fit.data.n} rows, {is_varying.sum()} varying columns "
                f'and rank {least_squares.basis.spectrum.rank}. Use assume="auto", "sparse" or '
                '"dense".'
            )
        return assume

    def estimate_coefficients(self, assume: str, contrasts: Array | None = None) -> InferenceResult:
        """Estimate the true intercept and coefficients, or `contrasts` of them.

        `assume` selects least squares ("nothing"), the debiased lasso ("sparse") or the posterior
        under a normal prior ("dense"). "auto" is least squares if feasible, and else "sparse".
        """
        assume = self.resolve_assumption(assume, single=contrasts is None)
        if assume == "nothing":
            return self._label_least_squares(self.least_squares.estimate_coefficients(contrasts))
        reference = self.reference
        if assume == "dense":
            functionals = self._build_coefficient_functionals(contrasts)
            estimates = reference.posterior(functionals, reference.compute_df())
        else:
            estimates = self._estimate_sparse_coefficients(contrasts)
        if contrasts is None:
            estimates = estimates.exclude_covariates_from_tests(self.fit.data)
        return InferenceResult(estimates, ASSUMPTIONS[assume], reference.noise_name)

    def estimate_contrasts(self, step: int, assume: str, contrasts: Array) -> InferenceResult:
        """Estimate `contrasts` of the true coefficients, under the assumption `assume`.

        `assume` is "nothing" (least squares), "sparse" (debiased lasso), "dense" (normal prior) or
        "auto" (least squares if feasible, and else "sparse").

        If every contrast includes the intercept, each is a multiple of a prediction. With
        assume="auto" they then get the same model as the predictions at `step`.
        """
        if assume != "auto" or not contrasts[:, 0].all():
            return self.estimate_coefficients(assume, contrasts)
        if self._uses_least_squares(step) and self.least_squares.check_estimable(contrasts).all():
            return self.estimate_coefficients("nothing", contrasts)
        functionals = self._build_coefficient_functionals(contrasts)
        return self._label_reference(self.reference.estimate_functionals(functionals))

    def estimate_functional(self, step: int, functional: Functional) -> InferenceResult:
        """Estimate `functional` of the true function: derivatives, contrasts or an effect curve."""
        if self._uses_least_squares(step) and self._is_in_row_span(functional.X):
            estimates = estimate_predictions(self.least_squares.fit, 0, functional)
            return self._label_least_squares(estimates)
        return self._label_reference(self.reference.estimate_derived(functional))

    def build_mean_limits(self, step: int) -> MeanLimits:
        """Return the callable that gives confidence limits for the true function at new rows."""
        if not self._uses_least_squares(step):
            return self._build_process_mean_limits()
        estimator = FitDeltaMethod(self.least_squares.fit, step=0)
        least_squares_limits = DeltaMethodLimits(estimator, ASSUMPTIONS["nothing"])
        span = self.least_squares.span
        if span is None:
            return least_squares_limits
        return SpanSwitch(span, least_squares_limits, self._build_process_mean_limits())

    def build_observation_limits(self, step: int) -> ObservationLimits:
        """Return the callable that gives prediction limits around the predictions at `step`."""
        if not self._has_least_squares_observation_limits(step):
            return self._build_process_observation_limits()
        noise = self.fit.get_covariance(step)
        least_squares_limits = NoiseObservationLimits(
            noise.sigma, noise.df, self._least_squares_noise_name, ASSUMPTIONS["nothing"]
        )
        span = self.least_squares.span
        if span is None:
            return least_squares_limits
        return SpanSwitch(span, least_squares_limits, self._build_process_observation_limits())

    @cached_property
    def _logistic_inference(self) -> BiasCorrectedInference | None:
        """Inference on the log odds; None unless y is binary and not exactly linear in X."""
        y = self.fit.y
        least_squares = self.least_squares
        is_binary = np.array_equal(y > y.min(), y == y.max())
        if not is_binary or (least_squares.is_feasible and least_squares.fit.is_exact[0]):
            return None
        return BiasCorrectedInference(linearize_logistic(self.fit))

    @cached_property
    def _observation_reference(self) -> ReferenceGaussianProcess:
        """The Gaussian process for new observations.

        The method's kernel predicts them best, unless it has a scale for each input, which may be
        overfitted to y.
        """
        basis = self._method_basis
        path = self.fit.path
        if self._is_linear and self.uses_model_columns and supports(path, SupportsPriorBasis):
            # Keep the method's scaling: standardization would overweight the noisy columns between
            # the peaks of a spectrum.
            if path.get_prior_basis() is basis:
                return self.reference
            return ReferenceGaussianProcess(self.fit, path.get_prior_basis())
        is_isotropic = basis is not None and basis.has_local_kernel and not basis.has_input_scales
        if is_isotropic and not self._is_univariate:
            return ReferenceGaussianProcess(self.fit, basis)
        return self.reference

    @cached_property
    def _method_basis(self) -> Basis | None:
        """The basis of the method's kernel, if it has one; standardized for a linear method."""
        if self._is_linear:
            return get_linear_basis(self.fit.data, scale=True)
        if self.uses_model_columns and supports(self.fit.path, SupportsPriorBasis):
            return self.fit.path.get_prior_basis()
        return None

    @property
    def _has_structured_kernel(self) -> bool:
        """Whether the method has a kernel that is not local, such as a linear or spline kernel."""
        return self._method_basis is not None and not self._method_basis.has_local_kernel

    @property
    def _is_linear(self) -> bool:
        return supports(self.fit.path, SupportsCoefficients)

    @property
    def _is_univariate(self) -> bool:
        """Whether X is one column with enough distinct values to fit a spline."""
        _, X_sample = self.fit.data.sample
        return is_univariate(X_sample)

    @property
    def _has_least_squares(self) -> bool:
        return self._is_linear and self.least_squares.is_feasible

    @property
    def _min_sigma(self) -> float:
        """The smallest σ that is distinguishable from rounding error."""
        return _SIGMA_FLOOR_MULTIPLIER * self.fit.sigma_floor

    @property
    def _least_squares_noise_name(self) -> str:
        return self.least_squares.fit.get_covariance(0).name

    @property
    def _reference_assumption(self) -> str:
        return ASSUMPTIONS["dense"] if self._is_linear else _SMOOTHNESS_ASSUMPTION

    def _is_unbiased(self, step: int) -> bool:
        """Return whether the model at `step` equals least squares, judged by its RSS and DoF."""
        if not (self.uses_model_columns and self._has_least_squares):
            return False
        path = self.fit.path
        least_squares_path = self.least_squares.path
        rss = path.rss[step] / self.fit.data.copy_count  # least squares counts copies of a row once
        tolerance = _RSS_RTOL * (least_squares_path.rss[0] + _RSS_RTOL * self.fit.tss)
        has_same_rss = abs(rss - least_squares_path.rss[0]) <= tolerance
        return bool(has_same_rss and abs(path.dof[step] - least_squares_path.dof[0]) < _DOF_ATOL)

    def _uses_least_squares(self, step: int) -> bool:
        """Return whether least squares supplies the limits for the true function at `step`.

        It does if it is feasible, and either equals the model at `step` or has at least
        `_MIN_ROWS_PER_COEFFICIENT` rows for each DoF.
        """
        if not self._has_least_squares:
            return False
        if self._is_unbiased(step):
            return True
        least_squares_fit = self.least_squares.fit
        min_row_count = _MIN_ROWS_PER_COEFFICIENT * least_squares_fit.path.dof[0] - _DOF_ATOL
        return least_squares_fit.data.n >= min_row_count

    def _has_least_squares_observation_limits(self, step: int) -> bool:
        """Return whether the model at `step` is least squares, with i.i.d. errors up to copies."""
        if not self._is_unbiased(step):
            return False
        noise = self.fit.get_covariance(step)
        return noise.is_iid or (
            self.fit.duplicate_row_groups is not None and noise.name == "replicates"
        )

    def _is_in_row_span(self, X: Array) -> bool:
        """Return whether the least-squares prediction is estimable at every row of X."""
        span = self.least_squares.span
        return span is None or span(X)

    def _estimate_sparse_coefficients(self, contrasts: Array | None) -> Estimates:
        """Run the debiased lasso, with at most n / 2 degrees of freedom if σ is estimated."""
        posterior = self.reference.posterior
        known_sigma = self.fit.noise_spec.known_sigma
        max_df = np.inf if known_sigma else (posterior.mixed_model.contrast_count + 1) / 2
        df = min(self.reference.compute_df(), max_df)
        return estimate_debiased(posterior, contrasts, known_sigma, self._min_sigma, df)

    def _build_coefficient_functionals(self, contrasts: Array | None) -> LinearFunctionals:
        """Express `contrasts`, or for None the intercept and coefficients, in `reference.basis`."""
        return cast(LinearBasis, self.reference.basis).build_coefficient_functionals(contrasts)

    def _build_process_mean_limits(self) -> ProcessLimits:
        return replace(self.reference.mean_limits, assumption=self._reference_assumption)

    def _build_process_observation_limits(self) -> ProcessObservationLimits:
        limits = self._observation_reference.observation_limits
        return replace(limits, assumption=self._reference_assumption)

    def _label_least_squares(self, estimates: Estimates) -> InferenceResult:
        """Attach the assumption and noise model of least squares to `estimates`."""
        return InferenceResult(estimates, ASSUMPTIONS["nothing"], self._least_squares_noise_name)

    def _label_reference(self, estimates: Estimates) -> InferenceResult:
        """Attach the assumption and noise model of `reference`, and give every estimate limits."""
        estimates = replace(estimates, is_tested=np.ones(len(estimates.value), bool))
        return InferenceResult(estimates, self._reference_assumption, self.reference.noise_name)
