"""Find the knee and its side: try likely poses first, and others only if those fit poorly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.geometry.transforms import affine, scale_of
from napari_kneeasm.segmentation.locate import EdgeMap
from napari_kneeasm.segmentation.search import Search, support
from napari_kneeasm.shape.fitter import Fit, Freedom
from napari_kneeasm.steps import Step, Steps

GOOD_SCORE = 1.0  # A rough fit this good ends the hunt.
_MIRROR = np.diag([-1.0, 1, 1, 1])
_AXIS_TURNS = Rotation.create_group("O").as_matrix().round()
# SKI10's scans are sagittal, but their header puts front to back on x and top to bottom on y.
_SKI10_TURN = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])
_SCORE = attrgetter("score")
_TWO_KNEES = 170.0  # mm across.
_LOCATING_POINTS = 240
_LOCATING_REACH = 70.0  # mm from the joint.


@dataclass(frozen=True)
class _Guess:
    """A way that a knee may lie: `turn` of the axes, then angles in degrees about its own."""

    turn: np.ndarray
    scale: float = 1.0
    twist: float = 0.0
    pitch: float = 0.0
    flexion: float = 0.0


@dataclass(frozen=True)
class Start:
    """A rough fit, how well the scan supports it, and how much better than the other side."""

    fit: Fit
    score: float
    side_margin: float = np.inf
    second_knee: bool = False


def find_start(search: Search) -> Steps[Start]:
    edges, rounds = EdgeMap.of(search.scan), _rounds(search)
    if search.settings.start_point is not None:
        edges = edges.near(search.settings.start_point)
    yield Step("Finding the knee")
    best = _best_side(search, _placed(search, edges, *rounds[0]))
    for guesses, keep in rounds[1:]:
        if best.score < GOOD_SCORE:
            yield Step("Trying other poses")
            best = max(best, _best_side(search, _placed(search, edges, guesses, keep)), key=_SCORE)
    best = _among_both_knees(search, edges, best, rounds[0][0])
    return replace(best, fit=_seated(search, best.fit))


def is_upright(fit: Fit) -> bool:
    """Whether the knee lies about as its header says, so that the header's left can be trusted."""
    _, backward, upward = np.diag(fit.pose)[:3] / scale_of(fit.pose)
    return bool(min(backward, upward) > 0.45)


def score(search: Search, fit: Fit, rows: np.ndarray | None = None) -> float:
    """The mean support for a sparse fit, marked down if little of its joint is in view."""
    near = np.abs(fit.fitter.model.mean.vertices[:, 2]) < _LOCATING_REACH
    rows = np.flatnonzero(near) if rows is None else rows
    seen, evidence = search.look(fit, rows, 0)
    strain = float(np.sum(fit.coefficients**2) + (np.log(scale_of(fit.pose)) / 0.1) ** 2)
    return (
        float(support(evidence.boundary).sum() / max(len(seen), 0.45 * len(rows))) - strain / 1000
    )


def _rounds(search: Search) -> list[tuple[list[_Guess], int]]:
    """Guesses, from the usual to the unusual, and how many of them to fit."""
    volume, upright = search.scan.volume, np.eye(3)
    unrotated = np.allclose(volume.affine[:3, 2::-1] / volume.spacing[::-1], upright)
    turns = [upright, _SKI10_TURN] if unrotated else [upright]
    bent = ((0, 30), (-25, 0), (25, 0), (-20, 40), (-40, 40), (0, 45), (0, 0))
    return [
        ([_Guess(*each) for each in product(turns, (0.87, 1, 1.15), (-18, 0, 18))], 2),
        ([_Guess(t, s, 0, *b) for t, s, b in product(turns, (0.78, 0.95, 1.1, 1.3), bent)], 5),
        ([_Guess(*each) for each in product(_AXIS_TURNS, (0.9, 1.08))], 5),
    ]


def _placed(search: Search, edges: EdgeMap, guesses: Sequence[_Guess], keep: int) -> list[Fit]:
    """The mean shape at the `keep` best distinct places and poses."""
    fitter, found = search.shape.sparse, []
    near = np.flatnonzero(np.abs(fitter.model.mean.vertices[:, 2]) < _LOCATING_REACH)
    rows = near[:: max(len(near) // _LOCATING_POINTS, 1)]
    for guess in guesses:
        own = Rotation.from_euler("zx", [guess.twist, guess.pitch], degrees=True).as_matrix()
        fit = _flexed(fitter.start(affine(guess.scale * guess.turn @ own)), guess.flexion)
        places = edges.places(fit.vertices[rows], fit.normals[rows], 2)
        found += [(value, replace(fit, pose=shift @ fit.pose)) for value, shift in places]
    kept: list[Fit] = []
    for _, fit in sorted(found, key=lambda each: -each[0]):
        if len(kept) < keep and all(_apart(fit, other, rows) > 10 for other in kept):
            kept.append(fit)
    return kept


def _apart(a: Fit, b: Fit, rows: np.ndarray) -> float:
    return float(np.linalg.norm(a.vertices[rows] - b.vertices[rows], axis=1).mean())


def _flexed(fit: Fit, degrees: float) -> Fit:
    joints = fit.joints.copy()
    for index, name in enumerate(fit.fitter.model.bones):
        joints[index, 0] += (
            np.radians(degrees) * {"tibia": 1, "patella": 0.7}.get(name, 0) * bool(index)
        )
    return replace(fit, joints=joints)


def _best_side(search: Search, placed: Sequence[Fit]) -> Start:
    """Fit each place as a right and as a left knee; carry on with the best of each."""
    results = []
    for side, mirror in (("right", np.eye(4)), ("left", _MIRROR)):
        # A header that is wrong about anatomy may be mirrored too, so it gets both sides anyway.
        wanted = search.settings.side in ("auto", side)
        fits = [replace(f, pose=f.pose @ mirror) for f in placed if wanted or not is_upright(f)]
        if fits:
            fits = [search.roughly(each, (8.0, 5.0), 8) for each in fits]
            fit = max(fits, key=lambda each: score(search, each)) if fits[1:] else fits[0]
            fit = search.roughly(fit, (4.5, 3.5, 2.5))
            results.append(Start(fit, score(search, fit)))
    best, *others = sorted(results, key=_SCORE, reverse=True)
    return replace(best, side_margin=best.score - others[0].score) if others else best


def _among_both_knees(
    search: Search, edges: EdgeMap, best: Start, guesses: Sequence[_Guess]
) -> Start:
    """If the scan is wide enough for two knees, look for the other and take the better."""
    across = best.fit.pose[:3, 0] / scale_of(best.fit.pose)
    if search.settings.start_point or np.ptp(search.scan.volume.corners @ across) < _TWO_KNEES:
        return best
    either = replace(search, settings=search.settings.changed(side="auto"))
    placed = _placed(search, edges.away_from(best.fit.pose[:3, 3]), guesses, 2)
    other = _best_side(either, placed) if placed else None
    if other is None or other.score < GOOD_SCORE:
        return best
    if np.linalg.norm(other.fit.pose[:3, 3] - best.fit.pose[:3, 3]) < 60:
        return best  # It slid back onto the same knee.
    wanted = search.settings.side in ("auto", "left" if other.fit.mirrored else "right")
    return replace(max(best, other, key=_SCORE) if wanted else best, second_knee=True)


def _seated(search: Search, fit: Fit) -> Fit:
    """Try the patella higher and lower in its groove: it lies too freely for one start."""
    names = list(fit.fitter.model.bones)
    if "patella" not in names[1:]:
        return fit
    index, rows = names.index("patella"), fit.fitter.model.rows(["patella"])
    fits = [fit]
    for turn, rise in ((0, 0), (0, 12), (0.25, 0), (0.5, 0)):
        joints = fit.joints.copy()
        joints[index] = turn, 0, 0, 0, 0, rise
        trial = replace(fit, joints=joints)
        for window in (7.0, 4.0, 2.5):
            trial = search.improve(trial, rows, 0, (window,), Freedom(0, joint=index))
        fits.append(trial)
    return max(fits, key=lambda each: score(search, each, rows))
