"""Step through a folder of results: accept, reject or correct each case."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import Widget
from qtpy.QtCore import Qt

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.labels import read_labels
from napari_kneeasm.io.regridding import on_grid
from napari_kneeasm.model.knee_model import KneeModel
from napari_kneeasm.plugin.editing import Editor
from napari_kneeasm.plugin.layers import FRAME, LayerData, image_layer, labels_layer, volume_of
from napari_kneeasm.plugin.picking import clicked
from napari_kneeasm.plugin.scene import KNEE
from napari_kneeasm.plugin.waiting import off_thread
from napari_kneeasm.plugin.widgets.form import SettingsForm
from napari_kneeasm.plugin.widgets.panel import Panel
from napari_kneeasm.plugin.widgets.parts import (
    MAIN_BUTTON,
    Text,
    combo,
    fields,
    hidden,
    path_field,
    row,
    text_field,
)
from napari_kneeasm.plugin.widgets.table import ResultTable
from napari_kneeasm.plugin.widgets.worker import explained, one_step
from napari_kneeasm.review.review import Decision, Review
from napari_kneeasm.settings.study import CorrectionSettings

log = logging.getLogger(__name__)

Parts = dict[str, LayerData]

_TOOLS = [
    ("only looks", ""),
    ("moves bone here (B)", "bone"),
    ("moves cartilage here (C)", "cartilage"),
    ("paints (P)", "paint"),
]


class ReviewPanel(Panel):
    title = "Review"

    def build(self) -> list[Widget]:
        self.review: Review | None = None
        self.editor: Editor | None = None
        self.case = ""
        self._decided: list[tuple[str, Decision]] = []
        self._reader, self._mesher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._ahead: dict[str, Future[Parts]] = {}
        self.results = text_field("results", "A batch's folder.", "the output of segment")
        self.scans = text_field("scans", "The cohort that was segmented.", "as last time")
        self.start = self.action("Open", self._open, missing=self._no_folder)
        self.table = ResultTable(lambda line: self.attempt(partial(self._go_to, line["case"])))
        self.table.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # It would swallow the keys.
        self.verdict = Text()
        self.tool = combo(lambda: _TOOLS, label="a click")
        self.tool.tooltip = "A plain drag pans. With Shift, it drags the boundary."
        self.tool.changed.connect(self._take_tool)
        self.form = SettingsForm(self, CorrectionSettings(), common=())
        self._keys: dict[str, Callable[[], object]] = {
            key: partial(setattr, self.tool, "value", tool)
            for key, tool in (("B", "bone"), ("C", "cartilage"), ("P", "paint"))
        }
        self.accept = self._keyed("Accept", "A", partial(self._decide, "accepted"))
        self.accept.native.setStyleSheet(MAIN_BUTTON)
        self.reject = self._keyed("Reject", "R", partial(self._decide, "rejected"))
        self.undo = self._keyed("Undo", "U", self._undo)
        self.previous = self._keyed("Previous", "K", partial(self._step, -1))
        self.next = self._keyed("Next", "J", partial(self._step, 1))
        self.reset = self.action("Start over", self._reset, "Back to the batch's labels.")
        self.train = self.action(
            "Use the approved cases for training", self._hand_over, "Sets the cohort of Train."
        )
        self._outcome = hidden(
            self.verdict,
            row(self.accept, self.reject, self.undo),
            row(self.previous, self.next, self.reset),
            fields(self.tool),
            self.form,
            self.table,
            self.train,
        )
        self.progress.ended.connect(self._complete_meshes)
        folders = fields(path_field(self.results), path_field(self.scans))
        return [folders, self.start, self._outcome, self.status]

    def _keyed(self, text: str, key: str, function: Callable[[], object]) -> Widget:
        self._keys[key] = function
        return self.action(f"{text} ({key})", function)

    def _no_folder(self) -> str:
        return "" if self.results.value else "Choose a folder that a batch was segmented into."

    def _open(self) -> None:
        self._leave()
        self._complete_meshes()
        model = self.scene.handover.models.get(self.scene.handover.model)
        steps = one_step("Listing the cases", _opened, self.results.value, self.scans.value, model)
        self.run(steps, self._present)

    def _present(self, review: Review) -> None:
        self.review, self.case, self._decided, self._ahead = review, "", [], {}
        self.scene.handover.cohort = (str(review.folder), "")
        self._outcome.show()
        self.start.native.setStyleSheet("")  # Accept stands out from now on.
        self._go_to([*review.waiting(), *review.results][0])

    def _go_to(self, case: str) -> None:
        assert self.review
        if case == self.case or self.progress.busy:
            return
        self._leave()
        self.case = case
        self._tabulate()
        reading = self._ahead.pop(case, None) or self._reader.submit(_layers, self.review, case)
        self.run(one_step(f"Reading {case}", _outcome_of, reading), self._show)

    def _leave(self) -> None:
        if self.editor:
            self.editor.close()
            # Reusing a layer is faster, but this one's history must not reach the next case.
            if self.editor.touched and self.editor.layer in self.layers:
                self.layers.remove(self.editor.layer)
        self.editor = None
        self.scene.show(KNEE, {})  # It is of that case.

    def _complete_meshes(self) -> None:
        """In the background, and only once a case is on show, which must not wait for them."""
        if self.review and not self.progress.busy:
            self._mesher.submit(self.review.complete_meshes).add_done_callback(_warn_of_failure)

    def _flush(self) -> None:
        if self.editor:
            self.editor.flush()

    def _record(self, case: str, decision: Decision) -> None:
        assert self.review
        self._flush()
        off_thread(self.review.decide, case, decision, meshes=False)

    def _show(self, parts: Parts | Exception) -> None:
        assert self.review
        following = self._neighbour(1)
        self._ahead = {following: self._reader.submit(_layers, self.review, following)}
        self._ahead.pop(self.case, None)
        self.scene.end_preview()
        self.scene.viewer.dims.ndisplay = 2  # First, or 3D would draw the case once.
        layers = self.scene.show("review", {} if isinstance(parts, Exception) else parts)
        if isinstance(parts, Exception):
            raise parts
        labels = layers["labels"]
        if limits := parts.get("scan", (None, {}))[1].get("contrast_limits"):
            layers["scan"].reset_contrast_limits_range()
            layers["scan"].contrast_limits = limits
        for layer in layers.values():
            layer.visible = True
            if self._on_mouse not in layer.mouse_drag_callbacks:
                layer.mouse_drag_callbacks.append(self._on_mouse)
            for key, function in self._keys.items():
                layer.bind_key(key, partial(self._on_key, function), overwrite=True)
        self.layers.move(self.layers.index(labels), len(self.layers))
        labels.contour = int("scan" in layers)
        scan = layers["scan"].data if "scan" in layers else None
        self.editor = Editor(labels, scan, partial(self.review.save, self.case, meshes=False))
        self.editor.saved.connect(self._on_saved)
        self.scene.look(labels.metadata[FRAME])
        self.scene.fill_canvas({"labels": labels})
        self._take_tool()
        self.say("" if "scan" in layers else "Give the folder of scans to see them too.")

    def _tabulate(self) -> None:
        assert self.review
        table, result = self.review.table(), self.review.results[self.case]
        done = (table["decision"] != "undecided").sum()
        self.table.view.blockSignals(True)
        self.table.fill(table.replace({"decision": {"undecided": ""}}))
        self.table.select(list(self.review.results).index(self.case))
        self.table.view.blockSignals(False)
        title = f"Case {self.case} is {self.review.decision(self.case)}. Status: {result['status']}"
        lines = [f"{title}. {done} of {len(table)} decided.", result.get("notes", "")]
        self.verdict.say("\n".join(lines).strip(), warning=result["status"] != "ok")

    def _neighbour(self, step: int) -> str:
        assert self.review
        cases = list(self.review.results)
        return cases[min(max(cases.index(self.case) + step, 0), len(cases) - 1)]

    def _step(self, step: int) -> None:
        self._go_to(self._neighbour(step))

    def _decide(self, decision: Decision) -> None:
        assert self.review
        self._flush()
        before: Any = self.review.decision(self.case).replace("corrected", "accepted")
        self._record(self.case, decision)
        self._decided.append((self.case, before))
        self._tabulate()
        self._step(1)
        self._complete_meshes()

    def _undo(self) -> None:
        """This case's last edit; if there is none, the last decision."""
        last_here = self._decided and self._decided[-1][0] == self.case
        if not last_here and self.editor and self.editor.undo():
            return
        if not self._decided:
            raise InputError("There is nothing to undo.")
        self._record(*self._decided[-1])
        self._go_to(self._decided.pop()[0])
        self._tabulate()

    def _reset(self) -> None:
        assert self.review
        origin = self.review.case(self.case).origin
        if origin is None or not self.editor:
            raise InputError("The batch made no labels of this case.")
        grid = volume_of(self.editor.layer, self.layers)
        self.editor.replace(on_grid(off_thread(read_labels, origin), grid))

    def _hand_over(self) -> None:
        assert self.review
        self._flush()
        if not self.review.table()["decision"].isin(["accepted", "corrected"]).any():
            raise InputError("No case is accepted or corrected yet.")
        self.scene.handover.cohort = (str(self.review.saved), "")
        self.say(f"The cohort is now {self.review.saved}.")

    def _take_tool(self) -> None:
        if self.editor:
            self.layers.selection.active = self.editor.layer
            self.editor.layer.mode = "paint" if self.tool.value == "paint" else "pan_zoom"

    def _on_key(self, function: Callable[[], object], _: object) -> None:
        if not self.progress.busy:
            self.attempt(function)

    def _on_mouse(self, layer: Any, event: Any) -> Iterator[None]:
        dims, start = self.scene.viewer.dims, event.position
        wanted = self.tool.value in ("bone", "cartilage") and layer.mode == "pan_zoom"
        if not (wanted and event.button == 1 and dims.ndisplay == 2):
            return
        dragging = "Shift" in event.modifiers
        layer.mouse_pan = not dragging
        still = yield from clicked(event)
        layer.mouse_pan = True
        if self.editor and (dragging or still):
            ends, axis = np.array([start, event.position])[:, -3:], dims.order[-3] - (dims.ndim - 3)
            ends[:, axis] = self.editor.layer.metadata[FRAME].nearest_slice(axis, ends[0, axis])
            self.attempt(partial(self.editor.drag, ends, self.tool.value, self.form.settings()))

    def _on_saved(self, error: Exception | None) -> None:
        self._tabulate()
        self.message.say(
            f"Not saved: {explained(error)}" if error else "Saved.", warning=bool(error)
        )


def _warn_of_failure(meshing: Future[None]) -> None:
    if isinstance(error := meshing.exception(), Exception):
        log.warning("The labels are saved, but not their meshes: %s", explained(error))


def _opened(results: str, scans: str, model: KneeModel | None) -> Review:
    review = Review(results, scans or None, model)
    if review.scans:
        review.remember_scans()
    review.waiting()  # Reads the records here, off the GUI thread.
    return review


def _layers(review: Review, case: str) -> Parts:
    image, labels = review.read(case)
    parts = {} if image is None else {"scan": image_layer(image, f"image-{case}")}
    if labels is None:
        if image is None:
            raise InputError(f"case {case} has no labels, and its scan is not known")
        labels = image.with_array(np.zeros(image.shape, np.uint8))
    data, options, kind = labels_layer(labels, f"labels-{case}")
    return parts | {"labels": (data, options | {"opacity": 0.9}, kind)}


def _outcome_of(reading: Future[Parts]) -> Parts | Exception:
    """An error is a result here, so that the last case's scan does not stay on show."""
    error = reading.exception()
    return error if isinstance(error, Exception) else reading.result()
