"""Stage 1: labels to surfaces, and back."""

from functools import partial

from magicgui.widgets import Widget
from napari.layers import Labels, Layer
from napari.layers import Surface as SurfaceLayer

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import structures_of, with_structures
from napari_kneeasm.plugin.coordinates import Frame
from napari_kneeasm.plugin.layers import case_name, labels_layer, structures_in
from napari_kneeasm.plugin.widgets.choosers import NumberingField, VolumeChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.knee import KneeView
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Fold, column, fields
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.plugin.widgets.worker import one_step
from napari_kneeasm.report.words import plain


class SurfacesPanel(Panel):
    title = "Label to surface"

    def build(self) -> list[Widget]:
        self.result: dict[str, ka.Surface] = {}
        self.source = VolumeChooser(self.scene, "labels", Labels)
        self.numbering = NumberingField()
        self.form = SettingsForm(self, ka.SurfaceSettings(), common=["smoothing"])
        self.start = self.action("Make surfaces", self._extract, missing=self.source.missing)
        self.save = self.action(
            "Save surfaces…",
            self._save,
            missing=lambda: "" if self.result else "Make the surfaces first.",
        )
        self.grid = VolumeChooser(self.scene, "grid")
        self.back = self.action(
            "Make labels",
            self._rasterise,
            "Fill the visible surfaces on this layer's grid.",
            missing=lambda: (
                self.grid.missing() or "No surface is visible." * (not self._visible_surfaces())
            ),
        )
        self.knee = KneeView(self)
        way_back = Fold("Surface to labels", column(fields(self.grid), self.back))
        inputs = fields(self.source, self.numbering)
        return [inputs, self.form, self.start, self.status, self.knee, self.save, way_back]

    def _extract(self) -> None:
        layer, frame = self.source.layer, self.source.frame()
        steps = ka.extract_surfaces.steps(
            self.source.volume(), self.form.settings(), numbering=self.numbering.numbering()
        )
        self.run(steps, partial(self._show_surfaces, layer, frame))

    def _show_surfaces(self, layer: Layer, frame: Frame, surfaces: dict[str, ka.Surface]) -> None:
        self.result, self._case = surfaces, case_name(layer)
        self.knee.present(self._case, frame, surfaces)
        self.say(
            "\n".join(f"{plain(name)}: {len(x.faces):,} faces" for name, x in surfaces.items())
        )

    def _save(self) -> None:
        names = [f"{structure}-{self._case}.ply" for structure in self.result]
        save_in_folder(self, partial(ka.save_surfaces, self.result, self._case), names)

    def _visible_surfaces(self) -> list[SurfaceLayer]:
        return [x for x in self.scene.own_layers() if isinstance(x, SurfaceLayer) and x.visible]

    def _rasterise(self) -> None:
        layer, frame = self.grid.layer, self.grid.frame()
        surfaces: dict[str, ka.Surface] = {}
        for each in self._visible_surfaces():
            for name, surface in structures_in(each, self.layers).items():
                if not name:
                    raise ka.InputError(f"rename {each.name} to start with a structure, like femur")
                if surfaces.setdefault(name, surface) is not surface:
                    raise ka.InputError(f"{each.name} holds a second {name}: hide one")
        grid = self.grid.volume()
        grid = with_structures(grid, structures_of(grid).including(dict.fromkeys(surfaces)))
        steps = one_step("Filling surfaces", ka.surfaces_to_labels, surfaces, grid)
        self.run(steps, partial(self._show_labels, layer, frame))

    def _show_labels(self, grid: Layer, frame: Frame, labels: ka.Volume) -> None:
        if not labels.array.any():
            raise ka.InputError(f"no visible surface lies within {grid.name}")
        name = f"filled {case_name(grid)}"
        self.scene.show(("filled", grid.unique_id), {"labels": labels_layer(labels, name, frame)})
        self.grid.box.value = grid
        self.say(f"The labels are in the layer {name}.")
