"""A meniscus's volume and its place on the tibia, from its voxels alone."""

from dataclasses import replace

import numpy as np

from napari_kneeasm.anatomy.structures import structures_of
from napari_kneeasm.geometry.masks import half_width, label_boxes
from napari_kneeasm.geometry.sampling import sample_along
from napari_kneeasm.geometry.transforms import affine, apply, unit
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.measurement.posed import BACK, MEDIAL, UP, Unmeasurable, contour
from napari_kneeasm.measurement.reading import AXIAL, CORONAL, Knee, Reading
from napari_kneeasm.model.cartilage import THINNEST
from napari_kneeasm.segmentation.result import uncertainty_in

_BODY = {"medial": (4.0, MEDIAL), "lateral": (8.0, -MEDIAL)}  # The mid-coronal plane; outward.
_SECTIONS = np.linspace(-4, 4, 5)  # mm before and behind that plane.
_HEIGHTS = np.arange(-4, 16, 0.5)  # mm above the plateau.
_OUTWARD = np.arange(-20, 20, 0.25)  # mm from its edge.
_MOST_EDGE_ERROR = 1.5  # mm; half of the 3 that count as extruded.


def meniscus_volume(knee: Knee, side: str) -> Reading:
    mask, tibia = knee.once(_mask, side), knee.bone("tibia")
    places = mask.to_world(np.argwhere(mask.array))
    _check_uncut(knee, places, side)
    volume = len(places) * mask.voxel_volume
    area = volume / half_width(mask.array, mask.spacing)
    outline = _footprint(knee, mask, apply(np.linalg.inv(tibia.pose), places))
    return Reading.on(tibia, AXIAL, outline, volume, 0.06 * area)


def meniscus_extrusion(knee: Knee, side: str) -> Reading:
    mask, tibia = knee.once(_mask, side), knee.bone("tibia")
    (middle, outward), lines = _BODY[side], []
    for level in middle + _SECTIONS:
        rim = tibia.section(BACK, level).within(z=(-16, 0))
        edge = rim.tip(unit(2 * outward + UP), f"the edge of the {side} tibial plateau")
        starts = edge + _HEIGHTS[:, None] * UP
        inside = _along(knee, mask, starts, outward, _OUTWARD)
        if (hit := inside.max(axis=1) > 0.5).any():
            last = len(_OUTWARD) - 2 - (inside[hit, -2::-1] > 0.5).argmax(axis=1)
            near, far = (inside[hit][np.arange(len(last)), last + k] for k in (0, 1))
            reaches = _OUTWARD[last] + 0.25 * (near - 0.5) / np.maximum(near - far, near - 0.5)
            weights = np.exp((reaches - reaches.max()) / 0.5)  # The outer wall, and not one voxel.
            foot = np.average(starts[hit], axis=0, weights=weights)
            margin = foot + np.average(reaches, weights=weights) * outward
            lines.append([[edge, foot], [foot, margin]])
    if len(lines) < len(_SECTIONS) / 2:
        raise Unmeasurable("absent", f"the {side} meniscus has no body in the mid-coronal plane")
    mean = np.mean(lines, axis=0)
    _check_uncut(knee, apply(tibia.pose, mean[1, 1:]), side)
    reading = knee.read_off(tibia, CORONAL, mean, lambda _, gap: gap @ outward, 0.2)
    bar = uncertainty_in(knee.labels).get(f"{side}_tibia_edge", 0)
    if bar > _MOST_EDGE_ERROR:
        notes = "the scan shows the plateau's edge poorly; a coronal series shows it best"
        reading = replace(reading, status="review", notes=notes)
    return replace(reading, uncertainty=max(reading.uncertainty, bar))


def meniscus_coverage(knee: Knee, side: str) -> Reading:
    mask, tibia = knee.once(_mask, side), knee.bone("tibia")
    own = tibia.atlas.regions[f"{side}_tibia"] & (tibia.atlas.thickness > THINNEST)
    tibia.points[own].shown(f"the {side} tibial plateau")
    plateau = tibia.surface.with_faces(own[tibia.surface.faces].all(axis=1))
    corners = plateau.vertices[plateau.faces]
    starts = (corners + corners.mean(axis=1, keepdims=True)) / 2
    covered = _along(knee, mask, starts.reshape(-1, 3), UP, _HEIGHTS).max(axis=1) > 0.5
    areas = np.linalg.norm(plateau.area_vectors, axis=1).repeat(3)
    depths = np.full(len(own), -1.0)
    depths[own] = _along(knee, mask, tibia.points.places[own], UP, _HEIGHTS).max(axis=1) - 0.5
    lines = [contour(tibia.points.places, tibia.surface.faces, x) for x in (depths, own - 0.5)]
    margin = np.linalg.norm(np.diff(lines[0], axis=1), axis=2).sum()
    share, sd = np.average(covered, weights=areas), 0.2 * margin / plateau.area
    return Reading.on(tibia, AXIAL, np.vstack(lines), 100 * share, 100 * sd)


def _boxes(knee: Knee) -> dict[int, tuple[slice, ...]]:
    return label_boxes(knee.labels.array, 2)


def _mask(knee: Knee, side: str) -> Volume:
    name, labels = f"{side}_meniscus", knee.labels
    value = structures_of(labels).labels.get(name, 0)
    if not (box := knee.once(_boxes).get(value)):
        raise Unmeasurable("unlabelled", f"the labels have no {side} meniscus")
    if name in knee.estimated:
        raise Unmeasurable("estimated", f"the scan does not show the {side} meniscus well enough")
    corner = [each.start - 1 for each in box]  # Padded, so that nothing goes on beyond a wall.
    return Volume(np.pad(labels.array[box] == value, 1), labels.affine @ affine(shift=corner))


def _check_uncut(knee: Knee, places: np.ndarray, side: str) -> None:
    """No point of the world's `places` may lie in the outermost voxels of the scan."""
    cells = knee.labels.to_index(places)
    if (cells < 0.1).any() or (cells > np.array(knee.labels.shape) - 1.1).any():
        raise Unmeasurable("out of view", f"the scan cuts the {side} meniscus")


def _along(
    knee: Knee, mask: Volume, starts: np.ndarray, way: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """How far within the mask each of `offsets` along rays in the tibia's axes lies, 0 to 1."""
    own = Volume(mask.array, np.linalg.inv(knee.bone("tibia").pose) @ mask.affine)
    return sample_along(own, starts, np.tile(way, (len(starts), 1)), offsets)


def _footprint(knee: Knee, mask: Volume, places: np.ndarray) -> np.ndarray:
    """The outline from above of a mask whose voxels lie at `places` in the tibia's axes."""
    from skimage.measure import find_contours

    (low, high), level = np.percentile(places, [0, 100], axis=0), places[:, 2].mean()
    origin = np.array([*low[:2] - 4, level])
    cells = np.indices((*(high - low + 9)[:2].astype(int), 1)).transpose(1, 2, 3, 0)
    heights = np.arange(low[2], high[2] + 0.5, 0.5) - level
    inside = _along(knee, mask, origin + cells.reshape(-1, 3), UP, heights).max(axis=1)
    paths = find_contours(inside.reshape(cells.shape[:2]), 0.5)
    lines = np.vstack([np.empty((0, 2, 2)), *(np.stack([x[:-1], x[1:]], axis=1) for x in paths)])
    return origin + np.pad(lines, ((0, 0), (0, 0), (0, 1)))
