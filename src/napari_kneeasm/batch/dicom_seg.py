"""A batch's results as DICOM Segmentations, besides their usual files."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.dicom_seg import require_highdicom, source_stacks, write_dicom_seg
from napari_kneeasm.io.headers import SEGMENTATION
from napari_kneeasm.io.volumes import read_volume
from napari_kneeasm.runner.batches import Tables, Task
from napari_kneeasm.runner.results import RESULTS
from napari_kneeasm.segmentation.provenance import with_provenance
from napari_kneeasm.segmentation.result import marked
from napari_kneeasm.segmentation.stored import SERIES


def with_dicom_seg(task: Task) -> Task:
    require_highdicom()
    return replace(task, make=partial(_make, task), shared={**task.shared, "format": "dicom-seg"})


def _make(task: Task, case: Case, folder: Path) -> Tables:
    """A segmentation refers to one series, so each series of an exam gets its own."""
    stacks = source_stacks(case.parts)
    tables = task.make(case, folder)
    row = tables[RESULTS][0]
    used = [each for each in tables.get(f"{SERIES}.csv", ()) if each["labels"]]
    files = {folder / each["labels"]: each["series"] for each in used}
    for file in () if files else folder.glob("labels-*.nii.gz"):
        files[file] = next(iter(stacks))
    method = {name: row[name] for name in ("model", "boundary", "sequence")}
    for file, series in files.items():
        if series in stacks:
            name = file.name.removeprefix("labels-").removesuffix(".nii.gz")
            name = f"{SERIES}/{SEGMENTATION}{name}" if len(files) > 1 else SEGMENTATION + case.id
            labels = with_provenance(read_volume(file), row["status"], method)
            labels = marked(labels, row["estimated"].split())
            write_dicom_seg(labels, stacks[series], folder / f"{name}.dcm")
    return tables
