"""A series with its echoes, and an exam: the series of one knee at one visit."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import affine, apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.acquisition import from_row, from_sidecar, from_tags
from napari_kneeasm.io.files import VOLUME_EXTENSIONS, extension, reading
from napari_kneeasm.io.headers import is_dicom
from napari_kneeasm.io.volumes import as_volume, read_volume

if TYPE_CHECKING:
    from napari_kneeasm.io.series import Stack

PLANES = "sagittal", "coronal", "axial"
EXAM_VOXEL = 0.5  # mm, of the grid of fused labels.


@dataclass(frozen=True, eq=False)
class Series:
    """One acquisition. What its files do not say is empty.

    Attributes:
        echoes: One or more volumes on one grid.
        echo_ms, spin_lock_ms: A time for each echo.
        contrast: Such as `T1`, `PD`, `T2`, `T2*`, `STIR`, `DESS` or `T1rho`.
        sequence: `spin echo`, `gradient echo`, or a case table's own word.
        plane: `sagittal`, `coronal` or `axial`; by default as the header has the slices.
    """

    name: str
    echoes: Sequence[Volume]
    echo_ms: Sequence[float] = ()
    spin_lock_ms: Sequence[float] = ()
    contrast: str = ""
    fat_suppressed: bool = False
    sequence: str = ""
    plane: str = ""
    repetition_ms: float = 0.0

    def __post_init__(self) -> None:
        check_name(self.name, "a series' name")
        count = len(self.echoes)
        if not count or not all(each.same_grid(self.echoes[0]) for each in self.echoes):
            raise InputError(f"series {self.name} needs one or more echoes on one grid")
        for name in "echo_ms", "spin_lock_ms":
            if (given := len(getattr(self, name))) not in (0, count):
                raise InputError(f"series {self.name} has {count} echoes, but {given} of {name}")
        plane = self.plane or PLANES[abs(slice_normal(self.echoes[0])).argmax()]
        object.__setattr__(self, "plane", plane)

    @property
    def kind(self) -> str:
        """Words that are equal for series that were acquired alike; none if that is unknown."""
        words = self.contrast or self.sequence, "fat-suppressed" * self.fat_suppressed, self.plane
        return " ".join(filter(None, words)) if words[0] else ""

    @cached_property
    def image(self) -> Volume:
        """The echoes' root mean square, which has less noise than any of them."""
        if len(self.echoes) == 1:
            return self.echoes[0]
        total = sum(np.square(each.array, dtype=np.float32) for each in self.echoes)
        return self.echoes[0].with_array(np.sqrt(total / np.float32(len(self.echoes))))


@dataclass(frozen=True, eq=False)
class Exam:
    """The series of one knee at one visit.

    Attributes:
        unread: Why further series could not be read, by name.
    """

    series: Sequence[Series]
    unread: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [each.name.casefold() for each in self.series]
        if not names:
            raise InputError("an exam needs a series")
        if twice := [each.name for each in self.series if names.count(each.name.casefold()) > 1]:
            raise InputError(f"two series are both named {twice[0]}")

    def picture(self, labels: Volume) -> Volume:
        """A series to show under `labels`. Under those of several, the first is resampled."""
        for image in self.by_plane(labels).values():
            return _resampled(image, labels)
        for own in (each for each in self.series if each.echoes[0].same_grid(labels)):
            return own.echoes[0]
        if not np.allclose(labels.spacing, EXAM_VOXEL):
            return self.series[0].echoes[0]
        # Another program has dropped their poses. Their grid still lies along one series' slices.
        along = max(
            self.series, key=lambda x: abs(slice_normal(x.echoes[0]) @ slice_normal(labels))
        )
        return _resampled(along.image, labels)

    def by_plane(self, labels: Volume) -> dict[str, Volume]:
        """The first of each plane among the series fused into `labels`, moved to lie under them."""
        by_name, planes = {each.name: each for each in self.series}, dict[str, Volume]()
        for name, pose in poses_in(labels).items():
            if (own := by_name.get(name)) and own.plane not in planes:
                planes[own.plane] = Volume(own.image.array, np.linalg.solve(pose, own.image.affine))
        return planes


class Part(NamedTuple):
    """Where some of an exam is, and what a case table says of it."""

    name: str
    image: Path | Volume | Series
    stated: Mapping[str, Any] = {}


def poses_in(labels: Volume) -> dict[str, np.ndarray]:
    """By series of a fused exam, the 4 × 4 motion from its labels' world to that series' world."""
    listed = json.loads(labels.header.get("poses", "{}"))
    return {name: np.array([*rows, [0, 0, 0, 1]], float) for name, rows in listed.items()}


def with_poses(labels: Volume, poses: Mapping[str, np.ndarray]) -> Volume:
    text = json.dumps({name: pose[:3].round(6).tolist() for name, pose in poses.items()})
    return replace(labels, header={**labels.header, "poses": text})


def _resampled(image: Volume, grid: Volume) -> Volume:
    """Black beyond the image's field of view."""
    from napari_kneeasm.geometry.sampling import sample_along

    matrix, (*rows, columns) = grid.affine, grid.shape
    padded = np.pad(np.pad(image.array, 1, "edge"), 1, constant_values=image.array.min())
    starts = np.pad(np.indices(rows).reshape(2, -1).T, ((0, 0), (0, 1)))
    values = sample_along(
        Volume(padded, image.affine @ affine(shift=-2.0)),
        apply(matrix, starts),
        np.tile(matrix[:3, 2], (len(starts), 1)),
        np.arange(columns),
    )
    return Volume(values.reshape(grid.shape), grid.affine, {"format": ".nii.gz"})


def check_name(name: str, what: str) -> None:
    if not name.strip(". ") or not name.isprintable() or {"/", "\\"} & set(name):
        raise InputError(f"{name!r} cannot be {what}, which must be a file name")


def slice_normal(volume: Volume) -> np.ndarray:
    """The unit vector across the slices: those of the coarsest axis, or else of the first."""
    across = volume.inverse[np.argmax(volume.spacing * [1.05, 1, 1]), :3]
    return across / np.linalg.norm(across)


def read_parts(parts: Sequence[Part]) -> Exam:
    """Parts that are echoes of one DICOM series become one series."""
    series, errors = [], dict[str, tuple[InputError, list[Any]]]()
    echoes: dict[object, list[tuple[Part, Stack, Volume]]] = defaultdict(list)
    for part in parts:
        try:
            if not (stacks := stacks_of(part.image)):
                series.append(_series(part))
        except InputError as error:
            errors[part.name], stacks = (error, [part.image]), []
        several = len({each.acquisition for each in stacks}) > 1
        for stack in stacks:
            name = f"{part.name}-{stack.name}" if several else part.name
            try:
                echo = part._replace(name=name), stack, _read(stack)
                echoes[stack.acquisition].append(echo)
            except InputError as error:
                errors[name] = error, [stack.place, *(each.file for each in stack.slices)]
    people = {x.slices[0].person: part.name for own in echoes.values() for part, x, _ in own}
    if len(names := [name for person, name in people.items() if person]) > 1:
        raise InputError(f"series {names[0]} and {names[1]} are of two people")
    series += [each for own in echoes.values() for each in _dicom_series(own)]
    if errors and not series:
        raise next(iter(errors.values()))[0]
    return Exam(series, {name: _cause(*each) for name, each in errors.items()})


def _cause(error: InputError, places: Sequence[Any]) -> str:
    """Without the paths that lead up to it, which may name the patient."""
    starts = tuple(str(each) for each in places if isinstance(each, Path))
    return ": ".join(each for each in str(error).split(": ") if not each.startswith(starts))


def stacks_of(image: object) -> list[Stack]:
    """The usable DICOM in or under a folder, or that a file is part of. It must be one knee's."""
    if not isinstance(image, Path) or extension(image):
        return []
    from napari_kneeasm.io.series import by_knee, stacks_at

    with reading(image):
        found = stacks_at(image) if image.is_dir() or is_dicom(image) else []
        stacks = [each for each in found if not each.unusable]
        if len(knees := by_knee(stacks)) > 1:
            raise InputError(f"it holds {len(knees)} knees or studies; give the series of one")
        return stacks


def _series(part: Part) -> Series:
    image, fields = part.image, {}
    if isinstance(image, Series):
        return image
    kind = extension(image, VOLUME_EXTENSIONS) if isinstance(image, Path) else ""
    if isinstance(image, Path) and kind.startswith(".nii"):
        from napari_kneeasm.io.nifti import read_echoes

        with reading(image), np.errstate(all="ignore"):
            echoes = [_saved_as(each, kind) for each in read_echoes(image)]
    else:
        echoes = [read_volume(image) if isinstance(image, Path) else as_volume(image)]
    if isinstance(image, Path) and kind:
        # dcm2niix gives a 4D file the time of its first echo alone.
        fields = from_sidecar(image)
        fields = {
            k: x for k, x in fields.items() if not isinstance(x, tuple) or len(x) == len(echoes)
        }
    return Series(part.name, echoes, **fields | from_row(part.stated))


def _read(stack: Stack) -> Volume:
    from napari_kneeasm.io.dicom import read_stack

    with reading(stack.place):
        return _saved_as(read_stack(stack), ".nii.gz")


def _saved_as(volume: Volume, kind: str) -> Volume:
    return as_volume(replace(volume, header={**volume.header, "format": kind}))


def _dicom_series(echoes: list[tuple[Part, Stack, Volume]]) -> Iterator[Series]:
    echoes = sorted(echoes, key=lambda each: each[1].echo)
    part, stack, first = echoes[0]
    distinct = len({each.echo for _, each, _ in echoes}) == len(echoes)
    own_rows = len({x.name for x, _, _ in echoes if x.stated}) > 1
    if len(echoes) > 1 and (
        own_rows or not (distinct and all(first.same_grid(x) for _, _, x in echoes))
    ):
        yield from (x for each in echoes for x in _dicom_series([each]))
        return
    times = tuple(each.slices[0].echo_ms for _, each, _ in echoes)
    fields = from_tags({**stack.slices[0].acquired, "EchoTime": times if any(times) else ()})
    if len(fields["spin_lock_ms"]) != len(echoes):
        fields["spin_lock_ms"] = ()
    name = re.sub(r"-echo\d+$", "", part.name) if len(echoes) > 1 else part.name
    yield Series(name, [each for _, _, each in echoes], **fields | from_row(part.stated))
