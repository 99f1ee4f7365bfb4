"""A sample as a search might meet it: off the true surface, shaded, cut off, or with a void."""

from dataclasses import dataclass, replace

import numpy as np

from napari_kneeasm.appearance.cartilage_network import DEPTHS, WIDEST, Lines
from napari_kneeasm.appearance.sheet import Sheet
from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.training.cartilage.knees import left_by_lesions
from napari_kneeasm.training.cartilage.samples import KEPT_DEPTHS, Sample
from napari_kneeasm.training.simulated_samples import waves

_FIRST = int(np.searchsorted(KEPT_DEPTHS, -0.3))
_LAYER = KEPT_DEPTHS[_FIRST : _FIRST + 26]  # Where cartilage can be.


@dataclass(frozen=True, eq=False)
class Question:
    """`lines`, and at each the true bone's offset and the cartilage's thickness."""

    lines: Lines
    offsets: np.ndarray
    thickness: np.ndarray


def augmented(
    sample: Sample, sheet: Sheet, rng: np.random.Generator, stretch: float, real: bool = False
) -> Question:
    """`stretch` is the log-sd by which cartilage is thickened, so that no knee can be memorised.

    `real` knees are few and healthy, so theirs also goes halfway to the usual, and gets lesions.
    """
    lines, normals = sample.lines, sheet.frames[:, 0]
    if rng.random() < 0.04:  # A model need not have every bone.
        lines = _without(lines, sheet.bones[:, rng.integers(3)] > 0)
    points = sheet.points + sheet.bones @ rng.normal(0, 100, (3, 3))  # Each bone its own waves.
    factors = np.exp(
        stretch
        * 0.6
        * (rng.normal() + 0.8 * waves(points, 150, rng) + 1.3 * waves(points, 34, rng))
    )
    left = np.ones(len(points))
    if real:
        left = 0.3 + 0.7 * left_by_lesions(
            points, sample.thickness, max(rng.uniform(-4, 14), 0), rng
        )
        usual, own = (
            (each * sheet.plate) @ sheet.bones for each in (sheet.usual, sample.thickness)
        )
        factors *= sheet.bones @ np.sqrt(usual / own)
    growth = sample.thickness * (factors - 1)
    # A fit lies anywhere from well inside the bone to mid-cartilage. If it were usually right, the
    # network would lean on it, and so on the contrast that has drawn it.
    share = (
        rng.normal(0, 0.2) + sheet.bones @ rng.normal(0, 0.17, 3) + 0.12 * waves(points, 70, rng)
    )
    drawn = factors * (
        _dark_depth(sample, sheet) * rng.uniform(0, 1.2) + sample.thickness * share.clip(-0.6, 0.5)
    )
    void = _void(sheet, rng) if rng.random() < 0.1 else None
    misses = _misses(lines, points, normals, rng)
    if void is not None:  # With nothing to hold it, a fit strays.
        misses += (void.mean(axis=1) < 0) * (rng.normal(0, 0.6) + 0.6 * waves(points, 80, rng))
    misses = np.clip(
        misses + drawn + sheet.bones @ rng.normal(0, rng.uniform(0, 0.8), 3), -2.9, 2.9
    )
    facing, other = lines.opposite != np.arange(len(points)), lines.opposite
    # The opposing cartilage is stretched too, so that both sides of the joint tell one story.
    theirs = np.clip(lines.gaps - sample.thickness, 0, sample.thickness[other]) * facing
    knots = np.column_stack(
        [sample.thickness, np.maximum(lines.gaps - theirs, sample.thickness), theirs]
    )
    values = np.empty((len(points), len(DEPTHS)), np.float32)
    worn = (sample.thickness + growth) * (1 - left)
    _resample(
        lines.intensities, misses, knots, factors, factors[other], worn, rng.uniform(1, 6), values
    )
    gaps = lines.gaps + growth - misses + facing * (theirs * (factors[other] - 1) - misses[other])
    across = lines.slicing[:, 0] / np.square(lines.slicing).sum(axis=1)
    lines = replace(
        lines,
        intensities=_spoilt(values, sheet, void, rng),
        seen=lines.seen & _in_view(sheet, rng),
        phase=lines.phase + misses * across,
        gaps=np.where(lines.gaps < WIDEST, np.minimum(gaps, WIDEST), WIDEST),
    )
    return Question(lines, -misses, sample.thickness + growth - worn)


def _without(lines: Lines, absent: np.ndarray) -> Lines:
    alone = absent | absent[lines.opposite]
    opposite = np.where(alone, np.arange(len(alone)), lines.opposite)
    return replace(
        lines,
        seen=lines.seen & ~absent,
        opposite=opposite,
        gaps=np.where(alone, WIDEST, lines.gaps),
    )


def _misses(
    lines: Lines, points: np.ndarray, normals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far outside the bone a fit lies: farther where thick slices blur it."""
    smooth = waves(points, 300, rng) + waves(points, 50, rng) + normals @ rng.normal(0, 0.7, 3)
    field = smooth + 0.5 * waves(points, 16, rng) + rng.normal(0, 0.15, len(points))
    blur = 1 + 0.12 * np.minimum(np.abs(lines.slicing[:, 0]), 5)
    return rng.uniform(0.03, 0.6) * blur * field


def _dark_depth(sample: Sample, sheet: Sheet) -> np.ndarray:
    """The mm of cartilage too dark to be told from bone, by which a fit is drawn outward.

    A network that never met this would trust the fit, and read such cartilage as thin.
    """
    within = sample.thickness[:, None] > _LAYER
    layer = np.square(sample.lines.intensities[:, _FIRST : _FIRST + len(_LAYER)], dtype=np.float32)
    low = np.where(within, layer, np.inf).min(axis=1, keepdims=True)
    heights = (layer - low) * within
    dark = 1 - heights.sum(axis=1) / (heights.max(axis=1) * within.sum(axis=1) + 1)
    return sample.thickness * (sheet.averaged(dark, sample.thickness + 1e-3) - 0.25).clip(0) * 1.6


def _void(sheet: Sheet, rng: np.random.Generator) -> np.ndarray:
    """(V, depths) how far each place is outside a void that metal leaves, in its rim's widths."""
    middle = sheet.points[rng.integers(len(sheet.points))] + rng.normal(0, 5, 3)
    away = sheet.points - middle
    along = np.einsum("vi,vi->v", away, sheet.frames[:, 0])[:, None]
    distances = np.sqrt(np.square(away).sum(axis=1)[:, None] + DEPTHS * (2 * along + DEPTHS))
    return ((distances - rng.uniform(7, 24)) / rng.uniform(0.3, 4)).astype(np.float32)


def _spoilt(
    values: np.ndarray, sheet: Sheet, void: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """With a coil's shading, another grey curve, and perhaps a noise floor or a `void`."""
    points, normals = sheet.points, sheet.frames[:, 0]
    values = values ** np.float32(rng.lognormal(0, 0.1))
    if rng.random() < 0.2:  # It hides the foot of dark cartilage, as in a late echo.
        level = np.percentile(values[sheet.plate][::5, (DEPTHS > 0) & (DEPTHS < 3)], 80)
        grain = 1 + rng.uniform(0.03, 0.2) * rng.standard_normal(values.shape, np.float32)
        values = np.hypot(values, np.float32(level * rng.uniform(0.1, 0.45)) * grain)
    if void is not None:
        rim = max(rng.normal(0, 0.7), 0) * np.exp(-np.minimum((void - 1) ** 2, 20))
        noise = np.abs(rng.uniform(0, 2) + rng.standard_normal(values.shape, np.float32))
        floor = np.percentile(values[::9], 10) * rng.uniform(0, 0.6) * noise
        values = np.maximum(values * (void.clip(0, 1) + rim), floor * (void < 1), dtype=np.float32)
    slope = rng.normal(0, 0.01, 3) * (rng.random() < 0.6)
    shading = points @ slope + rng.uniform(0, 0.2) * waves(points, 130, rng)
    values *= np.exp(shading[:, None] + np.outer(normals @ slope, DEPTHS), dtype=np.float32)
    return values / values.mean() / 3


def _in_view(sheet: Sheet, rng: np.random.Generator) -> np.ndarray:
    """Most often all; else less an end that the scan cuts off, or some blank slices."""
    heights = sheet.points @ unit(
        np.eye(3)[rng.integers(3)] * rng.choice([-1, 1]) + rng.normal(0, 0.15, 3)
    )
    if (chance := rng.random()) < 0.12:
        return heights < np.percentile(heights, rng.uniform(55, 100))
    return np.abs(heights - rng.choice(heights)) > (rng.uniform(1, 5) if chance < 0.18 else -1)


@kernel
def _resample(
    roots: np.ndarray,
    misses: np.ndarray,
    knots: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    worn: np.ndarray,
    filling: float,
    out: np.ndarray,
) -> None:
    """Each line from `misses` outside the bone, with both cartilages stretched by their factors.

    Its own is then squeezed by `worn` mm, and the next `filling` mm stretch to take up that room.
    """
    step = KEPT_DEPTHS[1] - KEPT_DEPTHS[0]
    for v in range(len(roots)):
        thickness, free, theirs = knots[v, 0], knots[v, 1], knots[v, 2]
        rest = thickness * own[v] - worn[v]
        for d in range(len(DEPTHS)):
            depth = DEPTHS[d] + misses[v]
            within, beyond = depth / (rest + 1e-6), 1 - (depth - rest) / (worn[v] + filling)
            depth += worn[v] * max(min(within, beyond), 0.0)
            depth -= min(max(depth, 0.0), thickness * own[v]) * (1 - 1 / own[v])
            depth -= min(max(depth - free, 0.0), theirs * other[v]) * (1 - 1 / other[v])
            place = min(max((depth - KEPT_DEPTHS[0]) / step, 0.0), len(KEPT_DEPTHS) - 1.001)
            low, high = float(roots[v, int(place)]) ** 2, float(roots[v, int(place) + 1]) ** 2
            out[v, d] = (low + (place - int(place)) * (high - low)) / 255**2
