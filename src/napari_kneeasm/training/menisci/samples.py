"""Simulated and real scans of menisci: sound, degenerate, torn, extruded or removed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_kneeasm.appearance.meniscus_network import Sections, room_between
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.rings import BLOCK, BOX, COURSES
from napari_kneeasm.geometry.sampling import sample_at
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import affine, unit
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.model.menisci import layers_of, tibial_frame
from napari_kneeasm.training.cartilage.samples import askew
from napari_kneeasm.training.menisci.knees import MeniscalKnee, resampled
from napari_kneeasm.training.sample_files import read_pairs, write_pairs
from napari_kneeasm.training.simulation.artefacts import clinical_scan
from napari_kneeasm.training.simulation.sequences import random_tissues
from napari_kneeasm.training.simulation.signal import Signal
from napari_kneeasm.training.simulation.soft_tissue import Organ, with_soft_tissue
from napari_kneeasm.training.simulation.tissues import Tissues

_SCANS_PER_SIGNAL = 3
_HARMED = 0.45  # The share of the samples.
_BRIGHTEST = 0.85  # Of a meniscus, against cartilage. Real scans have 0.2 to 0.7.
_PAINTED, _VOXEL = (38, 92, 130), 0.7  # Voxels along z, y and x, and their mm.
_REACH = 6.0  # mm around the menisci.
_MIDLINE = -3.0  # x between the compartments.
_CENTRES = np.array([each.centre for each in COURSES], np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """`sections` with square roots of intensities, and true shares; all as uint8, to save room."""

    sections: Sections
    truth: np.ndarray

    @property
    def is_plausible(self) -> bool:
        """A real meniscus is darker than cartilage; from others, fluid would pass for one."""
        own = self.sections
        grey = np.square(own.intensities, dtype=np.float32)
        tissues = _tissues(grey, self.truth / 255, own.room.max(axis=0) / 255)
        return not tissues or bool(np.median(tissues[1]) < _BRIGHTEST * tissues[0])

    def varied(self, rng: np.random.Generator) -> tuple[Sections, np.ndarray]:
        """With other shading and contrast; at times harmed, cut short or without cartilage."""
        own, points = self.sections, COURSES[self.sections.side].points
        shading = np.exp(points @ rng.normal(0, 0.007, 3).astype(np.float32))
        grey = (own.intensities / np.float32(255)) ** np.float32(rng.lognormal(0.7, 0.15))
        grey = np.maximum(grey * shading - np.float32(rng.uniform(0, 1)) * grey.min(), 0)
        seen, room = own.seen, own.room / np.float32(255)
        truth = self.truth / np.float32(255)
        if rng.random() < _HARMED:
            grey, truth = _harmed(grey, truth, room.max(axis=0), rng)
        if rng.random() < 0.12:
            across = points @ askew(0.1, rng)[rng.choice(2, p=[0.8, 0.2])] * rng.choice([-1, 1])
            seen = seen & (across < rng.uniform(np.median(across), across.max()))
        if rng.random() < 0.08:
            room = np.maximum(2 * room - 1, 0)
        return replace(own, intensities=grey, seen=seen, room=room), truth


def _tissues(
    grey: np.ndarray, truth: np.ndarray, room: np.ndarray
) -> tuple[float, np.ndarray] | None:
    """The level of cartilage and the values of the meniscus, if there is enough of both."""
    cartilage, core = grey[np.abs(room - 0.5) < 0.1], grey[truth > 0.7]
    return (np.percentile(cartilage, 65), core) if min(len(cartilage), len(core)) >= 50 else None


def _harmed(
    grey: np.ndarray, truth: np.ndarray, room: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """With all or a stretch of the meniscus removed, trimmed or pushed out, and fluid in its place.

    Seeing one scan both whole and harmed keeps the network from reading the bones alone.
    """
    if not (tissues := _tissues(grey, truth, room)):
        return grey, truth
    cartilage, core = tissues
    level = max(cartilage, 1.3 * float(np.median(core))) * 2 ** rng.triangular(0, 0, 1.2)
    noise = ndimage.uniform_filter(rng.standard_normal(BLOCK, np.float32), rng.integers(1, 4))
    fluid = np.abs(level + noise / noise.std() * rng.random() ** 3 * core.std())
    along, outward, upward = np.ogrid[*map(slice, BLOCK)]
    kind = ("removed", "cut", "trimmed", "extruded")[rng.choice(4, p=[0.15, 0.3, 0.1, 0.45])]
    reach = {"removed": 99, "cut": rng.uniform(0.8, 6)}.get(kind, rng.uniform(5, 20))
    middle = rng.normal(17, 3) if kind == "extruded" else rng.uniform(5, 31)
    within = reach - np.abs(along - middle + rng.normal(0, 0.15) * (outward - 16))
    stretch = _ramp(within / (8 if kind == "extruded" else rng.uniform(1, 2)))
    free = np.clip(1 - 2 * room, 0, 1)
    if kind == "extruded":
        sources = np.broadcast_arrays(along, outward - rng.uniform(1, 6) * stretch, upward)
        moved = ndimage.map_coordinates(grey, sources, order=1, mode="nearest")
        left = ndimage.map_coordinates(truth, sources, order=1) * np.maximum(free, truth)
        stretch = np.minimum(4 * stretch, 1)
    else:
        if kind == "trimmed":
            centres = (truth * outward).sum((1, 2)) / (truth.sum((1, 2)) + 1e-3)
            stretch = stretch * _ramp(centres[:, None, None] + rng.uniform(-2, 3) - outward)
        left = truth * (1 - stretch)
    halo = ndimage.uniform_filter(truth, (1, 3, 3)) * rng.uniform(1, 3) * free
    gone = np.maximum(np.minimum(halo, 1), truth) * stretch
    grey = grey + gone * (fluid - grey)
    if kind == "extruded":
        grey += left * (moved - grey)
    return grey.astype(np.float32), left.astype(np.float32)


def write_samples(samples: Iterable[Sample], path: Path) -> None:
    write_pairs(((each.sections, each.truth) for each in samples), "truth", path)


def read_samples(path: Path) -> list[Sample]:
    return [Sample(*each) for each in read_pairs(Sections, "truth", path)]


def simulated_samples(
    case: MeniscalKnee, organs: Sequence[Organ], signals: int, rng: np.random.Generator
) -> Iterator[Sample]:
    """From scans of `case` with as many fillings of tissue. `organs` are ligaments and muscles."""
    vertices = joined(list(case.knee.bones.values())).vertices
    anatomy = with_soft_tissue(case.knee.anatomy(BOX, 1.3), vertices, [None, *organs])
    steps = _VOXEL * Rotation.from_rotvec(rng.normal(0, (0.06, 0.05, 0.15))).as_matrix()
    # The last axis is the longest, since rows are painted at once.
    steps = steps[:, ::-1]
    corner = BOX.mean(axis=0) - steps @ (np.array(_PAINTED) - 1) / 2
    grid = Volume(np.zeros(_PAINTED, np.float32), affine(steps, corner))
    outer = Volume(anatomy.fields[..., 1:3].min(axis=3), affine(anatomy.spacing, anatomy.origin))
    around = _Around(case, grid, resampled(outer, grid))
    for _ in range(signals):
        tissues, menisci = random_tissues(rng)._replace(meniscus=-10.0), _Menisci(around, rng)
        signal = Signal(anatomy, tissues, rng).on(grid, 1.0)
        flat = signal.reshape(2, -1)
        flat[:, around.cells] = _painted(flat[:, around.cells], menisci, tissues, rng)
        grid.array.ravel()[around.cells] = menisci.shares
        for _ in range(_SCANS_PER_SIGNAL):
            scan = clinical_scan(*_sliced(grid, signal, rng), tissues, rng)
            yield from _sampled(scan, grid.contains, np.eye(4), case.room, grid, rng)


def real_samples(
    image: Volume,
    bones: Mapping[str, Surface],
    menisci: Sequence[Surface],
    count: int,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    """From a scan with the `bones` found in it, and the `menisci` found in better views."""
    scan, frame = Scan(image), tibial_frame(bones["tibia"])
    grid = Volume(np.zeros((np.ptp(BOX, axis=0) / 0.4).astype(int)), frame @ affine(0.4, BOX[0]))
    truth, room = rasterise({1: joined(menisci)}, grid), room_between(layers_of(bones), frame)
    for _ in range(count):
        yield from _sampled(scan.at(_VOXEL), scan.shows, frame, room, truth, rng)


def _sampled(
    scan: Volume,
    shows: Callable[[np.ndarray], np.ndarray],
    frame: np.ndarray,
    rooms: Sequence[Volume],
    truth: Volume,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    """Both compartments, with the tibia's `frame` and the bones as far off as a fit leaves them."""
    error = _misplaced(0.035, 0.9, rng)
    for side, course in enumerate(COURSES):
        room = _bytes([course.block(x, _misplaced(0.012, 0.5, rng) @ error) for x in rooms])
        own = Sections.of(side, scan, shows, frame @ error, room)
        roots = _bytes(np.sqrt(own.intensities.clip(min=0) / own.intensities.max()))
        yield Sample(replace(own, intensities=roots), _bytes(course.block(truth, frame @ error)))


def _sliced(
    grid: Volume, signal: np.ndarray, rng: np.random.Generator
) -> tuple[Volume, np.ndarray, np.ndarray]:
    """A stack of axial, coronal or sagittal slices, with its fat and its water."""
    axis = rng.choice(3, p=[0.06, 0.22, 0.72])
    count = _PAINTED[axis]
    step = rng.uniform(3.5, 7.5) if rng.random() < 0.75 else rng.uniform(1, 3)
    middles = np.arange(-rng.uniform(0, step), count + step, step).clip(0, count - 1)
    gaps = np.abs(middles[:, None] - np.arange(count))
    profile = _ramp(step * rng.uniform(0.75, 1.1) / 2 - gaps).astype(np.float32)
    fat, water = (np.tensordot(profile / profile.sum(1)[:, None], x, (1, axis)) for x in signal)
    matrix = grid.affine[:, [axis, *(k for k in range(3) if k != axis), 3]]
    return (
        Volume(fat, matrix @ affine(np.diag([step, 1, 1]), [middles[1] - step, 0, 0])),
        fat,
        water,
    )


class _Around:
    """The `cells` of a grid that lie near a knee's menisci, and where each lies in its ring."""

    def __init__(self, case: MeniscalKnee, grid: Volume, outer: np.ndarray) -> None:
        self.case = case
        self.cells = np.flatnonzero((resampled(case.distances, grid) < _REACH) & (outer > -_VOXEL))
        points = grid.to_world(np.column_stack(np.unravel_index(self.cells, grid.shape)))
        self.points, self.side = points.astype(np.float32), (points[:, 0] < _MIDLINE).astype(int)
        spokes, self.sign = self.points - _CENTRES[self.side], np.float32(1 - 2 * self.side)
        self.height = spokes[:, 2] - 0.07 * spokes[:, 1]
        self.angle = np.arctan2(spokes[:, 1], self.sign * spokes[:, 0])
        self.outward = unit(spokes * np.array([1, 1, 0], np.float32))
        self.free = _ramp(outer.take(self.cells) / _VOXEL)

    def noise(self, width: float, rng: np.random.Generator) -> np.ndarray:
        """A random field of unit variance, with blobs about `width` mm wide."""
        return _noise(width).take(self.cells + rng.integers(len(_noise(width)) // 2))


class _Menisci:
    """The labelled menisci, a little moved and swollen, and at times extruded or cut away."""

    def __init__(self, at: _Around, rng: np.random.Generator) -> None:
        def somewhere(chance: float, widths: tuple[float, float]) -> np.ndarray:
            """1 over some stretch of each meniscus, by `chance`."""
            middle = rng.uniform(-1, 1.8, 2).astype(np.float32)
            width = np.where(rng.random(2) < chance, rng.uniform(*widths, 2), -1).astype(np.float32)
            return _ramp(2.5 * (width[at.side] - np.abs(at.angle - middle[at.side])))

        moves = rng.normal(0, 0.4) + 0.4 * at.noise(14, rng)
        moves += somewhere(0.35, (0.6, 1.8)) * rng.uniform(0, 4.5)
        self.at, self.sources = at, at.points - moves[:, None] * at.outward
        self.beyond = sample_at(at.case.rims, self.sources)
        self.distance = sample_at(at.case.distances, self.sources) - rng.normal(0.15, 0.2)
        resected = somewhere(0.1, (0.4, 1.2)) * _ramp((-self.beyond - rng.uniform(2, 7)) / _VOXEL)
        self.kept = (1 - resected) * (1 - somewhere(0.15, (0.1, 0.8))) * at.free
        self.kept *= 1 - somewhere(0.05, (6, 7))
        self.shares = _ramp(-self.distance / _VOXEL) * self.kept
        self.torn = somewhere(0.25, (0.4, 1.2))


def _painted(signal: np.ndarray, m: _Menisci, t: Tissues, rng: np.random.Generator) -> np.ndarray:
    """(2, M) fat and water, with menisci and what adjoins them painted over `signal`."""
    slow, other, third, quick, fine = (m.at.noise(x, rng) for x in (14, 14, 8, 3.5, 1.6))

    def paint(share: np.ndarray, fat: np.ndarray | float, water: np.ndarray | float) -> None:
        signal[0] += share * (fat - signal[0])
        signal[1] += share * (water - signal[1])

    # Outside the rim lie loose tissue or a recess, and then the capsule; either may be absent.
    depth = m.beyond + rng.uniform(0, 0.05) * m.at.height**2 + 0.25 * quick
    walled = (
        m.at.free * _ramp(np.abs(m.at.points[:, 0] - _MIDLINE) / 4 - 3) * _ramp(depth / 2 + 1.2)
    )
    loose, capsule = rng.uniform(0, 3) + 1.2 * slow, rng.uniform(-0.5, 1.5) + 0.9 * other
    fibres = t.ligament + (t.muscle - t.ligament) * _ramp(
        0.3 * (third + fine) + rng.normal(-0.2, 0.3)
    )
    paint(walled * _ramp((loose + capsule - depth) / _VOXEL) * _ramp(capsule * 2), 0, fibres)
    fatty = _ramp(0.5 * third + 0.25 * fine + rng.normal(0.1, 0.4))
    watery = t.muscle + (t.fluid - t.muscle) * _ramp(other + 0.7 * quick + rng.normal(-0.9, 0.6))
    paint(walled * _ramp((loose - depth) / _VOXEL), t.fat * fatty, watery * (1 - fatty))

    # Degeneration brightens the core, and the magic angle the horns.
    horns = _ramp(np.abs(m.at.angle) - 1.9)
    raised = rng.uniform(0, 0.75) ** 2 + rng.uniform(0, 0.12) * (slow + 0.6 * quick + 0.6 * fine)
    raised += rng.uniform(0, 0.8) ** 2 * _ramp(-m.distance - 1.3 + 0.4 * third + 0.2 * quick)
    raised += rng.uniform(0, 0.6) * horns * _ramp(0.5 * other + 0.3 * fine)
    raised += rng.uniform(0, 0.4) * _ramp(m.beyond / 2.5 + 0.6 + 0.3 * other)
    level = t.ligament * rng.lognormal(0, 0.3)
    level = level + max(t.cartilage - level, 0) * np.clip(raised, 0, 0.9)
    tilt = rng.uniform(0, np.pi)
    cleft = math.cos(tilt) * (m.at.height + 0.5) + math.sin(tilt) * (m.beyond + 4) + 0.7 * third
    tear = m.torn * _ramp((rng.uniform(0.2, 0.6) - np.abs(cleft)) / _VOXEL)
    level += tear * (t.cartilage + rng.random() * (t.fluid - t.cartilage) - level)

    # Labels stop short of the roots, which look no different.
    pulled = m.sources + np.outer(m.at.sign, [rng.uniform(2, 6), 0, 0]) + [0, *rng.normal(0, 1, 2)]
    roots = _ramp((rng.uniform(-0.8, 0.2) - sample_at(m.at.case.distances, pulled)) / _VOXEL)
    roots *= _ramp(3 * (np.abs(m.at.angle) - 1.75)) * m.kept
    film = _ramp((rng.normal(0, 0.3) + 0.25 * third - m.distance) / _VOXEL) * _ramp(-m.beyond - 1)
    paint(film * m.at.free, 0, t.fluid)
    paint(np.maximum(m.shares, roots), 0, level)
    return signal


@cache
def _noise(width: float) -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((3 * _PAINTED[0], *_PAINTED[1:]), np.float32)
    smooth = ndimage.gaussian_filter(white, width / _VOXEL / 3.5, mode="wrap", truncate=2.5)
    return (smooth / smooth.std()).ravel()


def _misplaced(strain: float, shift: float, rng: np.random.Generator) -> np.ndarray:
    linear = askew(strain, rng) * rng.lognormal(0, strain, 3)
    return affine(linear, rng.normal(0, shift, 3))


def _ramp(values: np.ndarray) -> np.ndarray:
    """A soft test for `values` > 0."""
    return np.clip(values + 0.5, 0, 1)


def _bytes(shares: ArrayLike) -> np.ndarray:
    return np.rint(255 * np.asarray(shares)).astype(np.uint8)
