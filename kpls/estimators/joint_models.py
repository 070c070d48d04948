"""PLS2: partial least squares with one set of components for all responses."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import override

from ..core.data import Data
from ..core.design import Design
from ..utils.arrays import Array
from ..utils.validation import validate_choice
from .component_models import ComponentEstimator
from .config import Candidate, CandidateSet, EstimatorConfig, MethodConfig
from .filter_specs import JointPLSSpec
from .linear_models import LinearEstimator, build_linear_design
from .problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class PLS2MethodConfig(MethodConfig):
    """The method of `PLS2` and of linear `PLSDA`.

    Attributes
    ----------
    filter_spec : JointPLSSpec
        The number of components, and whether the responses are standardised.
    scale : bool or "pareto"
        Divide each column of X by its standard deviation (sd) or, for "pareto", by √sd.
    limits_blas_threads : bool
        Whether BLAS runs on one thread while chunks of tall data are processed in parallel.
    """

    filter_spec: JointPLSSpec
    scale: bool | str
    limits_blas_threads: bool = True

    def build_design(self, data: Data, response_count: int) -> Design:
        """Build the design that fits `response_count` responses jointly on `data`."""
        family = self.filter_spec.build_family(data, response_count)
        return build_linear_design(data, family, self.scale)

    @override
    def iter_candidate_sets(
        self, problem: Problem, model_responses: list[Array]
    ) -> Iterator[CandidateSet]:
        """Yield one design that all models share. `model_responses` holds each model's y."""
        design = self.build_design(problem.data, problem.responses_per_model)
        yield CandidateSet(
            range(len(model_responses)), iter([Candidate(searched_value=None, design=design)])
        )


@dataclass(eq=False, repr=False)
class PLS2(ComponentEstimator, LinearEstimator):
    """Partial least squares with one set of components for all columns of y.

    With one response it equals `PLS`.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    scale_y : "auto" or bool, default="auto"
        Whether to divide each response by its standard deviation, so that all have equal weight
        in the components. "auto" does so unless `scale` is false, as scikit-learn does.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : {"cv", "cv-1se", "loo"}, default="cv"
        The rule that selects the step. It is applied to the mean over the responses of the
        held-out error divided by the response's variance.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : JointResult
        The fit and all its inference. With one response, it is the result of `PLS`.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> X, Y = datasets.load("cookie", response=["fat", "water"])
    >>> PLS2(n_components=4).fit(X, Y).result_.dof.dims
    ('response',)
    """

    _: KW_ONLY
    scale_y: bool | str = "auto"

    joint = True

    @override
    def design(self, data: Data) -> Design:
        return self._build_method_config().build_design(data, response_count=1)

    @override
    def _build_config(self) -> EstimatorConfig:
        self._reject_design_override(PLS2)  # the fit would bypass a subclass's `design`
        return replace(super()._build_config(), is_joint=True)

    @override
    def _build_method_config(self) -> PLS2MethodConfig:
        validate_choice("scale_y", self.scale_y, ("auto", True, False))
        scales_responses = bool(self.scale if self.scale_y == "auto" else self.scale_y)
        return PLS2MethodConfig(
            filter_spec=JointPLSSpec(self.n_components, self.max_components, scales_responses),
            scale=self.scale,
            has_fixed_complexity=self.fixed_complexity,
        )
