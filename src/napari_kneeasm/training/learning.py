"""Stage 3: learn a model from a cohort."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from importlib.metadata import version
from typing import cast

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.appearance.cartilage_network import CartilageNetwork
from napari_kneeasm.appearance.evidence import Appearance
from napari_kneeasm.appearance.learned import LearnedAppearance
from napari_kneeasm.appearance.patches import place_codes
from napari_kneeasm.appearance.profiles import ProfileAppearance
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.transforms import affine, mirrors, scale_of
from napari_kneeasm.io.cases import Case
from napari_kneeasm.model.cartilage import CartilageModel
from napari_kneeasm.model.knee_model import KneeModel, load_model
from napari_kneeasm.model.menisci import BETWEEN, MeniscusModel
from napari_kneeasm.segmentation.classic.start import other_side
from napari_kneeasm.settings.training import TrainingSettings
from napari_kneeasm.shape.learning import adapt_shape, learn_shape
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.pca import principal_components
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.steps import Step, Steps
from napari_kneeasm.training.boundary_networks import (
    from_images,
    from_simulation,
)
from napari_kneeasm.training.examples import (
    Example,
    TrainingCache,
    cached,
    examples_of,
)
from napari_kneeasm.training.profiles import learn_profiles
from napari_kneeasm.training.templates import (
    cohort_anatomy,
    extended_atlas,
    own_template,
    with_carriers,
)
from napari_kneeasm.training.tracer import tracer_for

log = logging.getLogger(__name__)

_CARTILAGE_MODES = 12
_ALIKE = 0.8  # Radians within which two scans hold their knee the same way.
_USUAL_VARIANCE = 98  # %


def learn_model(
    cases: Sequence[Case],
    settings: TrainingSettings,
    executor: Executor | None,
    cache: TrainingCache,
    template: Mapping[str, Surface] | None = None,
) -> Steps[KneeModel]:
    """Shape, cartilage and appearance. Trainings that share `cache` spare repeated work."""
    check_cohort(cases, settings)
    adapting = _adapting(cases, settings)
    anatomy = yield from cohort_anatomy(cases, executor, cache)
    if adapting:
        template = yield from extended_atlas(cases, anatomy, settings, executor, cache)
    elif not template:
        template = yield from own_template(cases, anatomy, settings, executor, cache)
    if cases[0].labels is not None:
        anatomy = with_carriers(anatomy, template)
    examples = yield from examples_of(cases, template, anatomy, settings, executor, cache)
    _warn_of_poor_fits(cases, examples, cache.warned)

    yield Step("Learning the shapes")
    key: Hashable = tuple(cases), settings.of_correspondence(), adapting, settings.keep_size
    if key not in cache.shapes:
        cache.shapes[key] = (_adapted if adapting else _learned)(examples, template, settings)
    shape, cartilage = cached(cache.shapes, key)
    share = settings.variance_kept or (100 if cases[0].labels is None else _USUAL_VARIANCE)
    shape, provenance = shape.keeping(share / 100), _provenance(cases, examples, settings)
    if cartilage and (settings.base, settings.cost) == ("starter", "network"):
        cartilage = replace(cartilage, network=_cartilage_network(examples))
    model = KneeModel(shape, None, cartilage, settings, provenance=provenance, anatomy=anatomy)
    if cases[0].labels is None:
        return model
    model = replace(model, menisci=_menisci(examples, shape, settings))
    # The modes that are kept matter only to a network that learns from the model's own knees.
    simulating = settings.cost == "network" and settings.base == "scratch"
    key = tuple(cases), settings if simulating else settings.changed(variance_kept=0)
    if key not in cache.appearances:
        cache.appearances[key] = yield from _appearance(
            model, cases, examples, template, executor, cache
        )
    appearance = cached(cache.appearances, key)
    return replace(model, appearance=appearance, mean_pose=_mean_pose(shape, examples, template))


def _adapting(cases: Sequence[Case], settings: TrainingSettings) -> bool:
    return settings.base == "starter" and any(case.image is not None for case in cases)


def check_cohort(cases: Sequence[Case], settings: TrainingSettings) -> None:
    """Refuse what can be known not to train before any file is read."""
    labelled = any(case.labels is not None or case.image is not None for case in cases)
    for case in cases:
        if labelled and case.labels is None:
            raise InputError(f"case {case.id}: it has no labels to learn from")
    if len(cases) < 2 and not _adapting(cases, settings):
        raise InputError(
            f"case {cases[0].id} is the only one, but a shape model needs at least 2 "
            "(one is enough with its image, to adapt the starter)"
        )
    if labelled and settings.cost == "profiles" and all(case.image is None for case in cases):
        raise InputError("profile statistics need images, but this cohort has labels alone")


def _mean_pose(
    shape: ShapeModel, examples: Sequence[Example], template: Mapping[str, Surface]
) -> np.ndarray | None:
    name, bone = next(iter(shape.bones.items()))
    span = ShapeModel.rigid(template).spans[name]
    poses = [
        affine(np.diag(each.side), -each.centre)
        @ best_similarity(bone.vertices, each.shape[span], each.seen[span] * bone.vertex_areas)
        for each in examples
        if each.seen[span].any()
    ]
    return usual_pose(poses) if poses else None


def usual_pose(poses: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of model-to-scan transforms, as right knees, of those that lie like the most."""
    right = np.array([other_side(each) if mirrors(each) else each for each in poses])
    scales = np.array([scale_of(each) for each in right])
    turns = Rotation.from_matrix(right[:, :3, :3] / scales[:, None, None])
    alike = max(((turns * each.inv()).magnitude() < _ALIKE for each in turns), key=np.sum)
    linear = scales[alike].mean() * turns[alike].mean().as_matrix()
    return affine(linear, right[alike, :3, 3].mean(axis=0))


def learn_cartilage(thickness: np.ndarray, shape: ShapeModel) -> CartilageModel | None:
    """From (S, N) thickness that is NaN where a case does not tell."""
    told = ~np.isnan(thickness)
    bones = tuple(name for name, span in shape.spans.items() if told[:, span].any())
    if not bones:
        return None
    told[:, ~told.any(axis=0)] = True
    mean, modes, _ = principal_components(np.nan_to_num(thickness)[..., None], told)
    return CartilageModel(bones, np.maximum(mean[:, 0], 0), modes[:_CARTILAGE_MODES, :, 0])


def _columns(examples: Sequence[Example]) -> list[np.ndarray]:
    return [
        np.array([getattr(e, name) for e in examples]) for name in ("shape", "seen", "thickness")
    ]


def _learned(
    examples: Sequence[Example], template: Mapping[str, Surface], settings: TrainingSettings
) -> tuple[ShapeModel, CartilageModel | None]:
    shapes, seen, thickness = _columns(examples)
    shape = learn_shape(shapes, seen, ShapeModel.rigid(template), keep_size=settings.keep_size)
    return shape, learn_cartilage(thickness, shape)


def _adapted(
    examples: Sequence[Example], template: Mapping[str, Surface], settings: TrainingSettings
) -> tuple[ShapeModel, CartilageModel | None]:
    """The starter with the examples mixed in, less the structures that they never label.

    What `template` has beyond the starter begins with no modes and no cartilage.
    """
    starter = load_model()
    assert starter.cartilage
    shapes, seen, thickness = _columns(examples)
    none, added = (0, 0), (0, seen.shape[1] - len(starter.shape.mean.vertices))
    modes = np.pad(starter.shape.modes, (none, added, none))
    prior = replace(starter.shape, bones={**template, **starter.shape.bones}, modes=modes)
    bones = [name for name, span in prior.spans.items() if seen[:, span].any()]
    rows = prior.rows(bones)
    shape = prior.only(bones)
    shape = adapt_shape(shapes[:, rows], seen[:, rows], shape, keep_size=settings.keep_size)
    told = ~np.isnan(thickness[:, rows])
    covered = tuple(name for name, span in shape.spans.items() if told[:, span].any())
    if not covered:
        return shape, None
    total = np.nansum(thickness, axis=0) + 3 * np.pad(starter.cartilage.mean, added)
    mean = total[rows] / (told.sum(axis=0) + 3) * np.isin(rows, prior.rows(covered))
    modes = np.pad(starter.cartilage.modes, (none, added))[:, rows]
    return shape, CartilageModel(covered, mean, modes)


def _cartilage_network(examples: Sequence[Example]) -> CartilageNetwork:
    """The starter's, corrected toward the labels of the cases that have images."""
    starter = load_model().cartilage
    assert starter and starter.network
    if not (read := [each.cartilage for each in examples if each.cartilage]):
        return starter.network
    features, errors = map(np.concatenate, zip(*read, strict=True))
    return starter.network.corrected(features.astype(np.float32), errors)


def _menisci(
    examples: Sequence[Example], shape: ShapeModel, settings: TrainingSettings
) -> MeniscusModel | None:
    """The starter's, as far as the cohort labels them."""
    if not (labelled := {name for each in examples for name in each.menisci}):
        return None
    usable = (settings.base, settings.cost) == ("starter", "network")
    if not (usable and set(BETWEEN) <= set(shape.bones) and (own := load_model().menisci)):
        log.warning(
            "The model will not find menisci: that needs the starter as its base, "
            "the network cost, and labels of the femur and the tibia."
        )
        return None
    return replace(own, shapes={name: x for name, x in own.shapes.items() if name in labelled})


def _appearance(
    model: KneeModel,
    cases: Sequence[Case],
    examples: Sequence[Example],
    template: Mapping[str, Surface],
    executor: Executor | None,
    cache: TrainingCache,
) -> Steps[Appearance]:
    settings, rows = model.training, ShapeModel.rigid(template).rows(model.shape.bones)
    if settings.cost == "profiles":

        def learned(part: str) -> ProfileAppearance:
            sampled = [each.profiles[part] for each in examples if part in each.profiles]
            cases = [(np.searchsorted(rows, vertices), grey) for vertices, grey in sampled]
            return learn_profiles(model.shape.mean, cases, settings)

        covered = any("cartilage" in each.profiles for each in examples)
        return replace(learned("bone"), cartilage=learned("cartilage") if covered else None)
    places = place_codes(model.shape.bones, model.anatomy)
    if settings.base == "starter":
        cost = replace(cast(LearnedAppearance, load_model().appearance), places=places)
    else:
        cost = LearnedAppearance((yield from from_simulation(model, examples, executor)), places)
    if any(each.samples for each in examples):
        networks, head = yield from from_images(cost.networks, examples, settings, executor, cache)
        cost = LearnedAppearance(networks, places, head)
    seen = {case: e.seen[rows] for case, e in zip(cases, examples, strict=True) if e.thick}
    tracer = yield from tracer_for(replace(model, appearance=cost), seen, executor)
    return replace(cost, tracer=tracer)


def _warn_of_poor_fits(cases: Sequence[Case], examples: Sequence[Example], told: set[str]) -> None:
    """Once for each case, and not in every fold of an experiment."""
    pairs = zip(cases, examples, strict=True)
    if new := [case.id for case, each in pairs if each.flagged and case.id not in told]:
        log.warning("The template fits these cases poorly; look at them: %s", ", ".join(new))
        told.update(new)


def _provenance(
    cases: Sequence[Case], examples: Sequence[Example], settings: TrainingSettings
) -> dict[str, str]:
    subjects, images = len({c.subject for c in cases}), sum(c.image is not None for c in cases)
    people = f"{subjects} subject{'s' * (subjects > 1)}"
    lines = {
        "cases": f"{len(cases)}, from {people}; {images} with images",
        "poorly fitted cases": str(sum(each.flagged for each in examples)),
        "made by": f"napari-kneeasm {version('napari-kneeasm')}",
    }
    if settings.base == "starter" and cases[0].labels is not None:
        lines["builds on"] = "the starter model. " + load_model().provenance.get("credit", "")
    return lines
