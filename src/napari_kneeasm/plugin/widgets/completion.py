"""A whole bone from part of it, or from clicks that the fit follows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Widget
from napari.layers import Labels, Layer, Points
from napari.layers import Surface as SurfaceLayer

import napari_kneeasm as ka
from napari_kneeasm.completion.complete import Source
from napari_kneeasm.completion.fragment import LEAST_POINTS
from napari_kneeasm.completion.measurements import parse_measurements
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame
from napari_kneeasm.plugin.layers import (
    FRAME,
    SCALE,
    case_name,
    frame_of,
    is_volume,
    point_tags,
    points_of,
    scaled,
    scan_frame,
    surface_layer,
    surface_of,
    volume_of,
)
from napari_kneeasm.plugin.picking import clicked, surface_hit
from napari_kneeasm.plugin.widgets.choosers import LayerChooser, ModelChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Choices, combo, fields, row, text_field
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.report.looks import SCALES
from napari_kneeasm.report.words import plain

_RESULT = "kneeasm_completion"  # Marks a result's metadata, so that it is never an input.


class CompletionPanel(Panel):
    title = "Complete a bone"

    def build(self) -> list[Widget]:
        self.result: ka.Completion | None = None
        self._stale, self._case = False, ""
        self._followed: Points | None = None
        self.source: Any = LayerChooser(self.scene, "given", _is_input)
        self.model = ModelChooser(self)
        self.bone = combo(self._bones, label="bone")
        self.zone = combo(self._zones, label="next click's zone")
        tooltip = "Measurements that narrow the completion."
        self.known = text_field("known", tooltip, "length=452 sex=female")
        self.follow = CheckBox(text="follow the clicks", value=True)
        self.whole = CheckBox(text="show beyond the scan")
        self.form = SettingsForm(self, ka.CompletionSettings(), common=())
        self.start = self.action("Complete", self._complete, missing=self._missing)
        self.click = self.action(
            "Click points", self._start_clicking, "On slices of a scan, or on a surface in 3D."
        )
        self.save = self.action(
            "Save…", self._save, missing=lambda: "" if self.result else "Complete a bone first."
        )
        self.source.box.changed.connect(self._on_source)
        self.zone.changed.connect(self._on_zone)
        self.progress.ended.connect(self._catch_up)
        self.model.follow(self.bone.reset_choices)
        self.model.follow(self.zone.reset_choices)
        self.scene.viewer.dims.events.ndisplay.connect(self._suit_display)
        self._on_source()
        inputs = fields(self.source, self.model, self.bone, self.zone, self.known)
        self.form.folded.extend([self.follow, self.whole])
        return [inputs, self.form, row(self.click, self.start), self.status, self.save]

    def _bones(self) -> Choices:
        return [("automatic", ""), *self.model.model().shape.bones]

    def _zones(self) -> Choices:
        return [("anywhere", ""), *self.model.model().annotations.names]

    def _missing(self) -> str:
        layer = self.source.layer
        if layer is None:
            return "Open a mesh, labels or points; or click points."
        if isinstance(layer, Points) and len(layer.data) < LEAST_POINTS:
            return f"Click {LEAST_POINTS - len(layer.data)} more, spread over the bone."
        return ""

    def _start_clicking(self) -> None:
        if not isinstance(self.source.layer, Points):
            self.scene.new_points("clicks", 2.5, face_color="magenta")
        layer = self.layers.selection.active = self.source.layer
        if self._on_mouse not in layer.mouse_drag_callbacks:
            layer.mouse_drag_callbacks.append(self._on_mouse)
        self._on_zone()
        self._suit_display()

    def _suit_display(self) -> None:
        """napari's own adding would put a click in 3D in mid-air."""
        if self._followed and self._on_mouse in self._followed.mouse_drag_callbacks:
            self._followed.mode = "add" if self.scene.viewer.dims.ndisplay == 2 else "pan_zoom"

    def _on_mouse(self, layer: Points, event: Any) -> Iterator[None]:
        if (yield from clicked(event)) and layer.mode == "pan_zoom":
            shown = [x for x in self.layers if isinstance(x, SurfaceLayer) and x.visible]
            hit = surface_hit(event, filter(_is_input, shown))
            if hit is not None:
                layer.add(layer.world_to_data(hit))

    def _on_zone(self) -> None:
        if (layer := self._followed) and (self.zone.value or "zone" in layer.features):
            if "zone" not in layer.features:
                layer.features = layer.features.assign(zone=np.full(len(layer.data), "", object))
            layer.feature_defaults["zone"] = self.zone.value

    def _on_source(self) -> None:
        if self._followed:
            self._followed.events.data.disconnect(self._on_points)
        self._followed = self.source.layer if isinstance(self.source.layer, Points) else None
        if self._followed:
            self._followed.events.data.connect(self._on_points)

    def _on_points(self, event: Any) -> None:
        # Only once the user has begun here: other widgets' points must not start a fit.
        layer = event.source
        begun = self._on_mouse in layer.mouse_drag_callbacks or self.scene.layers(_key(layer))
        if begun and self.follow.value and not str(event.action).endswith("ing"):
            self._stale = True
            self._catch_up()

    def _catch_up(self) -> None:
        if self._stale and not self.progress.busy:
            self._stale = False
            if not self._missing():
                self.attempt(partial(self._complete, following=True))

    def _complete(self, following: bool = False) -> None:
        layer = self.source.layer
        given, frame = self._given(layer)
        steps = ka.complete.steps(
            given,
            self.model.model(),
            self.form.settings(),
            structure=self.bone.value or None,
            measurements=parse_measurements(self.known.value.split()),
            previous=self.result if following and self._case == case_name(layer) else None,
        )
        self.run(steps, partial(self._present, layer, frame))

    def _given(self, layer: Layer) -> tuple[Source, Frame]:
        if isinstance(layer, Labels):
            return volume_of(layer, self.layers), frame_of(layer, self.layers)
        frame = layer.metadata.get(FRAME) or scan_frame(self.layers)
        if isinstance(layer, SurfaceLayer):
            return surface_of(layer, self.layers), frame
        names, zones = (point_tags(layer.features, each) for each in ("name", "zone"))
        return ka.Points(points_of(layer, self.layers), names, zones), frame

    def _present(self, source: Layer, frame: Frame, result: ka.Completion) -> None:
        self.result, self._case = result, case_name(source)
        trim = frame is not NO_SCAN and not self.whole.value
        data, options, kind = surface_layer(
            result.surface, f"completed {self._case}", frame, trim=trim
        )
        options["metadata"] |= {_RESULT: True, SCALE: SCALES["uncertainty"]}
        options |= scaled(SCALES["uncertainty"])
        data = *data, options["features"]["uncertainty"]
        shown = self.scene.show(_key(source), {"bone": (data, options, kind)})
        if isinstance(source, SurfaceLayer):
            source.visible = False  # The result lies on it, and the two would flicker.
            if frame is NO_SCAN:
                self.scene.fill_canvas(shown)
        elif source in self.layers and isinstance(source, Points):
            self.layers.selection.active = source
        lines = [f"{plain(name)}: {value:.0f}" for name, value in result.measurements.items()]
        lines += [f"Mean uncertainty (mm): {result.uncertainty.mean():.1f}"]
        (self.warn if result.notes else self.say)("\n".join([*lines, *result.notes]))

    def _save(self) -> None:
        assert self.result
        inputs = [each.source.path for each in self.layers]
        save = partial(ka.save_completion, self.result, self._case)
        save_in_folder(self, save, [f"{self._case}.ply"], inputs)


def _key(layer: Layer) -> tuple[str, object]:
    return _RESULT, layer.unique_id


def _is_input(layer: Layer) -> bool:
    if isinstance(layer, Labels):
        return is_volume(layer)
    given = isinstance(layer, Points | SurfaceLayer) and _RESULT not in layer.metadata
    return given and layer.ndim == 3
