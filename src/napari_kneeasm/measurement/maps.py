"""Values over the cartilage plates, drawn flat."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from napari_kneeasm.geometry.topology import half_edges, twins
from napari_kneeasm.measurement.regions import region_values
from napari_kneeasm.measurement.scales import THICKNESS, UNMEASURED
from napari_kneeasm.model.atlas import atlas


def flat_map(
    values: Mapping[str, np.ndarray],
    *,
    title: str = "",
    label: str = THICKNESS.label,
    limits: tuple[float, float] = THICKNESS.limits,
    colours: str = THICKNESS.colours,
) -> Figure:
    """Each bone's per-vertex `values` on the mean knee's plates, grey where there are none.

    Every knee is drawn as the same right knee, so maps compare place by place.
    """
    figure = Figure(figsize=(6.4, 4.4), dpi=100)
    axes = figure.add_axes((0.02, 0.06, 0.8, 0.82))
    left, top, corners = 0.0, 0.0, []
    for name, bone in atlas().items():
        low, high = bone.flat[bone.plate].min(axis=0), bone.flat[bone.plate].max(axis=0)
        places = bone.flat - (low[0] - left, high[1] - top)
        own = values.get(name, np.full(len(places), np.nan))
        drawn = _draw(axes, name, places, own, cmap=colours, clim=limits)
        width, height = high - low
        axes.text(left + width / 2, top + 2, name, ha="center")
        corners.append((left + width, top - height))
        left, top = (left + width + 10, top) if not left else (left, top - height - 14)
    axes.set(aspect=1, xlim=(-3, np.max(corners) + 3), ylim=(np.min(corners) - 3, 8))
    axes.set_axis_off()
    figure.colorbar(drawn, figure.add_axes((0.85, 0.15, 0.025, 0.65)), label=label)
    figure.text(0.42, 0.02, "← lateral    medial →        grey: not measured", ha="center", size=9)
    figure.suptitle(title, parse_math=False)
    return figure


def _draw(
    axes: Axes, name: str, places: np.ndarray, values: np.ndarray, **style: Any
) -> Collection:
    bone = atlas()[name]
    faces = bone.mean.faces[bone.plate[bone.mean.faces].sum(axis=1) > 1]
    ends, other, finest = half_edges(faces), twins(faces), region_values(name)
    rim = ends[other < 0].T
    for own, beside in (rim, rim[::-1]) * 4:  # Along the mesh's edges, it would be a saw.
        places[own] = (places[own] + places[beside]) / 2
    mesh = Triangulation(places[:, 0], places[:, 1], faces)
    axes.tripcolor(mesh, np.zeros(len(faces)), cmap=ListedColormap([UNMEASURED]))
    drawn = axes.tripcolor(mesh, values[faces].mean(axis=1), **style)
    # A border joins the centres of two faces whose shared edge has its ends in two regions.
    crossed = np.flatnonzero((finest[ends[:, 0]] != finest[ends[:, 1]]) & (other >= 0))
    centres = places[faces].mean(axis=1)
    borders = np.stack([centres[crossed // 3], centres[other[crossed] // 3]], axis=1)
    axes.add_collection(LineCollection(list(borders), colors="0.6", linewidths=0.7))
    return drawn
