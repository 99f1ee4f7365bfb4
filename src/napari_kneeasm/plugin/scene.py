"""What the plugin shows in one viewer: results that update in place, in 2D and in 3D."""

import weakref
import zlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Vectors
from napari.layers import Surface as SurfaceLayer
from psygnal import Signal

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame
from napari_kneeasm.plugin.handover import Handover
from napari_kneeasm.plugin.layers import (
    BONE_COLOUR,
    FRAME,
    SURFACE,
    LayerData,
    has_frame,
    scan_frame,
    surface_layer,
)
from napari_kneeasm.plugin.notices import notify_of_warnings
from napari_kneeasm.plugin.outlines import outline
from napari_kneeasm.plugin.viewpoint import Viewpoint
from napari_kneeasm.structures import COLOURS

OUTLINE_WIDTH_MM = 0.35
PREVIEW = "kneeasm_preview"  # Names that result, and marks its layers' metadata.


class Scene:
    """One per viewer, shared by all the widgets: use `Scene.of(viewer)`."""

    changed = Signal()  # Layers came, went, or changed in a way that a button may depend on.
    _scenes: ClassVar = weakref.WeakKeyDictionary[ViewerModel, "Scene"]()

    @classmethod
    def of(cls, viewer: ViewerModel) -> "Scene":
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        if viewer not in cls._scenes:
            cls._scenes[viewer] = cls(viewer)
        return cls._scenes[viewer]

    def __init__(self, viewer: ViewerModel) -> None:
        notify_of_warnings()
        self.handover = Handover()
        self.previewing: object = None
        self._viewer = weakref.ref(viewer)
        self._results: dict[Hashable, dict[str, Layer]] = {}
        self._as_shown: dict[Layer, int] = {}
        self._opacity_in_3d: dict[Layer, float] = {}
        self._hidden_in_3d: list[Layer] = []
        self._hidden_by_preview: list[Layer] = []
        self._before_preview: tuple[int, list[Layer]] = (2, [])
        self._outlines: Vectors | None = None
        self._held = False
        self._viewpoint = Viewpoint()
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.dims.events.ndisplay.connect(self._on_ndisplay, position="last")
        for event in (viewer.dims.events.point, viewer.dims.events.order):
            event.connect(self._draw_outlines)
        for layer in viewer.layers:
            self._watch(layer)

    @property
    def viewer(self) -> ViewerModel:
        return self._viewer()

    def layers(self, result: Hashable) -> dict[str, Layer]:
        """The layers of a result that are still open, by part."""
        parts = self._results.get(result, {})
        return {part: layer for part, layer in parts.items() if layer in self.viewer.layers}

    def own_layers(self) -> list[Layer]:
        """The layers that can be a stage's input: all but those of a preview."""
        return [each for each in self.viewer.layers if PREVIEW not in each.metadata]

    def show(self, result: Hashable, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        """Show a result's parts, in the layers that showed that result before.

        A layer that the user has painted or edited since is kept, as "<name> (edited)".
        """
        self.end_preview()
        return self._show(result, parts)

    def preview(self, owner: object, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        """Show something that lies in no open scan, such as a model, with all else hidden."""
        if self.previewing is not owner:
            self.end_preview()
            self._before_preview = (self.viewer.dims.ndisplay, self._hidden_in_3d)
            self._hidden_by_preview = [
                each for each in self.viewer.layers if each.visible and each is not self._outlines
            ]
            self._hidden_in_3d = []
            for layer in self._hidden_by_preview:
                layer.visible = False
            self.viewer.dims.ndisplay = 3
            self.previewing = owner
            self.changed.emit()
        for _, options, _ in parts.values():
            options["metadata"][PREVIEW] = True
        return self._show(PREVIEW, parts)

    def end_preview(self) -> None:
        """Remove the preview and bring back what it hid."""
        if self.previewing is None:
            return
        self.previewing = None
        self._show(PREVIEW, {})
        self.viewer.dims.ndisplay, self._hidden_in_3d = self._before_preview
        for layer in self._hidden_by_preview:
            layer.visible = True
        self._hidden_by_preview = []
        if (frame := scan_frame(self.viewer.layers)) is not NO_SCAN:
            self.look(frame)
        self._suit_display()
        self.viewer.fit_to_view()
        self.changed.emit()

    def _show(self, result: Hashable, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        with self._outlines_held():
            self._results[result] = self._replace(self.layers(result), parts)
        self._suit_display()
        return self._results[result]

    def _replace(
        self, before: dict[str, Layer], parts: Mapping[str, LayerData]
    ) -> dict[str, Layer]:
        shown = {}
        for part, layer in list(before.items()):
            if self._as_shown.get(layer) != _checksum(layer):
                layer.metadata.pop(PREVIEW, None)
                before.pop(part).name += " (edited)"
                layer.visible = False
            elif part not in parts:
                self.viewer.layers.remove(layer)
        for part, (data, options, kind) in parts.items():
            if part in before:
                shown[part] = _update(before[part], data, options)
            else:
                shown[part] = self.viewer.add_layer(Layer.create(data, options, kind))
            if (checksum := _checksum(shown[part])) is not None:
                self._as_shown[shown[part]] = checksum
        return shown

    def look(self, frame: Frame, plane: str | None = None, turns: int = 0) -> None:
        """Show a scan in `plane`, or as acquired, turned clockwise by quarters."""
        self._viewpoint.look(self.viewer, frame, plane, turns)

    def fill_canvas(self, layers: Mapping[str, Layer]) -> None:
        self.viewer.fit_to_view(layers=list(layers.values()), margin=0.15)

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        self._watch(layer)
        if isinstance(layer, Image) and has_frame(layer):
            self.look(layer.metadata[FRAME])
        if _is_surface(layer):
            self._suit_display()
        self.changed.emit()

    def _on_removed(self, event: Any) -> None:
        self._as_shown.pop(event.value, None)
        self._opacity_in_3d.pop(event.value, None)
        self._results = {result: self.layers(result) for result in self._results}
        if _is_surface(event.value):
            self._draw_outlines()
        self.changed.emit()

    def _watch(self, layer: Layer) -> None:
        events = layer.events
        for event in (events.name, events.scale, events.units):
            event.connect(self._announce)
        if isinstance(layer, Points):
            events.data.connect(self._announce)
        if _is_surface(layer):
            events.visible.connect(self._announce)
            for event in (events.data, events.visible, events.colormap, events.contrast_limits):
                event.connect(self._draw_outlines)

    def _on_ndisplay(self) -> None:
        self._viewpoint.suit_display(self.viewer)
        self._suit_display()

    def _announce(self) -> None:
        self.changed.emit()

    def _suit_display(self) -> None:
        """In 2D, outlines stand in for surfaces; in 3D, surfaces stand in for their labels."""
        if self.viewer.dims.ndisplay == 2:
            for layer in filter(_is_surface, self.viewer.layers):
                # napari would draw stray triangles. The eye still switches the outline.
                self._opacity_in_3d.setdefault(layer, layer.opacity)
                layer.opacity = 0
            while self._hidden_in_3d:
                self._hidden_in_3d.pop().visible = True
        else:
            while self._opacity_in_3d:
                layer, opacity = self._opacity_in_3d.popitem()
                layer.opacity = opacity
            grids = [each.metadata[FRAME].affine for each in self._surfaces()]
            for layer in self.viewer.layers:
                covers = isinstance(layer, Labels) and layer.visible and has_frame(layer)
                if covers and any(np.allclose(layer.metadata[FRAME].affine, g) for g in grids):
                    layer.visible = False
                    self._hidden_in_3d.append(layer)
        self._draw_outlines()

    def _surfaces(self) -> list[SurfaceLayer]:
        return [each for each in self.viewer.layers if _is_surface(each) and each.visible]

    def _draw_outlines(self) -> None:
        if not self._held:
            with self._outlines_held():  # New outlines can move the slider, which asks for more.
                self._set_outlines(self._surfaces() if self.viewer.dims.ndisplay == 2 else [])

    @contextmanager
    def _outlines_held(self) -> Iterator[None]:
        held, self._held = self._held, True
        try:
            yield
        finally:
            self._held = held

    def _set_outlines(self, surfaces: list[SurfaceLayer]) -> None:
        layers, dims = self.viewer.layers, self.viewer.dims
        axis = dims.order[-3] - (dims.ndim - 3) if surfaces else -1
        if axis < 0:
            if self._outlines is not None and len(self._outlines.data):
                self._outlines.data = np.empty((0, 2, 3))
            return
        frame = max((each.metadata[FRAME] for each in surfaces), key=lambda f: f.mesh_unit)
        if self._outlines is None or self._outlines not in layers:
            self._outlines = Vectors(
                name="outlines", vector_style="line", opacity=1, **frame.mesh_placement()
            )
            self._outlines._max_vectors_thumbnail = 1  # Its thumbnail would slow every slice.
            selected = set(layers.selection)
            layers.append(self._outlines)
            layers.selection = selected
        cuts = [outline(each, axis, dims.point[dims.order[-3]]) for each in surfaces]
        segments, colours = map(np.concatenate, zip(*cuts, strict=True))
        segments[:, 1] -= segments[:, 0]
        if self._outlines.edge_width != (width := OUTLINE_WIDTH_MM / frame.mesh_unit):
            self._outlines.scale, self._outlines.edge_width = (frame.mesh_unit,) * 3, width
        self._outlines.data = segments / frame.mesh_unit
        if len(colours):
            self._outlines.edge_color = colours


def surface_parts(
    surfaces: Mapping[str, Surface], name: str, frame: Frame = NO_SCAN, *, trim: bool = False
) -> dict[str, LayerData]:
    """A layer for each structure, in that structure's colour."""
    return {
        structure: surface_layer(
            surface,
            f"{structure} {name}",
            frame,
            colour=COLOURS.get(structure, BONE_COLOUR),
            trim=trim,
        )
        for structure, surface in surfaces.items()
    }


def _is_surface(layer: Layer) -> bool:
    return isinstance(layer, SurfaceLayer) and SURFACE in layer.metadata


def _checksum(layer: Layer) -> int | None:
    """Of the data that a user can edit."""
    if isinstance(layer, Labels | Points):
        return zlib.crc32(np.ascontiguousarray(layer.data).data)
    return None


def _update(layer: Layer, data: Any, options: Mapping[str, Any]) -> Layer:
    """New data in an old layer, whose look stays as the user left it."""
    layer.metadata.update(options["metadata"])
    layer.data = data
    for name in ("scale", "translate"):
        if not np.array_equal(getattr(layer, name), options[name]):
            setattr(layer, name, options[name])
    for name in ("name", "features", "face_color", "size"):
        if name in options:
            setattr(layer, name, options[name])
    return layer
