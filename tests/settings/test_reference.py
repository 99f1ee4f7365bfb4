from pathlib import Path

from napari_kneeasm.settings.reference import reference


def test_the_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "settings.md"
    command = "python -m napari_kneeasm.settings.reference docs/settings.md"
    assert page.read_text("utf-8") == reference(), f"run: {command}"
