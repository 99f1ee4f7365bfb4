from pathlib import Path

import napari_kneeasm as ka
from napari_kneeasm.reference import reference


def test_the_page_is_current():
    page = Path(__file__).parents[1] / "docs" / "api.md"
    command = "python -m napari_kneeasm.reference docs/api.md"
    assert page.read_text("utf-8") == reference(), f"run: {command}"


def test_every_public_name_is_described():
    entries = dict(each.split("\n", 1) for each in reference().split("\n### ")[1:])
    names = [name for name in ka.__all__ if not name.endswith("Settings")]
    assert [name for name in names if not entries[name].split("\n## ")[0].strip()] == []
