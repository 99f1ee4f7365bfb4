"""The atlas on a knee's bones, which also tells a bone that is labelled as another."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from napari_kneeasm.correspondence.match import Match
from napari_kneeasm.correspondence.matcher import Matcher
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.model.atlas import atlas, atlas_template
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.settings.correspondence import CorrespondenceSettings

_SAME_BONE = 0.14  # Distortion, which real knees do not exceed.


def on_atlas(bones: Mapping[str, Surface]) -> dict[str, Match]:
    matches = _matcher()(bones)
    for name in (name for name, match in matches.items() if match.flagged):
        _refuse_as_another(name, bones)
    return matches


def check_lone_bone(surfaces: Mapping[str, Surface]) -> None:
    """A bone whose neighbours are unlabelled shows what it is only by its shape."""
    names = [name for name in surfaces if name in atlas()]
    if len(names) == 1 and not _shaped_like(names[0], surfaces[names[0]]):
        _refuse_as_another(names[0], surfaces)


def _refuse_as_another(name: str, bones: Mapping[str, Surface]) -> None:
    for other in atlas():
        if other not in bones and _shaped_like(other, bones[name]):
            raise InputError(
                f"what is taken for the {name} is shaped like a {other}: "
                f"give its value as --labels {other}=..."
            )


def _shaped_like(name: str, bone: Surface) -> bool:
    with suppress(InputError):  # It is far from that size.
        match = _matcher()({name: bone})[name]
        return match.distortion < _SAME_BONE and not match.flagged
    return False


@cache
def _matcher() -> Matcher:
    return Matcher(atlas_template(), CorrespondenceSettings(), on_threads)
