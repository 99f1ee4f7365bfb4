"""Results in the viewer: outlines, updates in place, previews and the point of view."""

import numpy as np
import pytest
from napari.layers import Image
from qtpy.QtGui import QOpenGLContext

from napari_kneeasm.geometry.extraction import label_surfaces
from napari_kneeasm.plugin.layers import frame_of, labels_layer, surface_parts
from napari_kneeasm.plugin.scene import Scene
from napari_kneeasm.plugin.veils import Veils
from napari_kneeasm.settings.surface import SurfaceSettings


@pytest.fixture
def shown(viewer, balls):
    """The scene, the labels' layer and frame, and the surfaces of the two balls, on show."""
    (layer,) = viewer.open(balls[1], plugin="napari-kneeasm")
    scene, frame = Scene.of(viewer), frame_of(layer, viewer.layers)
    surfaces = label_surfaces(frame.volume(layer.data), SurfaceSettings(smoothing=0.4))
    scene.show("balls", surface_parts(surfaces, "a", frame, trim=True))
    return scene, layer, frame, surfaces


def test_outlines_follow_the_slice_in_every_plane_and_the_layers_eye(viewer, shown):
    scene, labels, frame, surfaces = shown
    outlines = viewer.layers["outlines"]
    scene.show("balls", surface_parts({"femur": surfaces["femur"]}, "a", frame, trim=True))
    centre = np.array(labels.data_to_world(np.argwhere(labels.data == 1).mean(axis=0)))
    for plane in ("sagittal", "coronal", "axial"):
        scene.look(frame, plane)
        axis = viewer.dims.order[0]
        for offset in (0, 4):
            viewer.dims.set_point(axis, centre[axis] + offset)
            starts = outlines.data[:, 0] * outlines.scale
            assert np.allclose(starts[:, axis], centre[axis] + offset, atol=0.01)
            assert np.allclose(np.linalg.norm(starts - centre, axis=1), 6, atol=0.6)
            assert np.allclose(starts.mean(axis=0) - centre, offset * np.eye(3)[axis], atol=0.4)
    viewer.dims.set_point(axis, centre[axis] + 7)
    assert len(outlines.data) == 0
    assert np.allclose(viewer.dims.range[0].step, labels.scale[0])
    viewer.dims.set_point(axis, centre[axis])
    viewer.layers["a bones"].visible = False
    assert len(outlines.data) == 0


def test_3d_shows_surfaces_in_place_of_labels_from_the_side_chosen(viewer, shown):
    scene, labels, frame, _ = shown
    femur = viewer.layers["a bones"]
    scene.look(frame, "coronal")
    flat = viewer.dims.order, viewer.scene.camera.orientation, viewer.dims.point
    assert (femur.opacity, labels.visible) == (0, True)
    viewer.dims.ndisplay = 3
    assert (femur.opacity, labels.visible, len(viewer.layers["outlines"].data)) == (1, False, 0)
    camera, to_lps = viewer.scene.camera, np.linalg.inv(frame.to_viewer)[:3, :3]
    assert (to_lps @ camera.view_direction)[1] > 0.9  # Toward the back.
    assert (to_lps @ camera.up_direction)[2] > 0.9
    assert camera.handedness == "right"
    viewer.dims.ndisplay = 2
    assert (femur.opacity, labels.visible) == (0, True)
    assert flat == (viewer.dims.order, viewer.scene.camera.orientation, viewer.dims.point)


def test_showing_again_updates_layers_and_keeps_painting(viewer, shown):
    scene, layer, frame, surfaces = shown
    femur, labels = viewer.layers["a bones"], frame.volume(layer.data)
    scene.show("balls", surface_parts({"femur": surfaces["tibia"]}, "a", frame))
    assert viewer.layers["a bones"] is femur
    assert len(femur.vertices) == len(surfaces["tibia"].vertices)

    def show():
        return scene.show("labels", {"labels": labels_layer(labels, "result", frame)})["labels"]

    first = show()
    assert show() is first
    first.paint((1, 2, 3), 6)
    second = show()
    assert (first.name, first.data[1, 2, 3]) == ("result (edited)", 6)
    assert (second.name, second.data[1, 2, 3]) == ("result", 0)
    assert first in viewer.layers and show() is second


def test_a_preview_hides_the_rest_and_gives_it_back(viewer, shown):
    scene, _, _, surfaces = shown
    viewer.layers["a bones"].visible = False
    viewer.dims.set_current_step(0, 3)
    before = {each.name: each.visible for each in viewer.layers}
    scene.preview("owner", surface_parts(surfaces, "model"))
    visible = {each.name for each in viewer.layers if each.visible}
    assert visible == {"model bones", "outlines"}
    assert [each.name for each in scene.own_layers()] == list(before)
    scene.end_preview()
    assert {each.name: each.visible for each in viewer.layers} == before
    assert (viewer.dims.ndisplay, viewer.dims.current_step[0]) == (2, 3)


def test_a_layer_that_comes_back_may_bring_back_the_others():
    veils, layers = Veils(), [Image(np.eye(2)) for _ in range(2)]
    veils.hide("other knee", layers)
    layers[0].events.visible.connect(lambda: veils.hide("other knee"))
    veils.hide("other knee")
    assert all(each.visible for each in layers)


def test_deleted_outlines_stay_away_until_the_next_result(viewer, shown):
    scene, _, frame, surfaces = shown
    viewer.layers.remove("outlines")
    viewer.dims.set_current_step(0, 3)
    assert "outlines" not in viewer.layers
    scene.show("balls", surface_parts(surfaces, "a", frame))
    assert "outlines" in viewer.layers
    viewer.layers.clear()
    assert not viewer.layers


def test_layers_are_freed_in_the_canvas_s_own_opengl_context(viewer, qtbot):
    Scene.of(viewer)
    layer, canvas = viewer.add_image(np.eye(8)), viewer.window._qt_viewer.canvas.native
    with qtbot.waitExposed(canvas):
        viewer.show()
    canvas.doneCurrent()
    viewer.layers.remove(layer)
    assert QOpenGLContext.currentContext() is canvas.context()


def test_a_scan_opens_beside_a_layer_with_a_fourth_axis(viewer, knees):
    scene = Scene.of(viewer)
    viewer.add_points(np.zeros((1, 4)), units=("mm",) * 4)
    (scan,) = viewer.open(knees / "image-1.nii.gz", plugin="napari-kneeasm")
    scene.fill_canvas({"scan": scan})
    assert scan in viewer.layers and viewer.dims.ndim == 4
