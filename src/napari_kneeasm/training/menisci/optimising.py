"""Fit the meniscus network's weights, with PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from napari_kneeasm.appearance.meniscus_network import CHANNELS, CODES, POINT, Kernel, forward
from napari_kneeasm.geometry.rings import COLUMNS, ROWS
from napari_kneeasm.training.descent import Weights, descended
from napari_kneeasm.training.menisci.samples import Sample

_FINE, _MIDDLE, _COARSE, _PLACES = 32, 48, 96, 16
_BATCH = 4


def untrained(rng: np.random.Generator) -> dict[str, np.ndarray]:
    layers = {
        "stem": (9 * 4 * CHANNELS, _FINE, 1.4),
        "down": (4 * _FINE, _MIDDLE, 1.0),
        "codes": (CODES, _MIDDLE, 0.5),
        "place": (_PLACES, _MIDDLE, 0.3),
        "deeper": (8 * _MIDDLE, _COARSE, 1.0),
        "pool": (_COARSE, _COARSE, 0.3),
        "higher": (_COARSE, 8 * _MIDDLE, 0.5),
        "up": (_MIDDLE, 4 * _FINE, 0.5),
        "last": (_FINE, _FINE, 1.4),
        "answer": (_FINE, 4, 0.3),
    }
    blocks = {"middle": _MIDDLE, "coarse": _COARSE, "wide": _COARSE, "rising": _MIDDLE}
    for name, width in blocks.items():
        layers[f"{name}.section"] = 9 * width, width, 1.4
        layers[f"{name}.along"] = 3 * width, width, 0.4
    weights = {name: rng.normal(0, gain / a**0.5, (a, b)) for name, (a, b, gain) in layers.items()}
    weights |= {f"{name}.bias": np.zeros(b) for name, (_, b, _) in layers.items()}
    weights["answer.bias"] -= 3
    weights["places"] = rng.normal(0, 1, (1, 1, COLUMNS // 4, ROWS // 4, _PLACES))
    return {name: each.astype(np.float32) for name, each in weights.items()}


def convolved(
    state: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor, kernel: Kernel
) -> torch.Tensor:
    """Both kernels are flat, and flat convolutions are the faster."""
    if kernel == POINT:
        return torch.nn.functional.linear(state, matrix.T, bias)
    planes, taps = (
        (state.flatten(0, 1), kernel[1:]) if kernel[0] == 1 else (state.flatten(2, 3), kernel[:2])
    )
    filters = matrix.reshape(*taps, -1, len(bias)).permute(3, 2, 0, 1)
    result = torch.conv2d(planes.permute(0, 3, 1, 2), filters, bias, 1, [k // 2 for k in taps])
    return result.permute(0, 2, 3, 1).reshape(*state.shape[:4], -1)


def trained(
    start: Mapping[str, np.ndarray],
    samples: Sequence[Sample],
    steps: int,
    rate: float,
    checkpoint: Path,
) -> dict[str, np.ndarray]:
    """`descended` on the cross-entropy and the soft Dice of `samples`."""

    def losses(weights: Weights, step: int) -> torch.Tensor:
        rng = np.random.default_rng([step, steps])
        drawn = [samples[each].varied(rng) for each in rng.integers(len(samples), size=_BATCH)]
        columns = zip(*((*sections.inputs(), truth) for sections, truth in drawn), strict=True)
        values, codes, truth = (torch.from_numpy(np.array(each)) for each in columns)
        odds = forward(weights, values, codes, convolved, torch.relu)
        found = odds.sigmoid()
        dice = 2 * (found * truth).sum() / (found.square().sum() + truth.square().sum())
        entropy = torch.nn.functional.binary_cross_entropy_with_logits(odds, truth)
        return torch.stack([20 * entropy, 2 * (1 - dice)])

    return descended(start, losses, steps, rate, checkpoint)
