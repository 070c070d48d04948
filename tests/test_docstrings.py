"""Every public callable documents its parameters and its return value in numpydoc format."""

import inspect
import re

import pytest

import kpls

PROTOCOL_CLASSES = (kpls.Design, kpls.Path, kpls.MatrixPath, kpls.Jacobian, kpls.Data)


def collect_public_callables():
    exported = {name: getattr(kpls, name) for name in kpls.__all__}
    exported |= {f"plot.{name}": getattr(kpls.plot, name) for name in kpls.plot.__all__}
    exported |= {"datasets.load": kpls.datasets.load}
    callables = {name: value for name, value in exported.items() if callable(value)}
    for class_name, cls in list(callables.items()):
        if inspect.isclass(cls) and cls not in PROTOCOL_CLASSES:
            for name, method in inspect.getmembers(cls, inspect.isfunction):
                is_ours = method.__module__.startswith("kpls")
                if is_ours and not name.startswith("_"):
                    callables[f"{class_name}.{name}"] = method
    return callables


PUBLIC_CALLABLES = collect_public_callables()


def get_section(value, heading):
    pattern = rf"^{heading}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)"
    match = re.search(pattern, inspect.getdoc(value) or "", re.M | re.S)
    return match[1] if match else ""


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_docstring_lists_parameters_and_return_value(name):
    value = PUBLIC_CALLABLES[name]
    if inspect.isclass(value) and not hasattr(value, "get_params"):
        assert value.__doc__  # results are returned to users, who never construct them
        return
    signature = inspect.signature(value)
    entries = re.findall(r"^(\S[^:\n]*)", get_section(value, "Parameters"), re.M)
    documented = set(re.findall(r"\w+", " ".join(entries)))
    assert documented == set(signature.parameters) - {"self"}
    if inspect.isfunction(value) and signature.return_annotation is not None:
        assert get_section(value, "Returns")
