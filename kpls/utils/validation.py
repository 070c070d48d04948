"""Validation of the arguments that users pass.

Each function raises ValueError for an invalid `value`. `name` is the parameter's name, for the
error message.
"""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Array


def validate_choice(
    name: str, value: object, choices: Collection[object], message_suffix: str = ""
) -> None:
    """Require `value` to be one of the scalars in `choices`.

    `message_suffix` follows the list of choices in the error message, to name any other
    accepted form, as in ", or pass a function".
    """
    if not np.isscalar(value) or value not in choices:
        choice_list = ", ".join(map(str, choices))
        raise ValueError(f"Unknown {name}={value!r}. Choose from {choice_list}{message_suffix}.")


def validate_level(level: float) -> None:
    """Require a confidence level strictly between 0 and 1."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def validate_integer(name: str, value: object, minimum: int) -> int:
    """Return `value` as an int of at least `minimum`. Booleans and floats are invalid."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def validate_numbers(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, include_low: bool = False
) -> Array:
    """Return a number, or a list of numbers, as a sorted float array without duplicates.

    Every number must be finite and lie in the interval (`low`, `high`]. If `include_low` is true,
    it may also equal `low`.
    """
    values = np.atleast_1d(value)
    is_numeric = values.ndim == 1 and values.size > 0 and values.dtype.kind in "fiu"
    is_finite = is_numeric and np.isfinite(values).all()
    is_in_closed_range = is_finite and low <= values.min() and values.max() <= high
    if not is_in_closed_range or (values.min() == low and not include_low):
        left_bracket = "[" if include_low else "("
        right_bracket = "]" if high < np.inf else ")"
        interval = f"{left_bracket}{low:g}, {high:g}{right_bracket}"
        raise ValueError(
            f"{name} must be a number in {interval}, or a list of them, not {value!r}."
        )
    return np.unique(values.astype(float))


def validate_number(name: str, value: Any, high: float = np.inf, allow_zero: bool = False) -> float:
    """Return `value` as a finite float in (0, `high`]. If `allow_zero` is true, it may be 0."""
    if np.ndim(value):
        raise ValueError(f"{name} must be one number, not {value!r}.")
    return validate_numbers(name, value, high=high, include_low=allow_zero).item()


def validate_flags(**flags: object) -> None:
    """Require each keyword argument to be True or False, not merely truthy like the string "no"."""
    for name, value in flags.items():
        validate_choice(name, value, (True, False))


def parse_scale_power(scale: bool | str) -> float:
    """Convert the `scale` parameter to the power of its standard deviation that divides a column.

    The power is 1 for True, 0 for False and 0.5 for "pareto".
    """
    validate_choice("scale", scale, (True, False, "pareto"))
    return 0.5 if scale == "pareto" else float(scale)


def make_generator(seed: Any) -> np.random.Generator:
    """Return a NumPy generator from any `random_state` that NumPy or scikit-learn accepts."""
    if isinstance(seed, np.random.RandomState):  # its bit generator cannot spawn child streams
        seed = seed.randint(2**31, size=4)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state must be a seed or a generator, not {seed!r}.") from error
