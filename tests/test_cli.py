"""The command ``python -m kpls``, and the modules that importing kpls loads."""

import os
import subprocess
import sys

import pytest

import kpls
from kpls.__main__ import main


def test_default_run_needs_no_display_or_unicode(tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MPLBACKEND")
    }
    process = subprocess.run(
        [sys.executable, "-m", "kpls"],
        cwd=tmp_path,
        env=environment | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "PLS fit of octane on 60 rows" in process.stdout
    assert (tmp_path / "kpls-gasoline.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", [name for name in kpls.datasets.NAMES if name != "kin32fh"])
def test_bundled_data_set_prints_summary_and_saves_figure(name, tmp_path, capsys):
    main([name, "--output", str(tmp_path / "figure.pdf")])
    result = kpls.PLS().fit(*kpls.datasets.load(name)).result_
    assert f"{result.dof:.2f}" in capsys.readouterr().out
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["iris"], "invalid choice"),
        (["kin32fh"], "KPLS_DATA"),
        (["--output", "missing/figure.png"], "cannot save"),
    ],
)
def test_invalid_arguments_exit_with_message(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KPLS_DATA", raising=False)
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_fitting_pls_imports_no_optional_module():
    code = "import sys, kpls; kpls.PLS().fit(*kpls.datasets.load('ozone')); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    optional_modules = {"statsmodels", "matplotlib", "netCDF4", "sklearn.linear_model"}
    assert not optional_modules & set(modules)
