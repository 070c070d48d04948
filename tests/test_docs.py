"""The manual's code runs, and the package follows the rules that the manual states."""

import ast
import re
from importlib.metadata import metadata
from pathlib import Path

import pytest

import kpls

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "kpls"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_WITH_CODE = [page for page in PAGES if "```python" in page.read_text("utf-8")]
NUMBER_PATTERN = r"-?\d+\.?\d*"


def collapse_whitespace(text):
    return " ".join(text.split())


def assert_printed_approximately(expected_text, stdout):
    """Match the words exactly and the numbers to within Monte Carlo error."""
    literals = map(re.escape, re.split(NUMBER_PATTERN, expected_text))
    match = re.search(f"({NUMBER_PATTERN})".join(literals), stdout)
    actual = [float(number) for number in match.groups()]
    expected = [float(number) for number in re.findall(NUMBER_PATTERN, expected_text)]
    assert actual == pytest.approx(expected, rel=0.1, abs=0.02)


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_code_on_each_page_prints_the_output_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    namespace = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, namespace)
    assert namespace["kpls"] is kpls
    stdout = collapse_whitespace(capsys.readouterr().out)
    for random_marker, output in re.findall(r"(<!-- random -->\n\n)?```text\n(.*?)```", text, re.S):
        if random_marker:  # a simulation can diverge under another processor's rounding
            assert_printed_approximately(collapse_whitespace(output), stdout)
        else:
            assert collapse_whitespace(output) in stdout


def test_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in kpls.__all__ if f"::: kpls.{name}" not in text] == []


def read_layers():
    """Map each subpackage to the index of its row in the architecture page's table of layers."""
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    section = text.split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", section, re.M)
    return {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def test_each_layer_imports_only_earlier_layers():
    layers = read_layers()
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        parts = file.relative_to(PACKAGE).with_suffix("").parts
        layer = layers[parts[0]]
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and not node.is_lazy and node.level == len(parts):
                names = [alias.name for alias in node.names if alias.name != "__version__"]
                for module in [node.module] if node.module else names:
                    assert layers[module.split(".")[0]] <= layer, (file, module)
            elif isinstance(node, ast.Import) and layer <= layers["inference"]:
                assert node.names[0].name not in ("xarray", "pandas", "matplotlib"), file


def test_functions_contain_no_unnamed_tolerance():
    for file in PACKAGE.rglob("*.py"):
        tree = ast.parse(file.read_text("utf-8"))
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        for statement in (statement for function in functions for statement in function.body):
            for node in ast.walk(statement):
                if isinstance(node, ast.Constant) and isinstance(node.value, float):
                    assert not 0 < node.value < 2e-3, (file, node.lineno)


def test_package_metadata_match_version_and_licenses():
    project = metadata("kpls")
    assert project["Version"] == kpls.__version__
    assert "GPL-2.0" in project["License-Expression"]
    texts = [(ROOT / name).read_text("utf-8") for name in project.get_all("License-File")]
    assert any("GNU GENERAL PUBLIC LICENSE" in text for text in texts)
