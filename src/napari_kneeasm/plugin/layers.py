"""Volumes, surfaces and points as napari layers, and the way back."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points
from napari.layers import Surface as SurfaceLayer
from napari.utils.colormaps import Colormap, CyclicLabelColormap, ensure_colormap, label_colormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_kneeasm.anatomy.structures import KNEE, MENISCI, structures_of
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import VOLUME_EXTENSIONS, extension
from napari_kneeasm.io.folders import Found, identify
from napari_kneeasm.io.segments import structure_named
from napari_kneeasm.io.volumes import read_volume
from napari_kneeasm.measurement.scales import Scale
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame, placement
from napari_kneeasm.plugin.waiting import off_thread
from napari_kneeasm.report.looks import BONE_COLOUR, PLAIN, colours_of, looks, merged, scale_of
from napari_kneeasm.segmentation.stored import Stored

LayerData = tuple[Any, dict[str, Any], str]

# Keys of `layer.metadata`.
FRAME = "kneeasm_frame"
CASE = "kneeasm_case"
SURFACES = "kneeasm_surfaces"  # By name, whole and in LPS mm. The layer may show only a part.
LOOKS = "kneeasm_looks"  # Those as they are drawn in 3D, and as they are outlined.
SCALE = "kneeasm_scale"  # The `Scale` of its colours.
PLACE = "kneeasm_place"  # The `Place` on it that is pointed out.

POINT_SIZE_MM = 1.2


def image_layer(volume: Volume, name: str) -> LayerData:
    frame = Frame.upright(volume)
    low, high = off_thread(np.nanpercentile, volume.array[:, ::4, ::4], [0.1, 99.9])
    options = {"contrast_limits": (low, high)} if high > low else {}
    return frame.layer_array(volume), _volume_options(frame, name) | options, "image"


def labels_layer(labels: Volume, name: str, frame: Frame | None = None) -> LayerData:
    frame = replace(frame, header=labels.header) if frame else Frame.upright(labels)
    colours = list(label_colormap(49).map(np.arange(256, dtype=np.uint8)))
    for row in structures_of(labels).values():
        colours[row.value] = transform_color(row.colour)[0]
    # For a DirectLabelColormap, napari would spend seconds compiling in every session.
    options = {"colormap": CyclicLabelColormap(colors=np.array(colours)), "opacity": 0.2}
    array = off_thread(frame.layer_array(labels).copy)  # Painting must not reach the result.
    return array, _volume_options(frame, name) | options, "labels"


def map_layer(values: Volume, name: str, frame: Frame, scale: Scale) -> LayerData:
    """Measured values to lie over a scan, which shows wherever they are 0."""
    array, options = frame.layer_array(values), _volume_options(frame, name) | scaled(scale)
    options["metadata"][SCALE] = scale
    return np.where(array > 0, array, np.nan), options, "image"


def surface_layer(
    surface: Surface, name: str, frame: Frame, *, colour: str = BONE_COLOUR, trim: bool = False
) -> LayerData:
    """One mesh. Its values become the layer's features."""
    shown = frame.layer_surface(surface, trim=trim)
    options = {
        "name": name,
        "metadata": {FRAME: frame, SURFACES: {"": surface}},
        "features": dict(shown.values),
        "colormap": Colormap([colour, colour], name=colour),
        "shading": "smooth",
    }
    return (shown.vertices, shown.faces), frame.mesh_placement() | options, "surface"


def surface_parts(
    surfaces: Mapping[str, Surface],
    prefix: str = "",
    frame: Frame = NO_SCAN,
    *,
    trim: bool = False,
    by: str = PLAIN,
    scale: Scale | None = None,
) -> dict[str, LayerData]:
    """A layer of bones and one of cartilage and menisci, coloured `by` a value or by structure."""
    shown, parts, scale = looks(surfaces, by), {}, scale or scale_of(by, surfaces)
    soft = [name for name in shown if name in KNEE and KNEE[name].kind != "bone"]
    for part, names in ("bones", [x for x in shown if x not in soft]), ("cartilage", soft):
        if names:
            both = zip(*(shown[name] for name in names), strict=True)
            solid, outlined = (frame.layer_surface(merged(each), trim=trim) for each in both)
            levels = solid.values["level"]
            used = scale if np.isfinite(levels).any() else None
            own = {SURFACES: {name: surfaces[name] for name in names}, LOOKS: (solid, outlined)}
            options = frame.mesh_placement() | scaled(used or Scale("", (0, 1), "gray"))
            options["metadata"] = own | {FRAME: frame, SCALE: used, PLACE: None}
            title = "menisci" if set(names) <= set(MENISCI) else part
            options |= {"name": f"{prefix} {title}".strip(), "shading": "smooth"}
            colormap = ensure_colormap(options["colormap"]).map
            options["vertex_colors"] = colours_of(
                solid.values, colormap, options["contrast_limits"]
            )
            parts[part] = (solid.vertices, solid.faces, np.nan_to_num(levels)), options, "surface"
    return parts


def scaled(scale: Scale) -> dict[str, Any]:
    return {"colormap": scale.colours, "contrast_limits": scale.limits}


def recolour(event: Any) -> None:
    """Follow napari's own colormap and contrast controls, which ignore vertex colours."""
    layer = event.source
    colours = colours_of(layer.metadata[LOOKS][0].values, layer.colormap.map, layer.contrast_limits)
    if not np.array_equal(colours, layer.vertex_colors):
        layer.vertex_colors = colours


def points_layer(
    points: np.ndarray, name: str, frame: Frame, *, trim: bool = False, **style: Any
) -> LayerData:
    shown = frame.layer_points(points[frame.contains(points)] if trim else points)
    options = {
        "name": name,
        "metadata": {FRAME: frame},
        "size": POINT_SIZE_MM / frame.mesh_unit,
        "border_width": 0,
    }
    return shown, frame.mesh_placement() | options | style, "points"


def mesh_layer(mesh: Surface, name: str, frame: Frame) -> LayerData:
    """For a mesh from a file. A result's unseen part, outside its scan, is trimmed off."""
    colour = KNEE.colour(structure) if (structure := structure_of(name)) else BONE_COLOUR
    trim = "seen" in mesh.values and bool(frame.contains(mesh.vertices).any())
    return surface_layer(mesh, name, frame, colour=colour, trim=trim)


def _volume_options(frame: Frame, name: str) -> dict[str, Any]:
    return frame.volume_placement() | {"name": name, "metadata": {FRAME: frame}}


def is_volume(layer: Layer) -> bool:
    return isinstance(layer, Image | Labels) and layer.ndim == 3 and len(layer.data.shape) == 3


def is_surface(layer: Layer) -> bool:
    """Whether `layer` is a surface that this plugin put in the viewer."""
    return isinstance(layer, SurfaceLayer) and SURFACES in layer.metadata


def visible_surfaces(layers: Iterable[Layer]) -> list[SurfaceLayer]:
    return [each for each in layers if is_surface(each) and each.visible]


def lies_on_a_file(layer: Layer, layers: Iterable[Layer]) -> bool:
    """Whether `layer` has coordinates from a file: its own, or those of the scan under it."""
    drawn = is_volume(layer) and isinstance(layer, Labels)
    return FRAME in layer.metadata or (drawn and any(map(has_frame, _twins(layer, layers))))


def has_frame(layer: Layer) -> bool:
    """Whether `layer` is a volume that still has the grid it was opened with."""
    frame = layer.metadata.get(FRAME)
    return frame is not None and is_volume(layer) and frame.layer_shape == layer.data.shape


def origin_of(layer: Layer) -> Hashable:
    return layer.metadata[FRAME].origin if FRAME in layer.metadata else layer.unique_id


def missing_geometry(layer: Layer, layers: Iterable[Layer]) -> str:
    """Why a volume layer cannot be measured in millimetres; empty if it can."""
    twins = _twins(layer, layers)
    if any(has_frame(each) or _header_was_dropped(each) for each in twins):
        return ""
    matrix = placement(layer)[:3, :3]
    if not np.allclose(matrix, np.diag(layer.scale)):
        return f"{layer.name} is rotated in the viewer: open its file with the KneeASM reader."
    if np.allclose(layer.scale, 1) and str(layer.units[0]) == "pixel":
        return (
            f"{layer.name} has no voxel size: open its file with the KneeASM reader, "
            "or set the layer's scale in millimetres."
        )
    return ""


def frame_of(layer: Layer, layers: Iterable[Layer]) -> Frame:
    """The frame of a volume layer: its own, its image's, its file's, or that of its scale.

    A layer from napari's own reader, which drops the header, is given its true spacing here.
    """
    layers = list(layers)
    if reason := missing_geometry(layer, layers):
        raise InputError(reason)
    twins = _twins(layer, layers)
    if not any(map(has_frame, twins)):
        for each in filter(_header_was_dropped, twins):
            _restore_header(each, layers)
    twins.sort(key=lambda each: each is not layer and isinstance(each, Labels))
    frames = [each.metadata[FRAME] for each in twins if has_frame(each)]
    frame = frames[0] if frames else Frame.bare(layer.data.shape, layer.scale, origin_of(layer))
    return replace(frame, scale=np.array(layer.scale), translate=placement(layer)[:3, 3])


def volume_of(layer: Layer, layers: Iterable[Layer]) -> Volume:
    return off_thread(frame_of(layer, layers).volume, layer.data)


def labels_of(layer: Layer, layers: Iterable[Layer]) -> Volume:
    """With all that a folder of results says of the file that it was opened from."""
    labels, stored = volume_of(layer, layers), off_thread(Stored.at, layer.source.path)
    return off_thread(stored.with_estimated, labels) if stored else labels


def image_under(layer: Layer, layers: Iterable[Layer]) -> Image | None:
    """The scan on whose grid a Labels layer lies: that of its case, or else the next below it."""
    scans = [each for each in _twins(layer, layers) if isinstance(each, Image)]
    if _named(layer).role == "labels":  # labels-1 are not of image-2, though the grids be alike.
        scans = [x for x in scans if _named(x).role != "image" or case_name(x) == case_name(layer)]
    return min(scans, key=lambda each: case_name(each) != case_name(layer), default=None)


def case_name(layer: Layer) -> str:
    """The layer's name as a case's ID: without `image-` or `labels-`, and fit for a file name."""
    return layer.metadata.get(CASE) or _named(layer).name


def file_name(layer: Layer) -> str:
    return re.sub(r'[\\/:*?"<>|]', "_", layer.name)


def _named(layer: Layer) -> Found:
    return identify(Path(file_name(layer)), "unnamed")


def structure_of(name: str) -> str | None:
    """The structure that a layer's or a file's name starts with."""
    words = re.split("[-_ .]", name)
    starts = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    return next(filter(None, map(structure_named, starts)), None)


def scan_frame(layers: Iterable[Layer], around: np.ndarray | None = None) -> Frame:
    """The frame of the topmost volume, preferring one that holds some of the points `around`."""
    frames = [each.metadata[FRAME] for each in reversed(list(layers)) if has_frame(each)]
    holding = [each for each in frames if around is not None and each.contains(around).any()]
    return [*holding, *frames, NO_SCAN][0]


def surface_of(layer: SurfaceLayer, layers: Iterable[Layer]) -> Surface:
    if own := list(layer.metadata.get(SURFACES, {}).values()):
        return own[0] if len(own) == 1 else joined(own)
    return Surface(layer.vertices, layer.faces).transformed(scan_frame(layers).to_lps(layer))


def structures_in(layer: SurfaceLayer, layers: Iterable[Layer]) -> dict[str, Surface]:
    """By structure. A lone mesh's is that of its layer's name, or else empty."""
    if LOOKS in layer.metadata:
        return layer.metadata[SURFACES]
    return {structure_of(layer.name) or "": surface_of(layer, layers)}


def points_of(layer: Points, layers: Iterable[Layer], frame: Frame | None = None) -> np.ndarray:
    """A Points layer in LPS mm, as it lies over the scan of `frame` if that is given."""
    frame = frame or layer.metadata.get(FRAME) or scan_frame(layers)
    return apply(frame.to_lps(layer), layer.data)


def point_tags(features: Any, column: str) -> tuple[str, ...]:
    """A column of a Points layer's features as text; nothing if there is no such column."""
    values = features.get(column, ())
    return tuple(each if isinstance(each, str) else "" for each in values)


def _twins(layer: Layer, layers: Iterable[Layer]) -> list[Layer]:
    """`layer`, then the volumes whose voxels lie exactly on its own, downward from it."""
    twins = [
        each
        for each in _placed_like(layer, layers)
        if is_volume(each) and each.data.shape == layer.data.shape
    ][::-1]
    start = twins.index(layer) if layer in twins else 0
    return [layer, *twins[start:], *twins[:start]]


def _placed_like(layer: Layer, layers: Iterable[Layer]) -> list[Layer]:
    matrix = placement(layer)
    return [each for each in layers if each.ndim == 3 and np.allclose(placement(each), matrix)]


def _header_was_dropped(layer: Layer) -> bool:
    if FRAME in layer.metadata or layer.source.reader_plugin != "napari":
        return False
    return bool(extension(layer.source.path or "", VOLUME_EXTENSIONS))


def _restore_header(layer: Layer, layers: list[Layer]) -> None:
    volume = off_thread(read_volume, layer.source.path)
    if volume.shape != layer.data.shape:
        raise InputError(f"{layer.name} no longer has the shape of {layer.source.path}")
    frame = Frame.stored(volume)
    # Whatever the user drew over it moves with it.
    for each in _placed_like(layer, layers):
        if FRAME not in each.metadata:
            each.scale, each.units = frame.scale, ("mm",) * 3
    layer.metadata[FRAME] = frame
