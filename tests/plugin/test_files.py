"""Readers and writers, through napari's own open and save."""

import numpy as np
import pytest
import SimpleITK as sitk
from napari.layers import Image, Labels, Points, Surface

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.extraction import label_surfaces
from napari_kneeasm.io.meshes import read_mesh, write_mesh
from napari_kneeasm.io.points import read_points
from napari_kneeasm.io.volumes import read_volume, write_volume
from napari_kneeasm.plugin.layers import frame_of, missing_geometry, volume_of
from napari_kneeasm.plugin.readers import get_reader, read
from napari_kneeasm.settings.surface import SurfaceSettings

PLUGIN = "napari-kneeasm"


def test_one_painted_voxel_is_saved_on_the_scans_grid(viewer, balls, tmp_path):
    (image,) = viewer.open(balls[0], plugin=PLUGIN)
    scan = read_volume(balls[0])
    brightest = np.unravel_index(np.argmax(image.data), image.data.shape)
    # As napari's New Labels button makes it: in the image's place, without its metadata.
    blank = np.zeros(image.data.shape, np.uint8)
    painted = viewer.add_labels(blank, scale=image.scale, translate=image.translate, units="mm")
    painted.brush_size = 1
    painted.paint(brightest, 3)
    for name in ("a.nii.gz", "a.mhd", "a.seg.nrrd"):
        painted.save(str(tmp_path / name), plugin=PLUGIN)
        saved = read_volume(tmp_path / name)
        assert saved.same_grid(scan)
        assert scan.array[saved.array == 3].tolist() == [scan.array.max()]
        (again,) = viewer.open(tmp_path / name, plugin=PLUGIN)
        assert isinstance(again, Labels)
        assert np.array_equal(again.data, painted.data)
        assert np.allclose(again.translate, image.translate, atol=1e-3)


def test_a_scan_is_never_replaced(viewer, balls):
    image, labels = viewer.open(list(balls), plugin=PLUGIN)
    before = balls[0].read_bytes()
    for layer in (labels, image):
        with pytest.raises(OSError, match=r"image-a\.mha .*never replace"):
            layer.save(str(balls[0]), plugin=PLUGIN)
    assert balls[0].read_bytes() == before
    labels.data[0, 0, 0] = 5
    labels.save(str(balls[1]), plugin=PLUGIN)
    assert np.count_nonzero(read_volume(balls[1]).array == 5) == 1


@pytest.mark.parametrize("order", [1, -1], ids=["scan first", "scan last"])
def test_meshes_and_points_lie_on_their_scan_and_are_saved_in_lps(viewer, balls, tmp_path, order):
    volume = read_volume(balls[1])
    tibia = label_surfaces(volume, SurfaceSettings())["tibia"]
    write_mesh(tibia, tmp_path / "tibia-a.ply")
    (tmp_path / "centre.csv").write_text("x,y,z\n" + ",".join(map(str, tibia.centre)))
    paths = [balls[1], tmp_path / "tibia-a.ply", tmp_path / "centre.csv"]
    labels, mesh, points = viewer.open(paths[::order], plugin=PLUGIN)[::order]
    assert isinstance(mesh, Surface) and isinstance(points, Points)
    centre = labels.data_to_world(np.argwhere(labels.data == 3).mean(axis=0))
    assert np.allclose(mesh.data_to_world(mesh.vertices.mean(axis=0)), centre, atol=0.3)
    assert np.allclose(points.data_to_world(points.data[0]), centre, atol=0.1)

    mesh.save(str(tmp_path / "again.ply"), plugin=PLUGIN)
    assert np.allclose(read_mesh(tmp_path / "again.ply").vertices, tibia.vertices, atol=1e-3)
    viewer.add_points([centre], units="mm").save(str(tmp_path / "a.mrk.json"), plugin=PLUGIN)
    assert np.allclose(read_points(tmp_path / "a.mrk.json").positions, tibia.centre, atol=0.1)


def test_a_layer_without_geometry_gets_its_files_or_its_scale_or_is_refused(viewer, balls):
    (plain,) = viewer.open(balls[0], plugin="napari")
    drawn = viewer.add_labels(np.zeros(plain.data.shape, np.uint8))
    scan = read_volume(balls[0])
    assert volume_of(drawn, viewer.layers).same_grid(scan)
    assert np.array_equal(volume_of(plain, viewer.layers).array, scan.array)
    assert np.allclose([plain.scale, drawn.scale], scan.spacing)

    viewer.layers.clear()
    bare = viewer.add_image(np.ones((4, 5, 6)), name="bare")
    with pytest.raises(InputError, match="bare has no voxel size"):
        frame_of(bare, viewer.layers)
    bare.scale = (3, 0.5, 0.4)
    assert np.allclose(volume_of(bare, viewer.layers).spacing, (3, 0.5, 0.4))
    bare.rotate = 30
    assert "rotated" in missing_geometry(bare, viewer.layers)


def test_an_unnamed_volume_is_labels_only_if_it_has_few_whole_values(balls, tmp_path):
    image, labels = map(read_volume, balls)
    write_volume(image, tmp_path / "a.NII")
    write_volume(labels.with_array(labels.array.astype(np.float32)), tmp_path / "b.nrrd")
    first, second = read([str(tmp_path / "a.NII"), str(tmp_path / "b.nrrd")])
    assert (first[2], second[2], second[0].dtype) == ("image", "labels", np.uint8)


def test_a_dicom_folder_opens_and_another_folder_is_left_to_others(viewer, tmp_path):
    (tmp_path / "notes.txt").write_text("no scan")
    assert get_reader(str(tmp_path)) is None
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for number in range(5):
        voxels = np.arange(120, dtype=np.int16).reshape(10, 12) + 1000 * number
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((0.5, 0.5))
        tags = {"0008|0060": "MR", "0020|000d": "1.2.3", "0020|000e": "1.2.3.4"}
        tags |= {"0020|0032": f"{3 * number}\\0\\0", "0020|0037": "0\\1\\0\\0\\0\\-1"}
        for tag, text in tags.items():
            image.SetMetaData(tag, text)
        writer.SetFileName(str(tmp_path / f"{9 - number}.dcm"))
        writer.Execute(image)
    (layer,) = viewer.open(tmp_path, plugin=PLUGIN)
    assert np.allclose(layer.scale, (3, 0.5, 0.5))
    assert layer.data[:, 0, 0].tolist() == [0, 1000, 2000, 3000, 4000]


def test_the_samples_open_as_sagittal_slices(viewer):
    image, labels = viewer.open_sample(PLUGIN, "ski10")
    (knee,) = viewer.open_sample(PLUGIN, "knee")
    assert isinstance(image, Image) and isinstance(knee, Image)
    femur, tibia = (np.argwhere(labels.data == each).mean(axis=0) for each in (1, 3))
    assert femur[1] < tibia[1]  # Above it.
    assert image.scale.argmax() == knee.scale.argmax() == 0
