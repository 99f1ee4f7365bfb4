"""A small U-Net over the cross-sections of one compartment, which tells meniscus from the rest.

Beside the scan it reads the fitted bones and cartilage, so it knows what room they leave, and
where the scan shows nothing it answers with what is usual there.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_kneeasm.geometry.rasterising import rasterise
from napari_kneeasm.geometry.rings import BLOCK, COURSES, SECTIONS
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine, apply
from napari_kneeasm.geometry.volume import Volume

# Saved networks depend on these, and on all of `Sections.inputs`.
IN_SECTION, ALONG, POINT = (1, 3, 3), (3, 1, 1), (1, 1, 1)
CHANNELS, CODES = 4, 2 * SECTIONS + 3
_ROOM = Volume(np.zeros((77, 55, 48), np.uint8), affine(np.diag([1.2, 1.2, 0.6]), (-48, -34, -15)))

type Kernel = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Sections:
    """What one scan shows on the block of one course.

    Attributes:
        side: The course's number.
        room: (2, *BLOCK) for femur and tibia: 1 in the bone, and a half in its cartilage.
        slicing: (SECTIONS, 3) the step between slices, in mm along each section's directions.
    """

    side: int
    intensities: np.ndarray
    seen: np.ndarray
    room: np.ndarray
    slicing: np.ndarray

    @classmethod
    def of(
        cls, side: int, image: Volume, shows: Callable, frame: np.ndarray, room: np.ndarray
    ) -> Sections:
        """`frame` takes the atlas to `image`, and `shows` tells which points are in view."""
        course, steps = COURSES[side], np.linalg.solve(frame, image.affine)[:3, :3]
        slicing = np.linalg.norm(course.frames(np.arange(SECTIONS))[1] @ steps, axis=2)
        some = course.points[:, ::2, ::4]
        seen = shows(apply(frame, some.reshape(-1, 3))).reshape(some.shape[:3])
        return cls(side, course.block(image, frame), seen.repeat(2, 1).repeat(4, 2), room, slicing)

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """(*BLOCK, CHANNELS) values and (SECTIONS, CODES) codes."""
        shown = self.intensities * self.seen
        level = np.float32(shown.sum() / max(self.seen.sum(), 1) + 1e-6)
        grey = (3 * np.sqrt(np.clip(shown / level, 0, 9)) - 2.8) * self.seen
        place = 2 * np.eye(SECTIONS, 2 * SECTIONS, self.side * SECTIONS)
        codes = np.hstack([place, np.minimum(self.slicing, 6) / 2 - 1], dtype=np.float32)
        return np.stack([grey, ~self.seen, *(2 * self.room - 0.5)], -1, dtype=np.float32), codes


def room_between(layers: list[tuple[Surface, Surface]], frame: np.ndarray) -> list[Volume]:
    """`Sections.room` in the atlas's frame, from femur and tibia, each bare and with cartilage."""
    grid = Volume(_ROOM.array, frame @ _ROOM.affine)
    filled = (rasterise({2: bare, 1: covered}, grid).array for bare, covered in layers)
    return [_ROOM.with_array(each * np.float32(0.5)) for each in filled]


def log_odds(weights: Mapping[str, np.ndarray], sections: Sections) -> np.ndarray:
    """Of meniscus, at each point of the block."""
    values, codes = sections.inputs()
    return forward(weights, values[None], codes[None], _convolved, lambda x: x.clip(min=0))[0]


def forward(
    weights: Mapping[str, Any],
    values: Any,
    codes: Any,
    convolved: Callable[[Any, Any, Any, Kernel], Any],
    relu: Callable[[Any], Any],
) -> Any:
    """(N, *BLOCK) log odds, in NumPy or in PyTorch."""

    def layer(name: str, state: Any, kernel: Kernel = POINT) -> Any:
        return convolved(state, weights[name], weights[f"{name}.bias"], kernel)

    def block(name: str, state: Any) -> Any:
        hidden = relu(layer(f"{name}.section", state, IN_SECTION))
        return state + layer(f"{name}.along", hidden, ALONG)

    fine = relu(layer("stem", _folded(values, 1), IN_SECTION))
    place = layer("codes", codes[:, :, None, None]) + layer("place", weights["places"])
    middle = block("middle", layer("down", _folded(fine, 1)) + place)
    coarse = block("coarse", layer("deeper", _folded(middle, 2)))
    # The whole block tells which sequence this is.
    coarse = coarse + layer("pool", relu(coarse).mean(axis=(1, 2, 3), keepdims=True))
    middle = block("rising", middle + _unfolded(layer("higher", block("wide", coarse)), 2))
    fine = relu(layer("last", relu(fine + _unfolded(layer("up", middle), 1))))
    return _unfolded(layer("answer", fine), 1).reshape(-1, *BLOCK)


def _folded(state: Any, along: int) -> Any:
    """Each cell of `along` sections, two columns and two rows as one, with all their channels."""
    n, s, c, r, _ = state.shape
    state = state.reshape(n, s // along, along, c // 2, 2, r // 2, -1)
    return state.swapaxes(2, 3).swapaxes(3, 5).reshape(n, s // along, c // 2, r // 2, -1)


def _unfolded(state: Any, along: int) -> Any:
    n, s, c, r, _ = state.shape
    state = state.reshape(n, s, c, r, 2, along, -1).swapaxes(3, 5).swapaxes(2, 3)
    return state.reshape(n, s * along, 2 * c, 2 * r, -1)


def _convolved(state: np.ndarray, matrix: np.ndarray, bias: np.ndarray, kernel: Kernel) -> Any:
    shape = state.shape[:4]
    if kernel != POINT:
        padded = np.pad(state, [(0, 0), *((k // 2, k // 2) for k in kernel), (0, 0)])
        state = np.moveaxis(sliding_window_view(padded, kernel, (1, 2, 3)), 4, -1)
    return (state.reshape(-1, len(matrix)) @ matrix + bias).reshape(*shape, -1)
