import pytest

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.settings_files import read_changes, read_settings, write_settings
from napari_kneeasm.settings.search import SearchSettings
from napari_kneeasm.settings.training import TrainingSettings


@pytest.mark.parametrize("start", [None, (1.5, -2e-7, 3)])
def test_round_trip(tmp_path, start):
    settings = SearchSettings(side="left", start_point=start, iterations=7)
    write_settings(settings, path := tmp_path / "settings.toml")
    assert read_settings(path, SearchSettings()) == settings


def test_a_file_gives_only_what_it_names_to_whichever_class_has_it(tmp_path):
    (path := tmp_path / "s.toml").write_bytes("\ufeffKeep-Size = true\r\niterations = 2".encode())
    changes = read_changes(path, TrainingSettings, SearchSettings)
    assert changes == {"keep_size": True, "iterations": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("iteratons = 2", "try iterations"),
        ("iterations = 0", "iterations must be a whole number"),
        ("side = left", "line 1"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, text, cause):
    (path := tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"s.toml: .*{cause}"):
        read_settings(path, SearchSettings())
