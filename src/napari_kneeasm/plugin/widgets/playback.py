"""The search on a slider, iteration by iteration."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import Widget
from matplotlib.figure import Figure
from napari.layers import Image, Labels

import napari_kneeasm as ka
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.geometry.transforms import apply, unit
from napari_kneeasm.plugin.coordinates import Frame
from napari_kneeasm.plugin.layers import (
    LayerData,
    is_surface,
    points_layer,
    surface_layer,
    surface_parts,
)
from napari_kneeasm.plugin.picking import clicked
from napari_kneeasm.plugin.widgets.choosers import ModelChooser, OptionalLabels, VolumeChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import fields, hidden
from napari_kneeasm.plugin.widgets.plot import Plot, plotted

_SLIDER = "playback slider"
_CLICK_REACH = 6.0  # mm
_AXIS = -4  # The viewer's axis of iterations.


class PlaybackPanel(Panel):
    title = "Play back a search"

    def build(self) -> list[Widget]:
        self.playback: ka.Playback | None = None
        self.vertex: tuple[str, int] | None = None
        self.iteration = 0
        self.scan = VolumeChooser(self.scene, "scan", Image)
        self.model = ModelChooser(self)
        self.reference = OptionalLabels(self.scene, "reference", "label")
        self.form = SettingsForm(self, ka.SearchSettings(), self.scan.frame, common=())
        self.start = self.action(
            "Play back", self._start, missing=lambda: self.scan.missing() or self.form.missing()
        )
        self.course, self.profile = Plot(260), Plot(220)
        self.finish = self.action("Close the playback", self._end)
        self._outcome = hidden(self.course, self.profile, self.finish)
        self.model.follow(lambda model: self.form.set_defaults(model.search))
        self.scene.viewer.dims.events.point.connect(self._on_slider)
        inputs = fields(self.scan, self.model, self.reference)
        return [inputs, self.form, self.start, self.status, self._outcome]

    def _start(self) -> None:
        scan, reference = self.scan.volume(), self.reference.volume()
        steps = ka.play.steps(scan, self.model.model(), self.form.settings(), reference=reference)
        self.run(plotted(steps, ka.Playback.plot), partial(self._present, self.scan.frame()))

    def _present(self, frame: Frame, outcome: tuple[ka.Playback, Figure]) -> None:
        self._end()
        viewer, (playback, figure) = self.scene.viewer, outcome
        self._frame, self.iteration = frame, 0
        covering = [x for x in self.layers if isinstance(x, Labels) or is_surface(x)]
        self.scene.veils.hide("playback", covering)
        self._marks = [axes.axvline(0, color="black") for axes in figure.axes]
        self.course.present(figure)
        truth = playback.reference.surfaces if playback.reference else {}
        if known := [truth[name] for name in truth.keys() & playback.frames[0].bones.keys()]:
            part = surface_layer(joined(known), "reference", frame, colour="white", trim=True)
            self.scene.show("playback reference", {"bones": part})
        place = viewer.dims.point[-3:]
        self.scene.show(_SLIDER, {"slider": _slider(len(playback.frames), frame)})
        viewer.dims.set_axis_label(_AXIS, "iter")
        viewer.dims.set_point(range(_AXIS, 0), (0, *place))
        viewer.mouse_drag_callbacks.append(self._on_mouse)
        self.playback = playback
        self._draw()
        self._outcome.show()

    def _end(self) -> None:
        if self.playback:
            self.scene.viewer.mouse_drag_callbacks.remove(self._on_mouse)
        self.playback = self.vertex = None
        self.scene.veils.hide("playback")
        for result in ("playback", "playback reference", _SLIDER):
            self.scene.show(result, {})
        self._outcome.hide()
        self.say("")

    def _on_slider(self) -> None:
        if self.playback:
            self.attempt(self._follow_slider)

    def _follow_slider(self) -> None:
        dims = self.scene.viewer.dims
        if self.playback and dims.ndim >= -_AXIS:
            wanted = int(np.clip(round(dims.point[_AXIS]), 0, len(self.playback.frames) - 1))
            if wanted != self.iteration:
                self.iteration = wanted
                self._draw()

    def _draw(self) -> None:
        assert self.playback
        frame, selected = self.playback.frames[self.iteration], set(self.layers.selection)
        parts = surface_parts(frame.bones, "playback", self._frame, trim=True)
        self.profile.visible = self.vertex is not None
        if self.vertex:
            bone, vertex = frame.bones[self.vertex[0]], self.vertex[1]
            offsets = self.playback.profile(self.iteration, *self.vertex)[["offset_mm"]].to_numpy()
            line = bone.vertices[vertex] + offsets * bone.normals[vertex]
            parts["normal"] = points_layer(line, "normal", self._frame, trim=True, face_color="red")
            self.profile.present(self.playback.plot_profile(self.iteration, *self.vertex))
        self.scene.show("playback", parts)
        self.layers.selection = [each for each in selected if each in self.layers]
        for mark in self._marks:
            mark.set_xdata([self.iteration] * 2)
        self._marks[0].figure.canvas.draw_idle()
        self.say(
            f"Iteration {self.iteration}: {frame.stage}, at scale {frame.level + 1}. Drag the "
            "viewer's slider, or click on a bone's outline or surface to see a profile."
        )

    def _on_mouse(self, _: Any, event: Any) -> Iterator[None]:
        position, direction = event.position, event.view_direction
        if (yield from clicked(event)):  # A drag pans or turns the view.
            self.attempt(lambda: self._pick(position, direction))

    def _pick(self, position: Any, direction: Any) -> None:
        """The vertex nearest a click in a slice, or in 3D the first along the line of sight."""
        assert self.playback
        picks = []
        for name, bone in self.playback.frames[self.iteration].bones.items():
            gaps = apply(self._frame.to_viewer, bone.vertices) - position[-3:]
            sight = np.zeros(3) if direction is None else unit(np.array(direction[-3:]))
            depths = gaps @ sight
            apart = np.linalg.norm(gaps - depths[:, None] * sight, axis=1)
            near = (apart < _CLICK_REACH) & self._frame.contains(bone.vertices)
            ranks = np.where(near, apart + 0.2 * depths, np.inf)
            picks.append((ranks.min(), name, int(ranks.argmin())))
        rank, name, vertex = min(picks)
        if np.isfinite(rank):
            self.vertex = name, vertex
            self._draw()


def _slider(count: int, frame: Frame) -> LayerData:
    """Unseen points along a fourth axis, for which napari adds a slider with a play button."""
    places = np.tile(np.r_[0, frame.bounds[0] / frame.mesh_unit], (count, 1))
    places[:, 0] = np.arange(count)
    scale = (1, *[frame.mesh_unit] * 3)
    options = {"name": "iterations", "scale": scale, "units": ("mm",) * 4, "opacity": 0}
    return places, options | {"metadata": {}}, "points"
