"""Monte Carlo coverage, false selection rate and power of a model's intervals on the user's X.

A column *has an effect* if its true coefficient is nonzero, and is *tested* if it is not a
covariate. A *region* is a set of columns that `Result.regions` reports to contain an effect.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from sklearn.base import clone

from ..core.capabilities import SupportsCoefficients, supports
from ..estimators.estimator import Estimator
from ..inputs.alignment import read_aligned
from ..inputs.fit_labels import Labels
from ..inputs.reading import Table, read_inputs
from ..results.result import Result
from ..utils import parallel
from ..utils.arrays import Array
from ..utils.validation import validate_integer, validate_number
from .simulation import RUNS_PER_BATCH, compute_mean_and_se, fit_simulated_responses

# Cost thresholds
_MAX_SCORED_ROW_COUNT = 100  # bands and observation intervals are scored at this many rows

# Statistical constants
# A heuristic: a region with more than this fraction of the columns does not locate an effect.
_MAX_REGION_FRACTION = 0.25


def calibrate(
    model: Estimator,
    X: Any,
    y: Any = None,
    *,
    coef: Any = None,
    mean: Any = None,
    sigma: float | None = None,
    level: float = 0.95,
    groups: Any = None,
    assume: str = "auto",
    target: str = "truth",
    n_runs: int = 200,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Simulate y on your X, refit the model (selection included) and score its intervals.

    Parameters
    ----------
    model : Estimator
        A kpls regressor. It is cloned for each refit.
    X : array-like of shape (n_samples, n_features)
        The inputs, which are the same in every run.
    y : array-like of shape (n_samples,), optional
        The true mean and σ default to those of `model` fitted to y or, without y, to those of
        its existing fit.
    coef : array-like of shape (n_features,) or dict, optional
        The true coefficients. A false selection requires a coefficient that is zero, which a
        fitted model seldom has.
    mean : array-like of shape (n_samples,), optional
        The true mean of each row, instead of `coef`.
    sigma : float, optional
        The standard deviation of the Gaussian noise.
    level : float, default=0.95
        The confidence level of all intervals and tests.
    groups : int or dict, optional
        Column groups that "select_variables" tests together: a number of contiguous bands, or a
        dict from names to column labels.
    assume : {"auto", "nothing", "sparse", "dense"}, default="auto"
        What "select_variables" assumes of the true coefficients: nothing (least squares), that few
        are nonzero, or that they are like draws from one normal distribution. "auto" is "nothing"
        if least squares can identify the coefficients, and otherwise "sparse".
    target : {"truth", "estimate"}, default="truth"
        What the intervals "conf_int", "band" and "observation" aim to cover: the true value, or
        the expectation of the shrunken estimate. All are scored against the true value.
    n_runs : int, default=200
        The number of simulated responses.
    random_state : int, Generator or None, default=0
        The seed of the noise.
    n_jobs : int, optional
        The number of parallel workers, as in joblib. It does not change the result.

    Returns
    -------
    Dataset
        coverage, false_selection and power over `interval`, each with its Monte Carlo standard
        error (``_se``); NaN where a measure does not apply. "conf_int" and "select_variables"
        cover all true coefficients simultaneously; "band" and "truth band" the true mean at up
        to 100 rows simultaneously; "observation" one new observation. For "regions", a false
        region holds no true effect, and an effect is detected if it overlaps a region of at most
        a quarter of the columns. Runs whose DoF permit no estimate of the noise have no intervals
        and are excluded; the attribute n_runs counts the included runs.

    Examples
    --------
    >>> import kpls
    >>> X, y = kpls.datasets.load("ozone")
    >>> coef = {"temp_sandburg": 0.5}
    >>> table = calibrate(kpls.PLS(1), X, coef=coef, sigma=2.0, n_runs=5, target="estimate")
    >>> float(table.false_selection.sel(interval="conf_int"))
    1.0
    """
    if not isinstance(model, Estimator):
        raise ValueError(
            f"calibrate simulates a continuous y, so model must be a regressor of kpls, "
            f"got model={model!r}."
        )
    table = read_inputs(X, model.one_input, time_encoding=model.one_input)
    validate_integer("n_runs", n_runs, 2)
    if coef is not None and model.preprocess is not None:
        raise ValueError(
            f"coef refers to the raw columns of X, but model has preprocess={model.preprocess!r}. "
            "Preprocess X first, or pass mean."
        )
    if coef is not None and mean is not None:
        raise ValueError("Pass the truth as coef or as mean, not both.")

    fitted_model = model if y is None else clone(model).fit(X, y)
    if coef is not None:
        labels = Labels("", table.rows, table.columns)
        contrasts = labels.read_contrasts(coef, intercept=False)[0]
        true_coef = contrasts[0, 1:]
        true_mean = np.asarray(table.values, dtype=float) @ true_coef
    elif mean is not None:
        true_coef = None
        true_mean = read_aligned(mean, table.rows, "mean").values[:, 0]
    else:
        result = _require_single_result(fitted_model)
        true_mean = result.values(X)
        true_coef = _get_fitted_coefficients(result, table)
    if sigma is None:
        sigma = _get_fitted_sigma(_require_single_result(fitted_model))
    if true_coef is None and (groups is not None or assume != "auto"):
        raise ValueError(
            f"groups={groups!r} and assume={assume!r} apply to variable selection, which is "
            "scored only against true coefficients. Pass coef."
        )

    simulation = _CalibrationSimulation(
        model=model,
        X=X,
        true_mean=true_mean,
        true_coef=true_coef,
        sigma=validate_number("sigma", sigma),
        level=level,
        column_groups=groups,
        assume=assume,
        target=target,
    )
    batches = parallel.run_seeded_batches(
        simulation, n_runs, RUNS_PER_BATCH, random_state, n_jobs, "Calibrating"
    )
    runs = [run for batch in batches for run in batch]
    if len(runs) < 2:
        raise ValueError(
            f"The model's step was not valid in {n_runs - len(runs)} of n_runs={n_runs} runs, but "
            "at least 2 valid runs are required. Use a model with fewer degrees of freedom."
        )
    return _average_runs(runs).assign_attrs(level=level, n_runs=len(runs), sigma=sigma)


def _require_single_result(model: Estimator) -> Result:
    """Return the result of `model`, which must have been fitted to one response."""
    result = vars(model).get("result_")
    if not isinstance(result, Result):
        raise ValueError(
            "The true mean and sigma are not both specified. Pass one response y, a fitted model, "
            "or sigma with coef or mean."
        )
    return result


def _get_fitted_coefficients(result: Result, table: Table) -> Array | None:
    """Return the coefficients in the column order of `table`; None if the raw X has none."""
    if not supports(result.fit.path, SupportsCoefficients) or result.labels.chain:
        return None
    coef = result.coef.to_numpy()
    column_order = result.labels.match_columns(table.columns)
    return coef if column_order is None else coef[np.argsort(column_order)]


def _get_fitted_sigma(result: Result) -> float:
    """Return the noise standard deviation of an unweighted fit."""
    if result.fit.data.is_weighted:
        raise ValueError(
            "calibrate simulates noise of constant variance, but model is weighted (it was fitted "
            "with sample_weight). Pass sigma."
        )
    return result.fit.require_sigma(result.step)


class _Scores(NamedTuple):
    """The scores of one kind of interval in one run; NaN where a measure does not apply.

    Attributes
    ----------
    coverage : float
        1 if all intervals cover the truth and 0 otherwise, or the fraction that do if pointwise.
    false_selection : float
        1 if anything without a true effect was selected, and 0 otherwise.
    power : float
        The fraction of the true effects that were selected.
    """

    coverage: float = np.nan
    false_selection: float = np.nan
    power: float = np.nan


def _average_runs(runs: list[dict[str, _Scores]]) -> xr.Dataset:
    """Return the mean and the standard error over `runs` of each measure, by kind of interval."""
    scores = np.array([list(run.values()) for run in runs], dtype=float)
    means, standard_errors = compute_mean_and_se(scores)
    variables = {}
    for suffix, statistics in (("", means), ("_se", standard_errors)):
        for measure, column in zip(_Scores._fields, statistics.T, strict=True):
            variables[measure + suffix] = ("interval", column)
    return xr.Dataset(variables, {"interval": list(runs[0])})


@dataclass(frozen=True, kw_only=True)
class _CalibrationSimulation:
    """A job that refits `model` on `X` to a batch of simulated responses, and scores each fit.

    Attributes
    ----------
    true_mean : ndarray of shape (n_samples,)
        The mean of the simulated y.
    true_coef : ndarray of shape (n_features,) or None
        The coefficients of that mean, if known.
    sigma : float
        The standard deviation of the noise.
    level : float
        The confidence level.
    column_groups : int, dict or None
        The columns that are tested together: a number of contiguous bands, or named sets.
    assume : {"auto", "nothing", "sparse", "dense"}
        What variable selection assumes of the true coefficients.
    target : {"truth", "estimate"}
        What the intervals aim to cover: the true value, or the expectation of the estimate.
    """

    model: Estimator
    X: Any
    true_mean: Array
    true_coef: Array | None
    sigma: float
    level: float
    column_groups: Any
    assume: str
    target: str

    def __call__(self, run_count: int, rng: np.random.Generator) -> list[dict[str, _Scores]]:
        """Return the scores by kind of interval, for each run that has an estimate of σ."""
        noise = self.sigma * rng.normal(size=(run_count, len(self.true_mean)))
        responses = self.true_mean + noise
        results = fit_simulated_responses(self.model, self.X, responses[:, None])
        return [
            self._score_coefficients(result) | self._score_predictions(result, rng)
            for result in results
            if not np.isnan(result.sigma)
        ]

    def _score_coefficients(self, result: Result) -> dict[str, _Scores]:
        """Score the intervals and tests of the coefficients, excluding those of covariates."""
        true_coef = self.true_coef
        if true_coef is None or not supports(result.fit.path, SupportsCoefficients):
            return {}
        has_effect = true_coef != 0
        is_tested = ~np.isin(np.arange(len(true_coef)), result.fit.data.covariates)
        intervals = result.conf_int(self.level, target=self.target).isel(feature=is_tested)
        is_significant = intervals.p_value < 1 - self.level
        return {
            "conf_int": _score_tests(
                intervals, is_significant, true_coef[is_tested], has_effect[is_tested]
            ),
            "select_variables": self._score_variable_selection(result, true_coef, is_tested),
            "regions": _score_regions(result, self.level, has_effect & is_tested),
        }

    def _score_variable_selection(
        self, result: Result, true_coef: Array, is_tested: Array
    ) -> _Scores:
        """Score `select_variables` against `true_coef`. `is_tested` is false at the covariates."""
        selection = result.select_variables(self.level, self.column_groups, self.assume)
        if self.column_groups is None:
            selection = selection.isel(feature=is_tested)
            true_values = true_coef[is_tested]
            has_effect = true_values != 0
        else:  # a group's interval is for the sum of its coefficients
            covariates = result.fit.data.covariates
            column_indices_by_group = result.labels.read_column_groups(
                self.column_groups, covariates
            )[0]
            assert column_indices_by_group is not None
            tested_coef = true_coef * is_tested
            true_values = np.array(
                [tested_coef[indices].sum() for indices in column_indices_by_group]
            )
            has_effect = np.array(
                [tested_coef[indices].any() for indices in column_indices_by_group], dtype=bool
            )
        return _score_tests(selection, selection.selected, true_values, has_effect)

    def _score_predictions(self, result: Result, rng: np.random.Generator) -> dict[str, _Scores]:
        """Score the simultaneous bands and the observation intervals at evenly spaced rows."""
        last_row = len(self.true_mean) - 1
        row_indices = np.unique(np.linspace(0, last_row, _MAX_SCORED_ROW_COUNT).astype(int))
        points = result.fit.data.subset(row_indices)
        true_mean = self.true_mean[row_indices]
        scores = {}
        for name, target in (("band", self.target), ("truth band", "truth")):
            band = result.predict(points, "mean", self.level, "max-t", target=target)
            scores[name] = _Scores(coverage=_score_simultaneous_coverage(band, true_mean))
        intervals = result.predict(points, "observation", self.level, target=self.target)
        observations = true_mean + self.sigma * rng.normal(size=len(row_indices))
        is_covered = (intervals.lower <= observations) & (observations <= intervals.upper)
        scores["observation"] = _Scores(coverage=float(is_covered.mean()))
        return scores


def _score_tests(
    intervals: xr.Dataset, is_selected: xr.DataArray, true_values: Array, has_effect: Array
) -> _Scores:
    """Score a family of intervals and tests. All arguments have one entry for each test.

    `is_selected` marks the rejected null hypotheses, and `has_effect` the false ones.
    """
    decisions = is_selected.to_numpy()
    return _Scores(
        coverage=_score_simultaneous_coverage(intervals, true_values),
        false_selection=np.nan if has_effect.all() else float(decisions[~has_effect].any()),
        power=float(decisions[has_effect].mean()) if has_effect.any() else np.nan,
    )


def _score_regions(result: Result, level: float, has_effect: Array) -> _Scores:
    """Score ``result.regions(level)``, given which columns have a true effect.

    A region is false if it has no such column. An effect is one such column or, in a spectrum, a
    run of adjacent ones. It is detected if it overlaps a region of at most a quarter of the
    columns. `level` is the confidence level.
    """
    regions = result.regions(level)
    column_order = result.labels.features.spectral_order
    is_member = regions.member.to_numpy()[:, column_order]  # regions × columns
    has_effect = has_effect[column_order]
    is_narrow = is_member.sum(axis=1) <= max(_MAX_REGION_FRACTION * len(has_effect), 1)
    is_in_narrow_region = is_member[is_narrow].any(axis=0)

    # In a spectrum, adjacent columns with nonzero coefficients form one effect.
    continues_effect = np.r_[False, has_effect[:-1]] & (regions.columns == "ordered")
    effect_indices = np.cumsum(has_effect & ~continues_effect)[has_effect] - 1
    is_detected = np.bincount(effect_indices, weights=is_in_narrow_region[has_effect]) > 0
    is_true_region = (is_member & has_effect).any(axis=1)
    return _Scores(
        false_selection=np.nan if has_effect.all() else float(not is_true_region.all()),
        power=float(is_detected.mean()) if has_effect.any() else np.nan,
    )


def _score_simultaneous_coverage(intervals: xr.Dataset, true_values: Array) -> float:
    """Return 1 if every interval covers its true value, 0 if not, or NaN without any estimate.

    An estimate without limits has no variance, and counts as an interval of one point.
    """
    centre = intervals.get("corrected", intervals.estimate)
    if centre.isnull().all():
        return np.nan
    lower = intervals["lower"].fillna(centre).to_numpy()
    upper = intervals["upper"].fillna(centre).to_numpy()
    is_outside = (true_values < lower) | (true_values > upper)
    return float(not is_outside.any())
