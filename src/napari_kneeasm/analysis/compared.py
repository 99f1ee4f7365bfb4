"""Read a result and its reference."""

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import PathLike
from napari_kneeasm.io.labels import Numbering, read_labels


def read_compared(
    result: Volume | PathLike, reference: Volume | PathLike, numbering: Numbering | None = None
) -> tuple[Volume, Volume]:
    """A result and its reference, checked to be comparable voxel by voxel."""
    found, truth = read_labels(result), read_labels(reference, numbering)
    name = "the reference" if isinstance(reference, Volume) else reference
    if not truth.array.any():
        raise InputError(f"{name} labels nothing, so there is nothing to score")
    if not found.same_grid(truth):
        raise InputError(
            f"{name} is not on the result's grid: {_grid_text(truth)} against {_grid_text(found)}"
        )
    return found, truth


def _grid_text(grid: Volume) -> str:
    shape, spacing = (" × ".join(f"{n:.4g}" for n in each) for each in (grid.shape, grid.spacing))
    first, last = grid.corners[[0, -1]].round(1).tolist()
    return f"{shape} voxels of {spacing} mm from {first} to {last}"
