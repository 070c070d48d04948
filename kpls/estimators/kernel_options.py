"""Validation of the parameters that describe a kernel and its solver."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..core.data import Data
from ..core.design import Design
from ..filters.families import FilterFamily
from ..inputs.axis import Axis, format_labels
from ..inputs.fit_labels import Labels
from ..kernels.functions import KERNEL_NAMES, Kernel
from ..kernels.matrix import KernelMatrix
from ..model_selection.kernel_tuning import GAMMA_RULES
from ..solvers.iterative import IterativeDesign
from ..solvers.kernel_dispatch import SOLVERS, build_kernel_design
from ..utils.validation import (
    parse_scale_power,
    validate_choice,
    validate_integer,
    validate_number,
    validate_numbers,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelOptions:
    """The kernel parameters of an estimator, as the user passed them.

    Attributes
    ----------
    kernel : str, callable or list of those
        The name or function of the kernel, or several to select from.
    gamma : str, float, list, set, dict or None
        The inverse width: a value, a grid of values, a value for each column, or a tuning rule
        ("auto", "shared", "learned" or "median"). None is "median".
    scale : "auto", bool or "pareto"
        Divide each column of X by its standard deviation (sd) or, for "pareto", by √sd. "auto" is
        True for a built-in kernel, and otherwise False.
    degree, coef0 : int, float
        The exponent and the constant term of the polynomial kernel.
    nu : float
        The smoothness of the Matérn kernel.
    """

    kernel: Any
    gamma: Any
    scale: bool | str
    degree: int = Kernel.degree
    coef0: float = Kernel.coef0
    nu: float = Kernel.nu

    @property
    def has_gamma_per_column(self) -> bool:
        """Whether `gamma` maps column labels to values."""
        is_labelled = isinstance(self.gamma, pd.Series | xr.DataArray) and self.gamma.ndim == 1
        return is_labelled or isinstance(self.gamma, Mapping)

    @property
    def has_explicit_scaling(self) -> bool:
        """Whether the user asked for the columns to be scaled."""
        return self.scale not in ("auto", False)

    def parse_gamma_grid(self) -> list[float]:
        """Return the sorted values of a list or set `gamma`; otherwise an empty list."""
        if isinstance(self.gamma, Set):
            return validate_numbers("gamma", list(self.gamma)).tolist()
        if self.has_gamma_per_column or np.ndim(self.gamma) == 0:
            return []
        return validate_numbers("gamma", self.gamma).tolist()

    def parse_gamma_rule(self) -> str | None:
        """Return the name of the rule that tunes gamma, or None if the user gave values."""
        if isinstance(self.gamma, str):
            validate_choice("gamma", self.gamma, GAMMA_RULES, ", or pass positive numbers")
            return self.gamma
        return "median" if self.gamma is None else None

    def get_scale_power(self, kernel: Kernel) -> float:
        """Return the power of its standard deviation by which each column is divided."""
        # "auto" does not scale for a user-defined kernel, which may rely on the units of X.
        scale = kernel.is_built_in if str(self.scale) == "auto" else self.scale
        return parse_scale_power(scale)

    def build_kernels(self, data: Data, columns: Axis) -> list[Kernel]:
        """Return the kernels to select from, for `data` with the column labels `columns`.

        A kernel with a width gets the user's gamma (the smallest of a grid), or None if a rule
        is to tune it.
        """
        names = self._parse_kernel_names()
        validate_choice("nu", self.nu, (0.5, 1.5, 2.5))
        degree = validate_integer("degree", self.degree, 1)
        coef0 = validate_number("coef0", self.coef0, allow_zero=True)
        kernels = [Kernel(name, None, degree, coef0, self.nu) for name in names]
        self._reject_unused_parameters(kernels)
        if self.parse_gamma_rule() is not None:
            return kernels

        gamma = 1.0
        column_gammas = None
        if self.has_gamma_per_column:
            column_gammas = self._parse_column_gammas(data, columns)
        else:
            gamma = self._parse_shared_gamma(data)
        return [
            replace(kernel, gamma=gamma, gammas=column_gammas) if kernel.has_width else kernel
            for kernel in kernels
        ]

    def _parse_kernel_names(self) -> list[Any]:
        """Return `kernel` as a validated list of names and functions."""
        is_list = isinstance(self.kernel, list | tuple) and len(self.kernel) > 0
        entries = self.kernel if is_list else [self.kernel]
        names = ["polynomial" if entry == "poly" else entry for entry in entries]
        # A precomputed matrix cannot also be the input of another kernel.
        choices = [name for name in KERNEL_NAMES if not (is_list and name == "precomputed")]
        for name in names:
            if not callable(name):
                validate_choice("kernel", name, choices, ", or pass a function")
        return names

    def _reject_unused_parameters(self, kernels: list[Kernel]) -> None:
        """Raise if a parameter differs from its default but none of `kernels` uses it."""
        names = [kernel.name for kernel in kernels]
        gamma_rule = self.parse_gamma_rule()
        if gamma_rule is None:
            is_gamma_unused = not any(kernel.has_width for kernel in kernels)
        else:
            has_local_kernel = any(kernel.is_local for kernel in kernels)
            is_gamma_unused = gamma_rule == "learned" and not has_local_kernel
        checks = [
            ("gamma", self.gamma, is_gamma_unused),
            ("degree", self.degree, self.degree != Kernel.degree and "polynomial" not in names),
            ("coef0", self.coef0, self.coef0 != Kernel.coef0 and "polynomial" not in names),
            ("nu", self.nu, self.nu != Kernel.nu and "matern" not in names),
            ("scale", self.scale, names == ["precomputed"] and self.has_explicit_scaling),
        ]
        for parameter, value, is_unused in checks:
            if is_unused:
                raise ValueError(
                    f"{parameter}={value!r} would have no effect with kernel={self.kernel!r}. "
                    f"Omit {parameter}."
                )

    def _parse_shared_gamma(self, data: Data) -> float:
        """Return a numeric `gamma`, or the smallest value of a grid.

        Raise ValueError for a list with one value for each input, which is ambiguous.
        """
        gammas = self.parse_gamma_grid() or [validate_number("gamma", self.gamma)]
        input_counts = (data.p, data.p - len(data.covariates))
        if np.size(self.gamma) > 1 and np.size(self.gamma) in input_counts:
            raise ValueError(
                f"gamma={self.gamma!r} has as many values as X has inputs, so it is ambiguous: "
                "one for each or a list to select from. Pass a dict by column label, or a set to "
                "select from."
            )
        return gammas[0]

    def _parse_column_gammas(self, data: Data, columns: Axis) -> tuple[float, ...]:
        """Return the gamma of each column that is not a covariate, in the order of `columns`."""
        is_data_array = isinstance(self.gamma, xr.DataArray)
        gamma_by_label = dict(self.gamma.to_series() if is_data_array else self.gamma)
        indices = Labels("", Axis(data.n), columns).find_columns(list(gamma_by_label), "gamma")
        input_indices = np.delete(np.arange(data.p), data.covariates)
        if mismatched_indices := np.setxor1d(indices, input_indices).tolist():
            raise ValueError(
                "gamma must have a value for each column that is not a covariate, and for no "
                f"other. Missing or extra: {format_labels(columns.names[mismatched_indices])}."
            )
        gammas = [
            validate_number("gamma", value, allow_zero=True) for value in gamma_by_label.values()
        ]
        return tuple(gammas[index] for index in np.argsort(indices))


@dataclass(frozen=True, kw_only=True)
class SolverOptions:
    """The solver parameters of a kernel estimator, as the user passed them.

    Attributes
    ----------
    solver : {"auto", "exact", "iterative", "nystrom"}
        A full decomposition, Krylov iterations, or a low-rank factor. "auto" chooses among them.
    rank : int or None
        The largest rank of the Nyström factor.
    tol : float or None
        The fraction of the kernel matrix's trace that the Nyström factor may omit.
    dof_method : {"probes", "lanczos"}
        The iterative solver's estimator of the DoF: from random vectors, or the Lanczos recursion.
    """

    solver: str = "auto"
    rank: int | None = None
    tol: float | None = None
    dof_method: str = "probes"

    def build_design(self, matrix: KernelMatrix, family: FilterFamily) -> Design:
        """Validate the options and `matrix`, and return the design that filters it by `family`."""
        validate_choice("solver", self.solver, SOLVERS)
        validate_choice("dof_method", self.dof_method, ("probes", "lanczos"))
        if self.dof_method == "lanczos" and self.solver != "iterative":
            raise ValueError(
                f'dof_method="lanczos" requires solver="iterative", got solver={self.solver!r}.'
            )
        rank = None if self.rank is None else validate_integer("rank", self.rank, 1)
        tol = (
            None if self.tol is None else validate_number("tol", self.tol, high=1, allow_zero=True)
        )
        solver = self.solver
        if rank is not None or tol is not None:
            if solver not in ("auto", "nystrom"):
                raise ValueError(
                    f'rank and tol require solver="nystrom" or "auto", got rank={rank}, tol={tol} '
                    f"and solver={solver!r}. Omit rank and tol."
                )
            solver = "nystrom"

        matrix.validate()
        design = build_kernel_design(matrix, family, solver, rank, tol)
        if self.dof_method == "lanczos":
            return replace(cast(IterativeDesign, design), uses_lanczos=True)
        return design
