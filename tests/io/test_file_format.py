"""The file format: validation against the schema, its description in the manual, and migration."""

import json
import lzma
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from support import REFERENCE_DIRECTORY, make_regression_data

import kpls
from kpls.io.literals import KINDS
from kpls.io.schema import FIELDS

FORMAT_2 = runpy.run_path(REFERENCE_DIRECTORY / "format_2.py")
FORMAT_2_OUTPUTS = json.loads(lzma.decompress(FORMAT_2["ANSWERS_PATH"].read_bytes()))
MANUAL = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text("utf-8")
PACKAGE_DIRECTORY = Path(kpls.__file__).parent
# Classes and attributes of stored objects. None is also the name of a field in the schema.
STORED_IDENTIFIERS = (
    "ColumnScaler",
    "AffineMap",
    "FeatureExpansion",
    "GaussianProcess",
    "DeltaMethod",
    "Axis",
    "training_points",
    "rounding_allowance",
    "needs_projection",
)
LOAD_AND_PREDICT_SCRIPT = """
import pickle, sys
import kpls, numpy

models = map(kpls.load, sys.argv[1:])
tables = [model.predict(numpy.eye(3, model.coef.size), "observation") for model in models]
pickle.dump((kpls.__file__, tables), sys.stdout.buffer)
"""


def assert_same_outputs(actual, expected, rtol):
    """Assert that two mappings from query names to values agree: floats to `rtol`, else exactly."""
    assert set(expected) <= set(actual)
    for query, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(actual[query], values, rtol, atol=1e-13, err_msg=query)
        else:
            assert actual[query] == values, query


def rename_identifiers(package_directory, identifiers):
    """Append "_2" to `identifiers` outside string literals. Return those that were found."""
    pattern = re.compile(rf"""("[^"\n]*")|\b({"|".join(identifiers)})\b""")
    renamed_identifiers = set()

    def rename_match(match):
        string_literal, identifier = match.groups()
        if string_literal:
            return string_literal
        renamed_identifiers.add(identifier)
        return f"{identifier}_2"

    for source in package_directory.rglob("*.py"):
        if "format_2" not in source.parts:  # its attribute names are those of the old files
            source.write_text(pattern.sub(rename_match, source.read_text("utf-8")), "utf-8")
    return renamed_identifiers


@pytest.fixture
def saved_path(tmp_path):
    """The path of a saved PLS model with a covariate."""
    X, y = make_regression_data(30, 6)
    path = tmp_path / "model.nc"
    kpls.PLS(2, covariates=[1]).fit(X, y).result_.save(path)
    return path


@pytest.mark.parametrize("name", FORMAT_2["CASES"])
def test_format_2_file_reproduces_its_recorded_outputs(name):
    model = kpls.load(FORMAT_2["DIRECTORY"] / f"{name}.nc")
    assert_same_outputs(FORMAT_2["query_model"](model, name), FORMAT_2_OUTPUTS[name], rtol=1e-8)


@pytest.mark.parametrize("name", FORMAT_2["CASES"])
def test_format_3_file_reproduces_the_fitted_model(name, tmp_path):
    case = FORMAT_2["CASES"][name]
    case.model = clone(case.model)
    fitted = case.fit(name)
    fitted.save(tmp_path / "model.nc")
    loaded = pickle.loads(pickle.dumps(kpls.load(tmp_path / "model.nc")))
    query_model = FORMAT_2["query_model"]
    assert_same_outputs(query_model(loaded, name), query_model(fitted, name), rtol=1e-10)


@pytest.mark.parametrize("name", FORMAT_2["LABELS"])
def test_format_2_file_keeps_its_labels(name):
    index, columns, response_name = FORMAT_2["LABELS"][name]
    model = kpls.load(FORMAT_2["DIRECTORY"] / f"{name}.nc")
    pd.testing.assert_index_equal(model.labels.samples.index, index, check_freq=False)
    pd.testing.assert_index_equal(model.labels.features.index, columns, check_freq=False)
    assert model.labels.response == response_name


def test_files_open_after_stored_classes_and_fields_are_renamed(saved_path, tmp_path):
    """Identifiers are renamed in a copy of the package. String literals define the formats."""
    package_copy = shutil.copytree(
        PACKAGE_DIRECTORY, tmp_path / "kpls", ignore=shutil.ignore_patterns("*.pyc")
    )
    assert rename_identifiers(package_copy, STORED_IDENTIFIERS) == set(STORED_IDENTIFIERS)
    paths = [saved_path, FORMAT_2["DIRECTORY"] / "covariates.nc"]
    command = [sys.executable, "-c", LOAD_AND_PREDICT_SCRIPT, *paths]
    imported_file, tables = pickle.loads(subprocess.check_output(command, cwd=tmp_path))
    assert Path(imported_file).resolve().parent == package_copy.resolve()
    for model, table in zip(map(kpls.load, paths), tables, strict=True):
        expected = model.predict(np.eye(3, model.coef.size), "observation")
        xr.testing.assert_allclose(table, expected, rtol=1e-12)


def test_manual_lists_the_fields_of_every_tag():
    current_format_section = MANUAL.split("## Older")[0]
    cells_by_tag = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", current_format_section, re.M))
    for tag, fields in FIELDS.items():
        entries = re.findall(r"(\*?)`(\w+)`", cells_by_tag[tag])
        is_optional = {name: bool(asterisk) for asterisk, name in entries}
        if tag.endswith("_noise"):  # the manual lists their common fields once
            is_optional |= dict.fromkeys(["name", "sigma", "df"], False)
        assert is_optional == {name: field.is_optional for name, field in fields.items()}, tag
    assert [kind for kind in KINDS if f"`{kind}`" not in MANUAL] == []


@pytest.mark.parametrize("interval", ["mean", "observation"])
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (kpls.PLS(2), (25, 40)),
        (kpls.PLS(2, covariates=[1]), (100, 5)),
        (kpls.SparsePLS(2), (30, 8)),
        (kpls.Ridge(), (30, 8)),
        (kpls.OLS(), (30, 4)),
    ],
)
def test_program_in_the_manual_reproduces_linear_limits(model, shape, interval, tmp_path):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], namespace)
    X, y = make_regression_data(*shape)
    X[:, 2] = X[:, 0]  # rank-deficient, so that new rows can leave the span
    result = clone(model).set_params(noise="dof").fit(X, y).result_
    result.save(tmp_path / "model.nc")
    for X_new in (2 * X[:4], make_regression_data(4, shape[1], seed=1)[0]):
        table = result.predict(X_new, interval, 0.9)
        actual = namespace["predict"](tmp_path / "model.nc", X_new, interval, 0.9)
        np.testing.assert_allclose(actual, [table.estimate, table.lower, table.upper], rtol=1e-10)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda file: file["model/estimator"].setncattr("tag", "other"), "unknown tag 'other'"),
        (lambda file: file["model/estimator"].setncattr("version", 2), "version 2 of the tag"),
        (lambda file: file["model/estimator"].delncattr("tag"), "missing the attribute 'tag'"),
        (lambda file: file["model"].delncattr("sigma"), "missing the field 'sigma'"),
        (
            lambda file: file["model"].renameVariable("row_indices", "a"),
            "missing the field 'row_indices'",
        ),
        (lambda file: file["model"].setncattr("extra", 1), "unknown field 'extra'"),
        (lambda file: file["model"].setncattr("sigma", 1.0), "checksum"),
        (lambda file: file["model/estimator/jacobian/diagonal"].__setitem__(0, 1.0), "checksum"),
        (lambda file: file.renameGroup("model", "other"), "no group 'model'"),
        (lambda file: file.setncattr("format_version", 4), "format 4, from a newer kpls"),
        (lambda file: file.delncattr("format_version"), "not written by kpls"),
    ],
)
def test_load_rejects_a_file_that_violates_the_schema(corrupt_file, message, saved_path):
    with netCDF4.Dataset(saved_path, "a") as file:
        corrupt_file(file)
    with pytest.raises(ValueError, match=message):
        kpls.load(saved_path)


@pytest.mark.parametrize("version", [2, 3])
def test_load_rejects_a_damaged_file(version, saved_path):
    if version == 2:
        shutil.copy(FORMAT_2["DIRECTORY"] / "covariates.nc", saved_path)
    contents = saved_path.read_bytes()
    response_bytes = kpls.load(saved_path).to_dataset().observed.values[:4].tobytes()
    offset = contents.rindex(response_bytes)
    overwritten = contents[:offset] + b"12345678" + contents[offset + 8 :]
    truncated = contents[:-2000]
    for damaged in (b"", b"text", truncated, overwritten):
        saved_path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            kpls.load(saved_path)


def test_load_reports_a_missing_file_as_missing(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.nc"):
        kpls.load(tmp_path / "missing.nc")
