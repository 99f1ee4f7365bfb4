"""Principal components of shapes with missing vertices."""

import numpy as np

from napari_kneeasm.errors import InputError

_FILLING_MODES = 30
_FILLING_ROUNDS = 6


def principal_axes(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (S, D) rows, (K, S) unit mixtures of them along the principal axes, and squared norms."""
    squares, mixtures = np.linalg.eigh(deviations @ deviations.T)
    kept = np.flatnonzero(squares > max(1e-10 * squares[-1], 1e-12))[::-1]
    mixtures = mixtures[:, kept].T
    # An axis's sign is arbitrary; fix it in a way that does not depend on the order of the rows.
    largest = mixtures[np.arange(len(kept)), np.abs(mixtures).argmax(axis=1)]
    return mixtures * np.sign(largest)[:, None], squares[kept]


def principal_components(
    shapes: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, (K, N, 3) modes of one standard deviation, and variances of (S, N, 3) shapes.

    Each vertex must be `seen` (S, N) in some shape. With all seen, this is ordinary PCA.
    """
    if len(shapes) < 2:
        raise InputError(f"a shape model needs at least 2 shapes, but there is {len(shapes)}")
    shapes = filled(shapes, seen)
    mean = shapes.mean(axis=0)
    deviations = (shapes - mean).reshape(len(shapes), -1) / np.sqrt(len(shapes) - 1)
    mixtures, variances = principal_axes(deviations)
    return mean, (mixtures @ deviations).reshape(-1, *mean.shape), variances


def filled(shapes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Shapes with each missing vertex predicted from the shape's scores, by alternation.

    A vertex's regression on the scores uses only the shapes that show it, under the prior of
    probabilistic PCA, so that few shapes give a cautious answer.
    """
    mean = np.einsum("sn,sni->ni", seen, shapes) / seen.sum(axis=0)[:, None]
    shapes = np.where(seen[..., None], shapes, mean)
    gaps = np.flatnonzero(~seen.all(axis=0))
    patterns, pattern_of = np.unique(seen[:, gaps].T, axis=0, return_inverse=True)
    for _ in range(_FILLING_ROUNDS if len(gaps) else 0):
        mixtures, squares = principal_axes((shapes - shapes.mean(axis=0)).reshape(len(shapes), -1))
        scores = mixtures[:_FILLING_MODES].T * np.sqrt(len(shapes))
        design = np.column_stack([np.ones(len(shapes)), scores])
        ridge = np.diag(np.r_[0, 0.1 * squares.sum() / squares[:_FILLING_MODES]])
        for index, shown in enumerate(patterns):
            own = gaps[pattern_of == index]
            known = design[shown]
            predictor = design[~shown] @ np.linalg.solve(known.T @ known + ridge, known.T)
            shapes[np.ix_(~shown, own)] = np.tensordot(predictor, shapes[np.ix_(shown, own)], 1)
    return shapes
