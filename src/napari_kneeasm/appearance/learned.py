"""The learned boundary cost: one network per scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_kneeasm.appearance.evidence import (
    Appearance,
    Belief,
    Evidence,
    GaugeInputs,
    Probes,
    softmax,
)
from napari_kneeasm.appearance.likeness import like_its_marrow
from napari_kneeasm.appearance.network import Network
from napari_kneeasm.appearance.patches import LEVELS, at_joint, patches
from napari_kneeasm.appearance.scan import Scan
from napari_kneeasm.appearance.tracing import retraced
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.runner.threads import on_threads

_EXTRAS = ("tracer", "gauge")
_FEW, _PART = 400, 1024  # Probes that are not worth a second thread, and the most for one.


@dataclass(frozen=True, eq=False)
class LearnedAppearance(Appearance):
    """Networks, and the (N, C) place code of each of the model's vertices.

    `adapted_head` was retrained on real labels, and then answers for every boundary.
    `tracer` has learned how those labels follow the pixels of thick slices.
    `gauge` revises the thickness of cartilage; it holds only for unadapted networks.
    """

    description = "network"

    networks: Sequence[Network]
    places: np.ndarray
    adapted_head: str | None = None
    tracer: Network | None = None
    gauge: Network | None = None

    @property
    def levels(self) -> int:
        return len(self.networks)

    @property
    def follows_labels(self) -> bool:
        return bool(self.adapted_head)

    @cached_property
    def _at_joint(self) -> np.ndarray:
        return at_joint(self.places)

    def look(self, scan: Scan, probes: Probes, level: int, boundary: str) -> Evidence:
        layout, count = LEVELS[level], len(probes.points)
        scan.at(layout.voxel)  # Once, not on each thread.

        def answers(rows: np.ndarray) -> np.ndarray:
            return self.networks[level](patches(scan, probes.some(rows), layout, self.places))

        # The parts do not depend on the number of cores, so neither does the rounding.
        parts = 2 * math.ceil(count / (2 * _PART)) if count > _FEW else 1
        outputs = np.vstack(on_threads(answers, np.array_split(np.arange(count), parts)))

        def belief(head: str) -> Belief:
            return Belief(layout.answers[head], softmax(outputs[:, layout.heads[head]])[:, :-1])

        thickness = belief("thickness") if "thickness" in layout.heads else None
        lines, joint = (probes.points, probes.normals), self._at_joint[probes.vertices]
        found = like_its_marrow(belief(self.adapted_head or boundary), scan.at(1.0), *lines, joint)
        return Evidence(found, thickness)

    def gauged(self, thickness: Belief, inputs: GaugeInputs) -> Belief:
        if not self.gauge:
            return thickness
        rows, given = inputs(self.places)
        probabilities = thickness.probabilities.copy()
        if len(rows):
            probabilities[rows] = softmax(self.gauge(given))[:, :-1]
        return Belief(thickness.values, probabilities)

    def retraced(self, labels: Volume, scan: Scan, bones: Mapping[str, Surface]) -> Volume:
        return retraced(labels, scan, bones, self.tracer, self.places) if self.tracer else labels

    def packed(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        extras = {name: each for name in _EXTRAS if (each := getattr(self, name))}
        depths = [len(network.layers) for network in self.networks]
        parts = {"network": {"depths": depths, "adapted_head": self.adapted_head}}
        named = {f"network.{level}": each for level, each in enumerate(self.networks)} | extras
        return (
            parts | {name: {"depth": len(each.layers)} for name, each in extras.items()},
            {f"{name}.{i}": a for name, each in named.items() for i, a in enumerate(each.layers)},
        )

    @classmethod
    def unpacked(
        cls, parts: Mapping[str, Any], arrays: Mapping[str, np.ndarray], places: np.ndarray
    ) -> LearnedAppearance:
        def network(name: str, depth: int) -> Network:
            return Network([arrays[f"{name}.{i}"] for i in range(depth)])

        own = parts["network"]
        networks = [network(f"network.{level}", n) for level, n in enumerate(own["depths"])]
        extras = {name: network(name, parts[name]["depth"]) for name in _EXTRAS if name in parts}
        return cls(networks, places, own["adapted_head"], **extras)
