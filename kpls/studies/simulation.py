"""Monte Carlo estimation of the degrees of freedom, and a lower bound for PLS."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, clone

from ..bases.tall import get_linear_basis
from ..diagnostics.components import compute_dof_bound
from ..estimators.estimator import Estimator
from ..inputs.alignment import read_aligned
from ..inputs.reading import read_inputs, read_table, validate_finite
from ..inputs.xarray_output import build_dataset
from ..results.result import Result
from ..utils import parallel
from ..utils.arrays import Array
from ..utils.validation import parse_scale_power, validate_flags, validate_integer, validate_number

# Cost thresholds
# The number of simulated runs that share one decomposition of X, and one random stream.
RUNS_PER_BATCH = 25


def simulate_dof(
    model: BaseEstimator,
    X: Any,
    mean: Any,
    sigma: Any,
    *,
    n_runs: int = 500,
    analytic: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Estimate the DoF Σ cov(ŷᵢ, yᵢ)/σ² by refitting to y = mean + noise, selection included.

    Unlike the trace of the Jacobian, this includes the cost of discontinuities in y, such as the
    selection of a step, a variable or a split.

    Parameters
    ----------
    model : estimator
        Any regressor. It is cloned.
    X : array-like of shape (n_samples, n_features)
        The inputs, which are the same in every run.
    mean : float or array-like of shape (n_samples,) or (n_samples, n_responses)
        The true mean of y.
    sigma : float or list of float
        The standard deviation of the Gaussian noise, for all responses or for each. The noise is
        independent between responses.
    n_runs : int, default=500
        The number of simulated data sets.
    analytic : bool, default=False
        Whether to also average the trace of the Jacobian over the same runs (kpls models only).
    random_state : int, Generator or None, default=0
        The seed of the noise.
    n_jobs : int, optional
        The number of parallel workers, as in joblib. It does not change the result.

    Returns
    -------
    Dataset
        dof; per_observation, its term for each row, over `sample`; and, with `analytic`, the mean
        trace as analytic. Each has its Monte Carlo standard error, with the suffix ``_se``.
        Several responses add the dimension `response`.

    Examples
    --------
    >>> import kpls
    >>> X, y = kpls.datasets.load("ozone")
    >>> simulated = simulate_dof(kpls.OLS(), X, 0.0, 1.0, n_runs=100)
    >>> bool(abs(simulated.dof - 13) < 3 * simulated.dof_se)
    True
    """
    rows = read_table(X, "X", time_encoding=True).rows
    validate_flags(analytic=analytic)
    validate_integer("n_runs", n_runs, 2)
    mean_table = read_aligned(mean, rows, "mean", broadcast=True)
    response_names = mean_table.columns.labels
    sigmas = _parse_sigmas(sigma, response_names)
    if analytic and not isinstance(model, Estimator):
        raise ValueError(
            f"analytic=True requires a kpls estimator, got model={model!r}. "
            "Wrap it in NumericalJacobian."
        )

    simulation = _DofSimulation(model, X, mean_table.values.T, sigmas[:, None], analytic)
    batches = parallel.run_seeded_batches(
        simulation, n_runs, RUNS_PER_BATCH, random_state, n_jobs, "Simulating"
    )
    noise = np.concatenate([batch.noise for batch in batches])
    fitted = np.concatenate([batch.fitted for batch in batches])
    # The mean of these terms over the runs is the unbiased sample covariance, divided by σ².
    terms = (fitted - fitted.mean(axis=0)) * (noise - noise.mean(axis=0)) / sigmas[:, None] ** 2
    terms *= n_runs / (n_runs - 1)
    values_by_run = {"per_observation": terms, "dof": terms.sum(axis=2)}
    if analytic:
        values_by_run["analytic"] = np.concatenate([batch.traces for batch in batches])

    attrs = {"n_runs": n_runs, "sigma": sigmas[0] if len(sigmas) == 1 else sigmas}
    table = build_dataset({}, rows, "sample", attrs)
    for name, values in values_by_run.items():
        dims = ("response", "sample")[: values.ndim - 1]
        estimate, standard_error = compute_mean_and_se(values)
        table[name] = (dims, estimate)
        table[f"{name}_se"] = (dims, standard_error)
    if len(response_names) == 1:
        return table.isel(response=0)
    return table.assign_coords(response=response_names.to_numpy())


def _parse_sigmas(sigma: Any, response_names: pd.Index) -> Array:
    """Return `sigma` as a vector of one value, or of one for each of `response_names`."""
    if isinstance(sigma, pd.Series) and response_names.isin(sigma.index).all():
        sigma = sigma[response_names]
    sigmas = np.array([validate_number("sigma", value) for value in np.ravel(sigma).tolist()])
    if len(sigmas) not in (1, len(response_names)):
        raise ValueError(
            f"sigma must be one number, or one for each of the {len(response_names)} column(s) "
            f"of mean, got sigma={sigmas.tolist()}."
        )
    return sigmas


class _SimulatedBatch(NamedTuple):
    """The outcome of some runs.

    Attributes
    ----------
    noise, fitted : ndarray of shape (n_runs, n_responses, n_samples)
        The simulated errors, and the fitted values.
    traces : ndarray of shape (n_runs, n_responses)
        The trace of each fit's Jacobian; empty unless requested.
    """

    noise: Array
    fitted: Array
    traces: Array


@dataclass(frozen=True, eq=False)
class _DofSimulation:
    """A job that refits `model` on `X` to a batch of simulated responses.

    Attributes
    ----------
    mean : ndarray of shape (n_responses, n_samples)
        The true mean.
    sigma : ndarray of shape (n_responses, 1) or (1, 1)
        The standard deviation of the noise.
    computes_traces : bool
        Whether to record the analytic DoF of each fit.
    """

    model: BaseEstimator
    X: Any
    mean: Array
    sigma: Array
    computes_traces: bool

    def __call__(self, run_count: int, rng: np.random.Generator) -> _SimulatedBatch:
        """Simulate `run_count` data sets with noise from `rng`, and fit a clone to each."""
        noise = self.sigma * rng.normal(size=(run_count, *self.mean.shape))
        responses = self.mean + noise
        traces = np.empty(0)
        if isinstance(self.model, Estimator):
            results = fit_simulated_responses(self.model, self.X, responses)
            fitted = [result.fit.path.fitted(result.step) for result in results]
            if self.computes_traces:
                traces = np.reshape([result.dof for result in results], noise.shape[:2])
        else:
            models = (clone(self.model).fit(self.X, Y.T.squeeze()) for Y in responses)
            fitted = [model.predict(self.X).T for model in models]
        return _SimulatedBatch(noise, np.reshape(fitted, noise.shape), traces)


def fit_simulated_responses(model: Estimator, X: Any, responses: Array) -> list[Result]:
    """Fit clones of `model` to `responses`, of shape (n_runs, n_responses, n_samples).

    Return the results ordered by run and then by response. Unless the model fits its responses
    jointly, all runs are fitted in one call, so that they share one decomposition of X.
    """
    response_sets = responses if model.joint else [np.concatenate(responses)]
    results: list[Result] = []
    for Y in response_sets:
        results.extend(clone(model).fit(X, Y.T).result_)
    return results


def compute_mean_and_se(values: Array) -> tuple[Array, Array]:
    """Return the mean over the runs (the first axis), and its Monte Carlo standard error."""
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def dof_lower_bound(X: Any, scale: bool | str = True) -> xr.Dataset:
    """Compute Krämer and Sugiyama's lower bound on the DoF of PLS with one component.

    The bound is 1 + trace(S)/λ_max, where S is the correlation matrix (the covariance, if `scale`
    is false) and λ_max its largest eigenvalue. The theorem requires 2 λ_max ≤ trace(S).

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The inputs.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.

    Returns
    -------
    Dataset
        The scalars bound, holds (whether the theorem applies) and trace_ratio, trace(S)/λ_max.
        If holds is false, bound is NaN and the attribute note says why.

    Examples
    --------
    >>> import kpls
    >>> round(float(dof_lower_bound(kpls.datasets.load("ozone")[0]).bound), 2)
    3.64
    >>> bool(dof_lower_bound(kpls.datasets.load("tecator")[0]).holds)
    False
    """
    data = validate_finite(read_inputs(X, one_input=False), "X")
    eigenvalues = get_linear_basis(data, parse_scale_power(scale)).spectrum.values
    trace_ratio, bound = compute_dof_bound(eigenvalues)
    is_applicable = not np.isnan(bound)
    note = ""
    if not is_applicable:
        note = f"The bound needs trace(S) ≥ 2 λ_max, but here trace(S) = {trace_ratio:.3g} λ_max."
    variables = {"bound": bound, "holds": is_applicable, "trace_ratio": trace_ratio}
    return xr.Dataset(variables, attrs={"note": note})
