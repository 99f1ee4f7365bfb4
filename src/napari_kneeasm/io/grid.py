"""What a volume file's header must say, whatever its format."""

import math
from collections.abc import Sequence

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.limits import check_limit


def checked_shape(size: Sequence[int], layers: int = 1, thinnest: int = 2) -> tuple[int, int, int]:
    """The array shape for a header's size, which lists its fastest axis first."""
    size = [int(each) for each in size]
    described = " × ".join(map(str, size))
    if len(size) < 3 or min(size[:3]) < thinnest:
        raise InputError(f"a 3D volume is needed, but this image is {described}")
    if math.prod(size[3:]) != 1:
        raise InputError(f"it holds several volumes ({described}); save the one to use on its own")
    check_limit(math.prod(size) * layers, "voxels")
    return size[2], size[1], size[0]
