"""Find the knee and its side: try likely poses first, and others only if those fit poorly."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from operator import attrgetter

import numpy as np
from scipy.spatial.transform import Rotation

from napari_kneeasm.anatomy.structures import StructureTable
from napari_kneeasm.appearance.edges import EdgeMap
from napari_kneeasm.geometry.transforms import about, affine, scale_of
from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.cases import Side
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.segmentation.search import Search, support
from napari_kneeasm.shape.fitter import JOINT_SD, Fit, Fitter, Freedom
from napari_kneeasm.steps import Step, Steps

GOOD_SCORE = 1.2  # A rough fit this good ends the hunt.
_GOOD_SHAFT = 0.9
_UNSEEN_SUPPORT = 1.0  # With less, a poor fit in view beats the true place of a cut-off patella.
_CLEAR_MARGIN = 0.3  # Sides that score closer than this are both fitted further.
CLEAR_SIDE = 0.2  # With less of a margin at the end, the image does not tell the side.
_HOPELESS_SCORE, _FAIR_SCORE, _CERTAIN_SCORE = 0.2, 0.8, 1.3
_POLISHES = (4.5, 3.5, 2.5), (5.0, 4.0, 3.0, 2.5)  # Windows, in mm.
JOINT_REACH = 70.0  # mm up and down from the joint, within which a fit is judged.
_ROOM_FOR_ANOTHER = 115.0  # mm to the side.
_LOCATING_POINTS = 240
# Where to try the patella: radians down its groove, then mm forward and up.
_SEATS = ((0, 0, 0), (0, 4, -7), (0, 4, 7), (0, 3, 13), (0.25, 4, 0), (0.5, 4, 0), (0, -4, 0))
_PITCH_AND_FLEXION = (-35, 0), (35, 0), (0, 25), (0, 45), (-20, 20), (-20, 40), (-40, 40)
_BENDS = (0, 0, -30), (0, 0, 30), *_PITCH_AND_FLEXION
_SCORE = attrgetter("score")
_MIRROR = np.diag([-1.0, 1, 1, 1])
_AXIS_TURNS = Rotation.create_group("O").as_matrix().round()
_UPRIGHT = _AXIS_TURNS.tolist().index([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
# SKI10's scans are sagittal, but their header puts front to back on x and top to bottom on y.
_SKI10 = _AXIS_TURNS.tolist().index([[0, 1, 0], [0, 0, -1], [-1, 0, 0]])
_SKI10_HEADER = (0, 0, 1, 0, 1, 0, 1, 0, 0, 0)


@dataclass(frozen=True)
class _Guess:
    """A way that a knee may lie: one of `_AXIS_TURNS`, then degrees about its own axes."""

    turn: int
    scale: float = 1.0
    pitch: float = 0.0
    flexion: float = 0.0
    twist: float = 0.0


@dataclass(frozen=True)
class Start:
    """A rough fit, how well the scan supports it, and how much better than the other side.

    `seat_scores` is the support for each sesamoid bone alone.
    """

    fit: Fit
    score: float
    side_margin: float = np.inf
    second_knee: bool = False
    inverted: bool = False
    seat_scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def decisive(self) -> bool:
        """Whether it is a fair fit, and far ahead of one of the other side."""
        return self.score > _FAIR_SCORE and 2 * _CLEAR_MARGIN < self.side_margin < np.inf

    def continued(self, search: Search) -> Search:
        """`search` on the scan as this start read it."""
        return replace(search, scan=search.scan.inverted) if self.inverted else search


def find_start(search: Search) -> Steps[Start]:
    yield Step("Finding the knee")
    edges = EdgeMap.of(search.scan)
    if search.settings.start_point is not None:
        edges = edges.near(search.settings.start_point)
    tried = []
    for start in _attempts(search, edges, _likely_turns(search.scan.volume)):
        tried.append(start)
        if start.score > GOOD_SCORE:
            break
        yield Step("Trying other poses")
    best = _either_polarity(search, edges, max(tried, key=_SCORE))
    search = best.continued(search)
    best = _among_both_knees(search, edges, best)
    fit, scores = _along_shaft(search, best.fit), {}
    for name in list(fit.fitter.model.bones)[1:]:
        if search.anatomy[name].sesamoid:
            seated = best_seat(search, fit, name)
            fit, scores[name] = seated.fit, seated.score
    return replace(best, fit=fit, seat_scores=scores)


def _attempts(search: Search, edges: EdgeMap, turns: Sequence[int]) -> Iterator[Start]:
    """Ever less usual poses. `turns` are the likeliest of `_AXIS_TURNS`."""

    def bent(turn: int) -> Start:
        guesses = [_Guess(turn, s, *b) for s, b in product((0.78, 0.92, 1.08, 1.3), _BENDS)]
        return _best_side(search, _placed(search, edges, guesses, 6))

    usual = {}
    for turn in turns:
        usual[turn] = _as_usual(search, edges, turn)
        yield usual[turn]
        if usual[turn].decisive:  # In a wrong turn, one side fits as badly as the other.
            yield bent(turn)
            return
    every = [_Guess(turn, 0.97) for turn in range(len(_AXIS_TURNS)) if turn not in usual]
    scouted = _best_side(search, _placed(search, edges, every, 4, peaks=1), polish=False)
    # Begin again from the turn found, so that the result is that of a true header.
    turn = _nearest_turn(scouted.fit)
    if turn not in usual:
        usual[turn] = _as_usual(search, edges, turn)
        yield usual[turn]
    yield from map(bent, dict.fromkeys([max(usual, key=lambda each: usual[each].score), _UPRIGHT]))
    every = [_Guess(*each) for each in product(range(len(_AXIS_TURNS)), (0.85, 1.15))]
    yield _best_side(search, _placed(search, edges, every, 8, peaks=1))


def _as_usual(search: Search, edges: EdgeMap, turn: int) -> Start:
    return _best_side(search, _placed(search, edges, _usual(turn), 2))


def _usual(turn: int) -> list[_Guess]:
    return [_Guess(turn, *each) for each in product((0.87, 1, 1.15), (-17, 0, 17))]


def _likely_turns(volume: Volume) -> list[int]:
    """By the axes' directions to the nearest 90°, and which of them has the slices."""
    directions = np.rint(volume.affine[:3, :3] / volume.spacing).ravel()
    ski10 = (*directions, volume.spacing.argmax()) == _SKI10_HEADER
    return [_SKI10, _UPRIGHT] if ski10 else [_UPRIGHT]


def _nearest_turn(fit: Fit) -> int:
    linear = (fit.pose @ _MIRROR if fit.mirrored else fit.pose)[:3, :3]
    return int(np.einsum("tij,ij->t", _AXIS_TURNS, linear).argmax())


def _either_polarity(search: Search, edges: EdgeMap, best: Start) -> Start:
    """Some exports show strong signal as dark. Such a scan still fits, but on the wrong edges."""
    if best.score > _CERTAIN_SCORE:
        return best
    negative, turn = replace(search, scan=search.scan.roughly_inverted()), _nearest_turn(best.fit)
    again = _as_usual(negative, edges, turn)
    if turn != _UPRIGHT and best.score < GOOD_SCORE and again.score < GOOD_SCORE:
        again = max(again, _as_usual(negative, edges, _UPRIGHT), key=_SCORE)
    better = again.score > max(best.score + 0.1, _FAIR_SCORE)
    return replace(again, inverted=True) if better else best


def is_upright(fit: Fit) -> bool:
    """Whether the knee lies about as its header says, so that the header's left can be trusted."""
    _, backward, upward = np.diag(fit.turn)
    return bool(min(backward, upward) > 0.45)


def shown_side(fit: Fit) -> Side:
    if not is_upright(fit):
        return "unknown"
    return "left" if fit.mirrored else "right"


def on_stated_side(search: Search, find: Callable[[Search], Steps[Start]]) -> Steps[Start]:
    """A laterality tag settles what the image leaves open, but cannot overrule a clear image."""
    start, side = (yield from find(search)), search.stated_side
    if side is None or search.settings.side != "auto" or not is_upright(start.fit):
        return start
    if shown_side(start.fit) == side:
        return replace(start, side_margin=np.inf)
    if start.second_knee or start.side_margin < CLEAR_SIDE:
        return (yield from find(replace(search, settings=search.settings.changed(side=side))))
    return start


def score(search: Search, fit: Fit, rows: np.ndarray | None = None) -> float:
    """The support for a sparse fit at its `rows`, by default those near the joint.

    The worse of the first two bones counts extra, and a joint mostly out of view counts less.
    """
    rows = near_joint(fit.fitter) if rows is None else rows
    seen, evidence = search.look(fit, rows, 0)
    supports = support(evidence.boundary)
    whole = supports.sum() / max(len(seen), 0.4 * len(rows))
    bones = [supports[(seen >= b.span.start) & (seen < b.span.stop)] for b in fit.fitter.bones[:2]]
    worst = min([whole, *(each.mean() for each in bones if len(each) > 30)])
    return float(0.6 * whole + 0.4 * worst) - _strain(fit)


def _strain(fit: Fit) -> float:
    return float(np.sum(fit.coefficients**2) + (np.log(scale_of(fit.pose)) / 0.1) ** 2) / 1000


def near_joint(fitter: Fitter) -> np.ndarray:
    return np.flatnonzero(np.abs(fitter.model.mean.vertices[:, 2]) < JOINT_REACH)


def _placed(
    search: Search, edges: EdgeMap, guesses: Sequence[_Guess], keep: int, peaks: int = 2
) -> list[Fit]:
    """The mean shape at the `keep` best distinct places and poses."""
    fitter = search.shape.sparse
    near = near_joint(fitter)
    rows = near[:: max(len(near) // _LOCATING_POINTS, 1)]
    mean = fitter.start(np.eye(4))
    bent = {f: _flexed(mean, f, search.anatomy) for f in {each.flexion for each in guesses}}

    def places(guess: _Guess) -> list[tuple[float, Fit]]:
        own = Rotation.from_euler("zx", [guess.twist, guess.pitch], degrees=True).as_matrix()
        fit, turn = bent[guess.flexion], _AXIS_TURNS[guess.turn] @ own
        points, normals = guess.scale * fit.vertices[rows] @ turn.T, fit.normals[rows] @ turn.T
        found, pose = edges.places(points, normals, peaks), affine(guess.scale * turn)
        return [(value, replace(fit, pose=shift @ pose)) for value, shift in found]

    kept: list[Fit] = []
    for _, fit in sorted(chain(*on_threads(places, guesses)), key=lambda each: -each[0]):
        if len(kept) < keep and all(_apart(fit, other, rows) > 10 for other in kept):
            kept.append(fit)
    return kept


def _apart(a: Fit, b: Fit, rows: np.ndarray) -> float:
    return float(np.linalg.norm(a.vertices[rows] - b.vertices[rows], axis=1).mean())


def _flexed(fit: Fit, degrees: float, anatomy: StructureTable) -> Fit:
    joints = fit.joints.copy()
    for index, name in enumerate(fit.fitter.model.bones):
        joints[index, 0] += np.radians(degrees) * anatomy.carrier(name).flexion * bool(index)
    return replace(fit, joints=joints)


def _best_side(search: Search, placed: Sequence[Fit], *, polish: bool = True) -> Start:
    """Fit each place as a right and a left knee. Go on with a decisive one, or each side's best."""
    sides: dict[str, Start] = {}
    for fit in placed:
        for side, mirror in (("right", np.eye(4)), ("left", _MIRROR)):
            # A header that is wrong about anatomy may be mirrored too, so it gets both sides.
            if search.settings.side in ("auto", side) or not is_upright(fit):
                trial = search.roughly(replace(fit, pose=fit.pose @ mirror), (8.0, 5.0), 8)
                found = Start(trial, score(search, trial))
                sides[side] = max(sides.get(side, found), found, key=_SCORE)
        if (best := _leader(sides.values())).decisive:
            break
    results = [best] if best.decisive else list(sides.values())
    for windows in _POLISHES if polish and best.score > _HOPELESS_SCORE else ():
        best = _leader(results := [_polished(search, each, windows) for each in results])
        if best.side_margin >= _CLEAR_MARGIN:
            break
    return best


def _polished(search: Search, start: Start, windows: tuple[float, ...]) -> Start:
    fit = search.roughly(start.fit, windows)
    return replace(start, fit=fit, score=score(search, fit))


def _leader(sides: Iterable[Start]) -> Start:
    best, *others = sorted(sides, key=_SCORE, reverse=True)
    return replace(best, side_margin=best.score - others[0].score) if others else best


def _among_both_knees(search: Search, edges: EdgeMap, best: Start) -> Start:
    """If the scan is wide enough for two knees, look for the other and take the better."""
    across, joint = best.fit.turn[:, 0], best.fit.pose[:3, 3]
    room = np.abs((search.scan.volume.corners - joint) @ across).max()
    if search.settings.start_point or room < _ROOM_FOR_ANOTHER:
        return best
    either = replace(search, settings=search.settings.changed(side="auto"))
    placed = _placed(search, edges.away_from(joint), _usual(_nearest_turn(best.fit)), 2)
    if not placed or (other := _best_side(either, placed)).score < GOOD_SCORE:
        return best
    if np.linalg.norm(other.fit.pose[:3, 3] - joint) < 60:
        return best
    wanted = search.settings.side in ("auto", "left" if other.fit.mirrored else "right")
    chosen = max(best, other, key=_SCORE) if wanted else best
    return replace(chosen, second_knee=True, inverted=best.inverted)


def _along_shaft(search: Search, fit: Fit) -> Fit:
    """Round condyles fit at any pitch. If the femur's shaft is astray, try it turned about them."""
    heights = fit.fitter.model.mean.vertices[:, 2]
    shaft = np.flatnonzero((heights > 45) & (heights < 100))
    supports = support(search.look(fit, shaft, 0)[1].boundary)
    if len(supports) < 30 or supports.mean() > _GOOD_SHAFT:
        return fit
    fits, rows = [fit], np.flatnonzero(np.abs(heights) < 100)
    for angle in (-0.4, 0.4):
        turn = about(Rotation.from_rotvec([angle, 0, 0]).as_matrix(), fit.fitter.pivot)
        joints = fit.joints.copy()
        joints[1:, 0] -= angle
        trial = replace(fit.fitter.start(fit.pose @ turn), joints=joints)
        fits.append(search.roughly(search.roughly(trial, (8.0, 5.0), 8), _POLISHES[0]))
    return max(fits, key=lambda each: score(search, each, rows))


def best_seat(search: Search, fit: Fit, name: str) -> Start:
    """Try a sesamoid bone higher and lower in its groove: it lies too freely for one start.

    The score is that of that bone alone.
    """
    index, rows = list(fit.fitter.model.bones).index(name), fit.fitter.model.rows([name])

    def judged(trial: Fit) -> Start:
        supports = support(search.look(trial, rows, 0)[1].boundary)
        total = supports.sum() + _UNSEEN_SUPPORT * (len(rows) - len(supports))
        displaced = np.sum((trial.joints[index] / JOINT_SD) ** 2) / 100
        return Start(trial, float(total / len(rows) - displaced) - _strain(trial))

    first = judged(fit)
    if first.score > _CERTAIN_SCORE:
        return first
    # A patella that went astray has bent the shape toward itself, so fit the others without it.
    others = np.delete(np.arange(len(fit.vertices)), rows)
    stiff, trials = search.shape.stiff_modes, []
    free = search.improve(fit, others, 0, (3.0, 2.5), Freedom(stiff))
    for turn, forward, rise in _SEATS:
        joints = free.joints.copy()
        joints[index] = turn, 0, 0, 0, -forward, rise
        trial = replace(free, joints=joints)
        for window, modes in (7.0, 0), (4.0, 0), (3.5, stiff), (2.5, stiff):
            trial = search.improve(trial, rows, 0, (window,), Freedom(modes, joint=index))
        trials.append(judged(trial))
        if trials[-1].score > _CERTAIN_SCORE:
            break
    best = judged(search.roughly(max(trials, key=_SCORE).fit, (3.5, 2.5)))
    # That trial was fitted for longer, so a small gain means nothing.
    return best if best.score > first.score + 0.1 else first
