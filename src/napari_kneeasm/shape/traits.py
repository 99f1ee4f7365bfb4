"""How a column of the case table, such as height or sex, goes with a bone's shape and size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.shape.model import ShapeModel

_LEAST_CASES = 8
_MODES = 0, 2, 4, 7, 10


@dataclass(frozen=True, eq=False)
class Trait:
    """A value is about `offset` + Σ `field` · vertices + `per_size` · log scale, give or take `sd`.

    The (N, 3) `field` applies to vertices in the model's frame, so it outlives a change of modes.
    `levels` are the two words that count as 0 and 1, if the column holds words.
    """

    field: np.ndarray
    offset: float
    per_size: float
    sd: float
    levels: Sequence[str] = ()

    def number(self, name: str, value: str | float) -> float:
        """`value` on this trait's scale. A word may be shortened, as F for female."""
        if not self.levels:
            return as_number(name, value)
        word = str(value).casefold()
        found = [each for each in self.levels if each == word] or [
            each for each in self.levels if each.startswith(word) or word.startswith(each)
        ]
        if len(found) != 1:
            raise InputError(f"{name} must be {' or '.join(self.levels)}, not {value!r}")
        return float(self.levels.index(found[0]))


def as_number(name: str, value: str | float) -> float:
    try:
        return float(np.asarray_chkfinite(float(value)))
    except ValueError:
        raise InputError(f"{name} must be a number, not {value!r}") from None


def learnable(values: Sequence[str | float]) -> bool:
    """Whether there are enough of them, and they are numbers that vary or two words."""
    words, kinds = sum(isinstance(v, str) for v in values), len({str(v).casefold() for v in values})
    varied = kinds == 2 if words else kinds > 1
    return len(values) >= _LEAST_CASES and words in (0, len(values)) and varied


def learn_trait(
    model: ShapeModel, shapes: np.ndarray, sizes: np.ndarray, values: Sequence[str | float]
) -> Trait:
    """Ridge regression on (S, N, 3) shapes in the model's frame and their (S,) log scales.

    Ridge and number of modes are chosen for the least leave-one-out error, the trait's `sd`.
    """
    words = [each.casefold() for each in values if isinstance(each, str)]
    levels = sorted(set(words))
    numbers = np.array([levels.index(each) for each in words] or values, float)
    modes = model.modes[: _MODES[-1]].astype(float)
    fields = modes / (modes**2).sum(axis=(1, 2), keepdims=True)
    # Size has a wider prior than any mode: most measurements follow it first.
    per_size = 3 / model.size_spread
    design = np.column_stack([np.tensordot(shapes, fields, ((1, 2), (1, 2))), per_size * sizes])
    middle, deviations = design.mean(axis=0), numbers - numbers.mean()
    design = design - middle

    def regression(ridge: float, count: int) -> tuple[float, np.ndarray]:
        used = design * np.r_[np.arange(len(modes)) < count, True]
        solver = np.linalg.solve(used.T @ used + ridge * np.eye(len(middle)), used.T)
        hat = used @ solver
        errors = (deviations - hat @ deviations) / (1 - hat.diagonal() - 1 / len(numbers))
        return float(np.sqrt(np.mean(errors**2))), solver @ deviations

    tried = [regression(*each) for each in product(np.geomspace(0.1, 1e4, 11), _MODES)]
    sd, weights = min(tried, key=lambda each: each[0])
    field = np.tensordot(weights[:-1], fields, 1)
    offset = float(numbers.mean() - weights @ middle)
    return Trait(field, offset, float(per_size * weights[-1]), sd, levels)
