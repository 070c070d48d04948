"""Loading of the example data sets."""

import pytest

import kpls


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("ozone", (203, 12)),
        ("boston", (506, 13)),
        ("tecator", (215, 100)),
        ("gasoline", (60, 401)),
        ("cookie", (70, 700)),
        ("mcycle", (133, 1)),
    ],
)
def test_bundled_dataset_has_expected_shape_and_credits(name, shape):
    X, y = kpls.datasets.load(name)
    assert X.shape == shape
    assert len(y) == len(X)
    assert name in kpls.datasets.credits()


def test_kin32fh_is_read_from_data_directory(monkeypatch, tmp_path):
    monkeypatch.delenv("KPLS_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match="KPLS_DATA"):
        kpls.datasets.load("kin32fh")
    (tmp_path / "kin32fh.csv").write_text("a,y\n1,2\n")
    monkeypatch.setenv("KPLS_DATA", str(tmp_path))
    _, y = kpls.datasets.load("kin32fh")
    assert y.tolist() == [2]
