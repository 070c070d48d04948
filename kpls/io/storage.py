"""Saving and loading of files. docs/file-format.md defines the formats."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import netCDF4
import xarray as xr

from .. import __version__
from . import codecs  # noqa: F401  (registers the encoders and decoders)
from .format_1 import SavedTables
from .format_2.migration import migrate_format_2
from .netcdf import read_parts, write_parts
from .registry import decode_tree, encode_tree
from .schema import FORMAT_VERSION, FormatError, NewerFormatError, Part

_SUMMARY_VARIABLES = "coef", "se", "intercept", "intercept_se", "selected_step", "dof", "sigma"
_HDF5_LOCK = Lock()  # HDF5 is not thread-safe
_DAMAGED_FILE_REMEDY = (
    "The file is damaged, or was not written by kpls. Restore it, or save the model again."
)
_NEWER_FORMAT_REMEDY = "Upgrade kpls. If the file is not from a newer release, it is damaged."


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Result`, `MultiResult` or `ClassResult` to `path`, which is replaced atomically."""
    ends_with_separator = os.fspath(path).endswith(("/", os.sep))
    path = Path(path).expanduser().resolve()
    if ends_with_separator or path.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: path must name a file, not a directory.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"Cannot save {path}: it exists, and is not a regular file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no directory {path.parent}.")
    model = encode_tree(result)
    summary = _build_summary(result, model)
    with TemporaryDirectory(prefix=".kpls-", dir=path.parent) as directory:
        temporary_path = Path(directory) / "model.nc"
        with _HDF5_LOCK:
            summary.to_netcdf(temporary_path, engine="netcdf4")
            with netCDF4.Dataset(temporary_path, "a") as file:
                write_parts(file, model)
        with temporary_path.open("r+b") as written:
            os.fsync(written.fileno())
        if path.is_file():
            _copy_permissions(path, temporary_path)
        os.replace(temporary_path, path)


def _build_summary(result: Any, model: Part) -> xr.Dataset:
    """Return the root group: a few tables for readers that do not evaluate the model."""
    tables = xr.Dataset() if model.tag == "classifier" else result.to_dataset()
    summary = tables[[name for name in _SUMMARY_VARIABLES if name in tables]]
    summary = summary.reset_coords(drop=True)
    first_model = model.fields["models"][0] if model.tag == "responses" else model
    summary.attrs = {
        "format_version": FORMAT_VERSION,
        "kpls_version": __version__,
        "method": first_model.fields["inputs"].fields["method"],
    }
    return summary


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, any access control list and, where the user may, the group and the owner."""
    if os.name == "posix":
        with suppress(PermissionError):
            os.chown(destination, -1, source.stat().st_gid)
            os.chown(destination, source.stat().st_uid, -1)
    shutil.copystat(source, destination)
    destination.touch()  # copystat also copies the modification time


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that ``result.save`` wrote, or the netCDF file of ``result.to_dataset()``.

    Parameters
    ----------
    path : str or path-like
        A file of any format up to that of this release.

    Returns
    -------
    SavedModel
        For one response. Several give a container with the same methods, whose tables have a
        `response` dimension and whose ``model[name]`` is a `SavedModel`. `PLSDA` gives a
        classifier with `predict`, `metrics` and `outliers`. Call ``help`` on either. The file of
        ``to_dataset()`` gives `to_dataset`, `coef`, `intercept`, and predictions from those with
        no intervals. For an example, see `Result.save`.
    """
    path = Path(path).expanduser()
    path.open("rb").close()  # so that a missing or unreadable file is not reported as damaged
    try:
        with _HDF5_LOCK:
            contents = _read_file(path)
    except NewerFormatError as error:
        raise ValueError(f"Cannot load {path}: {error}. {_NEWER_FORMAT_REMEDY}") from None
    except FormatError as error:
        raise ValueError(f"Cannot load {path}: {error}. {_DAMAGED_FILE_REMEDY}") from None
    except (OSError, RuntimeError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot load {path}: it is not a readable model. {_DAMAGED_FILE_REMEDY}"
        ) from error
    return decode_tree(contents) if isinstance(contents, Part) else SavedTables(contents)


def _read_file(path: Path) -> Part | xr.Dataset:
    """Return the parts of the model or, for format 1, its tables."""
    with netCDF4.Dataset(path) as file:
        if "format_version" not in file.ncattrs():
            raise FormatError("it is a netCDF file without the attribute 'format_version'")
        version = int(file.format_version)
        if version == FORMAT_VERSION:
            return read_parts(file)
        if version > FORMAT_VERSION:
            raise NewerFormatError(
                f"it is in format {version}, from a newer kpls "
                f"({getattr(file, 'kpls_version', 'of unknown version')}), and this one reads "
                f"up to format {FORMAT_VERSION}"
            )
    dataset = xr.load_dataset(path, engine="netcdf4")
    if version == 2:
        return migrate_format_2(dataset)
    if version != 1 or not {"selected_step", "dof", "fitted"} <= set(dataset):
        raise FormatError(f"it has format_version={version}, but not the variables of that format")
    return dataset
