from types import SimpleNamespace

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.plugin.coordinates import NO_SCAN
from napari_kneeasm.plugin.layers import points_of


def drag(layer, *places, toward=(0, 1, 0)):
    """Press the mouse over the first of `places` in LPS mm, and release it over the last."""
    direction = NO_SCAN.to_viewer[:3, :3] @ toward
    event = SimpleNamespace(type="mouse_press", pos=(0, 0), view_direction=direction)
    event.position, *others = apply(NO_SCAN.to_viewer, places)
    stroke = layer.mouse_drag_callbacks[-1](layer, event)
    next(stroke, None)
    for event.position in others:
        event.type = "mouse_move"
        next(stroke, None)
    event.type = "mouse_release"
    next(stroke, None)


@pytest.fixture
def femur():
    return ka.load_model().shape.surfaces([1, -1])["femur"]


def test_the_fit_follows_clicks_on_a_surface(viewer, widget, press, choose, qtbot, femur, tmp_path):
    ka.write_mesh(femur, tmp_path / "given.ply")
    viewer.open(tmp_path / "given.ply", plugin="napari-kneeasm")
    assert viewer.dims.ndisplay == 3
    panel = widget("Complete a bone")
    panel.bone.value = "femur"
    press(panel, panel.click)
    clicks = viewer.layers["clicks"]
    assert "Click 12 more" in panel.hint.value
    drag(clicks, femur.centre)
    (hit,) = points_of(clicks, viewer.layers)
    assert SurfaceIndex(femur).closest(hit).distances < 1e-3 and hit[1] < femur.centre[1]

    def after(points):
        before = panel.result
        clicks.add(NO_SCAN.layer_points(points))
        qtbot.waitUntil(
            lambda: panel.result is not before and not panel.progress.busy, timeout=120_000
        )
        return viewer.layers["completed clicks"].vertex_values

    points = np.random.default_rng(0).permutation(femur.vertices)
    few, many = after(points[:40]), after(points[40:200])
    assert many.mean() < 0.8 * few.mean() and np.array_equal(many, panel.result.uncertainty)
    assert SurfaceIndex(femur).closest(panel.result.surface.vertices).distances.mean() < 0.3
    assert viewer.layers.selection.active is clicks and panel.source.layer is clicks
    choose(tmp_path)
    press(panel, panel.save)
    assert "uncertainty" in ka.read_mesh(tmp_path / "clicks.ply").values


def test_painted_zones_reach_the_model_its_file_and_the_clicks(
    viewer, widget, press, choose, tmp_path
):
    panel, mean = widget("Zones and landmarks"), ka.load_model().shape.bones["femur"]
    press(panel, panel.start)
    layer = viewer.layers["model"]
    drag(layer, mean.centre, mean.centre - [0, 0, 10])
    painted = panel.model.model().annotations.zones["head"]
    assert np.array_equal(layer.vertex_values == 2, painted)
    assert 20 < np.ptp(panel.model.model().shape.mean.vertices[painted, 2]) < 28
    panel.tool.value = "erase zone"
    drag(layer, mean.centre)
    assert 0 < panel.model.model().annotations.zones["head"].sum() < 0.8 * painted.sum()
    panel.tool.value, panel.mark.value = "place landmark", "front"
    drag(layer, mean.centre)
    choose(tmp_path / "m.kneeasm")
    press(panel, panel.save)
    saved = ka.load_model(tmp_path / "m.kneeasm")
    front = saved.annotations.positions(saved.shape.mean)["front"]
    assert front[[0, 2]] == pytest.approx(mean.centre[[0, 2]], abs=0.01)
    assert not ka.load_model().annotations.names

    panel.scene.inset.click()
    completing = widget("Complete a bone")
    press(completing, completing.click)
    clicks = viewer.layers["clicks"]
    for zone in ("", "head", "front"):
        completing.zone.value = zone
        clicks.add([len(clicks.data), 0, 0])
    viewer.layers.save(str(tmp_path / "clicks.csv"), selected=True, plugin="napari-kneeasm")
    assert ka.read_points(tmp_path / "clicks.csv").zones == ("", "head", "front")


def test_the_training_widget_adds_partial_bones(widget, press, femur, tmp_path):
    ka.write_mesh(femur, tmp_path / "a.ply")
    panel = widget("Train a model")
    panel.scene.handover.use("femurs", ka.KneeModel(ka.load_model().shape.only(["femur"])))
    panel.fragments.value = str(tmp_path)
    assert "1 of 1 accepted" in press(panel, panel.enlarge)
    assert panel.base.model().whole is not None
