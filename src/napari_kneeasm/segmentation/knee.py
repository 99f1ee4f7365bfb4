"""A knee to simulate scans of, and the ways in which another person's would differ."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import about, affine
from napari_kneeasm.segmentation.cartilage import covered, tidy
from napari_kneeasm.segmentation.contact import separated
from napari_kneeasm.simulation.anatomy import Anatomy
from napari_kneeasm.structures import FLEXION_SHARE

_ARTHRITIC = 0.25  # The share of knees with osteophytes and a narrowed compartment.
# Where a bone goes if its own cartilage and the femur's are twice as thick, in mm.
_APART = {"femur": (0, 0, 0), "tibia": (0, 0, -4.0), "patella": (0, -4.8, 0)}


@dataclass(frozen=True, eq=False)
class Knee:
    """Bones in the model's frame and vertex order, each with the value `thickness`."""

    bones: Mapping[str, Surface]

    def anatomy(self, box: np.ndarray, spacing: float = 1.0) -> Anatomy:
        outer = {name: covered(bone, bone.values["thickness"]) for name, bone in self.bones.items()}
        return Anatomy.from_surfaces(self.bones, outer, box, spacing)

    def varied(self, rng: np.random.Generator) -> "Knee":
        """Of another size and flexion, with other bumps on its bone and wear in its cartilage."""
        size = affine(np.diag(np.exp(rng.normal(0, 0.09) + rng.normal(0, 0.025, 3))))
        flexion, girth, bones = max(rng.normal(0, 0.25), -0.05), rng.normal(0.06, 0.2), {}
        arthritis = rng.uniform(0.3, 1) * (rng.random() < _ARTHRITIC)
        for name, bone in self.bones.items():
            # The young have far thicker cartilage on the patella than the old.
            own = girth + (rng.normal(0.15, 0.2) if name == "patella" else rng.normal(0, 0.12))
            points, thickness = bone.vertices, _worn(bone, own, rng)
            bumps = 0.2 * _waves(points, 12, rng) + 0.3 * _waves(points, 30, rng)
            bone = covered(bone, bumps + arthritis * _osteophytes(bone, rng))
            angle = flexion * FLEXION_SHARE.get(name, 0)
            move = about(Rotation.from_rotvec([angle, 0, 0]).as_matrix(), np.array([0, 4.0, 21]))
            move = move @ affine(shift=np.expm1((girth + own) / 2) * np.array(_APART[name]))
            if name == "tibia":
                side = rng.choice([1, 1, -1])
                tilt = Rotation.from_rotvec([0, -0.1 * side * arthritis, 0]).as_matrix()
                move = move @ about(tilt, np.array([-22.0 * side, 0, 0]))
            bones[name] = bone.transformed(size @ move).with_values(thickness=thickness)
        return Knee(separated(bones))


def _worn(bone: Surface, girth: float, rng: np.random.Generator) -> np.ndarray:
    """The bone's cartilage, about exp(`girth`) times as thick, with defects."""
    points = bone.vertices
    local = sum(sd * _waves(points, mm, rng) for sd, mm in ((0.15, 45), (0.2, 24), (0.06, 10)))
    wear = _waves(points, 30, rng) + 0.4 * _waves(points, 10, rng) - rng.uniform(0.9, 3)
    thickness = np.minimum(bone.values["thickness"] * np.exp(girth + local), 7.4)
    return tidy(thickness - wear.clip(0, 1) * rng.uniform(1, 5))


def _osteophytes(bone: Surface, rng: np.random.Generator) -> np.ndarray:
    """Millimetres of new bone, here and there along the cartilage's margin."""
    plate = bone.values["thickness"][bone.faces] > 0
    margin = bone.vertices[bone.faces[plate.any(axis=1) & ~plate.all(axis=1)]].mean(axis=1)
    apart = cKDTree(margin).query(bone.vertices, distance_upper_bound=10)[0]
    return 3.5 * np.exp(-((apart / 3.5) ** 2)) * (_waves(bone.vertices, 35, rng) + 0.3).clip(0, 1)


def _waves(points: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    """A random field of unit variance with waves about `length` mm long."""
    numbers = rng.normal(0, 2 * np.pi / length / np.sqrt(3), (3, 12))
    return np.sin(points @ numbers + rng.uniform(0, 7, 12)).sum(axis=1) / np.sqrt(6)
