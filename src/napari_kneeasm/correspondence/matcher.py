"""One template of one or more bones, ready to be put on any case."""

from collections.abc import Mapping

import numpy as np

from napari_kneeasm.correspondence.alignment import Aligner
from napari_kneeasm.correspondence.kernel_warp import KernelWarp
from napari_kneeasm.correspondence.match import Match, judge, settle
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.settings.correspondence import CorrespondenceSettings

METHODS = {"kernel": KernelWarp}
_MOST_SIZE_RATIO = 8


class Matcher:
    """Aligns, warps and settles each bone; the first that a case has decides its side."""

    def __init__(self, template: Mapping[str, Surface], settings: CorrespondenceSettings) -> None:
        self.template, self.settings = template, settings
        self._aligners = {name: Aligner(bone) for name, bone in template.items()}
        self._warps = {name: METHODS[settings.method](bone) for name, bone in template.items()}

    def __call__(self, bones: Mapping[str, Surface]) -> dict[str, Match]:
        matches: dict[str, Match] = {}
        near = None
        for name in (name for name in self.template if name in bones):
            _check_size(name, bones[name], self.template[name])
            target, warp = Target(bones[name]), self._warps[name]
            poses = self._aligners[name].poses(bones[name], mirror=self.settings.mirror, near=near)
            _, rough = min((warp.rough(target, pose) for pose in poses), key=lambda each: each[0])
            near = rough.pose if near is None else near
            matches[name] = judge(
                settle(warp.warp(target, rough), target),
                target,
                mirrored=rough.mirrored,
                flag_residual=self.settings.flag_residual,
            )
        if not matches:
            raise InputError(
                f"it has {', '.join(bones)}, but the template {', '.join(self.template)}"
            )
        return matches


def _check_size(name: str, bone: Surface, template: Surface) -> None:
    own, expected = (np.linalg.norm(np.ptp(each.vertices, axis=0)) for each in (bone, template))
    if not 1 / _MOST_SIZE_RATIO < own / expected < _MOST_SIZE_RATIO:
        raise InputError(
            f"its {name} is {own:.3g} across and the template's {expected:.3g}; "
            "are both in millimetres?"
        )
