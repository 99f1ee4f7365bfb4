"""Read a volume between its voxels, and make it coarser."""

import numpy as np

from napari_kneeasm.geometry.kernel import kernel
from napari_kneeasm.geometry.transforms import affine
from napari_kneeasm.geometry.volume import Volume


def sample_around(
    volume: Volume, points: np.ndarray, axes: np.ndarray, stencil: np.ndarray
) -> np.ndarray:
    """(M, P) trilinear values at (M, 3) `points` + (P, 3) `stencil` · (M, 3, 3) `axes`.

    `axes` holds each point's three world directions as rows. The volume needs two voxels along
    each axis; outside it, the nearest voxel's value goes on.
    """
    values = np.empty((len(points), len(stencil)), np.float32)
    _sample(
        np.ascontiguousarray(volume.array, np.float32),
        volume.to_index(points).astype(np.float32),
        (axes.reshape(-1, 3) @ volume.inverse[:3, :3].T).reshape(-1, 3, 3).astype(np.float32),
        np.ascontiguousarray(stencil.T, np.float32),
        values,
    )
    return values


def sample_along(
    volume: Volume, points: np.ndarray, directions: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """(M, P) trilinear values at `offsets` mm from `points` along unit `directions`."""
    stencil = np.outer(offsets, [1, 0, 0])
    return sample_around(volume, points, directions[:, None].repeat(3, axis=1), stencil)


def sample_at(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Trilinear values at (M, 3) `points`."""
    return sample_along(volume, points, points, np.zeros(1))[:, 0]


@kernel
def _sample(
    array: np.ndarray, origins: np.ndarray, axes: np.ndarray, stencil: np.ndarray, out: np.ndarray
) -> None:
    flat, count = array.ravel(), stencil.shape[1]
    row = np.uint64(array.shape[2])
    plane, one = np.uint64(array.shape[1]) * row, np.uint64(1)
    cells, parts = np.empty(count, np.uint32), np.empty((3, count), np.float32)
    near = np.empty((count, 8), np.float32)
    for m in range(len(origins)):
        # The look-ups have a loop to themselves, so that many wait for memory at once.
        for d in range(3):
            top, size = np.float32(array.shape[d] - 1.001), np.uint32(array.shape[d] * (d > 0))
            o, a, b, c = origins[m, d], axes[m, 0, d], axes[m, 1, d], axes[m, 2, d]
            for p in range(count):
                x = o + a * stencil[0, p] + b * stencil[1, p] + c * stencil[2, p]
                x = min(max(x, np.float32(0)), top)
                cells[p] = cells[p] * size + np.uint32(np.int32(x))
                parts[d, p] = x - np.float32(np.int32(x))
        for p in range(count):
            i = np.uint64(cells[p])
            j, k, n = i + row, i + plane, i + plane + row
            near[p, 0], near[p, 1] = flat[i], flat[i + one]
            near[p, 2], near[p, 3] = flat[j], flat[j + one]
            near[p, 4], near[p, 5] = flat[k], flat[k + one]
            near[p, 6], near[p, 7] = flat[n], flat[n + one]
        for p in range(count):
            w = parts[2, p]
            v00 = near[p, 0] + w * (near[p, 1] - near[p, 0])
            v01 = near[p, 2] + w * (near[p, 3] - near[p, 2])
            v10 = near[p, 4] + w * (near[p, 5] - near[p, 4])
            v11 = near[p, 6] + w * (near[p, 7] - near[p, 6])
            v0, v1 = v00 + parts[1, p] * (v01 - v00), v10 + parts[1, p] * (v11 - v10)
            out[m, p] = v0 + parts[0, p] * (v1 - v0)


def binned(volume: Volume, size: float) -> Volume:
    """A float32 volume whose voxels are means of whole blocks, about `size` mm wide or less."""
    shape = np.array(volume.shape)
    factors = np.clip((size / volume.spacing + 0.25).astype(int), 1, np.maximum(shape // 2, 1))
    if (factors == 1).all():
        return volume.with_array(np.ascontiguousarray(volume.array, np.float32))
    # Drop the remainder at the same end in the world, however the axes are stored.
    axes = volume.affine[:3, :3]
    starts = (shape % factors) * (axes[np.abs(axes).argmax(axis=0), [0, 1, 2]] < 0)
    means = np.zeros(shape // factors, np.float32)
    for index, mean in enumerate(means):  # So that no float copy of the whole is ever made.
        slab = volume.array[starts[0] + index * factors[0] :][: factors[0]]
        _bin(np.ascontiguousarray(slab, np.float32), factors, starts, mean)
    return Volume(means, volume.affine @ affine(np.diag(factors), starts + (factors - 1) / 2))


@kernel
def _bin(slab: np.ndarray, factors: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    share = np.float32(1 / (factors[0] * factors[1] * factors[2]))
    sums = np.empty(slab.shape[2], np.float32)
    for j in range(out.shape[0]):
        for k in range(len(sums)):
            sums[k] = 0
        for a in range(factors[0]):
            for b in range(factors[1]):
                line = slab[a, starts[1] + j * factors[1] + b]
                for k in range(len(sums)):
                    sums[k] += line[k]
        for c in range(factors[2]):
            for k in range(out.shape[1]):
                out[j, k] += share * sums[starts[2] + k * factors[2] + c]
