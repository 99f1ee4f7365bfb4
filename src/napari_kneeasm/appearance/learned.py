"""The learned boundary cost: one network per scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_kneeasm.appearance.evidence import Belief, Evidence, Probes, Scan, softmax
from napari_kneeasm.appearance.likeness import like_its_marrow
from napari_kneeasm.appearance.network import Network
from napari_kneeasm.appearance.patches import LEVELS, at_joint, patches


@dataclass(frozen=True, eq=False)
class LearnedAppearance:
    """Networks, and the (N, C) place code of each of the model's vertices.

    `habit` is the head that real labels have retrained, which then answers for every boundary.
    `tracer` has learned how those labels follow the pixels of thick slices.
    `gauge` revises the thickness of cartilage; it holds only for networks that have no habit.
    """

    networks: Sequence[Network]
    places: np.ndarray
    habit: str | None = None
    tracer: Network | None = None
    gauge: Network | None = None

    @property
    def levels(self) -> int:
        return len(self.networks)

    @cached_property
    def _at_joint(self) -> np.ndarray:
        return at_joint(self.places)

    def look(self, scan: Scan, probes: Probes, level: int, boundary: str) -> Evidence:
        layout = LEVELS[level]
        outputs = self.networks[level](patches(scan, probes, layout, self.places))

        def belief(head: str) -> Belief:
            return Belief(layout.answers[head], softmax(outputs[:, layout.heads[head]])[:, :-1])

        thickness = belief("thickness") if "thickness" in layout.heads else None
        lines, joint = (probes.points, probes.normals), self._at_joint[probes.vertices]
        found = like_its_marrow(belief(self.habit or boundary), scan.at(1.0), *lines, joint)
        return Evidence(found, thickness)
