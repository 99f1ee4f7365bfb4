"""What training keeps of one case, so that only one image per worker is ever in memory."""

import zlib
from dataclasses import dataclass

import numpy as np

from napari_kneeasm.appearance.evidence import Probes, Scan
from napari_kneeasm.appearance.lessons import Lesson, lessons
from napari_kneeasm.appearance.patches import place_codes
from napari_kneeasm.appearance.profiles import grey_profiles, step_of
from napari_kneeasm.correspondence.cohort import case_bones, label_bones
from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.correspondence.matcher import Matcher
from napari_kneeasm.correspondence.template import stacked
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Case
from napari_kneeasm.segmentation.cartilage import labelled_thickness
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.procrustes import best_similarity

_UNUSABLE = 3  # Times the residual at which a case is flagged.


@dataclass(frozen=True, eq=False)
class Example:
    """One case on the template's N vertices.

    Attributes:
        shape: (N, 3), mirrored to the template's side if need be.
        thickness: (N,) of cartilage, NaN where the case does not tell.
        lessons: For the network, per level.
        profiles: Vertices, and their (levels, M, L) grey profiles.
    """

    shape: np.ndarray
    seen: np.ndarray
    thickness: np.ndarray
    flagged: bool
    lessons: list[Lesson] | None = None
    profiles: tuple[np.ndarray, np.ndarray] | None = None


def study(matcher: Matcher, settings: TrainingSettings, probes: int, case: Case) -> Example:
    """Put the template on `case`, and sample its image at about `probes` places."""
    template = ShapeModel.rigid(matcher.template)
    image = labels = None
    if case.labels is not None:
        image, labels = case.read_pair() if case.image is not None else (None, case.read_labels())
    matches = matcher(case_bones(case) if labels is None else label_bones(labels))
    (shape,), (seen,) = stacked(template, [matches])
    thickness = np.full(len(seen), np.nan)
    for name, match in matches.items():
        if match.residual > _UNUSABLE * settings.flag_residual:
            raise InputError(
                f"its {name} lies {match.residual:.1f} mm from the best fit of the template; "
                "check the labels' numbering and spacing"
            )
        if labels is not None:
            own = labelled_thickness(labels, name, match.surface)
            thickness[template.spans[name]] = np.where(match.seen, own, np.nan)
    flagged = any(match.flagged for match in matches.values())
    if image is None:
        return Example(shape, seen, thickness, flagged)

    scan, rng = Scan(image), np.random.default_rng([settings.seed, zlib.crc32(case.id.encode())])
    surface = _on_surface(template, matches, image)
    if settings.cost == "profiles":
        steps = [step_of(level, settings.scales) for level in range(settings.scales)]
        grey = [grey_profiles(scan, surface, step, settings.profile_length) for step in steps]
        profiles = surface.vertices, np.array(grey, np.float16)
        return Example(shape, seen, thickness, flagged, profiles=profiles)
    # By area, so that the sparser shaft gets its share.
    odds = template.mean.vertex_areas[surface.vertices] ** 0.5
    rows = rng.choice(len(odds), probes, p=odds / odds.sum())
    surface = Probes(
        surface.vertices[rows], surface.points[rows], surface.normals[rows], surface.turn
    )
    truths = {
        "cortex": np.zeros(probes),
        "marrow": np.zeros(probes),
        "thickness": thickness[surface.vertices],
    }
    taught = lessons(scan, surface, truths, place_codes(template.bones), rng)
    return Example(shape, seen, thickness, flagged, lessons=taught)


def _on_surface(template: ShapeModel, matches: dict[str, Match], image: Volume) -> Probes:
    """Probes at every vertex that the case shows."""
    whole: Surface = joined([match.surface for match in matches.values()])
    vertices = template.rows(matches)
    seen = np.concatenate([match.seen for match in matches.values()]) & image.contains(
        whole.vertices
    )
    name, first = next(iter(matches.items()))
    side = np.array([-1 if first.mirrored else 1, 1, 1])
    own = template.bones[name].vertices * side
    turn = (
        best_similarity(own, first.surface.vertices, first.seen * 1.0, scale=False)[:3, :3] * side
    )
    return Probes(vertices[seen], whole.vertices[seen], whole.normals[seen], turn)
