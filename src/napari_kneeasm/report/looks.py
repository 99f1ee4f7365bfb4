"""How a knee's surfaces look in 3D and in outline. Nothing here changes a result.

A surface's look is in three of its values: `level`, which a scale turns into a colour; `colour`,
for where the level is NaN; and `doubt`, from 0 to 1, by which either fades to grey.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.transforms import Affine2D
from scipy.spatial import cKDTree

from napari_kneeasm.anatomy.structures import KNEE, MENISCI
from napari_kneeasm.geometry.contours import above_zero, blurred
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.measurement.scales import THICKNESS, UNMEASURED, Scale
from napari_kneeasm.model.atlas import MOST_SD
from napari_kneeasm.report.words import plain

type Surfaces = Mapping[str, Surface]

PLAIN = "structure"
BONE_COLOUR = "#f3e4c6"
# Beside a scale's colours, these structures' own could be read as values.
_NEUTRAL = dict.fromkeys(KNEE.cartilage_of, BONE_COLOUR) | dict.fromkeys(MENISCI, "#f2a9a0")
OF_CARTILAGE = "thickness", "thickness_sd", "covered"  # Values that a bone holds for its cartilage.
SCALES = {
    "thickness": THICKNESS,
    "thickness_sd": Scale("SD of thickness (mm)", (0, 1), "plasma"),
    "confidence": Scale("confidence", (0, 1), "RdYlBu"),
    "error_mm": Scale("distance to the reference (mm)", (0, 3), "plasma"),
    # Fixed, so that each click on a partial bone visibly cools the colours.
    "uncertainty": Scale("uncertainty (mm)", (0, 6), "plasma"),
}
_FADING_SD = 0.72 * MOST_SD, 1.28 * MOST_SD  # Halfway, a region is no longer called measured.
_BONE_OF = {cartilage: bone for bone, cartilage in KNEE.cartilage_of.items()}


def scale_of(value: str, surfaces: Surfaces) -> Scale | None:
    """That of a known value, or one that spans it. Nothing if no surface has the value."""
    found = [np.nan_to_num(x.values[value]) for x in surfaces.values() if value in x.values]
    if not found:
        return None
    low, high = np.percentile(np.concatenate(found, dtype=float), [0.5, 99.5])
    return SCALES.get(value) or Scale(plain(value), (min(low, 0), max(np.ceil(high), 1)))


def group_of(name: str) -> str:
    """What a structure is shown and hidden with: its bone, or its like, such as `meniscus`."""
    return _BONE_OF.get(name, name.rpartition("_")[2])


def looks(surfaces: Surfaces, by: str = PLAIN) -> dict[str, tuple[Surface, Surface]]:
    """Each structure as it is drawn in 3D, and as it is outlined, coloured `by` a value.

    Outlines are exact. Under a value of cartilage they keep their structures' colours; under any
    other, a structure without it is left out, since it would cover the rest.
    """
    shown = {}
    for name, surface in surfaces.items():
        solid, bone = surface, surfaces.get(_BONE_OF.get(name, ""))
        if by in OF_CARTILAGE or by == PLAIN:
            colour, doubt = KNEE.colour(name), _doubt(surface, "confidence", 0.7, 0.3)
            outlined = _look(surface, colour, doubt=doubt)
            if bone and "thickness" in bone.values and len((cap := cartilage_cap(bone)).faces):
                doubt = _doubt(solid := cap, "thickness_sd", *_FADING_SD)
                nearest = cKDTree(cap.vertices).query(surface.vertices)[1]
                outlined = _look(surface, colour, doubt=doubt[nearest])
            if name in _NEUTRAL and by != PLAIN:
                solid = _look(solid, _NEUTRAL[name], doubt=doubt)
            else:
                solid = _look(solid, colour, solid.values.get(by), doubt * (by != "thickness_sd"))
            shown[name] = solid, outlined
        elif by in surface.values:
            shown[name] = (_look(surface, UNMEASURED, surface.values[by]),) * 2
    return shown


def cartilage_cap(bone: Surface) -> Surface:
    """The outer face of a bone's cartilage, with the bone's values and a smooth margin."""
    thickness = bone.values["thickness"]
    cover = blurred(bone, thickness > 0, 7) - 0.45
    heights = blurred(bone, thickness, 2) * np.clip(4 * cover, 0, 1) + 0.15
    values = {x: blurred(bone, bone.values[x], 1) for x in OF_CARTILAGE if x in bone.values}
    cap = above_zero(bone.with_values(**values, rise=heights[:, None] * bone.normals), cover)
    return cap.with_vertices(cap.vertices + cap.values["rise"])


def hiding(surfaces: Surfaces, centre: np.ndarray, view: np.ndarray) -> set[str]:
    """The groups that lie well in front of a place, for an eye to which `view` is right and up."""
    solids = {name: each for name, each in surfaces.items() if name not in _BONE_OF}
    depths = {name: (each.vertices - centre) @ np.cross(*view) for name, each in solids.items()}
    return {group_of(name) for name, each in depths.items() if np.percentile(each, 10) > 0}


def merged(shown: Iterable[Surface]) -> Surface:
    """Several looks as one."""
    shown = list(shown)
    values = {key: np.concatenate([each.values[key] for each in shown]) for key in shown[0].values}
    return joined(shown).with_values(**values)


def colours_of(
    look: Mapping[str, np.ndarray], colormap: Callable, limits: tuple[float, float]
) -> np.ndarray:
    """(V, 4) colours from a look's values. `colormap` takes shares from 0 to 1."""
    shares = (look["level"] - limits[0]) / (limits[1] - limits[0])
    scaled = np.reshape(colormap(np.nan_to_num(shares).clip(0, 1)), (-1, 4))
    colours = np.where(np.isnan(shares)[:, None], look["colour"], scaled)
    return colours + 0.85 * look["doubt"][:, None] * (to_rgba(UNMEASURED) - colours)


def portrait(surface: Surface, colours: np.ndarray, view: np.ndarray, size: int) -> np.ndarray:
    """A square RGBA picture of `surface`; `view` holds the directions that are right and up."""
    turn = np.vstack([view, np.cross(*view)])
    places, normals = surface.vertices @ turn.T, surface.normals @ turn.T
    light = 0.45 + 0.6 * (normals @ unit(np.array([0.3, 0.4, 1]))).clip(0)
    shaded = np.column_stack([(colours[:, :3] * light[:, None]).clip(0, 1), colours[:, 3]])
    faces = surface.faces[surface.area_vectors @ turn[2] > 0]
    faces = faces[np.argsort(places[faces, 2].sum(axis=1))]
    low, high = places[:, :2].min(axis=0), places[:, :2].max(axis=0)
    pixels = size * (0.5 + (places[:, :2] - (low + high) / 2) / (high - low).max())
    renderer = RendererAgg(size, size, 72)
    renderer.draw_gouraud_triangles(renderer.new_gc(), pixels[faces], shaded[faces], Affine2D())
    return np.array(renderer.buffer_rgba())


def _doubt(surface: Surface, value: str, none: float, full: float) -> np.ndarray:
    values = surface.values.get(value, np.full(len(surface.vertices), none))
    return np.clip((values - none) / (full - none), 0, 1)


def _look(
    surface: Surface, colour: str, level: np.ndarray | None = None, doubt: np.ndarray | float = 0
) -> Surface:
    zeros = np.zeros(len(surface.vertices))
    values = {"level": zeros + (np.nan if level is None else level), "doubt": zeros + doubt}
    return replace(surface, values=values | {"colour": zeros[:, None] + to_rgba(colour)})
