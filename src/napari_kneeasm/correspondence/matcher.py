"""One template of one or more bones, ready to be put on any case."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from napari_kneeasm.correspondence.alignment import Aligner
from napari_kneeasm.correspondence.caps import cap_faces
from napari_kneeasm.correspondence.kernel_warp import KernelWarp
from napari_kneeasm.correspondence.match import Match, judge, settle
from napari_kneeasm.correspondence.nonrigid_icp import NonrigidIcp
from napari_kneeasm.correspondence.shape_context_warp import ShapeContextWarp
from napari_kneeasm.correspondence.target import Target
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.geometry.topology import laplacian
from napari_kneeasm.geometry.transforms import to_side
from napari_kneeasm.settings.correspondence import CorrespondenceSettings
from napari_kneeasm.shape.fitter import Fit
from napari_kneeasm.shape.freeform import continued
from napari_kneeasm.shape.procrustes import best_similarity

METHODS = {"kernel": KernelWarp, "shape-context": ShapeContextWarp, "nonrigid-icp": NonrigidIcp}
_MOST_SIZE_RATIO = 8


class Matcher:
    """Aligns, warps and settles each bone; the first that a case has decides its side."""

    def __init__(
        self,
        template: Mapping[str, Surface],
        settings: CorrespondenceSettings,
        each: Callable = map,
    ) -> None:
        """`each` maps over the bones, perhaps on threads."""
        self.template, self.settings, self._each = template, settings, each
        self._caps = {name: cap_faces(bone) for name, bone in template.items()}
        opened = {name: bone.with_faces(~self._caps[name]) for name, bone in template.items()}
        self._opened = opened
        self._aligners = {name: Aligner(bone) for name, bone in opened.items()}
        self._warps = {
            name: METHODS[settings.method](bone, settings) for name, bone in opened.items()
        }

    def __call__(self, bones: Mapping[str, Surface]) -> dict[str, Match]:
        if not (names := [name for name in self.template if name in bones]):
            raise InputError(
                f"it has {', '.join(bones)}, but the template {', '.join(self.template)}"
            )
        for name in names:
            _check_size(name, bones[name], self.template[name])

        def rough(name: str, near: np.ndarray | None) -> Fit:
            poses = self._aligners[name].poses(bones[name], mirror=self.settings.mirror, near=near)
            return self._warps[name].rough(targets[name], poses)

        def matched(name: str) -> Match:
            fit = first if name == names[0] else rough(name, first.pose)
            warped = self._warps[name].warp(targets[name], fit)
            return self._settled(name, warped, targets[name], fit.mirrored)

        # The matrices are small: more BLAS threads only get in each other's way.
        with threadpool_limits(1, "blas"):
            targets = dict(zip(names, self._each(Target, [bones[x] for x in names]), strict=True))
            first = rough(names[0], None)
            return dict(zip(names, self._each(matched, names), strict=True))

    def again(self, name: str, match: Match, bone: Surface) -> Match:
        """`match`, whose vertices have been moved, settled on its `bone` and judged anew."""
        opened = match.surface.with_faces(~self._caps[name])
        return self._settled(name, opened, Target(bone), match.mirrored)

    def _settled(self, name: str, warped: Surface, target: Target, mirrored: bool) -> Match:
        limit, surface = self.settings.flag_residual, settle(warped, target)
        match = judge(surface, target, self._opened[name], mirrored=mirrored, flag_residual=limit)
        return _on_whole(match, self.template[name], self._caps[name])


def _on_whole(match: Match, template: Surface, caps: np.ndarray) -> Match:
    """With the template's values, and with its caps, which follow their rims and are unseen."""
    own = np.isin(np.arange(len(template.vertices)), template.faces[~caps])
    surface, side = match.surface, to_side(match.mirrored)
    if not own.all():
        whole = template.transformed(side)
        move = best_similarity(whole.vertices[own], surface.vertices, surface.vertex_areas)
        whole, seen = whole.transformed(move), own.copy()
        gaps = np.zeros_like(whole.vertices)
        gaps[own], seen[own] = surface.vertices - whole.vertices[own], match.seen
        vertices = whole.vertices + continued(laplacian(whole), gaps, own)
        surface = Surface(vertices, whole.faces, {"seen": seen})
    faces = template.transformed(side).faces
    return replace(
        match, surface=Surface(surface.vertices, faces, {**template.values, **surface.values})
    )


def _check_size(name: str, bone: Surface, template: Surface) -> None:
    own, expected = (np.linalg.norm(np.ptp(each.vertices, axis=0)) for each in (bone, template))
    if not 1 / _MOST_SIZE_RATIO < own / expected < _MOST_SIZE_RATIO:
        raise InputError(
            f"its {name} is {own:.3g} across and the template's {expected:.3g}; "
            "are both in millimetres?"
        )
