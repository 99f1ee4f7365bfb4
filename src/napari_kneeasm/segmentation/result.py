"""What segmenting one scan gives."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.spatial import cKDTree

from napari_kneeasm.anatomy.structures import MENISCI, structures_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Side
from napari_kneeasm.segmentation.provenance import with_provenance
from napari_kneeasm.settings.search import SearchSettings

Status = Literal["ok", "review", "failed"]

_REDRAWN = 0.8  # The share of a cartilage that must lie near an edit for it to be the user's.
_NEAR_EDIT = 5.0  # mm


@dataclass(frozen=True, eq=False)
class SeriesResult:
    """What became of one series of an exam. One that is `left_out` says why, and has no more.

    Attributes:
        kind: Its contrast and plane, as far as they are known.
        labels: The exam's knee on its grid.
        pose: The 4 × 4 rigid motion from the exam's frame to its world.
        agreement: The share of its bone boundaries that the others bear out; NaN if alone.
    """

    kind: str = ""
    labels: Volume | None = None
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    agreement: float = np.nan
    left_out: str = ""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A segmented scan or exam.

    Attributes:
        labels: uint8, on the scan's own grid, or on one of 0.5 mm if several series were fused.
        surfaces: By structure. Bones have the model's vertices in the model's order, with the
            values `seen` (inside the field of view), `confidence` and, if the model has
            cartilage, `thickness` in mm and its error, `thickness_sd`. A meniscus has the same
            vertices in every knee, with `seen`; one that is missing has no surface.
        scores: The shape's place along each of the model's modes, in standard deviations.
        side: `unknown` if the header is wrong about anatomy or the model does not know its own.
        confidence: From 0 to 1.
        status: `ok` only for a fit that can be used as it is.
        boundary: What bone means here: `cortex`, `marrow`, or `labels` (the training labels').
        estimated: Cartilages with a main region that the scan does not show well enough to measure.
        notes: What a user should know about this result, a sentence each.
        landmarks: Where the model's landmarks lie. Its zones are the bones' values `zone_<name>`.
        model: The model's `digest`. A result that is read from a folder may have only its start.
        sequence: The kinds of series that it was made from, as far as they are known.
        series: By name. A result that is read from a folder has none.
    """

    labels: Volume
    surfaces: Mapping[str, Surface]
    scores: np.ndarray
    side: Side
    confidence: float
    status: Status
    boundary: str
    estimated: tuple[str, ...]
    notes: tuple[str, ...]
    settings: SearchSettings
    landmarks: Mapping[str, np.ndarray] = field(default_factory=dict)
    model: str = ""
    sequence: str = ""
    series: Mapping[str, SeriesResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        method = {"model": self.model[:8], "boundary": self.boundary, "sequence": self.sequence}
        labels = with_provenance(marked(self.labels, self.estimated), self.status, method)
        object.__setattr__(self, "labels", labels)

    def on_series(self, name: str) -> Segmentation:
        """The same knee as it lies in one series, with labels on that series' grid."""
        if name not in self.series:
            raise InputError(f"there is no series {name}; the series are {', '.join(self.series)}")
        if (own := self.series[name]).labels is None:
            raise InputError(f"series {name} was left out: {own.left_out}")
        return replace(
            self,
            labels=own.labels,
            surfaces={k: each.transformed(own.pose) for k, each in self.surfaces.items()},
            landmarks={k: apply(own.pose, each) for k, each in self.landmarks.items()},
            series={name: replace(own, pose=np.eye(4))},
        )

    @property
    def points(self) -> dict[str, np.ndarray]:
        """Each bone's (V, 3) corresponding points, in LPS mm."""
        others = ((k, x) for k, x in self.surfaces.items() if k not in MENISCI)
        return {name: each.vertices for name, each in others if "confidence" in each.values}


def estimated_in(labels: Volume) -> tuple[str, ...]:
    """The cartilages that the scan did not show. Their header says so wherever labels go."""
    return tuple(labels.header.get("estimated", "").split())


def marked(labels: Volume, estimated: Iterable[str]) -> Volume:
    return replace(labels, header={**labels.header, "estimated": " ".join(estimated)})


def uncertainty_in(labels: Volume) -> dict[str, float]:
    """By region, half of its thickness's 95% interval in mm; empty for labels made elsewhere.

    The keys `contrast` and `*_tibia_edge` are no regions: see `contrast.py` and `menisci.py`.
    """
    pairs = re.findall(r"(\w+)=(\d+\.\d+)", labels.header.get("uncertainty", ""))
    return {region: float(each) for region, each in pairs}


def with_uncertainty(labels: Volume, regions: Mapping[str, float]) -> Volume:
    text = " ".join(f"{region}={each:.3f}" for region, each in regions.items())
    return replace(labels, header={**labels.header, "uncertainty": text})


def still_estimated(made: Volume, edited: Volume) -> list[str]:
    """The estimated cartilages of `made` whose outer surface is not redrawn nearly all over."""
    names, table = list(estimated_in(made)), structures_of(made)
    if not names or not made.same_grid(edited):
        return names
    values = table.labels
    outside = (made.array == 0) != (edited.array == 0)
    for name in [each for each in names if each in values]:
        either = (made.array == values[name]) | (edited.array == values[name])
        cells = np.argwhere(either)
        places = made.to_world(cells)
        if len(edits := places[outside[tuple(cells.T)]]):
            gaps = cKDTree(edits).query(places, distance_upper_bound=_NEAR_EDIT)[0]
            if np.isfinite(gaps).mean() >= _REDRAWN:
                names.remove(name)
    return names
