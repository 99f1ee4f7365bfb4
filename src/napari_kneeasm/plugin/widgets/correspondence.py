"""Stage 2: one template on every case."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from magicgui.widgets import CheckBox, Widget
from napari.layers import Surface as SurfaceLayer

import napari_kneeasm as ka
from napari_kneeasm.anatomy.structures import KNEE
from napari_kneeasm.correspondence.cohort import MESH
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.geometry.transforms import unit
from napari_kneeasm.plugin.coordinates import NO_SCAN, Frame
from napari_kneeasm.plugin.layers import (
    LOOKS,
    SURFACES,
    labels_layer,
    points_layer,
    structure_of,
    structures_in,
)
from napari_kneeasm.plugin.widgets.choosers import Chooser, CohortChooser
from napari_kneeasm.plugin.widgets.colouring import ColourChooser
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import Choices, fields, hidden
from napari_kneeasm.plugin.widgets.saving import save_in_folder
from napari_kneeasm.plugin.widgets.table import ResultTable
from napari_kneeasm.plugin.widgets.worker import one_step
from napari_kneeasm.steps import Step, Steps

Template = tuple[ka.Surface | None, str | None]
OWN_MEAN = "the cohort's mean"


class TemplateChooser(Chooser):
    def choices(self) -> Choices:
        yield OWN_MEAN
        for name, layer in self.layers_of(SurfaceLayer):
            for bone in layer.metadata[SURFACES] if LOOKS in layer.metadata else ():
                if bone not in KNEE.cartilage_of.values():
                    yield f"{bone} of {name}", (layer, bone)
            yield from [(name, layer)] * (LOOKS not in layer.metadata)

    def template(self) -> Template:
        """The chosen mesh, and its bone if that is known."""
        if (chosen := self.box.value) == OWN_MEAN:
            return None, None
        layer, bone = chosen if isinstance(chosen, tuple) else (chosen, structure_of(chosen.name))
        return structures_in(layer, self.scene.viewer.layers)[bone or ""], bone


class CorrespondencePanel(Panel):
    title = "Correspondence"

    def build(self) -> list[Widget]:
        self.result: ka.Correspondence | None = None
        self.cohort = CohortChooser(self.scene)
        self.template = TemplateChooser(self.scene, "template")
        self.template.tooltip = "Or any open Surface layer, whose vertex order the results keep."
        self.form = SettingsForm(self, ka.CorrespondenceSettings(), common=["method"])
        self.compact = CheckBox(
            text="compact", tooltip="Fewer modes, but vertices follow anatomy less well."
        )
        self.form.folded.append(self.compact)
        self.start = self.action("Warp the template", self._start, missing=self.cohort.missing)
        self.table = ResultTable(lambda row: self.attempt(partial(self._read_case, row["case"])))
        self.colouring = ColourChooser(self)
        self.save = self.action("Save meshes and table…", self._save)
        self._outcome = hidden(self.table, self.colouring, self.save)
        return [
            self.cohort,
            fields(self.template),
            self.form,
            self.start,
            self.status,
            self._outcome,
        ]

    def _start(self) -> None:
        settings = self.form.settings()
        template = self.template.template()
        steps = _correspond(self.cohort.reader(), settings, template, self.compact.value)
        self.run(steps, lambda outcome: self._present(*outcome, settings))

    def _present(
        self, cases: list[ka.Case], result: ka.Correspondence, settings: ka.CorrespondenceSettings
    ) -> None:
        self._cases, self.result = {each.id: each for each in cases}, result
        self.scene.handover.correspondence = settings
        table = result.table()
        flagged = ", ".join(table.loc[table["flagged"], "case"].unique())
        text = f"{len(result.cases)} of {len(cases)} cases done. Click a row to see its case."
        self._summary = partial(
            self.report, text, result.failures, flagged and f"Flagged: {flagged}."
        )
        self._summary()
        self.table.fill(table.drop(columns="mirrored"))
        self._outcome.visible = bool(result.cases)
        if result.cases:
            self.table.select(0)

    def _read_case(self, name: str) -> None:
        if self.progress.busy:
            return
        if (case := self._cases[name]).labels is None:
            self._show_case(name, None)
        else:
            self.run(one_step(f"Reading {name}", case.read_labels), partial(self._show_case, name))

    def _show_case(self, name: str, labels: ka.Volume | None) -> None:
        assert self.result
        frame = NO_SCAN if labels is None else Frame.upright(labels)
        surfaces = {bone: match.surface for bone, match in self.result.cases[name].items()}
        # A point has the same colour in every case: that of its place on the template.
        template = [self.result.template[bone] for bone in surfaces]
        colours = np.vstack([unit(each.vertices - each.centre) / 2 + 0.5 for each in template])
        points = joined(list(surfaces.values())).vertices
        parts = {} if labels is None else {"labels": labels_layer(labels, f"case {name}", frame)}
        parts["points"] = points_layer(points, "matched points", frame, face_color=colours)
        layers = self.colouring.present(
            lambda drawn: self.scene.preview(self, drawn | parts), surfaces, "matched", frame
        )
        self.scene.look(frame)
        self.scene.fill_canvas(layers)
        self._summary()
        # Rows that were clicked while this case was being read were not followed.
        if (chosen := self.table.chosen()) and chosen["case"] != name:
            self._read_case(chosen["case"])

    def _save(self) -> None:
        assert self.result
        names = [
            f"{case}.ply" if bone == MESH else f"{bone}-{case}.ply"
            for case, matches in self.result.cases.items()
            for bone in matches
        ]
        meshes = [each.mesh for each in self._cases.values()]
        save_in_folder(self, partial(_save_all, self.result), names, meshes)


def _save_all(result: ka.Correspondence, folder: Path, overwrite: bool) -> None:
    for case, cause in ka.save_correspondence(result, folder, overwrite=overwrite).failures.items():
        if case in result.cases:
            raise ka.InputError(f"case {case}: {cause}")


def _correspond(
    read: Callable[[], list[ka.Case]],
    settings: ka.CorrespondenceSettings,
    template: Template,
    compact: bool,
) -> Steps[tuple[list[ka.Case], ka.Correspondence]]:
    yield Step("Listing the cases")
    cases = read()
    mesh, bone = template
    named = {bone: mesh} if mesh and bone and cases[0].labels is not None else mesh
    return cases, (yield from ka.correspond.steps(cases, settings, template=named, compact=compact))
