from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import KNEE, structures_of, with_structures
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.io.exams import with_poses
from napari_kneeasm.io.regridding import on_grid
from napari_kneeasm.segmentation.result import SeriesResult, estimated_in, marked

hd = pytest.importorskip("highdicom")
UIDS = {"StudyInstanceUID": "1.2.9", "FrameOfReferenceUID": "1.2.8", "SliceThickness": 2}


@pytest.fixture
def series(labels, dicom, tmp_path):
    """The files of a scan on the labels' grid, and the labels as that scan is read."""
    scan = labels.with_array(labels.array.astype(np.int16))
    files = dicom.write_series(scan, tmp_path / "scan", **UIDS)
    read = ka.read_volume(tmp_path / "scan")
    return files, read.with_array(read.array.astype(np.uint8))


def test_labels_come_back_with_what_is_estimated(series, tmp_path):
    files, labels = series
    path = tmp_path / "out" / "segmentation-a.dcm"
    ka.write_dicom_seg(marked(labels, ["tibial_cartilage"]), tmp_path / "scan", path)
    back = ka.read_labels(path)
    assert back.same_grid(labels) and np.array_equal(back.array, labels.array)
    assert estimated_in(back) == ("tibial_cartilage",)
    assert [(x.id, x.labels) for x in ka.read_cohort(path.parent, role="labels")] == [("a", path)]

    seg = hd.seg.segread(path)
    assert (seg.PatientID, seg.StudyInstanceUID) == ("MRN4711", "1.2.9")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3"
    sources = [pydicom.dcmread(each) for each in files]
    found = seg.get_pixels_by_source_instance(
        [each.SOPInstanceUID for each in sources], combine_segments=True
    )
    assert np.array_equal(found, [each.pixel_array for each in sources])


@pytest.mark.parametrize("echoes", [1, 2])
def test_an_enhanced_file_is_a_source_too(series, dicom, tmp_path, echoes):
    labels, tags = series[1], dicom.geometry(series[1], 0)
    data = dicom.dataset(Modality="MR", SeriesInstanceUID="1.2.3", **UIDS)
    data.set_pixel_data(np.tile(labels.array[::-1], (echoes, 1, 1)), "MONOCHROME2", 8)
    measures = dicom.dataset(PixelSpacing=tags["PixelSpacing"], SliceThickness=2)
    plane = dicom.dataset(ImageOrientationPatient=tags["ImageOrientationPatient"])
    shared = dicom.dataset(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[plane])
    data.SharedFunctionalGroupsSequence = [shared]
    places = [dicom.geometry(labels, k)["ImagePositionPatient"] for k in range(len(labels.array))]
    data.PerFrameFunctionalGroupsSequence = [
        dicom.dataset(
            PlanePositionSequence=[dicom.dataset(ImagePositionPatient=place)],
            MREchoSequence=[dicom.dataset(EffectiveEchoTime=10 + 20 * echo)],
        )
        for echo in range(echoes)
        for place in places[::-1]
    ]
    dicom.save(data, tmp_path / "all" / "knee.dcm", pydicom.uid.EnhancedMRImageStorage)
    uneven = labels.with_array(labels.array * (np.arange(20) < 12)[:, None, None])
    ka.write_dicom_seg(uneven, tmp_path / "all" / "knee.dcm", tmp_path / "a.dcm")
    back = ka.read_labels(tmp_path / "a.dcm")
    assert back.same_grid(labels) and np.array_equal(back.array, uneven.array)


def test_a_users_structure_keeps_its_value(series, tmp_path):
    array = np.where(series[1].array == 4, 12, series[1].array).astype(np.uint8)
    labels = with_structures(series[1].with_array(array), KNEE.including({"fat_pad": 12}))
    ka.write_dicom_seg(labels, tmp_path / "scan", tmp_path / "a.dcm")
    back = ka.read_labels(tmp_path / "a.dcm")
    assert np.array_equal(back.array, array) and structures_of(back)["fat_pad"].value == 12


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_programs_file_is_read_by_its_names(series, tmp_path, kind):
    sources = [pydicom.dcmread(each) for each in series[0]]
    for each in sources:
        for name in [
            "PatientBirthDate",
            "PatientSex",
            "AccessionNumber",
            "StudyID",
            "StudyDate",
            "StudyTime",
        ]:
            each.setdefault(name, "")
    array = np.array([each.pixel_array for each in sources])
    tibia = hd.sr.CodedConcept("12611008", "SCT", "Tibia")
    segments = [
        hd.seg.SegmentDescription(k, name, tibia, tibia, "MANUAL")
        for k, name in enumerate(["Segment 1", "Left Femur"], 1)
    ]
    pixels = np.uint8((array == 3) + 2 * (array == 1))
    about = hd.UID(), 1, hd.UID(), 1, "maker", "model", "1", "1"
    hd.seg.Segmentation(sources, pixels, kind, segments, *about).save_as(tmp_path / "scan" / "S1")

    (case,) = ka.read_cohort(tmp_path / "scan", role="labels")
    laid = ka.Case("a", tmp_path / "scan", case.labels).read_pair()[1]
    assert np.array_equal(laid.array, series[1].array * np.isin(series[1].array, [1, 3]))
    assert [x.labels for x in ka.read_cohort(tmp_path / "scan")] == [None]


def test_a_file_named_after_its_patient_gets_a_neutral_id(series, tmp_path):
    ka.write_dicom_seg(series[1], tmp_path / "scan", tmp_path / "doe_jane.dcm")
    assert ka.read_cohort(tmp_path / "doe_jane.dcm")[0].id.startswith("knee-")


def test_each_series_of_an_exam_gets_its_own(series, result, dicom, tmp_path, monkeypatch):
    labels, pose = series[1], affine(shift=[3, -2, 4])
    turned = ka.Volume(labels.array.swapaxes(0, 1), pose @ labels.affine[:, [1, 0, 2, 3]])
    files = dicom.write_series(
        turned.with_array(turned.array.astype(np.int16)), tmp_path / "cor", 4, **UIDS
    )
    (tmp_path / "torn").mkdir()
    (tmp_path / "torn" / "IM0").write_bytes(files[0].read_bytes()[:300])
    poses = {"scan": np.eye(4), "cor": pose}
    grids = {name: ka.read_volume(tmp_path / name) for name in poses}
    own = {k: SeriesResult(labels=x.with_array(x.array.astype(np.uint8))) for k, x in grids.items()}
    fused = replace(result, labels=with_poses(labels, poses), series=own)
    monkeypatch.setattr("napari_kneeasm.batch.segment.segment", lambda *_: fused)
    table = tmp_path / "exam.csv"
    table.write_text("case,exam,image\n" + "".join(f"{x},a,{x}\n" for x in (*poses, "torn")))
    out = tmp_path / "out"
    report = ka.segment_cohort(table, out, format="dicom-seg", executor=ThreadPoolExecutor(1))
    assert not report.failures and len(ka.read_cohort(out / "series", role="labels")) == 2
    for name, uid in ("scan", "1.2.3"), ("cor", "1.2.4"):
        # The second is how an exam's corrected labels are exported.
        paths = out / "series" / f"segmentation-{name}.dcm", tmp_path / "again.dcm"
        ka.write_dicom_seg(out / "labels-a.nii.gz", tmp_path / name, paths[1], series=name)
        for path in paths:
            assert pydicom.dcmread(path).ReferencedSeriesSequence[0].SeriesInstanceUID == uid
            assert np.array_equal(ka.read_labels(path).array, grids[name].array)
    with pytest.raises(ka.InputError, match="one of scan, cor"):
        ka.write_dicom_seg(fused.labels, tmp_path / "cor", paths[1])


def test_refusals(series, labels, dicom, tmp_path):
    image = series[0][0].rename(series[0][0].with_suffix(".dcm"))
    with pytest.raises(ka.InputError, match="is not a segmentation"):
        ka.write_dicom_seg(series[1], tmp_path / "scan", image)
    dicom.write_series(labels.with_array(labels.array.astype(np.int16)), tmp_path / "bare")
    with pytest.raises(ka.InputError, match="no StudyInstanceUID"):
        ka.write_dicom_seg(series[1], tmp_path / "bare", tmp_path / "a.dcm")
    ka.write_dicom_seg(series[1], tmp_path / "scan", path := tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ka.InputError, match="damaged or cut short"):
        ka.read_labels(path)


def test_the_segmentation_alone_names_the_patient(knee, result, dicom, tmp_path, monkeypatch):
    def segment(case, *_):  # The session's result, on the grid as the DICOM reader orders it.
        return replace(result, labels=on_grid(result.labels, case.read_image()))

    monkeypatch.setattr("napari_kneeasm.batch.segment.segment", segment)
    scan = knee[0].with_array(knee[0].array.astype(np.int16))
    dicom.write_series(scan, tmp_path / "a", **UIDS)
    ka.write_volume(scan, tmp_path / "b.nii")
    inputs, out = [tmp_path / "a", tmp_path / "b.nii"], tmp_path / "out"
    report = ka.segment_cohort(inputs, out, format="dicom-seg", executor=ThreadPoolExecutor(1))
    assert list(report.failures) == ["b"] and "not DICOM" in report.failures["b"]
    files = (each for each in out.rglob("*") if each.is_file())
    assert [x.name for x in files if b"MRN4711" in x.read_bytes()] == ["segmentation-a.dcm"]
    (case,) = ka.read_cohort(out, role="labels")
    assert np.array_equal(
        ka.read_labels(out / "segmentation-a.dcm").array, case.read_labels().array
    )
