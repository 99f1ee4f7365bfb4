"""The classic fitter: ICP with the first mode, then Levenberg–Marquardt on all learned modes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from napari_kneeasm.completion.pairing import Pairs
from napari_kneeasm.shape.fitter import Fit, Freedom

_ICP_ROUNDS, _ROUNDS = 8, 30
_NOISE = 0.1  # mm; so small that the prior only keeps the equations solvable.


def classic_fits(start: Fit, pair: Callable[[Fit], Pairs], bound: float) -> Iterator[Fit]:
    """Each fit on the way to least squares, with every mode within ± `bound` σ."""
    fit, fitter = start, start.fitter

    def bounded(fit: Fit) -> Fit:
        return replace(fit, coefficients=fit.coefficients.clip(-bound, bound))

    for _ in range(_ICP_ROUNDS):
        fit = bounded(fitter.solve(pair(fit).observations(_NOISE), fit, Freedom(modes=1)))
        yield fit
    damping, pairs = 0.1, pair(fit)
    for _ in range(_ROUNDS):
        precision, gradient, free = fitter.equations(pairs.observations(_NOISE), fit)
        scores = np.r_[np.zeros(len(gradient) - fitter.size), fit.coefficients]
        pressing = (np.abs(scores) >= bound) & (scores * gradient > 0)
        precision[np.diag_indices_from(precision)] *= 1 + damping
        trial = bounded(fitter.advance(fit, precision, gradient, free[~pressing[free]]))
        tried = pair(trial)
        if tried.misfit < pairs.misfit:
            fit, pairs, damping = trial, tried, damping / 4
            yield fit
        elif (damping := damping * 8) > 10:
            return
