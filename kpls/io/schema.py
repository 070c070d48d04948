"""The schema of storage format 3. docs/file-format.md defines what each part computes.

A model is a tree of parts. Each has a tag, a version, and the fields that `FIELDS` lists for its
tag. These names belong to the format: they stay when classes and attributes are renamed. To change
what a part computes, add a tag or raise its version, and keep a decoder for the old one.
"""

from dataclasses import dataclass
from typing import Any

FORMAT_VERSION = 3
PART_VERSION = 1  # of every tag so far

SCALAR_TYPES: dict[str, type] = {"text": str, "int": int, "float": float, "bool": bool}
#: The dtype and the number of dimensions of each array type.
ARRAY_TYPES = {"indices": ("i8", 1), "vector": ("f8", 1), "matrix": ("f8", 2), "bytes": ("u1", 1)}

_NOISE = "name:text sigma:float df:float"
_PROCESS_LIMITS = "process:gaussian_process df:float trend:trend_variance?"
_DESCRIPTION = "noise_name:text assumption:text"
_DIAGONAL_PLUS_LOW_RANK = "diagonal:vector left:matrix right:matrix"

# A field is name:type. A type ends in * for a list, and in ? if the field may be absent.
_DECLARATIONS = {
    # Models
    "regression": """release:text inputs:inputs step:int parameter:json dof:float sigma:float
        is_conditional:bool estimator:delta_method mean_limits:mean_limits
        observation_limits:observation_limits held_out_errors:held_out_errors
        new_row_test:new_row_test training_row_test:training_row_test row_indices:indices
        report:json tables:json imputation_error:imputation_error?""",
    "responses": "models:regression* names:json samples:axis is_joint:bool",
    "classifier": """release:text inputs:inputs class_names:json indicators:function*
        softmax_weights:matrix softmax_offsets:vector held_out_classes:indices
        held_out_log_probabilities:matrix held_out_units:indices variance_inflation:float
        held_out_scores:matrix? baseline_log_probabilities:matrix? baseline_scores:matrix?
        new_row_test:new_row_test training_row_test:training_row_test""",
    # Inputs and preprocessing
    "inputs": """method:text samples:axis features:axis response_name:json? is_univariate:bool
        time_origin:json? preprocessing:preprocessing?""",
    "axis": "size:int labels:json? dimension_name:json? coordinates:json?",
    "preprocessing": """input_columns:axis bypass_indices:indices steps:step* output:column_layout
        reference_output:column_layout?""",
    "column_layout": "step_count:int columns:axis permutation:indices covariate_indices:indices",
    "step": "name:text input_columns:axis operation:operation column_indices:indices?",
    "snv": "",
    "msc": "reference:vector",
    "banded_filter": "starts:indices weights:matrix",
    "select": "column_indices:indices",
    "rescale": "shift:vector divisor:vector",
    "impute": "missing_value:float fill:vector indicator_indices:indices",
    # Functions of rows
    "affine": "column_indices:indices center:vector slopes:matrix offsets:vector",
    "standardize": "center:vector multiplier:vector covariate_effects:affine?",
    "product": "features:function weights:matrix",
    "sum": "terms:function*",
    "scaled_basis": "basis:basis scale:vector",
    "piecewise_cubic": "starts:vector widths:vector",
    "kernel": "name:text gamma:float? degree:int coef0:float nu:float input_gammas:vector?",
    "kernel_rows": "kernel:kernel input_indices:indices? transform:standardize points:matrix",
    "centered_kernel": """kernel_rows:kernel_rows unpenalized:affine kernel_coefficients:matrix
        projection:matrix training_values:matrix sqrt_weights:vector?""",
    "nystrom": """kernel_rows:kernel_rows cholesky:matrix transform:standardize
        covariate_indices:indices""",
    "spline_prior": "pieces:piecewise_cubic spanned:scaled_basis divisor:float",
    # Bases
    "explicit_basis": "unpenalized:affine penalized:product",
    "kernel_basis": "data:training_data kernel:kernel scale_power:float",
    "spline_basis": "data:training_data knots:vector rank:int is_scaled:bool",
    "training_data": """rows:matrix weights:vector? covariate_indices:indices precision:vector
        copy_count:float?""",
    # The estimate and its delta-method covariance
    "delta_method": """prediction:function jacobian:jacobian noise:noise rounding:float
        row_coordinates:matrix? df_table:df_table? parameter_factor:matrix?""",
    "coordinate_jacobian": f"""basis:explicit_basis norm:float {_DIAGONAL_PLUS_LOW_RANK}
        column_indices:indices?""",
    "row_jacobian": f"basis:basis {_DIAGONAL_PLUS_LOW_RANK}",
    "kernel_pls_jacobian": """data:training_data kernel:kernel scale_power:float response:vector
        component_count:int""",
    "df_table": "log_norms:vector df:vector",
    "constant_noise": _NOISE,
    "diagonal_noise": f"{_NOISE} deviations:vector",
    "factor_noise": f"{_NOISE} factor:matrix",
    "sparse_factor_noise": f"""{_NOISE} row_count:int column_count:int row_indices:indices
        column_indices:indices values:vector""",
    "equicorrelated_noise": f"{_NOISE} group_codes:indices correlation:float",
    "robust_noise": f"""{_NOISE} residuals:vector residual_variances:vector hat_matrix:matrix?
        group_codes:indices?""",
    "clustered_noise": f"""{_NOISE} residuals:vector group_codes:indices hat_basis:matrix
        hat_core:matrix""",
    # Limits
    "delta_method_limits": "estimator:delta_method assumption:text",
    "process_limits": f"{_PROCESS_LIMITS} {_DESCRIPTION}",
    "noise_observation_limits": f"sigma:float df:float {_DESCRIPTION}",
    "process_observation_limits": f"""{_PROCESS_LIMITS} noise_variance:float
        relative_variance:relative_variance? excess_threshold:float excess_multiplier:float
        inflation:float {_DESCRIPTION}""",
    "span_switch": "transform:standardize directions:matrix inside:limits outside:limits",
    "gaussian_process": """mean:function factors:function* prior:prior spanned:scaled_basis
        prior_scale:float""",
    "trend_variance": "minimum:vector maximum:vector deviations:vector squared_slopes:vector",
    "relative_variance": """mean:function regressors:variance_regressors? quantiles:vector
        quantile_counts:indices log_variance:function max_log:float scale:float""",
    "variance_regressors": """transform:standardize mean_center:float mean_multiplier:float
        column_indices:indices""",
    "held_out_errors": "absolute_errors:vector row_count:int mean_weight:float",
    "imputation_error": """preprocessing:preprocessing complete_rows:matrix residuals:vector
        noise_fraction:float complete_errors:held_out_errors?""",
    # Outliers
    "new_row_test": "statistic:statistic limit:outlier_limit",
    "training_row_test": """t2:vector? q:vector? novelty:vector? limit:outlier_limit?
        residuals:vector residual_scales:vector unit_count:int min_residual:float
        max_outlier_fraction:float tested_rows:indices?""",
    "component_distances": """transform:standardize rotations:matrix loadings:matrix?
        mean_square:float score_mean:vector score_factor:matrix""",
    "novelty": "process:gaussian_process noise_variance:float",
    "component_limit": """row_count:float component_count:int is_new_row:bool q_mean:float
        q_df:float""",
    "quantile_limit": "held_out_values:vector",
}

_MEAN_LIMITS = "delta_method_limits process_limits span_switch"
_OBSERVATION_LIMITS = "noise_observation_limits process_observation_limits span_switch"
#: The tags that a field of each type accepts. Any other type of part is the one tag of that name.
_UNIONS = {
    "model": "regression responses classifier",
    "operation": "snv msc banded_filter select rescale impute",
    "function": """affine standardize product sum scaled_basis piecewise_cubic centered_kernel
        nystrom""",
    "prior": "standardize centered_kernel nystrom spline_prior",
    "basis": "explicit_basis kernel_basis spline_basis",
    "jacobian": "coordinate_jacobian row_jacobian kernel_pls_jacobian",
    "noise": """constant_noise diagonal_noise factor_noise sparse_factor_noise
        equicorrelated_noise robust_noise clustered_noise""",
    "mean_limits": _MEAN_LIMITS,
    "observation_limits": _OBSERVATION_LIMITS,
    "limits": f"{_MEAN_LIMITS} {_OBSERVATION_LIMITS}",
    "statistic": "component_distances novelty",
    "outlier_limit": "component_limit quantile_limit",
}


@dataclass(frozen=True)
class Field:
    """The declaration of one field of a part."""

    type: str
    is_list: bool = False
    is_optional: bool = False

    @property
    def tags(self) -> list[str]:
        """The tags that the field accepts; empty if it holds a scalar, an array or JSON."""
        if self.type in _UNIONS:
            return _UNIONS[self.type].split()
        return [self.type] if self.type in _DECLARATIONS else []


def _parse_fields(declaration: str) -> dict[str, Field]:
    """Parse whitespace-separated ``name:type`` declarations into fields by name."""
    pairs = (field.split(":") for field in declaration.split())
    return {
        name: Field(spec.rstrip("*?"), is_list="*" in spec, is_optional="?" in spec)
        for name, spec in pairs
    }


FIELDS = {tag: _parse_fields(declaration) for tag, declaration in _DECLARATIONS.items()}


class FormatError(ValueError):
    """A file does not follow the schema."""


class NewerFormatError(FormatError):
    """A file has a format, a tag or a version that a later release may define."""


class Part:
    """A tag with the values of its fields. An absent optional field is None."""

    def __init__(self, tag: str, /, **fields: Any):
        present = [name for name, value in fields.items() if value is not None]
        validate_field_names(tag, FIELDS[tag], present)
        self.tag = tag
        self.fields: dict[str, Any] = {name: fields.get(name) for name in FIELDS[tag]}


def validate_field_names(location: str, declared: dict[str, Field], present: list[str]) -> None:
    """Raise FormatError unless `present` has every required field and no undeclared one."""
    for name, field in declared.items():
        if name not in present and not field.is_optional:
            raise FormatError(f"{location} is missing the field {name!r}")
    for name in present:
        if name not in declared:
            raise FormatError(f"{location} has the unknown field {name!r}")
