"""Fixtures for driving the plugin in a real viewer; without one, its tests are left out."""

import gc
import os

import pytest

os.environ["NAPARI_CONFIG"] = ""  # Neither read nor write the user's own napari settings.


def pytest_ignore_collect(collection_path, config):
    if config.pluginmanager.has_plugin("pytestqt.plugin"):
        return None
    if os.environ.get("KNEEASM_REQUIRE_VIEWER"):
        raise pytest.UsageError("the widgets' tests are required, but no viewer can be shown")
    return collection_path.name != "test_coordinates.py" or None


@pytest.fixture(scope="session")
def frozen_imports():
    """napari collects garbage at each layer's removal, which takes long among so many modules."""
    import napari.qt  # noqa: F401

    from napari_kneeasm.plugin.menu import Dock  # noqa: F401

    gc.collect()
    gc.freeze()


@pytest.fixture
def viewer(qtbot, frozen_imports):
    import napari

    viewer = napari.Viewer(show=False)
    yield viewer
    viewer.close()


@pytest.fixture
def widget(viewer):
    """Open a widget by itself, or the dock, as the Plugins menu does."""
    from napari_kneeasm.plugin.warming import stop_warming
    from napari_kneeasm.plugin.widgets.dock import KINDS

    def widget(title):
        if title not in KINDS:
            return viewer.window.add_plugin_dock_widget("napari-kneeasm", title)[1]
        viewer.window.add_dock_widget(panel := KINDS[title](viewer), name=title)
        return panel

    stop_warming()
    return widget


@pytest.fixture
def press(qtbot):
    """Click a panel's button and wait for its work."""

    def press(panel, button):
        assert button.enabled, button.tooltip
        button.native.click()
        qtbot.waitUntil(lambda: not panel.progress.busy, timeout=120_000)
        return panel.message.value

    return press


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialogs with a path."""
    from qtpy.QtWidgets import QFileDialog

    def choose(path):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "exec", lambda _: True)
        monkeypatch.setattr(QFileDialog, "selectedFiles", lambda _: [str(path)])

    return choose


@pytest.fixture(scope="session")
def knees(tmp_path_factory):
    """A folder of three small simulated scans with their labels."""
    from napari_kneeasm.io.volumes import write_volume
    from napari_kneeasm.training.simulation.sample import sample_knee

    folder = tmp_path_factory.mktemp("knees")
    for seed in (1, 2, 3):
        image, labels = sample_knee(seed=seed, pixel_size=1.0, slice_thickness=2.0)
        write_volume(image, folder / f"image-{seed}.nii.gz")
        write_volume(labels, folder / f"labels-{seed}.nii.gz")
    return folder


@pytest.fixture
def balls(tmp_path):
    """An oblique, mirrored 0.4 × 0.4 × 1 mm grid with two balls: the image's and labels' files."""
    import numpy as np
    from scipy.spatial.transform import Rotation

    from napari_kneeasm.geometry.transforms import affine
    from napari_kneeasm.geometry.volume import Volume
    from napari_kneeasm.io.volumes import write_volume

    spacing = np.array([1, 0.4, 0.4])
    turn = Rotation.from_euler("xz", (15, 8), degrees=True).as_matrix()
    grid = affine(turn @ np.diag([-1, 1, 1]) * spacing, (300, -200, 100))
    places = np.moveaxis(np.indices((20, 60, 70)), 0, -1) * spacing
    labels = np.zeros(places.shape[:3], np.uint8)
    labels[np.linalg.norm(places - (9, 8, 8), axis=-1) < 6] = 1
    labels[np.linalg.norm(places - (11, 16, 20), axis=-1) < 5] = 3
    image = np.random.default_rng(0).normal(300 + 100.0 * labels, 20).astype(np.int16)
    paths = tmp_path / "image-a.mha", tmp_path / "labels-a.mha"
    for array, path in zip((image, labels), paths, strict=True):
        write_volume(Volume(array, grid), path)
    return paths
