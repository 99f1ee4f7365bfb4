"""A convolutional network over the joint surfaces, which tells bone from cartilage from the rest.

It reads the scan along each vertex's normal. Its convolutions run along the surface and across the
joint, and it pools over the whole knee, so it knows this scan's contrast and chemical shift, and
how much room the bones leave. It answers where bone ends and how thick the cartilage on it is.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_kneeasm.appearance.evidence import Belief, softmax
from napari_kneeasm.appearance.sheet import Sheet
from napari_kneeasm.appearance.voids import in_void
from napari_kneeasm.geometry.sampling import sample_around
from napari_kneeasm.geometry.volume import Volume

# Saved networks depend on these, and on all of `Lines.inputs`. All are mm along the normal.
DEPTHS = np.r_[np.linspace(-6, -3, 5, False), np.linspace(-3, 6, 30, False), np.linspace(6, 12, 11)]
OFFSETS, THICKNESSES = np.linspace(-3, 3, 21), np.linspace(0, 7.5, 26)
INPUTS, ANSWERS = 161, (len(OFFSETS), len(THICKNESSES), 1)
WIDEST = 12.0  # Bones that lie farther apart do not face each other.
BLOCK_STRIDES = (0, 1, 2, 1, 0)  # Which of the sheet's taps each block uses.
_NEAR_BONE = slice(5, 30)  # Among the depths.
_ASIDE = 0.45  # Four lines this far from the normal are averaged.
_VOID_SD = 1.0  # mm
_LEAST_RIDGE, _RIDGE = 300.0, 0.002  # The first keeps one knee from teaching its own quirks.


@dataclass(frozen=True, eq=False)
class Lines:
    """What a scan shows along the normals at a sheet's V vertices.

    Attributes:
        intensities: (V, depths).
        seen: Which vertices are in view.
        slicing: (V, 3) the step from one slice to the next, in mm along each vertex's frame.
        phase: Where each vertex lies among the slices, counted in slices.
        opposite: The sheet's vertex across the joint, or else the vertex itself.
        gaps: The mm to the bone across the joint, up to `WIDEST`.
    """

    intensities: np.ndarray
    seen: np.ndarray
    slicing: np.ndarray
    phase: np.ndarray
    opposite: np.ndarray
    gaps: np.ndarray

    def inputs(self, sheet: Sheet) -> np.ndarray:
        """(V, inputs). Each line is divided by the level around it, so that shading drops out."""
        level = sheet.averaged(self.intensities.mean(axis=1), self.seen + np.float32(1e-6))
        relative = self.intensities / (level[:, None] + np.float32(1e-3))
        grey = 3 * np.sqrt(np.clip(relative, 0, 9)) - np.float32(2.8)
        # Averaged over a patch, the lines show where dark cartilage rises out of the noise.
        usual = sheet.averaged(grey[:, _NEAR_BONE].T, self.seen * sheet.plate + np.float32(1e-4)).T
        thickness = np.minimum(np.linalg.norm(self.slicing, axis=1, keepdims=True), 6) / 3
        turns = 2 * np.pi * self.phase[:, None]
        waves = thickness * np.hstack([np.cos(turns), np.sin(turns)])
        slicing = np.clip(self.slicing / 3, -2, 2)
        facing = self.opposite != np.arange(len(self.seen))
        return np.column_stack(
            [
                np.hstack([grey, 2 * np.diff(grey)]) * self.seen[:, None],
                self.seen,
                2 * usual[:, ::3],
                8 * np.diff(usual),
                thickness,
                slicing,
                np.abs(slicing),
                waves,
                waves * slicing[:, :1],
                facing,
                self.gaps / 3 - 3,
                np.minimum(self.gaps, 7) / 1.5 - 4,
                sheet.codes,
            ]
        ).astype(np.float32)


@dataclass(frozen=True)
class Reading:
    """The network's answer at each of the sheet's vertices.

    Attributes:
        bone: Where along the line bone ends.
        thickness: Of cartilage, in mm. It is the median, so bone is bare only if that is likely.
        sd: Of the error that the thickness shares with its surroundings, and which a region's mean
            therefore keeps.
        void: Where metal hides the joint. The thickness there is the usual one.
        features: (V, F), from which `CartilageNetwork.corrected` learns.
    """

    bone: Belief
    thickness: np.ndarray
    sd: np.ndarray
    seen: np.ndarray
    void: np.ndarray
    features: np.ndarray


@dataclass(frozen=True, eq=False)
class CartilageNetwork:
    """The weights of `forward`, and perhaps a `correction` toward a cohort's own labels."""

    weights: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        """Tried on one vertex, so that a damaged model is refused when it is opened."""
        taps = np.zeros((max(BLOCK_STRIDES) + 1, 1, 6), int)
        outputs = forward(self.weights, np.zeros((1, INPUTS), "f4"), taps, np.zeros((1, 7), "f4"))
        if outputs[1].shape != (1, sum(ANSWERS)):
            raise ValueError("its cartilage network gives other answers")

    def __call__(self, sheet: Sheet, lines: Lines) -> Reading:
        marrow, joint = lines.intensities[:, DEPTHS < -3], lines.intensities[:, DEPTHS < 7]
        void = in_void(sheet, marrow.mean(axis=1), joint.max(axis=1), lines.seen)
        inputs = replace(lines, seen=lines.seen & ~void).inputs(sheet)
        hidden, outputs = forward(self.weights, inputs, *wiring(sheet, lines))
        offset, layer, log_sd = np.hsplit(outputs, np.cumsum(ANSWERS[:-1]))
        bone, thickness = (
            Belief(OFFSETS, softmax(offset)),
            Belief(THICKNESSES, softmax(layer)).median(),
        )
        covered = np.clip(thickness, 0, 1)[:, None]
        features = np.column_stack([hidden, sheet.bones, thickness, bone.median()]) * covered
        if (correction := self.weights.get("correction")) is not None:
            thickness = thickness + features @ correction
        thickness = np.where(void, sheet.usual, thickness)
        sd = np.where(void, _VOID_SD, np.exp(log_sd[:, 0]))
        return Reading(bone, thickness, sd, lines.seen, void, features)

    def corrected(self, features: np.ndarray, errors: np.ndarray) -> CartilageNetwork:
        """With a last layer that takes out the (M,) `errors` of readings with these `features`."""
        ridge = (_LEAST_RIDGE + _RIDGE * len(errors)) * np.eye(features.shape[1])
        correction = np.linalg.solve(features.T @ features + ridge, -errors @ features)
        return CartilageNetwork({**self.weights, "correction": correction.astype(np.float32)})


def intensities(
    image: Volume, points: np.ndarray, frames: np.ndarray, depths: np.ndarray = DEPTHS
) -> np.ndarray:
    """(V, depths) from `points` along the first row of their (V, 3, 3) `frames`."""
    sides = _ASIDE * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
    stencil = np.array([(depth, *side) for side in sides for depth in depths])
    return sample_around(image, points, frames, stencil).reshape(len(points), 4, -1).mean(axis=1)


class Library(NamedTuple):
    """The few operations that NumPy and PyTorch spell differently."""

    affine: Callable[[Any, Any, Any], Any]
    relu: Callable[[Any], Any]
    take: Callable[[Any, Any], Any]
    join: Callable[[list[Any]], Any]


NUMPY = Library(
    lambda offset, values, matrix: values @ matrix + offset,
    lambda values: np.maximum(values, 0, out=values),
    partial(np.take, axis=0),
    np.hstack,
)


def forward(
    weights: Mapping[str, Any],
    inputs: Any,
    taps: Any,
    pools: Any,
    library: Library = NUMPY,
) -> tuple[Any, Any]:
    """The (V, features) that the last layer reads, and its outputs, in NumPy or in PyTorch.

    Args:
        taps: (strides, V, 6) the vertices that each one's convolution reads.
        pools: (V, 7) for which bone a vertex is on, 1, and its normal.
    """

    affine, relu, take, join = library

    def layer(name: str, values: Any) -> Any:
        return affine(weights[f"{name}.bias"], values, weights[name])

    line = relu(layer("line", inputs))
    state = layer("state", line)
    for block, stride in enumerate(BLOCK_STRIDES):
        shared = relu(layer(f"{block}.share", state))
        around = take(shared, taps[stride].ravel()).reshape(len(state), -1)
        # Chemical shift moves fat one way, so pooling by the normal lets it be seen and undone.
        pooled = (pools.T @ shared).reshape(1, -1) * (2 / len(state))
        whole = layer(f"{block}.spread", relu(layer(f"{block}.pool", pooled))).reshape(7, -1)
        mixed = affine(layer(f"{block}.mix", around), state, weights[f"{block}.own"])
        state = state + layer(f"{block}.add", relu(affine(mixed, pools, whole)))
    features = relu(layer("last", join([state, line])))
    return features, layer("answer", features)


def wiring(sheet: Sheet, lines: Lines) -> tuple[np.ndarray, np.ndarray]:
    """The `taps` and `pools` of `forward`."""
    ends = np.column_stack([np.arange(len(sheet.rows)), lines.opposite])
    taps = np.array([np.hstack([each, ends]) for each in sheet.taps])
    pools = np.column_stack([sheet.bones, np.ones(len(ends)), sheet.frames[:, 0]])
    return taps, pools.astype(np.float32)
