"""Gradient descent for the convolutional networks, with PyTorch."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch

from napari_kneeasm.io.archive import read_archive, write_archive
from napari_kneeasm.training.muon import Muon

log = logging.getLogger(__name__)

_WARM_UP, _SAVE_EVERY = 50, 250  # Steps.

type Weights = Mapping[str, torch.Tensor]


def descended(
    start: Mapping[str, np.ndarray],
    losses: Callable[[Weights, int], torch.Tensor],
    steps: int,
    rate: float,
    checkpoint: Path,
) -> dict[str, np.ndarray]:
    """The weights after `steps` down the sum of each step's `losses`, as the rate falls to zero.

    A run that was stopped goes on from its `checkpoint`.
    """
    manifest, start = read_archive(checkpoint) if checkpoint.exists() else ({"steps": 0}, start)
    weights = {name: torch.tensor(each, requires_grad=True) for name, each in start.items()}
    arrays = {name: each.detach().numpy() for name, each in weights.items()}  # The same memory.
    inner = [name for name, each in weights.items() if each.ndim == 2 and name != "answer"]
    optimisers = [
        Muon([weights[n] for n in inner], weight_decay=0.03),
        torch.optim.AdamW([w for n, w in weights.items() if n not in inner], weight_decay=0),
    ]
    first, history = manifest["steps"], []
    for step in range(first, steps):
        terms = losses(weights, step)
        terms.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 2.0)
        for each in optimisers:
            each.param_groups[0]["lr"] = rate * min((step - first + 1) / _WARM_UP, 1 - step / steps)
            each.step()
            each.zero_grad()
        history.append(terms.detach().numpy())
        if (done := step + 1) % _SAVE_EVERY == 0 or done == steps:
            write_archive(checkpoint, {"steps": done}, arrays)
            recent = np.mean(history[-_SAVE_EVERY:], axis=0)
            log.info("step %d of %d: losses %s", done, steps, recent.round(3))
    return arrays
