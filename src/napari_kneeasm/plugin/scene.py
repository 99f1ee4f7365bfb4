"""What the plugin shows in one viewer: results that update in place, in 2D and in 3D."""

import weakref
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points
from psygnal import Signal

from napari_kneeasm.plugin.canvas import Inset, brighten, enter_canvas, take_drops
from napari_kneeasm.plugin.closing import CloseGuard
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame
from napari_kneeasm.plugin.handover import Handover
from napari_kneeasm.plugin.knees import knees_of
from napari_kneeasm.plugin.layers import (
    FRAME,
    LOOKS,
    SCALE,
    LayerData,
    has_frame,
    is_surface,
    is_volume,
    mesh_layer,
    points_layer,
    points_of,
    recolour,
    scan_frame,
    surface_of,
    visible_surfaces,
)
from napari_kneeasm.plugin.notices import notify_of_warnings
from napari_kneeasm.plugin.outlines import Outlines
from napari_kneeasm.plugin.veils import Veils
from napari_kneeasm.plugin.viewpoint import Viewpoint
from napari_kneeasm.plugin.waiting import let_draw, off_thread
from napari_kneeasm.plugin.writers import save_layers

PREVIEW = "kneeasm_preview"  # Names that result, and marks its layers' metadata.
KNEE = "knee"  # The result that each segmented, measured or meshed knee replaces.


class Scene:
    """One per viewer, shared by all the widgets: use `Scene.of(viewer)`."""

    changed = Signal()  # Layers came, went, or changed in a way that a button may depend on.
    _scenes: ClassVar = weakref.WeakKeyDictionary[Viewer, "Scene"]()

    @classmethod
    def of(cls, viewer: Viewer) -> Scene:
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy.
        if viewer not in cls._scenes:
            cls._scenes[viewer] = cls(viewer)
        return cls._scenes[viewer]

    def __init__(self, viewer: Viewer) -> None:
        notify_of_warnings()
        self.handover = Handover()
        self.previewing: object = None
        self._viewer = weakref.ref(viewer)
        self._results: dict[Hashable, dict[str, Layer]] = {}
        self._as_shown: dict[Layer, int] = {}
        self._opacity_in_3d: dict[Layer, float] = {}
        self._before_preview: tuple[int, Sequence[float], list[Layer]] = 2, (), []
        self.veils = Veils()
        self._outlines = Outlines(viewer)
        self.viewpoint = Viewpoint()
        self._legend: Layer | None = None
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removing.connect(enter_canvas)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.dims.events.ndisplay.connect(self._on_ndisplay, position="last")
        for layer in viewer.layers:
            self._watch(layer)
        # napari has no hook for any of these.
        viewer.layers.save = partial(save_layers, viewer.layers)
        CloseGuard(viewer.window._qt_viewer, self.handover)
        take_drops(viewer.window._qt_viewer)
        self.inset = Inset(viewer.window._qt_viewer)
        self.inset.clicked.connect(self._on_inset)

    @property
    def viewer(self) -> Viewer:
        return self._viewer()

    def layers(self, result: Hashable) -> dict[str, Layer]:
        """The layers of a result that are still open, by part."""
        parts = self._results.get(result, {})
        return {part: layer for part, layer in parts.items() if layer in self.viewer.layers}

    def edited(self, layer: Layer) -> bool:
        """Whether the user has changed a result's layer since it was shown."""
        return self._as_shown.get(layer) != _checksum(layer)

    def own_layers(self) -> list[Layer]:
        """The layers that can be a stage's input: all but those of a preview."""
        return [each for each in self.viewer.layers if PREVIEW not in each.metadata]

    def show(self, result: Hashable, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        """Show a result's parts, in the layers that showed that result before.

        A layer that the user has painted or edited since is kept, as "<name> (edited)".
        """
        self.end_preview()
        selected = [*self.viewer.layers.selection]
        shown = self._show(result, parts)
        self.focus(shown.values())
        if result == KNEE:
            self._raise(shown.values())
            self.viewer.layers.selection = [x for x in selected if x in self.viewer.layers]
        return shown

    def _raise(self, shown: Iterable[Layer]) -> None:
        """Layers that the last knee left lie under a scan that was opened since."""
        layers = self.viewer.layers
        scans = (x for x in layers if isinstance(x, Image) and SCALE not in x.metadata)
        top = max(map(layers.index, scans), default=0)
        if below := [place for place in map(layers.index, shown) if place < top]:
            layers.move_multiple(below, len(layers))
            self._outlines.show()

    def focus(self, layers: Iterable[Layer]) -> None:
        """Show the knee that `layers` are of, and hide the others until it is their turn."""
        knees = knees_of(self.own_layers())
        wanted = {knees[each] for each in layers if each in knees}
        if not wanted or self.previewing is not None:
            return
        with self._outlines.held():
            self.veils.hide("other knee", (x for x, knee in knees.items() if knee not in wanted))
        self._suit_display()

    def new_points(self, name: str, size_mm: float, **style: Any) -> Points:
        """An empty layer over the topmost scan, for the user's clicks."""
        frame = scan_frame(self.viewer.layers)
        part = points_layer(np.empty((0, 3)), name, frame, size=size_mm / frame.mesh_unit, **style)
        return self.viewer.add_layer(Layer.create(*part))

    def preview_model(self, owner: object, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        """A preview that starts from the front, and then leaves the camera to the user."""
        first, layers = self.previewing is not owner, self.preview(owner, parts)
        if first:
            self.look(NO_SCAN, "coronal")
            self.fill_canvas(layers)
        return layers

    def preview(self, owner: object, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        """Show something that lies in no open scan, such as a model, with all else hidden."""
        if self.previewing is not owner:
            self.end_preview()
            dims, layers = self.viewer.dims, self.viewer.layers
            self._before_preview = dims.ndisplay, dims.point, [*layers.selection]
            with self._outlines.held():
                self.veils.hide("preview", (x for x in layers if x is not self._outlines.layer))
            self.viewer.dims.ndisplay = 3
            self.previewing = owner
            self.changed.emit()
            let_draw()
        for _, options, _ in parts.values():
            options["metadata"][PREVIEW] = True
        return self._show(PREVIEW, parts)

    def end_preview(self) -> None:
        """Remove the preview and bring back what it hid."""
        if self.previewing is None:
            return
        self.previewing = None
        self._show(PREVIEW, {})
        dims, layers = self.viewer.dims, self.viewer.layers
        with self._outlines.held():
            dims.ndisplay, point, selected = self._before_preview
            self.veils.hide("preview")
            if dims.ndim >= 3:
                self.look(scan_frame(layers))
            if len(point) == dims.ndim:
                dims.point = point
        layers.selection = [each for each in selected if each in layers]
        self._suit_display()
        self.viewer.fit_to_view()
        self.changed.emit()
        let_draw()

    def _show(self, result: Hashable, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        with self._outlines.held():
            self._results[result] = self._replace(self.layers(result), parts)
        self._suit_display()
        return self._results[result]

    def _replace(
        self, before: dict[str, Layer], parts: Mapping[str, LayerData]
    ) -> dict[str, Layer]:
        shown = {}
        for part, layer in list(before.items()):
            if self.edited(layer):
                layer.metadata.pop(PREVIEW, None)
                before.pop(part).name += " (edited)"
                layer.visible = False
            elif part not in parts:
                self.viewer.layers.remove(layer)
                let_draw()
        for part, (data, options, kind) in parts.items():
            if part in before:
                shown[part] = _update(before[part], data, options)
            else:
                shown[part] = self.viewer.add_layer(Layer.create(data, options, kind))
                let_draw()
            if (checksum := _checksum(shown[part])) is not None:
                self._as_shown[shown[part]] = checksum
        return shown

    def look(self, frame: Frame, plane: str | None = None, turns: int = 0) -> None:
        """Show a scan in `plane`, or as acquired, turned clockwise by quarters."""
        self.viewpoint.look(self.viewer, frame, plane, turns)

    def fill_canvas(self, layers: Mapping[str, Layer]) -> None:
        self.fit_to_view(list(layers.values()), 0.15)

    def fit_to_view(self, layers: list[Layer], margin: float = 0.05) -> None:
        # napari cannot fit to layers that lack one of the viewer's axes, such as a playback's.
        whole = all(each.ndim == self.viewer.dims.ndim for each in layers)
        self.viewer.fit_to_view(layers=layers if whole else None, margin=margin)

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        self._watch(layer)
        if has_frame(layer) and PREVIEW not in layer.metadata:
            self._lay_on(layer.metadata[FRAME])
            knees = knees_of(self.own_layers())
            # Labels without a scan of their own may be the open scan's, on another grid.
            self.focus(x for x in knees if isinstance(x, Image) and knees[x] == knees[layer])
        if isinstance(layer, Image) and has_frame(layer):
            if layer.source.path:
                self.viewer.dims.ndisplay = 2
            self.look(layer.metadata[FRAME])
            self.fit_to_view([layer])
        if is_surface(layer):
            if layer.source.path and not any(map(is_volume, self.viewer.layers)):
                self.viewer.dims.ndisplay = 3  # A lone outline tells little.
                self.look(NO_SCAN, "coronal")
            self._suit_display()
        self.changed.emit()

    def _lay_on(self, frame: Frame) -> None:
        """Move the meshes and points that were opened before their scan onto it."""
        layers = self.own_layers()
        for layer in (each for each in layers if each.metadata.get(FRAME) is NO_SCAN):
            if is_surface(layer) and frame.contains((mesh := surface_of(layer, ())).vertices).any():
                _update(layer, *mesh_layer(mesh, layer.name, frame)[:2])
            elif isinstance(layer, Points) and frame.contains(points_of(layer, layers)).any():
                points, size = points_of(layer, layers), layer.size / frame.mesh_unit
                _update(layer, *points_layer(points, layer.name, frame, size=size)[:2])
        self._outlines.draw()

    def _on_removed(self, event: Any) -> None:
        self._as_shown.pop(event.value, None)
        self._opacity_in_3d.pop(event.value, None)
        self._results = {result: self.layers(result) for result in self._results}
        if is_surface(event.value):
            self._outlines.draw()
        self._announce()

    def _watch(self, layer: Layer) -> None:
        events = layer.events
        for event in (events.name, events.scale, events.units):
            event.connect(self._announce)
        if isinstance(layer, Points):
            events.data.connect(self._announce)
        if is_surface(layer) or SCALE in layer.metadata:
            events.visible.connect(self._announce)
        if LOOKS in layer.metadata:
            for event in (events.colormap, events.contrast_limits):
                event.connect(recolour)
        if is_surface(layer):
            for event in (events.data, events.visible, events.colormap, events.contrast_limits):
                event.connect(self._outlines.draw)

    def _on_ndisplay(self) -> None:
        self.viewpoint.suit_display(self.viewer)
        self._suit_display()

    def _on_inset(self) -> None:
        if self.previewing is not None:
            self.end_preview()
        else:
            flat = self.viewer.dims.ndisplay == 2
            self._veil_volumes(flat)  # First, or 3D would draw them once.
            self.viewer.dims.ndisplay = 2 + flat

    def _announce(self) -> None:
        self._suit_overlays()
        self.changed.emit()

    def _suit_display(self) -> None:
        """In 2D, outlines stand in for surfaces; in 3D, surfaces stand in for scan and labels."""
        flat = self.viewer.dims.ndisplay == 2
        for layer in filter(is_surface, self.viewer.layers):
            if flat:  # napari would draw stray triangles. The eye still switches the outline.
                self._opacity_in_3d.setdefault(layer, layer.opacity)
            layer.opacity = 0 if flat else self._opacity_in_3d.pop(layer, layer.opacity)
            brighten(self.viewer.window._qt_viewer, layer)
        self._veil_volumes(not flat)
        self._outlines.show()
        self._suit_overlays()

    def _veil_volumes(self, veiled: bool) -> None:
        knees = knees_of(list(self.viewer.layers)) if veiled else {}
        meshed = {knees.get(each) for each in visible_surfaces(knees)}
        self.veils.hide("3D", (x for x in knees if has_frame(x) and knees[x] in meshed))

    def _suit_overlays(self) -> None:
        """One colour bar with its unit, for the topmost colours that are on show; and the inset."""
        canvas, flat = self.viewer.canvas, self.viewer.dims.ndisplay == 2
        shown = [each for each in self.viewer.layers if each.visible]
        legend = next((each for each in shown[::-1] if _shows_scale(each, flat)), None)
        if self._legend not in (None, legend):
            self._legend.colorbar.visible = canvas.overlays.text.visible = False
        self._legend = legend
        if legend:
            canvas.overlay_tiling.top_right = "vertical"
            label = legend.metadata[SCALE].label
            canvas.overlays.text.update({"text": label, "position": "top_right", "visible": True})
            legend.colorbar.visible = True
        text = "Show slices" if not flat else "Show in 3D"
        text *= self.layers(KNEE).get("bones") in shown
        self.inset.offer("Back to my layers" if self.previewing is not None else text, flat)


def _shows_scale(layer: Layer, flat: bool) -> bool:
    if LOOKS in layer.metadata:
        return np.isfinite(layer.metadata[LOOKS][flat].values["level"]).any()
    return SCALE in layer.metadata


def _checksum(layer: Layer) -> int | None:
    """Of the data that a user can edit."""
    if isinstance(layer, Labels):
        return off_thread(zlib.crc32, np.ascontiguousarray(layer.data).data)
    return zlib.crc32(layer.data.tobytes()) if isinstance(layer, Points) else None


def _update(layer: Layer, data: Any, options: Mapping[str, Any]) -> Layer:
    """New data in an old layer, whose look stays as the user left it."""
    rescaled = LOOKS in layer.metadata and layer.metadata[SCALE] != options["metadata"][SCALE]
    layer.metadata.update(options["metadata"])
    if LOOKS in layer.metadata:
        layer._vertex_colors = options["vertex_colors"]  # Its setter would draw the old vertices.
    layer.data = data
    if rescaled:
        layer.contrast_limits, layer.colormap = options["contrast_limits"], options["colormap"]
    elif LOOKS in layer.metadata:
        layer.events.contrast_limits()  # The user's own colours stay.
    for name in ("scale", "translate"):
        if not np.array_equal(getattr(layer, name), options[name]):
            setattr(layer, name, options[name])
    for name in ("name", "features", "face_color", "size"):
        if name in options:
            setattr(layer, name, options[name])
    return layer
