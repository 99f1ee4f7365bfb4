"""One knee on show: its surfaces, and measurements whose rows point at their places."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from napari.layers import Layer

import napari_kneeasm as ka
from napari_kneeasm.geometry.transforms import apply
from napari_kneeasm.measurement.scales import THICKNESS
from napari_kneeasm.plugin.coordinates import PLANES, Frame
from napari_kneeasm.plugin.layers import LOOKS, PLACE, LayerData, map_layer
from napari_kneeasm.plugin.scene import KNEE
from napari_kneeasm.plugin.widgets.colouring import ColourChooser
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Box, Tabs, Text, hidden, row
from napari_kneeasm.plugin.widgets.plot import Plot
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.plugin.widgets.table import ResultTable
from napari_kneeasm.report.findings import Place, front_view, place_of, tables
from napari_kneeasm.report.looks import Surfaces, group_of, hiding, merged, portrait
from napari_kneeasm.review.painting import nearest_voxels
from napari_kneeasm.steps import Steps

_CLOSEST = 110  # mm across the canvas: a place is still seen within the whole joint.


class Findings(NamedTuple):
    measurement: ka.Measurement
    tables: dict[str, pd.DataFrame]
    flat_map: Figure


def findings(*args: Any, **keywords: Any) -> Steps[Findings]:
    """`measure`, with what is too slow to make on the GUI thread."""
    result = yield from ka.measure.steps(*args, **keywords)
    return Findings(result, tables(result), ka.flat_map(result.thickness))


class KneeView(Box):
    def __init__(self, panel: Panel) -> None:
        self._panel, self.scene = panel, panel.scene
        self.found: Findings | None = None
        self.place: Place | None = None
        self.colouring, self.plot, self.about = ColourChooser(panel), Plot(190), Text()
        self.tabs = Tabs(self._tabulate)
        self.table = ResultTable(lambda _: panel.attempt(self._point_out))
        self.whole = panel.side_button("Whole knee", self._tabulate, "Clear the mark.")
        tooltip = "Add or remove a layer that colours each voxel of cartilage."
        self.volume = panel.side_button("Thickness on slices", self._show_volume, tooltip)
        self.save = panel.action("Save tables…", self._save, "The measurements and their maps.")
        buttons = row(self.whole, self.volume, self.save)
        self.numbers = hidden(self.tabs, self.table, self.about, buttons, self.plot)
        super().__init__(self.numbers, self.colouring, visible=False)
        self.scene.viewer.dims.events.ndisplay.connect(self._on_ndisplay, position="last")

    def present(
        self,
        case: str,
        frame: Frame,
        surfaces: Surfaces,
        found: Findings | None = None,
        by: str = "thickness",
        **more: LayerData,
    ) -> None:
        """In place of whichever knee was on show. `more` are further layers of it."""
        self._case, self._frame, self._more, self.place = case, frame, more, None
        self.colouring.present(self._show, surfaces, "", frame, by, trim=True)
        self.add(found)
        self.show()

    def add(self, found: Findings | None) -> None:
        """The measurements of the knee on show, or none."""
        self.found, self.numbers.visible = found, found is not None
        if found:
            self.tabs.offer(found.tables)
            self.plot.present(found.flat_map, themed=True)
        if shown := [x for x in self.scene.layers(KNEE).values() if LOOKS in x.metadata]:
            knee = merged(each.metadata[LOOKS][0] for each in shown)
            knee = knee.transformed(self._frame.to_lps(shown[0]))
            colours = np.vstack([each.vertex_colors for each in shown])
            self.scene.inset.picture(portrait(knee, colours, self._front(), 300))
        self._on_ndisplay()

    def _show(self, parts: Mapping[str, LayerData]) -> dict[str, Layer]:
        for _, options, _ in parts.values():
            options["metadata"] |= {PLACE: self.place, KNEE: id(self)}
        return self.scene.show(KNEE, {**self._more, **parts})

    def _front(self) -> np.ndarray:
        return front_view(self.found.measurement) if self.found else np.eye(3)[::2]

    def _tabulate(self) -> None:
        if self.found:
            self.table.fill(self.tabs.chosen)
            self.about.say("")
            if self.place:
                self._panel.attempt(self._point_out)

    def _on_ndisplay(self) -> None:
        bones = self.scene.layers(KNEE).get("bones")
        if bones and bones.visible and bones.metadata.get(KNEE) == id(self):
            self._panel.attempt(self._point_out if self.place else self._face)

    def _point_out(self) -> None:
        line, dims, frame = self.table.chosen(), self.scene.viewer.dims, self._frame
        place = place_of(line["_name"], self.found.measurement) if line and self.found else None
        self.place, before = place, self.place
        self.about.say(line["_about"] if line else "")
        surfaces, hidden = self.colouring.surfaces, set[str]()
        if place and dims.ndisplay == 3:
            others = set(map(group_of, surfaces)) - {place.bone}
            hidden = others if place.bone else hiding(surfaces, place.centre, place.view)
        self.colouring.draw(hidden)
        if place and dims.ndisplay == 2:
            plane = max(PLANES, key=lambda each: abs(PLANES[each][0] @ np.cross(*place.view)))
            self.scene.look(frame, None if place.patch else plane)
            axis = dims.order[-3] - dims.ndim
            centre = apply(frame.to_viewer, place.centre)[axis]
            dims.set_point(axis, frame.nearest_slice(axis, centre))
            self._close_in(place.lines)
        elif before and dims.ndisplay == 2:
            self.scene.look(frame)
            self.scene.viewer.fit_to_view()
        self._face()

    def _face(self) -> None:
        if (viewer := self.scene.viewer).dims.ndisplay == 3:
            view = self.place.view if self.place else self._front()
            self.scene.viewpoint.face(viewer, self._frame, view)
            place, surfaces = self.place, self.colouring.surfaces
            plates = [x for x in surfaces if "cartilage" in x]
            if place and not place.patch:
                self._close_in(place.lines)
            elif plates := [x for x in plates if not place or group_of(x) == place.bone]:
                self._close_in(np.vstack([surfaces[x].vertices for x in plates]))
            else:
                self.scene.fill_canvas(self.scene.layers(KNEE))

    def _close_in(self, points: np.ndarray) -> None:
        points = apply(self._frame.to_viewer, points.reshape(-1, 3))
        self.scene.viewpoint.close_in(self.scene.viewer, points, _CLOSEST)

    def _show_volume(self) -> None:
        assert self.found
        if not self._more.pop("volume", None):
            frame, volume = self._frame, self.found.measurement.volume
            own = ka.Volume(nearest_voxels(volume, frame.affine, frame.shape), frame.affine)
            self._more["volume"] = map_layer(own, "thickness", frame, THICKNESS)
        self.colouring.draw()

    def _save(self) -> None:
        assert self.found
        save = partial(ka.save_measurement, self.found.measurement, self._case)
        save_in_folder(self._panel, save, [f"thickness-{self._case}.nii.gz"], [])
