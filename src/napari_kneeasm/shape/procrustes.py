"""Remove pose, and by choice size, from corresponding shapes."""

import numpy as np

from napari_kneeasm.geometry.transforms import affine, apply, scale_of
from napari_kneeasm.shape.model import ShapeModel


def best_similarity(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, *, scale: bool = True
) -> np.ndarray:
    """The 4 × 4 turn, shift and scale that best takes `points` to `targets`; never a mirror."""
    weights = weights / weights.sum()
    centre, target_centre = weights @ points, weights @ targets
    points, targets = points - centre, targets - target_centre
    u, _, vt = np.linalg.svd((targets * weights[:, None]).T @ points)
    linear = (u * [1, 1, np.linalg.det(u @ vt)]) @ vt
    if scale:
        linear *= np.sqrt((weights @ targets**2).sum() / (weights @ points**2).sum())
    return affine(linear, target_centre - linear @ centre)


def superimpose(
    shapes: np.ndarray, seen: np.ndarray, reference: ShapeModel, *, keep_size: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Generalised Procrustes on (S, N, 3) shapes of one side, of which (S, N) vertices are seen.

    Each bone gets its own turn and shift, onto its place in `reference`, and all share one scale.
    Returns the aligned shapes, and the scale that would bring each to the reference's size.
    """
    # What most cases show counts most, so that a shaft's cut does not steer the alignment.
    importance = reference.mean.vertex_areas * seen.mean(axis=0) ** 4
    mean, aligned, scales = reference.mean.vertices.copy(), shapes.copy(), np.ones(len(shapes))
    for _ in range(3):
        for case, (shape, weights) in enumerate(zip(shapes, seen * importance, strict=True)):
            spans = [span for span in reference.spans.values() if weights[span].any()]
            sizes = [scale_of(best_similarity(shape[s], mean[s], weights[s])) for s in spans]
            scales[case] = np.average(sizes, weights=[weights[s].sum() for s in spans])
            sized = shape if keep_size else shape * scales[case]
            for s in spans:
                move = best_similarity(sized[s], mean[s], weights[s], scale=False)
                aligned[case, s] = apply(move, sized[s])
        shown = seen.any(axis=0)
        mean[shown] = np.einsum("sn,sni->ni", seen, aligned)[shown] / seen.sum(0)[shown, None]
    return aligned, scales


def mean_arrangement(shapes: np.ndarray, seen: np.ndarray, reference: ShapeModel) -> ShapeModel:
    """`reference` with each bone moved to where, on average, it lies relative to the first."""
    first, *_ = reference.spans.values()
    mean, weights = reference.mean.vertices.copy(), seen * reference.mean.vertex_areas
    usable = weights[:, first].any(axis=1)
    placed = np.array(
        [
            apply(best_similarity(shape[first], mean[first], own[first]), shape)
            for shape, own in zip(shapes[usable], weights[usable], strict=True)
        ]
    )
    for span in list(reference.spans.values())[1:]:
        own = weights[usable, span].ravel()
        if own.any():
            copies = np.tile(mean[span], (len(placed), 1))
            move = best_similarity(copies, placed[:, span].reshape(-1, 3), own, scale=False)
            mean[span] = apply(move, mean[span])
    return ShapeModel.rigid(reference.split(mean))
