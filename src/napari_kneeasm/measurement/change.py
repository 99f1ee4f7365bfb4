"""Change in cartilage between visits, and the noise that it must exceed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import about, affine
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Case
from napari_kneeasm.measurement.shared_bone import Knee, on_shared_bones
from napari_kneeasm.measurement.visits import Timeline, visit_groups
from napari_kneeasm.model.atlas import atlas

if TYPE_CHECKING:
    import pandas as pd

Pair = tuple[Case, Case]

_LOWER_BOUND = "resampled labels"
NOISE_SOURCES = {
    "repeated scans": "The noise is that between repeated scans.",
    "error bars": "The noise is the part of the segmentations' error bars that does not cancel.",
    _LOWER_BOUND: "The noise is a lower bound: it leaves out scanning and segmenting.",
}


@dataclass(frozen=True, eq=False)
class Change:
    """A later visit less an earlier one, over the cartilage that both show.

    Attributes:
        surfaces: The knee's bones as they lie at the later visit, with the value `change` in
            mm; NaN where unknown.
        regions: The mean change in thickness in mm, by region; NaN where too little is shown.
    """

    surfaces: Mapping[str, Surface]
    regions: Mapping[str, float]


def thickness_change(before: Knee, after: Knee, least_in_view: float = 50.0) -> Change:
    """The change between the `surfaces` of two measurements of one knee."""
    before, after = on_shared_bones([before, after])
    return difference(before, after, least_in_view)


def difference(before: Knee, after: Knee, least_in_view: float) -> Change:
    """`thickness_change` of visits that are on shared bones."""
    surfaces, regions = {}, {}
    for name, bone in ((name, atlas()[name]) for name in before if name in after):
        change = after[name].values["thickness"] - before[name].values["thickness"]
        surfaces[name] = after[name].with_values(change=change)
        for region, own in bone.regions.items():
            areas = before[name].vertex_areas * own * bone.plate
            seen = areas * np.isfinite(change)
            enough = 100 * seen.sum() >= least_in_view * areas.sum() * (1 - 1e-9)
            regions[region] = np.average(np.nan_to_num(change), weights=seen) if enough else np.nan
    return Change(surfaces, regions)


def visit_pairs(
    cases: Sequence[Case], mirrored: Mapping[str, bool], timeline: Timeline
) -> tuple[list[Pair], list[Pair]]:
    """Each knee's first visit with each later one; and its scans of the same visit, in pairs.

    A subject's two knees are told apart by their stated sides, or else by their shapes.
    """
    subjects, knees = defaultdict(list), defaultdict(list)
    for case in cases:
        subjects[case.subject].append(case)
    for subject, own in subjects.items():
        stated = all(each.side != "unknown" for each in own)
        for case in own:
            knees[subject, case.side if stated else mirrored[case.id]].append(case)
    changes, repeats = [], []
    for visits in (each for each in knees.values() if len(each) > 1):
        order = {(a, b): timeline.between(a, b).order for a, b in permutations(visits, 2)}
        ranks = Counter(second for (_, second), sign in order.items() if sign > 0)
        first, *later = sorted(visits, key=ranks.__getitem__)
        changes += [(first, each) for each in later if order[first, each]]
        repeats += [pair for pair in pairwise([first, *later]) if not order[pair]]
    if not changes:
        raise InputError(
            "no knee has two visits; give the cases a table with the columns subject and visit"
        )
    return changes, repeats


def repositioned(labels: Volume, rng: np.random.Generator) -> Volume:
    """The same labels on the same grid, had the knee lain turned by a few degrees and shifted."""
    turn = Rotation.from_rotvec(rng.normal(0, 2, 3), degrees=True).as_matrix()
    move = affine(shift=rng.uniform(-0.5, 0.5, 3) * labels.spacing.max())
    move = move @ about(turn, labels.corners.mean(axis=0))
    indices = labels.inverse @ move @ labels.affine
    return labels.with_array(
        ndimage.affine_transform(labels.array, indices, order=0, mode="nearest")
    )


def noise_floor(repeats: Sequence[Change]) -> dict[str, float]:
    """By region, and for one `vertex`, the change within which 95% of unchanged knees stay."""
    samples = defaultdict(list)
    for repeat in repeats:
        for region, change in repeat.regions.items():
            samples[region].append(change)
        for name, bone in repeat.surfaces.items():
            samples["vertex"].extend(bone.values["change"][atlas()[name].plate])
    finite = {name: np.array(each)[np.isfinite(each)] for name, each in samples.items()}
    return {
        name: float(stats.t.ppf(0.975, len(x)) * np.sqrt(np.mean(x**2)))
        for name, x in finite.items()
        if len(x)
    }


def summary(changes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """By region and visit, the mean change with its 95% interval. Each subject counts once.

    Knees whose `status` is not `ok` are left out, counted and named.
    """
    changes = changes.dropna(subset="region")
    visits = changes["visit"].map(visit_groups(changes["visit"]))
    for (visit, region), every in changes.groupby([visits, "region"], sort=False):
        usable = every["status"] == "ok"
        rows, others = every[usable], every.loc[~usable, "case"]
        means = rows.groupby("subject")["change_mm"].mean()
        rates = rows.groupby("subject")["change_mm_per_year"].mean()
        half = means.sem() * stats.t.ppf(0.975, len(means) - 1) if len(means) > 1 else np.nan
        # Against a lower bound, unchanged knees would be counted as changed.
        bounded = (every["noise_from"] == _LOWER_BOUND).any()
        beyond = rows["change_mm"][rows["change_mm"].abs() > rows["noise_mm"]]
        yield {
            "visit": visit,
            "region": region,
            "knees": len(rows),
            "change_mm": means.mean(),
            "low_mm": means.mean() - half,
            "high_mm": means.mean() + half,
            "change_mm_per_year": rates.mean(skipna=False),
            "noise_mm": rows["noise_mm"].median(),
            "thinner": np.nan if bounded else int((beyond < 0).sum()),
            "thicker": np.nan if bounded else int((beyond > 0).sum()),
            "left_out": len(others),
            "left_out_cases": ", ".join(others),
            "noise_from": _LOWER_BOUND if bounded else every["noise_from"].iloc[0],
        }
