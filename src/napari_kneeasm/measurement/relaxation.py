"""Cartilage T2, T1rho or T2* of one exam, by voxel, region and layer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.appearance.contrast import MARROW_DEPTH
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.closest import SurfaceIndex
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cohorts import ExamSource, read_exam
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.io.regridding import on_grid
from napari_kneeasm.measurement.decay import fit_decay, noise_in
from napari_kneeasm.measurement.echoes import QUANTITIES, Times, Train, parsed_times, trains_of
from napari_kneeasm.measurement.maps import flat_map
from napari_kneeasm.measurement.measurement import Measurement, measure
from napari_kneeasm.measurement.motion import bone_motions
from napari_kneeasm.measurement.regions import map_on, region_values
from napari_kneeasm.measurement.scales import Scale
from napari_kneeasm.measurement.thickness import cartilage_boxes, voxel_owners
from napari_kneeasm.model.atlas import MOST_UNCERTAINTY, atlas
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.segmentation.result import Segmentation, estimated_in, marked, uncertainty_in
from napari_kneeasm.segmentation.segment import segment
from napari_kneeasm.segmentation.stored import Stored, labels_and_surfaces
from napari_kneeasm.settings.study import RelaxationSettings
from napari_kneeasm.steps import Job, Step, Steps, on_one_thread

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

LAYERS = "all", "deep", "superficial"
SCALES = {name: Scale(f"{word} (ms)", (0, 80), "magma") for name, word in QUANTITIES.items()}
_STILL = 0.25  # mm; decay alone can feign so much movement.
_SAME_KNEE = 0.3  # The likeness of aligned echoes; another knee's is about 0.
_MOST_RISE = 1.1  # From one echo to the next.
_BRIGHT = 2.0  # Marrow that is so many times as bright as cartilage can be told from it.


@dataclass(frozen=True, eq=False)
class Relaxation:
    """One exam's times in ms. Each mapping is by quantity: `t2`, `t1rho` or `t2star`.

    Attributes:
        regions: A row per quantity, cartilage region and layer.
        maps: On the echoes' grid; 0 outside cartilage and where a voxel is left out.
        echoes: The first echo that was fitted, to show a map on.
        region_labels: On that grid, the value of each cartilage voxel's smallest region.
        flat: By layer and then by bone, the time at each of the atlas's vertices, for `flat_map`.
    """

    regions: pd.DataFrame
    maps: Mapping[str, Volume]
    echoes: Mapping[str, Volume]
    region_labels: Mapping[str, Volume]
    flat: Mapping[str, Mapping[str, Mapping[str, np.ndarray]]]

    def picture(self, quantity: str, layer: str = "all", title: str = "") -> Figure:
        """The flat map of the layer `all`, `deep` or `superficial`."""
        title = ", ".join(filter(None, [title, f"{layer} layer" * (layer != "all")]))
        return flat_map(self.flat[quantity][layer], title=title, **vars(SCALES[quantity]))


@dataclass(frozen=True)
class _Cartilage:
    """The M voxels of one bone's cartilage: their indices, nearest vertices, and times or NaN."""

    voxels: np.ndarray
    owners: np.ndarray
    ms: np.ndarray
    fluid: np.ndarray
    layers: Mapping[str, np.ndarray]


@Job
@on_one_thread
def relax(
    exam: ExamSource,
    settings: RelaxationSettings | None = None,
    *,
    times: Times | None = None,
    labels: Segmentation | Volume | PathLike | None = None,
    numbering: Numbering | None = None,
    model: KneeModel | str | Path | None = None,
    **changes: Any,
) -> Steps[Relaxation]:
    """Segment a multi-echo exam, and map its cartilage's relaxation times.

    Args:
        exam: What `read_exam` takes.
        times: In ms, one for each echo in the order given, instead of those that the files state.
        labels: On the echoes' grid, instead of segmenting them.
    """
    import pandas as pd

    settings = (settings or RelaxationSettings()).changed(**changes)
    yield Step("Reading the echoes")
    given, exam = parsed_times(times), read_exam(exam)
    rows: list[dict[str, Any]] = []
    maps, firsts, numbered, flat = {}, {}, {}, {}
    for train in trains_of(exam, given, settings):
        source, quantity = labels, train.quantity
        if source is None:
            source = yield from segment.steps(train.reference.image, model)
        if isinstance(source, Segmentation) and source.status == "failed":
            raise InputError(f"segmenting failed: {' '.join(source.notes)}")
        grid = on_grid(labels_and_surfaces(source, numbering)[0], train.echoes[0].volume)
        # A time needs voxels within cartilage, but not its thickness to half a millimetre.
        measured = yield from measure.steps(marked(grid, ()))
        yield Step("Fitting the echoes")
        fitted = dict(_fitted(train, grid, measured, settings))
        stored = Stored.at(source)
        doubted = (stored.state if stored else getattr(source, "status", "")) == "review"
        about = {"quantity": quantity, "times_ms": " ".join(f"{x:.4g}" for x in train.times)}
        rows += [each | about for each in _rows(fitted, measured, grid, doubted)]
        ms, values = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.uint8)
        for name, each in fitted.items():
            ms[tuple(each.voxels.T)] = np.nan_to_num(each.ms)
            values[tuple(each.voxels.T)] = region_values(name)[each.owners]
        maps[quantity], numbered[quantity] = map_on(grid, ms), map_on(grid, values)
        firsts[quantity] = train.echoes[0].volume
        flat[quantity] = {
            layer: {k: _flat(x, layer, grid, measured.surfaces[k]) for k, x in fitted.items()}
            for layer in LAYERS
        }
    return Relaxation(pd.DataFrame(rows), maps, firsts, numbered, flat)


def _fitted(
    train: Train, labels: Volume, measured: Measurement, settings: RelaxationSettings
) -> Iterator[tuple[str, _Cartilage]]:
    boxes, moves = cartilage_boxes(labels), _moves(train, measured.surfaces)
    places = {
        k: voxel_owners(labels, k, measured.surfaces[k], boxes[k]) for k in measured.thickness
    }
    if not (places := {name: each for name, each in places.items() if len(each[0]) > 1}):
        raise InputError("no cartilage is labelled in the echoes")
    echoes = {name: _read(train, x, moves[name]) for name, (x, _) in places.items()}
    every = np.vstack([each[np.isfinite(each).all(axis=1)] for each in echoes.values()])
    _check_decay(train, every)
    noise, slowest = noise_in(every, train.times), 1 / settings.longest
    # Across thick slices a neighbour is too far away to tell what a voxel holds.
    steps = np.eye(3, dtype=int)[labels.spacing < 2 * labels.spacing.min()]
    for name, (voxels, owners) in places.items():
        bone, (_, rate, error) = (
            measured.surfaces[name],
            fit_decay(echoes[name], train.times, noise),
        )
        beside = (voxels[:, None] + np.vstack([steps, -steps])).clip(0, np.array(labels.shape) - 1)
        outside = labels.array[*beside.T].T == 0
        around = fit_decay(_read(train, beside[outside], moves[name]), train.times, noise)
        wet = np.zeros_like(outside)
        wet[outside] = around.rate + around.error < slowest
        fluid = wet.any(axis=1) | ((rate < slowest) & (error < slowest))
        fluid |= _like_marrow(echoes[name], _read(train, _marrow(labels, name, bone), moves[name]))
        good = ~fluid & (rate >= slowest) & (error <= rate * settings.most_error / 100)
        heights = SurfaceIndex(bone).closest(labels.to_world(voxels)).distances
        deep = heights < np.nan_to_num(bone.values["thickness"], nan=np.inf)[owners] / 2
        layers = dict(zip(LAYERS, (np.ones_like(deep), deep, ~deep), strict=True))
        yield name, _Cartilage(voxels, owners, 1 / np.where(good, rate, np.nan), fluid, layers)


def _moves(train: Train, bones: Mapping[str, Surface]) -> dict[str, dict[str, np.ndarray]]:
    """By bone, its move to each series in which it lies elsewhere than in the reference."""
    moves: dict[str, dict[str, np.ndarray]] = {name: {} for name in bones}
    first = train.reference
    for series in dict.fromkeys(each.series for each in train.echoes if each.series is not first):
        motions = bone_motions(first.image, series.image, bones)
        if np.mean([each.likeness for each in motions.values() if each.likeness]) < _SAME_KNEE:
            raise InputError(f"{series.name} cannot be aligned with {first.name}: is it this knee?")
        for name, (move, _) in motions.items():
            plate = bones[name].vertices[atlas()[name].plate]
            if np.linalg.norm(apply(move, plate) - plate, axis=1).mean() > _STILL:
                moves[name][series.name] = move
    return moves


def _read(train: Train, voxels: np.ndarray, moves: Mapping[str, np.ndarray]) -> np.ndarray:
    """(M, E) magnitudes at the reference's (M, 3) `voxels`; NaN where those moved out of view."""
    values = np.empty((len(voxels), len(train.echoes)))
    for column, (_, volume, series) in zip(values.T, train.echoes, strict=True):
        if series.name not in moves or not len(voxels):
            column[:] = volume.array[*voxels.T]
            continue
        points = apply(moves[series.name], volume.to_world(voxels))
        places = volume.to_index(points).clip(0, np.array(volume.shape) - 1)
        low, high = (places.min(axis=0) - 4).clip(0).astype(int), places.max(axis=0).astype(int) + 6
        # Cubic, or the echoes that moved would be more blurred than the others.
        part = volume.array[*map(slice, low, high, strict=True)]
        found = ndimage.map_coordinates(part, (places - low).T, float, mode="mirror")
        column[:] = np.where(volume.contains(points), found, np.nan)
    return values


def _marrow(labels: Volume, name: str, bone: Surface) -> np.ndarray:
    points = (bone.vertices - MARROW_DEPTH * bone.normals)[atlas()[name].plate]
    return labels.to_index(points).round().astype(int).clip(0, np.array(labels.shape) - 1)


def _like_marrow(echoes: np.ndarray, marrow: np.ndarray) -> np.ndarray:
    """Fat that is not suppressed outshines the cartilage in a voxel, and reads as a long time."""
    own, fat = (np.nanmedian(each, axis=0) for each in (echoes, marrow))
    return ((echoes - (own + fat) / 2) @ (fat - own) > 0) & (fat.sum() > _BRIGHT * own.sum())


def _check_decay(train: Train, echoes: np.ndarray) -> None:
    levels, times = np.median(echoes, axis=0), train.times
    rises = [(n - 1, n) for n in range(1, len(levels)) if levels[n] > _MOST_RISE * levels[n - 1]]
    for early, late in rises or [(0, -1)] * int(not levels[0] > levels[-1]):
        raise InputError(
            f"cartilage is no darker at {times[late]:g} ms than at {times[early]:g} ms: "
            "are the times in the echoes' order, and the echoes scaled alike?"
        )


def _rows(
    fitted: Mapping[str, _Cartilage], measured: Measurement, labels: Volume, doubted: bool
) -> Iterator[dict[str, Any]]:
    states = dict(zip(measured.regions["region"], measured.regions["status"], strict=True))
    bars = uncertainty_in(labels)
    for name, bone in atlas().items():
        guessed = KNEE.cartilage_of[name] in estimated_in(labels)
        for region, layer in product(bone.regions, LAYERS):
            ms, fluid, status = np.empty(0), np.empty(0, bool), states[region]
            if (own := fitted.get(name)) and status != "out of view":
                rows = bone.regions[region][own.owners] & own.layers[layer]
                ms, fluid = own.ms[rows], own.fluid[rows]
                if guessed and bars.get(region, np.inf) > MOST_UNCERTAINTY and status != "review":
                    status = "uncertain outline"
                if 2 * np.isfinite(ms).sum() <= len(ms):
                    status = "few voxels"
            good = ms[np.isfinite(ms)]
            yield {
                "region": region,
                "layer": layer,
                "median_ms": np.median(good) if good.size else np.nan,
                "mean_ms": good.mean() if good.size else np.nan,
                "voxels": good.size,
                "fluid_or_fat_voxels": int(fluid.sum()),
                "poor_fit_voxels": int(ms.size - good.size - fluid.sum()),
                "status": "review" if doubted and good.size else status,
            }


def _flat(cartilage: _Cartilage, layer: str, grid: Volume, bone: Surface) -> np.ndarray:
    """At each vertex with cartilage, the mean of the layer's nearest voxels."""
    rows = cartilage.layers[layer] & np.isfinite(cartilage.ms)
    thickness = np.nan_to_num(bone.values["thickness"])
    middles = bone.vertices + thickness[:, None] / 2 * bone.normals
    tree = cKDTree(grid.to_world(cartilage.voxels[rows]))
    gaps, nearest = tree.query(middles, 12, distance_upper_bound=2 + grid.spacing.max() / 2)
    counts = np.isfinite(gaps).sum(axis=1) * (thickness > 0)
    return np.append(cartilage.ms[rows], 0)[nearest].sum(axis=1) / np.where(counts, counts, np.nan)
