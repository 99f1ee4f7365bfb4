"""Each joint measure's lines, on the labels that they were read from."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import ndimage

from napari_kneeasm.anatomy.structures import structures_of
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.measurement.joint import GAUGES, SYMBOLS
from napari_kneeasm.measurement.measurement import Measurement
from napari_kneeasm.measurement.reading import Reading
from napari_kneeasm.report.words import plain, supported, with_unit

_SIDE, _GAP, _TITLE = 200, 12, 48  # Pixels.
_FEW = 6  # Lines; more are an outline, whose points mean nothing.
_APART = 3.0  # mm between two planes that are both worth showing.
_BENEATH = 6.0  # mm from an outline to the plane of bone that is shown behind it.


def joint_picture(result: Measurement, *, columns: int = 6) -> Figure:
    """A panel per measure: the labels in its plane, and bone outlined in any other that it uses.

    Every knee is drawn as a right knee, with the front or the lateral side to the left.
    """
    readings = {name: each for name, each in result.readings.items() if len(each.lines)}
    rows, cell = max(-(-len(readings) // columns), 1), np.array([_SIDE + _GAP, _SIDE + _TITLE])
    width, height = cell * [columns, rows]
    figure, sheet = Figure((width / 100, height / 100), 100), np.ones((height, width, 3))
    axes = figure.add_axes((0, 0, 1, 1))  # One for all, as each takes long to make.
    for index, (name, reading) in enumerate(readings.items()):
        x, y = corner = cell * divmod(index, columns)[::-1] + [_GAP // 2, _TITLE]
        sheet[y : y + _SIDE, x : x + _SIDE], lines = _panel(reading, result.labels)
        axes.add_collection(LineCollection(list(lines + corner), colors="black", linewidths=1.1))
        if len(lines) <= _FEW:
            axes.plot(*(lines + corner).reshape(-1, 2).T, "o", color="#c1121f", markersize=3)
        text = with_unit(supported(reading.value, reading.uncertainty), SYMBOLS[GAUGES[name].unit])
        title = f"{plain(name)}\n{text}"
        axes.text(x + _SIDE / 2, y - 6, title, size=9, ha="center")
    axes.imshow((255 * sheet).astype(np.uint8), interpolation="none")
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _panel(reading: Reading, labels: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and the lines in its pixels."""
    frame = reading.view * [[1], [-1], [1]]
    lines, few = reading.lines @ frame.T, len(reading.lines) <= _FEW
    points, table = lines.reshape(-1, 3), structures_of(labels)
    span = max(1.5 * np.ptp(points[:, :2], axis=0).max(), 44 if few else 80)
    start = (points.min(axis=0) + points.max(axis=0))[:2] / 2 - span / 2
    across, down = start[:, None] + np.arange(_SIDE) * span / _SIDE

    def cut(depth: float) -> np.ndarray:
        places = np.stack(np.broadcast_arrays(across, down[:, None], depth), axis=-1) @ frame
        return ndimage.map_coordinates(labels.array, labels.to_index(places).T, order=0).T

    depths = [lines[0, :, 2].mean() if few else points[:, 2].mean() - _BENEATH]
    for depth in points[:, 2] if few else ():
        if np.abs(np.subtract(depths, depth)).min() > _APART:
            depths.append(depth)
    colours, bones = np.ones((256, 3)), [table[name].value for name in table.solids]
    for row in table.values():
        colours[row.value] = 0.5 + 0.5 * np.array(to_rgb(row.colour))
    image = colours[cut(depths[0])]
    for depth in depths[1:]:
        inside = np.isin(cut(depth), bones)
        image[inside & ~ndimage.binary_erosion(inside, border_value=1)] = 0.55
    return image, (lines[..., :2] - start) * _SIDE / span
