"""Legacy VTK polygon files, text or binary, of versions up to 5.1."""

import re

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.limits import check_limit

_TYPES = {
    b"float": ">f4",
    b"double": ">f8",
    b"int": ">i4",
    b"vtktypeint32": ">i4",
    b"vtktypeint64": ">i8",
}


def parse_vtk(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and triangles."""
    start = re.match(rb"(?i)# vtk.*\n.*\n\s*(ASCII|BINARY)\s+DATASET\s+POLYDATA", content)
    if not start:
        raise InputError("not a legacy VTK file of POLYDATA")
    position = start.end()

    def line(pattern: bytes) -> tuple[bytes, ...]:
        nonlocal position
        found = re.compile(pattern + rb"[ \r]*\n").search(content, position)
        position = found.end() if found else position
        return found.groups() if found else ()

    def numbers(count: int, kind: bytes) -> np.ndarray:
        nonlocal position
        if count > len(content):
            raise InputError("the file is cut short")
        if start[1].upper() == b"ASCII":
            words = content[position:].split(maxsplit=count)[:count]
            return np.array(words).astype(_TYPES[kind]).reshape(count)
        array = np.frombuffer(content, _TYPES[kind], count, position)
        position += array.nbytes
        return array

    count, kind = line(rb"POINTS (\d+) (\w+)")
    check_limit(int(count), "vertices")
    vertices = numbers(3 * int(count), kind).reshape(-1, 3)
    triangles = []
    while cells := line(rb"(POLYGONS|TRIANGLE_STRIPS) (\d+) (\d+)"):
        count_of_cells, size = int(cells[1]), int(cells[2])
        check_limit(count_of_cells, "faces")
        if content.startswith(b"OFFSETS", position):
            offsets = numbers(count_of_cells, *line(rb"OFFSETS (\w+)"))
            corners = numbers(size, *line(rb"CONNECTIVITY (\w+)"))
            starts, sizes = offsets[:-1], np.diff(offsets)
        else:
            corners = numbers(size, b"int")
            starts = _cell_starts(corners, count_of_cells)
            sizes = corners[starts - 1]
        triangles.append(_triangles(corners, starts, sizes, strips=cells[0] != b"POLYGONS"))
    return vertices, np.vstack(triangles or [np.empty((0, 3), int)])


def format_vtk(vertices: np.ndarray, faces: np.ndarray, title: str) -> bytes:
    head = f"# vtk DataFile Version 3.0\n{title}\nBINARY\nDATASET POLYDATA\n"
    return b"\n".join(
        [
            f"{head}POINTS {len(vertices)} float".encode(),
            vertices.astype(">f4").tobytes(),
            f"POLYGONS {len(faces)} {4 * len(faces)}".encode(),
            np.insert(faces, 0, 3, axis=1).astype(">i4").tobytes() + b"\n",
        ]
    )


def _cell_starts(cells: np.ndarray, count: int) -> np.ndarray:
    """Where each cell's corners start, in a list that has each cell's size before its corners."""
    if len(cells) == 4 * count and (cells[::4] == 3).all():
        return np.arange(1, len(cells), 4)
    starts = [1]
    for _ in range(count - 1):
        starts.append(starts[-1] + abs(int(cells[starts[-1] - 1])) + 1)
    return np.array(starts)


def _triangles(
    corners: np.ndarray, starts: np.ndarray, sizes: np.ndarray, strips: bool
) -> np.ndarray:
    counts = np.maximum(sizes.astype(int) - 2, 0)
    if counts.max(initial=0) > len(corners) or counts.sum() > len(corners):
        raise InputError("its list of faces is damaged")
    first = np.repeat(starts, counts)
    step = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    odd = step % 2
    order = [step + odd, step + 1 - odd, step + 2] if strips else [0 * step, step + 1, step + 2]
    return corners[first[:, None] + np.column_stack(order)]
