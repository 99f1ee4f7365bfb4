"""The largest inputs accepted, checked from headers before anything is allocated."""

from napari_kneeasm.errors import InputError

LIMITS = {
    "voxels": 1024**3,
    "vertices": 10_000_000,
    "faces": 20_000_000,
    "bytes of mesh": 1024**3,
    "bytes of model": 2 * 1024**3,
    "bytes of text": 64 * 1024**2,
}


def check_limit(count: int, what: str) -> None:
    if not 0 <= count <= LIMITS[what]:
        raise InputError(f"it claims {count:,} {what}, and the limit is {LIMITS[what]:,}")
