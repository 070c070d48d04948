"""The base class of the methods that can adjust for covariates."""

from dataclasses import dataclass, replace
from typing import Any, override

from .config import EstimatorConfig
from .estimator import Estimator


@dataclass(eq=False, repr=False, kw_only=True)
class AdjustedEstimator(Estimator):
    """An estimator with `covariates`: labels of columns of X that are fitted without shrinkage."""

    covariates: Any = None

    @override
    def _build_config(self) -> EstimatorConfig:
        return replace(super()._build_config(), covariates=self.covariates)
