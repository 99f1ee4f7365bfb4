import gzip
import itertools
import os

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import VOLUME_EXTENSIONS
from napari_kneeasm.io.volumes import as_volume, format_of, read_volume, write_volume

ORIENTATIONS = [
    np.eye(3)[list(order)] * signs
    for order in itertools.permutations(range(3))
    for signs in itertools.product([1, -1], repeat=3)
]
FORMATS = [each for each in VOLUME_EXTENSIONS if each != ".seg.nrrd"]


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_volume(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


def itk_corner(image):
    return image.TransformIndexToPhysicalPoint([size - 1 for size in image.GetSize()])


@pytest.mark.parametrize("kind", [".nii.gz", ".mhd", ".nrrd"])
def test_all_48_orientations_round_trip_and_lie_where_itk_puts_them(tmp_path, scan, kind):
    path = tmp_path / f"knee{kind}"
    for axes in ORIENTATIONS:
        volume = Volume(scan.array, affine(axes * [1, 0.4, 0.5], [5, -7, 90]))
        write_volume(volume, path)
        back = read_volume(path)
        assert np.array_equal(back.array, volume.array) and back.same_grid(volume)
        assert np.allclose(itk_corner(sitk.ReadImage(path)), volume.corners[-1], atol=1e-3)


@given(
    kind=st.sampled_from(FORMATS),
    turn=st.tuples(*[st.floats(-3, 3)] * 3),
    origin=st.tuples(*[st.floats(-3000, 3000)] * 3),
    dtype=st.sampled_from(["u1", "i2", "u2", "i4", "i8", "f4", "f8"]),
)
def test_any_tilt_origin_and_voxel_type_round_trips(
    tmp_path_factory, scan, kind, turn, origin, dtype
):
    matrix = affine(Rotation.from_rotvec(turn).as_matrix() * [3, 0.3, 0.4], origin)
    volume = Volume(scan.array.astype(dtype), matrix)
    write_volume(volume, path := tmp_path_factory.mktemp("tilt") / f"knee{kind}")
    back = read_volume(path)
    assert back.array.dtype == dtype and np.array_equal(back.array, volume.array)
    assert np.allclose(back.corners, volume.corners, atol=1e-2)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["膝 01", "=1+1", "100% knee", "LISTED", "a 膝"])
def test_odd_paths_and_upper_case_extensions(tmp_path, scan, kind, name):
    path = tmp_path / "Knie ä" / f"{name}{kind.upper()}"
    write_volume(scan, path)
    back = read_volume(path)
    assert np.array_equal(back.array, scan.array) and format_of(back) == kind
    assert not list(path.parent.glob(".*"))


@pytest.mark.parametrize("kind", [".nii", ".mha", ".nrrd"])
def test_a_fourth_axis_is_dropped_only_if_its_length_is_one(tmp_path, scan, kind):
    image = sitk.GetImageFromArray(scan.array)
    image.SetSpacing([0.5, 0.4, 2])
    sitk.WriteImage(sitk.JoinSeries([image]), path := tmp_path / f"knee{kind}")
    back = read_volume(path)
    assert np.array_equal(back.array, scan.array) and np.allclose(back.spacing, [2, 0.4, 0.5])
    sitk.WriteImage(sitk.JoinSeries([image, image]), path)
    assert "several volumes" in refusal(path)


def test_voxels_that_are_not_finite_become_background(tmp_path, scan):
    array = scan.array.astype(np.float32)
    array[0, 0, :2] = np.nan, np.inf
    write_volume(scan.with_array(array), path := tmp_path / "knee.nii")
    for volume in read_volume(path), as_volume(scan.with_array(array)):
        assert volume.array[0, 0, :2].tolist() == [0, 0]
        assert np.array_equal(volume.array[1:], scan.array[1:])


@pytest.mark.parametrize("shear", [1e-4, 0.2])
@pytest.mark.parametrize("kind", [".nii.gz", ".mha"])
def test_a_sheared_matrix_is_kept(tmp_path, scan, shear, kind):
    matrix = affine([[0.5, shear, 0], [0, 0.5, 0], [0, 0, 2]], [1, 2, 3])
    image = nibabel.Nifti1Image(scan.array.T, matrix)
    image.to_filename(path := tmp_path / "knee.nii")
    volume = read_volume(path)
    assert np.allclose(volume.to_world([3, 2, 1]), (matrix @ [1, 2, 3, 1])[:3] * [-1, -1, 1])
    write_volume(volume, path := tmp_path / f"again{kind}")
    assert np.allclose(read_volume(path).affine, volume.affine, atol=1e-6)


def test_a_result_keeps_both_matrices_of_its_nifti_input(tmp_path, scan, caplog):
    image = nibabel.Nifti1Image(scan.array.T, None)
    image.set_qform(affine(0.5, [1, 2, 3]), "scanner")
    image.set_sform(affine(0.5, [7, 8, 9]), "aligned")
    image.header.set_slope_inter(2, 10)
    image.header["descrip"] = "Doe^Jane"
    image.to_filename(tmp_path / "knee.nii")
    volume = read_volume(tmp_path / "knee.nii")
    assert np.array_equal(volume.array, 2 * scan.array + 10) and "sform is used" in caplog.text
    write_volume(volume.with_array(scan.array > 500), tmp_path / "labels.nii")
    result = nibabel.load(tmp_path / "labels.nii")
    assert np.array_equal(result.get_fdata().T, scan.array > 500)
    for form in "get_qform", "get_sform":
        ours, theirs = (getattr(each, form)(coded=True) for each in (result, image))
        assert np.array_equal(ours[0], theirs[0]) and ours[1] == theirs[1]
    assert b"Doe" not in (tmp_path / "labels.nii").read_bytes()


def test_the_qform_alone_says_the_same_to_us_and_to_nibabel(tmp_path, scan):
    path = tmp_path / "knee.nii"
    for axes in [scan.affine[:3, :3], *ORIENTATIONS]:
        volume = Volume(scan.array, affine(axes * [1, 0.4, 0.5], [5, -7, 90]))
        write_volume(volume, path)
        image = nibabel.load(path)
        assert np.allclose(image.get_qform(), image.get_sform(), atol=1e-3)
        for kind in nibabel.Nifti1Image, nibabel.Nifti2Image:
            theirs = kind(scan.array.T, None)
            theirs.set_qform(image.get_sform(), "scanner")
            theirs.to_filename(path)
            assert read_volume(path).same_grid(volume)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_big_endian_nifti_in_metres(tmp_path, scan, kind):
    header = kind.header_class(endianness=">")
    header.set_data_dtype("i2")
    header.set_xyzt_units("meter")
    kind(scan.array.T, affine(0.0005), header).to_filename(path := tmp_path / "knee.nii")
    volume = read_volume(path)
    assert volume.array.dtype.isnative and np.array_equal(volume.array, scan.array)
    assert np.allclose(volume.spacing, 0.5)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.97])
def test_a_truncated_file_is_one_line_and_no_noise(tmp_path, scan, kind, share, capfd):
    write_volume(scan, path := tmp_path / f"knee{kind}")
    largest = max(tmp_path.iterdir(), key=os.path.getsize)
    os.truncate(largest, int(share * largest.stat().st_size))
    refusal(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", [".nii.gz", ".mha", ".nrrd"])
def test_corrupt_compressed_voxels_are_noticed(tmp_path, scan, kind, capfd):
    write_volume(scan, path := tmp_path / f"knee{kind}")
    content = bytearray(path.read_bytes())
    content[-300] ^= 0x55
    path.write_bytes(content)
    refusal(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("room", [100, 1200])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, scan, kind, room):
    resource = pytest.importorskip("resource")
    write_volume(scan, path := tmp_path / f"knee{kind}")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written"):
            write_volume(scan.with_array(scan.array + 1), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_what_is_not_a_volume_is_named(tmp_path, scan):
    assert "no such file" in refusal(tmp_path / "absent.nii")
    assert "no DICOM images" in refusal(tmp_path)
    (path := tmp_path / "notes.txt").write_text("knee")
    assert ".nii.gz" in refusal(path)
    write_volume(scan, path := tmp_path / "knee.mhd")
    path.with_suffix(".raw").unlink()
    assert "'knee.raw' is missing" in refusal(path)
    for kind in ".nii", ".mha":
        sitk.WriteImage(sitk.Image(9, 9, sitk.sitkUInt8), path := tmp_path / f"flat{kind}")
        assert "3D volume is needed" in refusal(path)
    with pytest.raises(InputError, match="no voxel size"):
        as_volume(scan.array)


def test_no_voxel_size_is_never_a_silent_millimetre(tmp_path):
    header = b"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    (path := tmp_path / "knee.mha").write_bytes(header + bytes(8))
    assert "no voxel size" in refusal(path)


def test_headers_claiming_terabytes_are_refused(tmp_path):
    nifti = nibabel.Nifti1Header()
    nifti.set_data_shape([30000] * 3)
    contents = {
        ".nii.gz": gzip.compress(nifti.binaryblock),
        ".mha": b"NDims = 3\nDimSize = 30000 30000 30000\nElementSpacing = 1 1 1\n"
        b"ElementType = MET_SHORT\nElementDataFile = LOCAL\n",
        ".nrrd": b"NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\n"
        b"spacings: 1 1 1\nendian: little\nencoding: raw\n\n",
    }
    for kind, content in contents.items():
        (path := tmp_path / f"huge{kind}").write_bytes(content)
        assert "27,000,000,000,000 voxels" in refusal(path)


def test_real_files_read_as_itk_reads_them(real_data):
    for name in (
        "scans/labels-fatsat.nii.gz",
        "t1-cohort/image-01.nii.gz",
        "interop/three-bones.nrrd",
    ):
        volume, image = read_volume(real_data / name), sitk.ReadImage(real_data / name)
        assert np.array_equal(volume.array, sitk.GetArrayViewFromImage(image))
        assert np.allclose(volume.corners[-1], itk_corner(image), atol=1e-3)


@pytest.mark.parametrize(
    ("space", "signs"), [("LPS", [1, 1, 1]), ("RAS", [-1, -1, 1]), ("LAS", [1, -1, 1])]
)
def test_each_anatomical_space_of_nrrd_is_converted_and_another_unit_is_refused(
    tmp_path, scan, space, signs
):
    places = scan.affine[:3, [2, 1, 0, 3]].T * signs
    header = {"space": space, "space directions": places[:3], "space origin": places[3]}
    nrrd.write(path := str(tmp_path / "a.nrrd"), scan.array.T, header | {"space units": ["mm"] * 3})
    assert read_volume(path).same_grid(scan)
    nrrd.write(path, scan.array.T, header | {"space units": ["cm"] * 3})
    with pytest.raises(InputError, match="in 'cm'"):
        read_volume(path)
