"""4 × 4 affine transforms."""

import numpy as np
from numpy.typing import ArrayLike


def affine(linear: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> np.ndarray:
    """The transform x → linear · x + shift; `linear` is a 3 × 3 matrix or one scale."""
    linear = np.asarray(linear)
    matrix = np.eye(4)
    matrix[:3, :3] = linear if linear.ndim == 2 else linear * np.eye(3)
    matrix[:3, 3] = shift
    return matrix


def about(linear: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """`linear` applied with `centre` held still."""
    return affine(linear, centre - linear @ centre)


def apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Transform (..., 3) points."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def side_signs(mirrored: bool) -> np.ndarray:
    """What points are multiplied by to change side, if they are `mirrored`."""
    return np.array([-1 if mirrored else 1, 1, 1])


def to_side(mirrored: bool) -> np.ndarray:
    """The transform that changes side if `mirrored`, and else nothing."""
    return affine(np.diag(side_signs(mirrored)))


def mirrors(matrix: np.ndarray) -> bool:
    return bool(np.linalg.det(matrix[:3, :3]) < 0)


def scale_of(matrix: np.ndarray) -> float:
    return float(abs(np.linalg.det(matrix[:3, :3])) ** (1 / 3))


def unit(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) vectors scaled to length 1; zero vectors stay zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]
