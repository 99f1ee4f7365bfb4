"""Fit the cartilage network's weights, with PyTorch."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch

from napari_kneeasm.appearance.cartilage_network import (
    ANSWERS,
    BLOCK_STRIDES,
    INPUTS,
    OFFSETS,
    THICKNESSES,
    Library,
    forward,
    wiring,
)
from napari_kneeasm.appearance.sheet import Sheet
from napari_kneeasm.training.cartilage.augmenting import Question
from napari_kneeasm.training.descent import Weights, descended

_LINE, _STATE, _SHARED, _MIXED, _POOLED, _LAST = 192, 96, 32, 128, 32, 128
_REGIONAL_WEIGHT, _BAR_WEIGHT = 2.0, 0.2
_KNEES_PER_STEP = 2
_TORCH = Library(
    torch.addmm,
    torch.relu_,
    lambda values, rows: values.index_select(0, rows),
    partial(torch.cat, dim=1),
)


def untrained(rng: np.random.Generator) -> dict[str, np.ndarray]:
    layers = {"line": (INPUTS, _LINE, 1.4), "state": (_LINE, _STATE, 1.0)}
    for block in range(len(BLOCK_STRIDES)):
        layers |= {
            f"{block}.share": (_STATE, _SHARED, 1.4),
            f"{block}.mix": (6 * _SHARED, _MIXED, 0.8),
            f"{block}.own": (_STATE, _MIXED, 0.8),
            f"{block}.pool": (7 * _SHARED, _POOLED, 1.0),
            f"{block}.spread": (_POOLED, 7 * _MIXED, 0.05),
            f"{block}.add": (_MIXED, _STATE, 0.3),
        }
    layers |= {"last": (_STATE + _LINE, _LAST, 1.0), "answer": (_LAST, sum(ANSWERS), 0.1)}
    weights = {name: rng.normal(0, gain / a**0.5, (a, b)) for name, (a, b, gain) in layers.items()}
    weights |= {f"{n}.bias": np.zeros(b) for n, (_, b, _) in layers.items() if "own" not in n}
    return {name: each.astype(np.float32) for name, each in weights.items()}


def loss(weights: Weights, sheet: Sheet, question: Question) -> torch.Tensor:
    """Both answers' cross-entropy, the error of thickness over patches, and its bar's misfit."""
    lines = question.lines
    inputs, taps, pools = map(torch.from_numpy, (lines.inputs(sheet), *wiring(sheet, lines)))
    outputs = forward(weights, inputs, taps, pools, _TORCH)[1]
    offset, thickness, log_sd = outputs.split(ANSWERS, dim=1)
    vertex = _cross_entropy(offset, question.offsets, OFFSETS)
    vertex = vertex + _cross_entropy(thickness, question.thickness, THICKNESSES)
    errors = thickness.softmax(1) @ _tensor(THICKNESSES) - _tensor(question.thickness)
    plate = sheet.patches * sheet.plate[:, None]
    patches = _tensor(plate / (plate.sum(axis=0) + 5))
    regional, sd = errors @ patches, log_sd[:, 0].exp() @ patches + 0.01
    bar = sd.log() + regional.detach().abs() * 2**0.5 / sd
    return torch.stack(
        [vertex.mean(), _REGIONAL_WEIGHT * regional.abs().mean(), _BAR_WEIGHT * bar.mean()]
    )


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32))


def _cross_entropy(scores: torch.Tensor, truth: np.ndarray, values: np.ndarray) -> torch.Tensor:
    """A true value is shared between the two classes beside it."""
    places = np.interp(truth, values, np.arange(len(values)))
    shares = (1 - (_tensor(places)[:, None] - torch.arange(len(values))).abs()).clip(min=0)
    return -(shares * scores.log_softmax(1)).sum(1)


def trained(
    start: Mapping[str, np.ndarray],
    ask: Callable[[int], tuple[Sheet, Question]],
    steps: int,
    rate: float,
    checkpoint: Path,
) -> dict[str, np.ndarray]:
    """`descended` on the questions that `ask` gives by their number."""

    def losses(weights: Weights, step: int) -> torch.Tensor:
        numbers = range(step * _KNEES_PER_STEP, (step + 1) * _KNEES_PER_STEP)
        return torch.stack([loss(weights, *ask(number)) for number in numbers]).mean(0)

    return descended(start, losses, steps, rate, checkpoint)
