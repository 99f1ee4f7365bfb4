"""DICOM Segmentations. Writing one needs highdicom, and copies the patient's identity into it."""

import json
import re
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from scipy import ndimage

from napari_kneeasm.anatomy.structures import Structure, structures_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.dicom import read_stack
from napari_kneeasm.io.exams import Part, poses_in, stacks_of
from napari_kneeasm.io.files import PathLike, reading, required_extension, writing
from napari_kneeasm.io.grid import checked_shape
from napari_kneeasm.io.headers import is_segmentation
from napari_kneeasm.io.labels import read_labels, values_in
from napari_kneeasm.io.limits import check_limit
from napari_kneeasm.io.patient_names import patient_pattern
from napari_kneeasm.io.regridding import on_grid
from napari_kneeasm.io.segments import flattened, structure_named
from napari_kneeasm.io.series import Stack, chosen_series
from napari_kneeasm.io.slices import parsing

_PROGRAM = "napari-kneeasm"
_KEPT = "estimated", "uncertainty", "structures", "provenance"  # Of `Volume.header`.
# Every image should have these, if only empty, but anonymisers remove them.
_EXPECTED = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate"
_MACROS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}
_CODES = {  # SNOMED CT, by name or else by kind.
    "femur": ("71341001", "Femur"),
    "tibia": ("12611008", "Tibia"),
    "patella": ("64234005", "Patella"),
    "fibula": ("87342007", "Fibula"),
    "bone": ("272673000", "Bone"),
    "cartilage": ("309312004", "Cartilage"),
    "meniscus": ("74135004", "Meniscus"),
    "other": ("91723000", "Anatomical Structure"),
}


def require_highdicom() -> None:
    if not find_spec("highdicom"):
        raise InputError(f"writing dicom-seg needs an extra: pip install '{_PROGRAM}[dicom-seg]'")


def source_stacks(parts: tuple[Part, ...]) -> dict[str, Stack]:
    """The first echo of each DICOM series, under each name that its series may have."""
    stacks = []
    for part in parts:
        with suppress(*[InputError] * (len(parts) > 1)):  # An exam goes on without that series.
            stacks += [(part, stack) for stack in stacks_of(part.image)]
    if not stacks:
        raise InputError("it is not DICOM, so a DICOM Segmentation has no series to refer to")
    return {
        name: stack
        for part, stack in sorted(stacks, key=lambda each: each[1].echo, reverse=True)
        for whole in (part.name, f"{part.name}-{stack.name}")
        for name in (whole, re.sub(r"-echo\d+$", "", whole))
    }


def write_dicom_seg(
    labels: Volume | PathLike, scan: PathLike | Stack, path: PathLike, *, series: str = ""
) -> None:
    """Write `labels` as a DICOM Segmentation of the series `scan`. It names the patient.

    The labels of a fused exam also need the name that this `series` has in `series.csv`.
    """
    require_highdicom()
    required_extension(path, [".dcm"])
    if Path(path).exists() and not is_segmentation(Path(path)):
        raise InputError(f"{path}: it is there already, and is not a segmentation")
    labels = read_labels(labels)
    with reading(scan.place if isinstance(scan, Stack) else scan) as place:
        stack = scan if isinstance(scan, Stack) else chosen_series(place)
        grid = read_stack(stack)
    if not (poses := poses_in(labels)):
        array = on_grid(labels, grid, "the series").array
    elif series in poses:
        cells = np.linalg.solve(poses[series] @ labels.affine, grid.affine)
        array = ndimage.affine_transform(
            labels.array, cells, 0, grid.shape, None, 0, "grid-constant"
        )
    else:
        raise InputError(f"the labels are of an exam: give series= as one of {', '.join(poses)}")
    laid = Volume(array, grid.affine, labels.header)
    if not laid.array.any():
        raise InputError("the labels are empty")
    dataset = _segmentation(laid, stack)
    with writing(path) as scratch:
        dataset.save_as(scratch, enforce_file_format=True)


def _segmentation(labels: Volume, stack: Stack) -> pydicom.Dataset:
    import highdicom as hd

    named = {row.value: row for row in structures_of(labels).values()}
    rows = [named[value] for value in values_in(labels.array)]
    numbers = np.zeros(256, np.uint8)
    numbers[[row.value for row in rows]] = range(1, len(rows) + 1)
    order = np.rint(labels.to_index([each.position for each in stack.slices])[:, 0]).astype(int)
    sources = [_source(each) for each in dict.fromkeys(each.file for each in stack.slices)]
    positions = None
    if int(sources[0].get("NumberOfFrames") or 1) > len(order):  # Other echoes share its file.
        positions = [hd.PlanePositionSequence("PATIENT", x.position.tolist()) for x in stack.slices]
    doubted = json.loads(labels.header.get("provenance", "{}")).get("review") == "review"
    try:
        dataset = hd.seg.Segmentation(
            sources,
            numbers[labels.array[order]],
            "BINARY",
            [_described(k, row, labels) for k, row in enumerate(rows, 1)],
            series_instance_uid=hd.UID(),
            series_number=(9000 + stack.slices[0].number) % 2**31,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer=_PROGRAM,
            manufacturer_model_name=_PROGRAM,
            software_versions=version(_PROGRAM),
            device_serial_number="0",
            series_description="Knee segmentation, research only" + ", NEEDS REVIEW" * doubted,
            plane_positions=positions,
            omit_empty_frames=False,  # They tell a bone's end from a cut by the field of view.
        )
    except ValueError, TypeError, AttributeError, KeyError:  # Its words may quote the patient's.
        raise InputError(f"{stack} has tags that a DICOM Segmentation cannot take over") from None
    dataset.ImageComments = json.dumps({k: x for k, x in labels.header.items() if k in _KEPT})
    return dataset


def _source(file: Path) -> pydicom.Dataset:
    """An image's tags, with those that highdicom insists on."""
    data = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    for name in "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID":
        if not data.get(name):
            raise InputError(f"its images have no {name}, which a DICOM Segmentation refers to")
    for name in *_EXPECTED.split(), "StudyTime":
        data.setdefault(name, "")
    return data


def _described(number: int, row: Structure, labels: Volume) -> Any:
    import highdicom as hd

    def code(key: str) -> Any:
        return hd.sr.CodedConcept(_CODES[key][0], "SCT", _CODES[key][1])

    family = hd.sr.CodedConcept("123111", "DCM", "Deformable Models")
    segment = hd.seg.SegmentDescription(
        number,
        row.name.replace("_", " ")[:64],
        code("other"),
        code(row.name if row.name in _CODES else row.kind),
        "AUTOMATIC",
        hd.AlgorithmIdentificationSequence(_PROGRAM, family, version(_PROGRAM)),
        display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(row.colour[1:])),
    )
    if row.name in labels.header.get("estimated", "").split():
        segment.SegmentDescription = "Estimated: the scan does not show it well enough to measure."
    return segment


def read_dicom_seg(path: Path) -> Volume:
    """A binary, fractional or label-map segmentation, over the slices that it has frames for."""
    with parsing(path):
        data = pydicom.dcmread(path)
        names = {x.SegmentNumber: _name(x) for x in data.SegmentSequence if x.SegmentNumber}
        check_limit(data.Rows * data.Columns * data.NumberOfFrames, "voxels")
        places, matrix = _placed(data)
        mapped = data.SegmentationType == "LABELMAP"
        size = data.Columns, data.Rows, places.max() + 1
        depth = 1 if mapped else len(names)
        layers = np.zeros((depth, *checked_shape(size, depth)), np.uint16 if mapped else np.uint8)
        layer_of = {number: 0 if mapped else k for k, number in enumerate(names)}
        half = data.get("MaximumFractionalValue", 1) / 2
        owners = _frame_tag(data, "ReferencedSegmentNumber")
        # All at once, as pydicom cannot unpack a frame alone that starts within a byte.
        for place, owner, frame in zip(places, owners, data.pixel_array, strict=True):
            layers[layer_of.get(owner, 0), place] |= frame if mapped else frame > half
        ours = data.get("ManufacturerModelName") == _PROGRAM and data.get("ImageComments", "")
        kept = json.loads(ours) if ours and ours.startswith("{") else {}
    fields = {
        f"Segment{k}_{key}": str(each)
        for k, (number, name) in enumerate(names.items())
        for key, each in {
            "Name": name,
            "Layer": layer_of[number],
            "LabelValue": number if mapped else 1,
        }.items()
    }
    array, header = flattened(np.moveaxis(layers, 0, -1), fields)
    labels = Volume(array, matrix, header | {k: str(kept[k]) for k in _KEPT if k in kept})
    if "structures" not in kept:
        return labels
    values = {name.replace("_", " "): x for name, x in structures_of(labels).labels.items()}
    table = np.array([0, *(values[name] for name in names.values())], np.uint8)
    return Volume(table[array], matrix, {k: x for k, x in labels.header.items() if k in _KEPT})


def _frame_tag(data: pydicom.Dataset, name: str) -> list[Any]:
    """Each frame's value of a tag, which it may share with the others."""
    shared = data.get("SharedFunctionalGroupsSequence") or []
    macro = _MACROS[name]
    return [
        next((x[macro][0].get(name) for x in (own, *shared) if x.get(macro)), None)
        for own in data.PerFrameFunctionalGroupsSequence
    ]


def _name(segment: pydicom.Dataset) -> str:
    """Its label, unless only its code names a structure and the label is a mere number."""
    label = str(segment.get("SegmentLabel", ""))
    coded = [x.get("CodeMeaning", "") for x in segment.get("SegmentedPropertyTypeCodeSequence", ())]
    numbered = re.fullmatch(r"(?i)(segment|label)?[_ ]?\d*", label)
    return coded[0] if numbered and coded and structure_named(coded[0]) else label


def _placed(data: pydicom.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's slice, and the affine. Slices with nothing in them may have no frame."""
    tags = "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"
    if not all(_frame_tag(data, name)[0] for name in tags):
        raise InputError("its frames lack their position, orientation or pixel spacing")
    positions, planes, spacings = (np.array(_frame_tag(data, name), float) for name in tags)
    along_row, down_column = planes[0].reshape(2, 3)
    heights = positions @ np.cross(along_row, down_column)
    gaps = np.diff(np.sort(heights))
    if not (gaps := gaps[gaps > 0.01]).size:
        raise InputError("it labels one slice alone")
    places = np.rint((heights - heights.min()) / gaps[gaps < 1.5 * gaps.min()].mean()).astype(int)
    first = positions[heights.argmin()]
    step = (positions[heights.argmax()] - first) / places.max()
    astray = np.linalg.norm(first + np.outer(places, step) - positions, axis=1).max()
    if astray > 0.1 * np.linalg.norm(step) or np.ptp(planes, axis=0).max() > 1e-3:
        raise InputError("its frames are not parallel, evenly spaced slices")
    between_rows, between_columns = spacings[0]
    axes = np.column_stack([step, down_column * between_rows, along_row * between_columns])
    return places, affine(axes, first)


def identity_in_path(path: Path) -> str:
    """If a segmentation's path holds its patient's name or birth date, the file's UID."""
    tags = ["PatientName", "PatientBirthDate", "SOPInstanceUID"]
    with parsing(path):
        data = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)
        name, born, uid = (str(data.get(each) or "").upper() for each in tags)
    named = patient_pattern(name, born).search(f"{path.absolute()}/{path.resolve()}")
    return (uid or str(path)) if named else ""
