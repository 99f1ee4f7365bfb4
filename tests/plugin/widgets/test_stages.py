"""Every widget, driven as a user would, on small simulated knees."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from npe2 import PluginManager
from qtpy.QtWidgets import QMenu, QMessageBox
from scipy.spatial import cKDTree

from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.meshes import read_mesh
from napari_kneeasm.io.volumes import read_volume, write_volume
from napari_kneeasm.model.knee_model import load_model
from napari_kneeasm.plugin.launch import open_viewer
from napari_kneeasm.plugin.layers import frame_of, structures_in, surface_parts
from napari_kneeasm.plugin.widgets.dock import KINDS, STAGES
from napari_kneeasm.segmentation.segment import segment

PLUGIN = "napari-kneeasm"


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def names(viewer):
    return [each.name for each in viewer.layers]


def test_the_dock_reaches_every_widget_and_each_stage_says_what_it_lacks(viewer, widget, qtbot):
    dock = widget("All stages")
    assert list(dock.panels) == ["Segment"]
    for kind in STAGES.values():
        dock.tabs[kind.title].native.click()
        panel = dock.panels[kind.title]
        assert [each for each in dock.panels.values() if not each.native.isHidden()] == [panel]
        assert not panel.start.enabled
        assert panel.hint.value and panel.hint.value == panel.start.tooltip
    menus = [dock.menu, *dock.menu.findChildren(QMenu)]
    actions = {each.text(): each for menu in menus for each in menu.actions()}
    assert actions.keys() | dock.tabs.keys() >= KINDS.keys()
    actions["Evaluate"].trigger()
    assert not dock.panels["Evaluate"].native.isHidden()
    for listed in PluginManager.instance().get_manifest(PLUGIN).contributions.widgets[1:]:
        assert listed.get_callable() is KINDS[listed.display_name]
    viewer.window.remove_dock_widget("all")
    del panel, dock
    qtbot.wait(50)
    viewer.add_image(np.zeros((2, 3, 4)))  # No closed widget may stumble over this.
    viewer.add_image(np.zeros((3, 4)))
    assert "no voxel size" in widget("Segment").hint.value


def test_labels_to_surfaces_and_back(viewer, widget, press, choose, balls, tmp_path):
    panel = widget("Label to surface")
    _, labels = viewer.open(list(balls), plugin=PLUGIN)
    press(panel, panel.start)
    bones, before = viewer.layers["bones"], names(viewer)
    fine = len(bones.faces)
    panel.form.fields["edge_length"].value = 1.5
    press(panel, panel.start)
    assert names(viewer) == before and len(bones.faces) < fine / 2

    choose(tmp_path / "out")
    press(panel, panel.save)
    assert len(read_mesh(tmp_path / "out" / "femur-a.ply").faces) == len(
        panel.result["femur"].faces
    )

    press(panel, panel.back)
    for value in (1, 3):
        assert dice(viewer.layers["filled a"].data == value, labels.data == value) > 0.93

    panel.knee.colouring.ticks[1].value = False
    frame = frame_of(labels, viewer.layers)
    panel.scene.show("own", surface_parts({"fibula": panel.result["tibia"]}, "own", frame))
    press(panel, panel.back)
    assert dice(viewer.layers["filled a"].data > 6, labels.data == 3) > 0.93

    panel.source.box.value, panel.numbering.value = labels, "femur=9"
    assert "found 1, 3" in press(panel, panel.start)


def test_one_button_segments_the_open_scan(
    viewer, widget, press, choose, knees, tmp_path, monkeypatch
):
    panel = widget("Segment")
    _, truth = viewer.open([knees / "image-1.nii.gz", knees / "labels-1.nii.gz"], plugin=PLUGIN)
    assert press(panel, panel.start) == ""
    labels, bones = viewer.layers["segmentation 1"], viewer.layers["bones"]
    assert names(viewer)[2:] == ["segmentation 1", "model points", "bones", "cartilage", "outlines"]
    assert min(dice(labels.data == each, truth.data == each) for each in (1, 3)) > 0.9
    assert (
        f"Right knee. Status: ok, confidence {panel.result.confidence:.2f}" in panel.verdict.value
    )
    assert len(viewer.layers["outlines"].data) and len(viewer.layers["model points"].data)
    assert viewer.dims.range[0].start == pytest.approx(truth.translate[0])

    knee, cartilage, outlines = panel.knee, viewer.layers["cartilage"], viewer.layers["outlines"]
    assert re.fullmatch(r"\d\.\d+ ± 0\.\d+", knee.table.rows[1]["thickness_mm"])
    knee.table.select([each["region"] for each in knee.table.rows].index("Medial tibia"))
    marked = (outlines.data[:, 0] * outlines.scale)[(outlines.edge_color == 1).all(axis=1)]
    near = np.array([truth.data_to_world(each) for each in np.argwhere(truth.data == 4)])
    assert len(marked) > 5 and cKDTree(near).query(marked)[0].max() < 3
    assert cKDTree(marked[:, 1:]).query(viewer.scene.camera.center[1:])[0] < 10
    panel.scene.inset.click()
    assert viewer.dims.ndisplay == 3 and list(structures_in(bones, ())) == ["tibia"]
    assert viewer.scene.camera.view_direction[1] > 0.8  # From above.
    assert [
        each for each in viewer.layers if getattr(each, "colorbar", None) and each.colorbar.visible
    ] == [cartilage]
    assert viewer.canvas.overlays.text.text.startswith("cartilage thickness (mm)")
    assert list(cartilage.contrast_limits) == [0, 4]
    panel.scene.inset.click()
    viewer.dims.set_current_step(0, 0)  # No surface has a face on this slice.
    knee.colouring.draw()
    assert len(structures_in(bones, ())) == 3 and not viewer.canvas.overlays.text.visible

    knee.tabs.bar.setCurrentIndex(list(knee.found.tables).index("Joint"))
    knee.table.select([each["_name"] for each in knee.table.rows].index("sulcus_angle"))
    assert viewer.dims.order[0] == 1  # Axial.
    knee.whole.native.click()
    assert viewer.dims.order[0] == 0

    knee.volume.native.click()
    assert 1 < np.nanmedian(viewer.layers["thickness"].data) < 4 and panel.result
    knee.volume.native.click()

    labels.brush_size = 1
    labels.paint((0, 0, 0), 5)
    assert panel.knee.numbers.native.isHidden() and not panel.measure.native.isHidden()
    panel.measuring.value = False
    choose(tmp_path)
    press(panel, panel.save)
    saved = read_volume(tmp_path / "labels-1.nii.gz")
    assert saved.same_grid(read_volume(knees / "image-1.nii.gz"))
    assert np.count_nonzero(saved.array != panel.result.labels.array) == 1
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines())
    assert row["side"] == "right" and "edited by hand" in row["notes"]
    assert row["model"] == panel.model.model().digest[:8]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    choose(knees)
    assert press(panel, panel.save) == "Nothing was saved."

    start = panel.form.fields["start_point"]
    start.pick.native.click()
    assert not panel.start.enabled and "Click the start point" in panel.hint.value
    joint = np.argwhere(truth.data == 4).mean(axis=0)
    points = viewer.layers["start point"]
    points.add(points.world_to_data(truth.data_to_world(joint)))
    before = names(viewer)
    press(panel, panel.start)
    reference = read_volume(knees / "labels-1.nii.gz")
    expected = reference.to_world(np.argwhere(reference.array == 4).mean(axis=0))
    assert np.allclose(panel.result.settings.start_point, expected)
    assert sorted(names(viewer)) == sorted([*before, "segmentation 1 (edited)"])
    assert labels.data[0, 0, 0] == 5 and viewer.layers["bones"] is bones


def test_the_dock_hands_each_stage_to_the_next(
    viewer, widget, press, choose, qtbot, knees, tmp_path
):
    dock = widget("All stages")
    titles = "Correspondence", "Train a model", "Segment", "Shape modes"
    matching, training, segmenting, modes = map(dock.open, titles)
    segmenting.measuring.value = False
    choose(knees)
    matching.cohort.folder.native.click()
    matching.cohort.labels_field.value = "femur=1,tibia=3"
    matching.form.fields["template_edge"].value = 4
    assert "3 of 3 cases" in press(matching, matching.start)
    first = viewer.layers["matched points"].data
    matching.table.select(len(matching.table.rows) - 1)
    qtbot.waitUntil(lambda: "case 3" in viewer.layers)
    assert viewer.layers["matched points"].data.shape == first.shape
    choose(tmp_path)
    press(matching, matching.save)
    assert len(list(tmp_path.glob("*.ply"))) == 6 and (tmp_path / "correspondence.csv").exists()

    assert training.form.settings().template_edge == 4
    training.form.fields["base"].value = "scratch"
    training.form.fields["cost"].value = "profiles"
    assert "femur, tibia" in press(training, training.start)
    assert segmenting.model.model() is modes.model.model() is training.model
    assert f"{100 * training.model.shape.explained[0]:.2g}%" in modes.sliders[0].label

    viewer.open(knees / "image-2.nii.gz", plugin=PLUGIN)
    press(segmenting, segmenting.start)
    assert set(segmenting.result.surfaces) == {"femur", "tibia"}
    assert "matched points" not in viewer.layers

    choose(tmp_path / "mine.kneeasm")
    press(training, training.save)
    assert load_model(tmp_path / "mine.kneeasm").training.template_edge == 4


def test_the_demo_opens_on_its_result_and_each_exam_keeps_its_own(request, press, knees, tmp_path):
    result = segment(knees / "image-1.nii.gz")
    viewer = open_viewer(knees / "image-1.nii.gz", result)
    request.addfinalizer(viewer.close)
    assert viewer.layers["segmentation 1"].data.sum() == result.labels.array.sum()
    (dock,) = viewer.window.dock_widgets.values()
    panel, first = dock.open("Segment"), viewer.layers[0]
    request.getfixturevalue("qtbot").waitUntil(
        lambda: panel.knee.found is not None, timeout=120_000
    )
    panel.measuring.value = False
    scan = read_volume(knees / "image-2.nii.gz")
    for name, array in ("a", scan.array), ("b", scan.array[:, :-4, :-4]):
        write_volume(Volume(array, scan.affine), tmp_path / f"image-{name}.nii.gz")
    (tmp_path / "cases.csv").write_text("case,exam\na,2\nb,2\n")
    other, second = viewer.open(tmp_path, plugin=PLUGIN)
    assert panel.result is None and not viewer.layers["bones"].visible
    press(panel, panel.start)
    places = [viewer.layers.index(each) for each in (second, "model points", "outlines")]
    assert places == sorted(places)
    assert "from 2 series" in panel.verdict.value
    for series in (second, other):
        panel.scan.box.value = series
        assert viewer.layers["segmentation 2"].data.shape == series.data.shape
    labels = viewer.layers["segmentation 2"]
    labels.data[labels.data == 5] = 0
    fused, painted = panel.result.labels.array, panel._as_painted(panel._knees[other]).labels.array
    assert (painted == 5).sum() < 0.2 * (fused == 5).sum()
    assert np.mean(painted[fused == 3] == 3) > 0.99
    panel.scan.box.value = first
    assert panel.result is result and panel.knee.found
    assert structures_in(viewer.layers["bones"], ())["femur"] is result.surfaces["femur"]
    shown = {each.name for each in viewer.layers if each.visible}
    assert shown == {"image-1", "segmentation 1", "bones", "cartilage", "outlines"}


def test_a_models_settings_become_the_forms(widget, choose, tmp_path):
    starter = load_model()
    replace(starter, search=starter.search.changed(iterations=11)).save(tmp_path / "m.kneeasm")
    panel = widget("Segment")
    choose(tmp_path / "m.kneeasm")
    panel.model.open.native.click()
    assert (panel.model.box.value, panel.form.settings().iterations) == ("m", 11)
    panel.model.box.value = "starter"
    assert panel.form.settings() == starter.search


def test_open_labels_are_a_cohort_and_an_open_mesh_is_a_template(viewer, widget, press, knees):
    viewer.open(sorted(knees.glob("*-[12].nii.gz")), plugin=PLUGIN)
    surfaces, panel = widget("Label to surface"), widget("Correspondence")
    cases = panel.cohort.reader()()
    for case in cases:
        assert np.array_equal(
            case.image.array, read_volume(knees / f"image-{case.id}.nii.gz").array
        )
    surfaces.form.fields["edge_length"].value, surfaces.numbering.value = 4, "tibia=3"
    press(surfaces, surfaces.start)
    panel.template.box.value = viewer.layers["bones"], "tibia"
    assert "2 of 2 cases" in press(panel, panel.start)
    template = surfaces.result["tibia"]
    assert np.array_equal(panel.result.cases["1"]["tibia"].surface.faces, template.faces)


def test_a_slider_moves_the_model_along_its_mode(viewer, widget, qtbot):
    panel, shape = widget("Shape modes"), load_model().shape

    def shows(scores):
        femur = structures_in(viewer.layers["model bones"], ())["femur"]
        return np.allclose(femur.vertices, shape.surfaces(scores)["femur"].vertices, atol=1e-3)

    assert (panel.sliders[0].min, panel.sliders[0].max) == (-5, 5)
    panel.sliders[1].value = -5
    layer = viewer.layers["model bones"]
    first = layer.vertices
    assert shows([0, -5])
    panel.more.native.click()
    panel.sliders[7].value = 2
    qtbot.waitUntil(lambda: shows([0, -5, 0, 0, 0, 0, 0, 2]))
    panel.mean.native.click()
    qtbot.waitUntil(lambda: shows([]))
    assert np.abs(layer.vertices - first).max() > 1
    panel.scene.inset.click()
    assert not viewer.layers


def test_the_plane_of_view_changes_no_layer(viewer, widget, balls):
    (image,) = viewer.open(balls[0], plugin=PLUGIN)
    panel, data = widget("Plane of view"), image.data
    panel.plane.value = "axial"
    assert viewer.dims.order == (1, 2, 0)
    panel.turn.native.click()
    assert viewer.dims.order == (1, 0, 2) and image.data is data
