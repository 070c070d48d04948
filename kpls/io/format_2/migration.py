"""The conversion of each class of format 2 to a part of the current format."""

from typing import Any

import numpy as np
import xarray as xr

from ...utils.arrays import Array
from ..schema import FormatError, Part
from .preprocessing import convert_operation
from .tree import Node, read_tree

# Constants that release 0.2.0 applied to a loaded model, and did not store.
_LEAST_SQUARES_ASSUMPTION = "a linear model with any coefficients (least squares)"
_HELD_OUT_VARIANCE_INFLATION = 2.0  # multiplies the variances of a classifier's metrics
_MAX_OUTLIER_FRACTION = 0.1  # of the rows that Rosner's test can flag
_MAX_LOG_VARIANCE = 7.0  # bounds the absolute log of the relative noise variance


def migrate_format_2(dataset: xr.Dataset) -> Part:
    """Return the parts of the model in a format 2 file."""
    return _Migration().convert(read_tree(dataset))


def _convert_to_indices(values: Any) -> Array:
    return np.asarray(values, int)


class _Migration:
    """Converts nodes to parts. A node that occurs twice gives one part.

    Each converter that `convert` tries returns None for a class that it does not handle. The class
    and attribute names of the nodes are those in the files, and must not be renamed.
    """

    def __init__(self) -> None:
        self.parts: dict[Node, Part] = {}

    def convert(self, node: Any) -> Any:
        """Return the part for a node, or None for None."""
        if node is not None and node not in self.parts:
            converters = (
                self._convert_model,
                self._convert_inputs,
                self._convert_function,
                self._convert_estimator,
                self._convert_variance_term,
                self._convert_outlier_test,
            )
            parts = (part for convert in converters if (part := convert(node)))
            if (part := next(parts, None)) is None:
                raise FormatError(f"it has the unknown tag {node.class_name!r}")
            self.parts[node] = part
        return self.parts.get(node)

    def _convert_model(self, node: Node) -> Part | None:
        """Convert a whole model: one response, several responses or a classifier."""
        convert = self.convert
        match node.class_name:
            case "SavedModel":
                mean_limits, observation_limits = self._convert_limits(node.truth)
                return Part(
                    "regression",
                    release=node.release,
                    inputs=convert(node.labels),
                    step=node.step,
                    parameter=node.parameter,
                    dof=node.dof,
                    sigma=node.sigma,
                    is_conditional=node._conditional,
                    estimator=convert(node._own_predictions),
                    mean_limits=mean_limits,
                    observation_limits=observation_limits,
                    held_out_errors=convert(node._errors),
                    new_row_test=convert(node._new_rows),
                    training_row_test=convert(node._training_rows),
                    row_indices=node._positions,
                    report={
                        "settings": node.settings,
                        "notes": node.notes,
                        "metrics": node._metrics,
                    },
                    tables=node._dataset,
                )
            case "SavedModels":
                return Part(
                    "responses",
                    models=list(map(convert, node.results)),
                    names=node.responses,
                    samples=convert(node.rows),
                    is_joint=len(node.results) > 1 and node.results[0].labels.method == "PLS2",
                )
            case "SavedClassifier":
                return Part(
                    "classifier",
                    release=node.release,
                    inputs=convert(node.labels),
                    class_names=node.classes,
                    indicators=list(map(convert, node._predictors)),
                    softmax_weights=node._odds.slopes,
                    softmax_offsets=node._odds.offsets,
                    held_out_classes=node._held_out.classes,
                    held_out_log_probabilities=node._held_out.logs,
                    held_out_units=node._held_out.units,
                    variance_inflation=_HELD_OUT_VARIANCE_INFLATION,
                    new_row_test=convert(node._new_rows),
                    training_row_test=convert(node._training_rows),
                )
        return None

    def _convert_inputs(self, node: Node) -> Part | None:
        """Convert labels or preprocessing."""
        convert = self.convert
        match node.class_name:
            case "Labels":
                return Part(
                    "inputs",
                    method=node.method,
                    samples=convert(node.samples),
                    features=convert(node.features),
                    response_name=node.response,
                    is_univariate=node.one_input,
                    time_origin=node.clock and node.clock.origin,
                    preprocessing=convert(node.chain),
                )
            case "Axis":
                return Part(
                    "axis",
                    size=node.size,
                    labels=node.index,
                    dimension_name=node.name,
                    coordinates=node.extra,
                )
            case "Chain":
                return Part(
                    "preprocessing",
                    input_columns=convert(node.inputs),
                    bypass_indices=_convert_to_indices(node.spared),
                    steps=list(map(convert, node.stages)),
                    output=convert(node.layout),
                    reference_output=convert(node.unselected),
                )
            case "Layout":
                return Part(
                    "column_layout",
                    step_count=node.stages,
                    columns=convert(node.columns),
                    permutation=node.order,
                    covariate_indices=_convert_to_indices(node.covariates),
                )
            case "Stage":
                name, operation, column_indices = convert_operation(node.transformer, node.given)
                return Part(
                    "step",
                    name=name,
                    input_columns=convert(node.given),
                    operation=operation,
                    column_indices=column_indices,
                )
        return None

    def _convert_function(self, node: Node) -> Part | None:
        """Convert a function of rows, a kernel or a basis."""
        convert = self.convert
        match node.class_name:
            case "Lines":
                return Part(
                    "affine",
                    column_indices=_convert_to_indices(node.columns),
                    center=node.mean,
                    slopes=node.slopes,
                    offsets=node.offsets,
                )
            case "Scaling":
                return Part(
                    "standardize",
                    center=node.mean,
                    multiplier=node.inverse,
                    covariate_effects=convert(node.explained),
                )
            case "Expansion":
                weights = node.matrix if node.mix is None else node.matrix @ node.mix
                return Part("product", features=convert(node.features), weights=weights)
            case "Predictor":
                return Part("sum", terms=[convert(node.unpenalised), convert(node.penalised)])
            case "Cubics":
                return Part("piecewise_cubic", starts=node.starts, widths=node.widths)
            case "Kernel":
                return Part(
                    "kernel",
                    name=node.name,
                    gamma=node.gamma,
                    degree=node.degree,
                    coef0=node.coef0,
                    nu=node.nu,
                    input_gammas=None if node.gammas is None else np.array(node.gammas),
                )
            case "KernelRows":
                return Part(
                    "kernel_rows",
                    kernel=convert(node.kernel),
                    input_indices=None if isinstance(node.inputs, slice) else node.inputs,
                    transform=convert(node.scaling),
                    points=node.anchors,
                )
            case "CentredRows":
                return Part(
                    "centered_kernel",
                    kernel_rows=convert(node.rows),
                    unpenalized=convert(node.lines),
                    kernel_coefficients=node.means,
                    projection=node.shares,
                    training_values=node.values,
                    sqrt_weights=node.root,
                )
            case "FactorRows":
                return Part(
                    "nystrom",
                    kernel_rows=convert(node.pivots),
                    cholesky=node.triangle,
                    transform=convert(node.scaling),
                    covariate_indices=_convert_to_indices(node.covariates),
                )
            case "StoredBasis":
                return Part(
                    "explicit_basis", unpenalized=convert(node.lines), penalized=convert(node.unit)
                )
        return None

    def _convert_estimator(self, node: Node) -> Part | None:
        """Convert a delta-method estimator, its Jacobian or df table, or held-out errors."""
        convert = self.convert
        match node.class_name:
            case "StoredPredictions":
                is_kernel_pls = node.sensitivity.class_name == "Recursion"
                return Part(
                    "delta_method",
                    prediction=convert(node.predictor),
                    jacobian=convert(node.sensitivity),
                    noise=_convert_noise(node.noise),
                    rounding=node.slack,
                    row_coordinates=None if is_kernel_pls else node.sensitivity.frame,
                    df_table=convert(node.table),
                    parameter_factor=node.parameters,
                )
            case "Sensitivity":
                return Part(
                    "coordinate_jacobian",
                    basis=convert(node.basis),
                    norm=node.length,
                    diagonal=node.core.diagonal,
                    left=node.core.left,
                    right=node.core.right,
                    column_indices=node.columns,
                )
            case "Recursion":
                data = Part(
                    "training_data",
                    rows=node.X,
                    weights=node.weights,
                    covariate_indices=_convert_to_indices(node.covariates),
                    precision=np.zeros(node.X.shape[1]),
                )
                return Part(
                    "kernel_pls_jacobian",
                    data=data,
                    kernel=convert(node.kernel),
                    scale_power=node.scale,
                    response=node.y,
                    component_count=node.step,
                )
            case "Degrees":
                return Part("df_table", log_norms=node.log_norms, df=node.df)
            case "Errors":
                return Part(
                    "held_out_errors",
                    absolute_errors=node.sizes,
                    row_count=node.distinct,
                    mean_weight=node.weight,
                )
        return None

    def _convert_limits(self, inference: Node) -> tuple[Part, Part]:
        """Return the rules for limits on the true function and on new observations.

        Each is exact least squares, a Gaussian process, or a switch between the two.
        """
        exact_mean = None
        exact_observation = None
        process_mean = None
        process_observation = None
        if inference.exact:
            exact_mean = Part(
                "delta_method_limits",
                estimator=self.convert(inference.exact),
                assumption=_LEAST_SQUARES_ASSUMPTION,
            )
        if inference.exact and inference.noise:
            exact_observation = Part(
                "noise_observation_limits",
                sigma=inference.noise.sigma,
                df=inference.noise.df,
                noise_name=inference.exact.noise.name,
                assumption=_LEAST_SQUARES_ASSUMPTION,
            )
        if band := inference.band:
            process_mean = Part(
                "process_limits",
                process=self.convert(band.posterior),
                df=band.df,
                trend=self.convert(band.trends),
                noise_name=band.noise,
                assumption=inference.assumption,
            )
        if forecast := inference.forecast:
            process_observation = Part(
                "process_observation_limits",
                process=self.convert(forecast.posterior),
                df=forecast.df,
                trend=self.convert(forecast.trends),
                noise_variance=forecast.variance,
                relative_variance=self.convert(forecast.variances),
                excess_threshold=forecast.usual,
                excess_multiplier=forecast.looser,
                inflation=forecast.slack,
                noise_name=forecast.noise,
                assumption=inference.assumption,
            )
        mean_limits = self._join_limits(inference.span, exact_mean, process_mean)
        observation_limits = self._join_limits(
            inference.span, exact_observation, process_observation
        )
        return mean_limits, observation_limits

    def _join_limits(self, span: Node | None, exact: Any, process: Any) -> Part:
        """Return a rule that is `exact` within the row space `span`, and `process` outside it.

        Without a `span` or an `exact` rule, return the first of the two rules that is not None.
        """
        if not (span and exact):
            return exact or process
        return Part(
            "span_switch",
            transform=self.convert(span.scaling),
            directions=span.V,
            inside=exact,
            outside=process,
        )

    def _convert_variance_term(self, node: Node) -> Part | None:
        """Convert a Gaussian process, its prior, or another variance term of the limits."""
        convert = self.convert
        match node.class_name:
            case "Posterior":
                return self._convert_posterior(node)
            case "Wiener":
                pieces = convert(node.spanned.features)
                no_functions = Part(
                    "affine",
                    column_indices=np.arange(0),
                    center=np.zeros(0),
                    slopes=np.zeros((0, 0)),
                    offsets=np.zeros(0),
                )
                basis = Part(
                    "explicit_basis", unpenalized=no_functions, penalized=convert(node.spanned)
                )
                spanned = Part(
                    "scaled_basis", basis=basis, scale=np.ones(node.spanned.matrix.shape[1])
                )
                return Part("spline_prior", pieces=pieces, spanned=spanned, divisor=node.unit)
            case "Trends":
                return Part(
                    "trend_variance",
                    minimum=node.low,
                    maximum=node.high,
                    deviations=node.sd,
                    squared_slopes=node.squares,
                )
            case "Variances":
                function = node.function
                return Part(
                    "relative_variance",
                    mean=convert(node.fit),
                    regressors=convert(function.suspects),
                    quantiles=np.concatenate(function.knots),
                    quantile_counts=_convert_to_indices(list(map(len, function.knots))),
                    log_variance=convert(function.log),
                    max_log=_MAX_LOG_VARIANCE,
                    scale=function.scale,
                )
            case "Suspects":
                return Part(
                    "variance_regressors",
                    transform=convert(node.scaling),
                    mean_center=node.mean,
                    mean_multiplier=node.inverse,
                    column_indices=np.arange(len(node.scaling.mean))[node.chosen],
                )
        return None

    def _convert_posterior(self, posterior: Node) -> Part:
        """Convert a Gaussian process posterior to its mean function and covariance factors.

        Format 2 stored the function as B(x)(a − coupling u) + Φ(x) diag(λ)^(−1/2) rotation u, for
        normal u. B and Φ are the unpenalized and penalized functions of the basis, λ its
        eigenvalues, and a the unpenalized coefficients (`form.level`).
        """
        form = posterior.form
        basis = self.convert(form.basis)
        unpenalized = basis.fields["unpenalized"]
        penalized = basis.fields["penalized"].fields
        rank = len(form.z if form.rotation is None else form.rotation)
        scale = np.zeros(len(form.basis.spectrum.values))
        scale[:rank] = form.basis.spectrum.values[:rank] ** -0.5

        def combine_unpenalized(weights: Array) -> Part:
            return Part("product", features=unpenalized, weights=weights)

        def combine_penalized(u: Array) -> Part:
            coordinates = scale[:rank, None] * (u if form.rotation is None else form.rotation @ u)
            weights = penalized["weights"][:, :rank] @ coordinates
            return Part("product", features=penalized["features"], weights=weights)

        def combine_all(u: Array, offset: Array | float = 0.0) -> Part:
            return Part(
                "sum", terms=[combine_unpenalized(offset - form.coupling @ u), combine_penalized(u)]
            )

        deviations = np.sqrt(posterior.variances)
        if form.rotation is None:
            spanned = Part("scaled_basis", basis=basis, scale=scale)
            padded = np.pad(deviations, (0, len(scale) - rank))
            main_factor = Part("scaled_basis", basis=basis, scale=scale * padded)
        else:
            functions = combine_penalized(np.eye(len(deviations)))
            rotated = Part("explicit_basis", unpenalized=unpenalized, penalized=functions)
            spanned = Part("scaled_basis", basis=rotated, scale=np.ones(len(deviations)))
            main_factor = combine_all(np.diag(deviations))
        factors = [
            combine_unpenalized(np.sqrt(posterior.noise) * form.level_factor),
            main_factor,
            combine_all(posterior.spread),
        ]
        return Part(
            "gaussian_process",
            mean=combine_all(posterior.mean[:, None], form.level[:, None]),
            factors=factors,
            prior=self.convert(form.basis.prior),
            spanned=spanned,
            prior_scale=posterior.prior,
        )

    def _convert_outlier_test(self, node: Node) -> Part | None:
        """Convert an outlier test, its statistic or its limit."""
        convert = self.convert
        match node.class_name:
            case "NewRows":
                return Part(
                    "new_row_test", statistic=convert(node.measure), limit=convert(node.limits)
                )
            case "TrainingRows":
                return Part(
                    "training_row_test",
                    **node.statistics,
                    limit=convert(node.limits),
                    residuals=node.references.residuals,
                    residual_scales=node.references.spreads,
                    unit_count=node.references.units,
                    min_residual=node.references.rounding,
                    max_outlier_fraction=_MAX_OUTLIER_FRACTION,
                )
            case "Distances":
                scores = convert(node.scores).fields
                return Part(
                    "component_distances",
                    transform=scores["features"],
                    rotations=scores["weights"],
                    loadings=node.loadings,
                    mean_square=node.typical,
                    score_mean=node.mean,
                    score_factor=node.triangle,
                )
            case "Novelty":
                return Part(
                    "novelty", process=convert(node.posterior), noise_variance=node.posterior.noise
                )
            case "ComponentLimits":
                return Part(
                    "component_limit",
                    row_count=node.rows,
                    component_count=node.components,
                    is_new_row=node.new,
                    q_mean=node.q_mean,
                    q_df=node.q_df,
                )
            case "NoveltyLimit":
                return Part("quantile_limit", held_out_values=node.known)
        return None


def _convert_noise(node: Node) -> Part:
    """Convert the covariance structure of the errors."""
    common = {"name": node.name, "sigma": node.sigma, "df": node.df}
    match node.class_name:
        case "Noise":
            return Part("constant_noise", **common)
        case "Coordinates":
            return Part("factor_noise", **common, factor=node.root)
        case "Correlated":
            return Part(
                "equicorrelated_noise",
                **common,
                group_codes=node.groups.codes,
                correlation=node.correlation,
            )
        case "Sandwich" if node.leverage.class_name == "GroupLeverage":
            return Part(
                "clustered_noise",
                **common,
                residuals=node.sizes,
                group_codes=node.leverage.groups.codes,
                hat_basis=node.leverage.B,
                hat_core=node.leverage.N,
            )
        case "Sandwich":
            leverage = node.leverage
            return Part(
                "robust_noise",
                **common,
                residuals=node.sizes,
                residual_variances=1 / np.where(leverage.exact, np.inf, leverage.inverse),
                hat_matrix=leverage.fitted and leverage.fitted.matrix,
                group_codes=leverage.groups and leverage.groups.codes,
            )
    raise FormatError(f"it has the unknown tag {node.class_name!r}")
