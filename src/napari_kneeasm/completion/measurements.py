"""Known measurements of a bone or its owner, as further observations for the fitter."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.transforms import scale_of, unit
from napari_kneeasm.shape.annotations import Annotations
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.traits import Trait, as_number

_ZONE_VERTICES = 80


def _farthest_pair(points: np.ndarray) -> np.ndarray:
    """The indices of a long bone's two points that are farthest apart."""
    ends = [0]
    for _ in range(4):
        gaps = points - points[ends[-1]]
        ends.append(int(np.einsum("ni,ni->n", gaps, gaps).argmax()))
    return np.array(ends[-2:])


def _length(ends: np.ndarray) -> np.ndarray:
    return np.linalg.norm(ends[..., 0, :] - ends[..., 1, :], axis=-1)


def length_of(points: np.ndarray) -> float:
    """The greatest distance between two points of a long bone."""
    return float(_length(points[_farthest_pair(points)]))


def _sphere(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and radii that best fit (..., N, 3) points."""
    middle = points.mean(axis=-2)
    arms = points - middle[..., None, :]
    squares = (arms**2).sum(axis=-1, keepdims=True)
    centre = np.linalg.solve(2 * arms.mT @ arms + 1e-9 * np.eye(3), arms.mT @ squares)[..., 0]
    return middle + centre, np.sqrt(squares.mean(axis=(-2, -1)) + (centre**2).sum(axis=-1))


def _neck_angle(head: np.ndarray, neck: np.ndarray, shaft: np.ndarray) -> np.ndarray:
    """Between the line from the neck's centre to the head's, and the shaft's axis, downward."""
    centre, middle = _sphere(head)[0], shaft.mean(axis=-2)
    arms = shaft - middle[..., None, :]
    axis = np.linalg.eigh(arms.mT @ arms)[1][..., 2]
    axis = axis * np.sign(np.sum(axis * (middle - centre), axis=-1, keepdims=True))
    return np.degrees(np.arccos(np.sum(axis * unit(centre - neck.mean(axis=-2)), axis=-1)))


@dataclass(frozen=True)
class _Measure:
    """A function of the points of `zones`, or of the bone's two ends; and its usual error."""

    function: Callable[..., np.ndarray]
    zones: tuple[str, ...]
    sd: float
    limits: tuple[float, float]
    unit: str

    def parts(self, vertices: np.ndarray, annotations: Annotations) -> list[np.ndarray]:
        parts = [annotations.vertices(name) for name in self.zones]
        return [p[:: 1 + len(p) // _ZONE_VERTICES] for p in parts] or [_farthest_pair(vertices)]


MEASURES = {
    "length": _Measure(_length, (), 1.0, (20, 700), "mm"),
    "head_radius": _Measure(lambda head: _sphere(head)[1], ("head",), 0.3, (5, 50), "mm"),
    "neck_angle": _Measure(_neck_angle, ("head", "neck", "shaft"), 1.0, (60, 180), "deg"),
}


def plain_names(values: Mapping[str, str | float]) -> dict[str, str | float]:
    """With `Head radius (mm)` and `head_radius_mm` alike as `head_radius`."""
    names = (re.sub(r"\W+", "_", name.casefold()).strip("_") for name in values)
    return {re.sub("_(mm|deg)$", "", n): v for n, v in zip(names, values.values(), strict=True)}


def parse_measurements(words: Iterable[str]) -> dict[str, str]:
    """From words such as `length=452`."""
    pairs = [each.partition("=") for each in words]
    if wrong := [name for name, _, value in pairs if not (name and value)]:
        raise InputError(f"a measurement is written as length=452, not as {wrong[0]!r}")
    return {name: value for name, _, value in pairs}


class Measurer:
    """The measurements that one model can use: geometric ones, and the traits that it learned."""

    def __init__(self, annotations: Annotations, traits: Mapping[str, Trait]) -> None:
        self._annotations, self._traits = annotations, traits
        zones = set(annotations.zones)
        self._measures = {name: m for name, m in MEASURES.items() if zones.issuperset(m.zones)}
        self.names = list(dict.fromkeys([*self._measures, *traits]))

    def numbers(self, given: Mapping[str, str | float]) -> dict[str, float]:
        """`given`, checked."""
        numbers = {}
        for name, value in plain_names(given).items():
            if name in self._measures:
                measure, numbers[name] = self._measures[name], as_number(name, value)
                if not measure.limits[0] <= numbers[name] <= measure.limits[1]:
                    limits = "from {} to {}".format(*measure.limits)
                    raise InputError(f"{name} must be {limits} {measure.unit}, not {value}")
            elif name in self._traits:
                numbers[name] = self._traits[name].number(name, value)
            elif name in MEASURES:
                raise InputError(
                    f"{name} needs the model's zones {', '.join(MEASURES[name].zones)}"
                )
            else:
                raise InputError(f"the model cannot use {name!r}; it knows {', '.join(self.names)}")
        return numbers

    def measure(self, vertices: np.ndarray) -> dict[str, float]:
        """The geometric measurements of a bone, each named with its unit."""
        return {
            f"{name}_{m.unit}": float(
                m.function(*(vertices[part] for part in m.parts(vertices, self._annotations)))
            )
            for name, m in self._measures.items()
        }

    def rows(self, known: Iterable[tuple[str, float]], fit: Fit) -> list[tuple[np.ndarray, float]]:
        """Each measurement's slopes along the fitter's unknowns, and its miss; in its own σ."""
        rows = []
        for name, value in known:
            now, slopes, sd = (self._geometric if name in self._measures else self._learned)(
                name, fit
            )
            rows.append((slopes / sd, (value - now) / sd))
        return rows

    def _geometric(self, name: str, fit: Fit) -> tuple[float, np.ndarray, float]:
        measure, step = self._measures[name], 1e-3
        parts = measure.parts(fit.vertices, self._annotations)
        now = float(measure.function(*(fit.vertices[part] for part in parts)))
        nudged = [fit.vertices[p] + step * moves(fit, p).transpose(2, 0, 1) for p in parts]
        return now, (measure.function(*nudged) - now) / step, measure.sd

    def _learned(self, name: str, fit: Fit) -> tuple[float, np.ndarray, float]:
        trait, bone = self._traits[name], fit.fitter.bones[0]
        slopes = np.tensordot(trait.field.astype(np.float32), bone.modes, 2)
        slopes[len(fit.scores) :] = 0  # Unlearned bends would explain any value away.
        now = trait.offset + np.sum(trait.field * bone.mean.vertices) + slopes @ fit.coefficients
        now += trait.per_size * np.log(scale_of(fit.pose))
        return float(now), np.r_[np.zeros(6), trait.per_size, slopes], trait.sd


def moves(fit: Fit, vertices: np.ndarray) -> np.ndarray:
    """(M, 3, U): how vertices of a one-bone fit move per unit of each free unknown."""
    axes = np.tile(np.eye(3), (len(vertices), 1))
    return fit.fitter.slopes(fit, 0, vertices.repeat(3), axes)[0].reshape(len(vertices), 3, -1)
