from types import SimpleNamespace

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.plugin.layers import surface_parts
from napari_kneeasm.segmentation import segment as segmenting

PLUGIN = "napari-kneeasm"


def test_evaluation_colours_the_error(viewer, widget, press, balls):
    panel = widget("Evaluate")
    truth = viewer.open(balls[1], plugin=PLUGIN)[0]
    assert not panel.start.enabled
    moved = truth.data.copy()
    moved[truth.data == 1] = 0
    moved[np.roll(truth.data == 1, 1, axis=int(truth.scale.argmax()))] = 1
    viewer.add_labels(moved, name="mine", scale=truth.scale, translate=truth.translate, units="mm")
    other = surface_parts(
        {"femur": ka.Surface(np.eye(3), [[0, 1, 2]])},
    )
    panel.scene.show("knee", other)
    press(panel, panel.start)
    femur, tibia = panel.table.rows
    assert 0.8 < femur["dice"] < tibia["dice"] == 1
    bones = viewer.layers["bones"]
    of_femur, of_tibia = np.split(
        bones.vertex_values, [len(panel.knee.colouring.surfaces["femur"].vertices)]
    )
    assert of_femur.max() == pytest.approx(1, abs=0.2) and of_tibia.max() < 0.01
    assert bones.colorbar.visible and "(mm)" in viewer.canvas.overlays.text.text
    before = bones.vertex_colors
    bones.contrast_limits = (0, 1)
    assert not np.allclose(bones.vertex_colors, before)


def test_playback_follows_the_slider_and_a_click(viewer, widget, press, knees):
    panel = widget("Play back a search")
    files = [knees / "image-1.nii.gz", knees / "labels-1.nii.gz"]
    scan, labels = viewer.open(files, plugin=PLUGIN)
    before = viewer.dims.point
    press(panel, panel.start)
    frames, first = panel.playback.frames, viewer.layers["playback bones"].vertices
    assert viewer.dims.nsteps[0] == len(frames) and viewer.dims.point[1:] == before
    assert "reference" in viewer.layers and len(viewer.layers["outlines"].data)
    assert not labels.visible
    viewer.dims.set_current_step(0, len(frames) - 1)
    assert "result" in panel.message.value
    assert not np.array_equal(viewer.layers["playback bones"].vertices, first)

    tibia = frames[-1].bones["tibia"]
    vertex = int(tibia.values["confidence"].argmax())
    place = apply(scan.metadata["kneeasm_frame"].to_viewer, tibia.vertices[vertex])
    click = SimpleNamespace(
        pos=(0, 0), position=(0, *place), view_direction=None, type="mouse_release"
    )
    list(viewer.mouse_drag_callbacks[-1](viewer, click))
    assert panel.vertex == ("tibia", vertex) and "normal" in viewer.layers
    offsets, cost = panel.profile.figure.axes[1].lines[0].get_data()
    assert abs(offsets[np.argmin(cost)]) < 1.5

    press(panel, panel.finish)
    assert viewer.dims.ndim == 3 and "playback bones" not in viewer.layers and labels.visible


def test_a_changed_setting_reruns_from_the_same_start(
    viewer, widget, press, knees, qtbot, monkeypatch
):
    panel = widget("Segment")
    panel.measuring.value = False
    viewer.open(knees / "image-1.nii.gz", plugin=PLUGIN)
    press(panel, panel.start)
    before = viewer.layers["segmentation 1"].data.copy()
    monkeypatch.delattr(segmenting, "find_start")
    panel.form.fields["refinements"].value = 0
    qtbot.waitUntil(lambda: panel.result.settings.refinements == 0, timeout=60_000)
    assert (viewer.layers["segmentation 1"].data != before).any()


@pytest.mark.slow
def test_a_sweep_takes_over_a_cross_validation(widget, press, knees, tmp_path):
    panels = crossval, sweep = widget("Cross-validate"), widget("Sweep settings")
    for panel in panels:
        panel.cohort.path.value = str(knees)
        assert panel.hint.value == "Choose an output folder."
        panel.output.value, panel.preset.value = str(tmp_path), "classic"
        panel.training.fields["method"].value = "kernel"
        panel.training.fields["template_edge"].value = 4
        panel.validation.fields["held_out"].value = 1
    assert "femur: Dice 0.9" in press(crossval, crossval.start)
    sweep.vary.value = "iteration=1"
    assert "try iterations" in press(sweep, sweep.start)
    sweep.vary.value = "iterations=1,10"
    assert "is best" in press(sweep, sweep.start)
    mean = np.mean([row["dice"] for row in crossval.table.rows])
    assert sweep.table.rows[1]["dice"] == pytest.approx(mean)
    assert sweep.plot.figure.axes[0].get_xlabel() == "iterations"
    saved = ka.read_settings(tmp_path / "best-settings.toml", ka.SearchSettings())
    assert (saved.fitter, saved.iterations) == ("classic", sweep.table.chosen()["iterations"])
