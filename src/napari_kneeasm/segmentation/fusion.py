"""One shape from all the series of an exam: find the knee once, pose the rest, and fit together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter

import numpy as np

from napari_kneeasm.geometry.transforms import affine, apply, to_side
from napari_kneeasm.io.exams import slice_normal
from napari_kneeasm.runner.threads import on_threads
from napari_kneeasm.segmentation.search import Search, support
from napari_kneeasm.segmentation.start import (
    CLEAR_SIDE,
    GOOD_SCORE,
    Start,
    best_seat,
    is_upright,
    near_joint,
    score,
)
from napari_kneeasm.segmentation.views import View, alone, together
from napari_kneeasm.shape.fitter import RIGID, Fit
from napari_kneeasm.shape.procrustes import best_similarity
from napari_kneeasm.steps import Step, Steps

_FOUND, _MOST_HUNTS = 0.6, 3  # The score of a series that shows the knee; tries for a better one.
_BEYOND_CHANCE = 0.35  # A faint series with this score is judged by its agreement.
_FEWEST_SEEN = 60  # Sparse vertices, of about 42 mm² each, that a pose needs.
_LEAST_AGREEMENT = 0.68
_FINE_STRIDE = 8
_CHEMICAL_SHIFT = 2.5  # mm, by which it may part two series of a knee that lay still.


@dataclass(frozen=True)
class Fused:
    """A search of the series that agree, where it started, and its fits from then on.

    Attributes:
        agreement: By series, the share of its boundaries that the other series bear out.
        left_out: Why other series are not part of it.
    """

    search: Search
    start: Start
    fits: list[Fit]
    agreement: Mapping[str, float] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Fusion:
    """How to fit an exam: `find` gives the start in one series, and `iterate` the fits from it."""

    search: Search
    find: Callable[[View], Steps[Start]]
    iterate: Callable[[Search, Fit], Iterator[Fit]]

    def of(self, views: Sequence[View]) -> Steps[Fused]:
        """A series that disagrees is dropped, and the rest are fitted as if it had never been."""
        views, left_out = sorted(views, key=_promise), dict[str, str]()
        agreements: dict[str, float] = {}
        while True:
            start, posed, strangers = yield from self._posed(views)
            others = [x for x in views if x.name in strangers]
            if len(others) > len(posed):  # The knee was found in the odd one out.
                again = yield from self._posed([*others, *(x for x in views if x not in others)])
                start, posed, strangers = (
                    again if len(again[1]) > len(posed) else (start, posed, strangers)
                )
            fused = yield from self._fitted(start, posed)
            agreements, left_out = agreements | dict(fused.agreement), left_out | strangers
            worst = min(reversed([*fused.agreement]), key=fused.agreement.__getitem__, default="")
            if fused.agreement.get(worst, 1) >= _LEAST_AGREEMENT:
                return replace(fused, agreement=agreements, left_out=left_out)
            left_out[worst] = "its bones do not match those of the other series"
            views = [each for each in views if each.name not in left_out]

    def _posed(self, views: Sequence[View]) -> Steps[tuple[Start, list[View], dict[str, str]]]:
        """The best start; its view and those that fit it; and why the others do not."""
        starts: dict[View, Start] = {}
        for view in views:
            starts[view] = yield from self.find(view)
            first = max(starts, key=lambda each: _worth(starts[each]))
            enough = _FOUND if len(starts) >= _MOST_HUNTS else GOOD_SCORE
            if _worth(starts[first]) > enough:
                break
        start = starts[first]
        yield Step("Posing the series")
        others = [each for each in views if each is not first]
        polarised = [_read_as(start, each) for each in others]
        found = on_threads(partial(self._roughly_posed, start.fit), polarised)
        posed, strangers = [_read_as(start, first)], {}
        for view, (near, worth) in zip(others, found, strict=True):
            if worth < _FOUND:  # Its header may be far off, or say nothing of the plane.
                own = yield from self.find(view)
                if own.score > _FOUND and _other_knee(start.fit, own.fit):
                    strangers[view.name] = "it shows the other knee"
                    continue
                moved = replace(_read_as(own, view), pose=_between(start.fit, own.fit))
                again = self._roughly_posed(start.fit, moved)
                near, worth = max((near, worth), again, key=itemgetter(1))
            if worth < _BEYOND_CHANCE:
                strangers[view.name] = "this knee was not found in it"
            else:
                posed.append(near)
        return start, posed, strangers

    def _roughly_posed(self, fit: Fit, view: View) -> tuple[View, float]:
        """With the support for the sparse `fit` where this series shows it."""
        search, rows = alone(self.search, view), near_joint(fit.fitter)
        own = view.moved(fit)
        for windows in (9.0, 7.0), (6.0, 4.5), (4.0, 3.0), (2.5, 2.5):
            own = search.improve(own, rows, 0, windows, RIGID)
        supports = support(search.look(own, rows, 0)[1].boundary)
        worth = float(supports.mean()) if len(supports) >= _FEWEST_SEEN else 0.0
        return replace(view, pose=own.pose @ np.linalg.inv(fit.pose)), worth

    def _fitted(self, start: Start, views: list[View]) -> Steps[Fused]:
        fit = start.fit
        if len(views) == 1:
            search = alone(self.search, views[0])
        else:
            search = together(self.search, views, in_turns=True)
            fit, seats = search.roughly(fit, (4.0, 3.0)), {}
            for name in start.seat_scores:  # The first series may have cut the patella off.
                seated = best_seat(search, fit, name)
                fit, seats[name] = seated.fit, seated.score
            views, fit = self._reposed(views, fit, 0)
            scores = on_threads(lambda x: score(alone(search, x), x.moved(fit)), views)
            start = replace(start, fit=fit, score=max(start.score, *scores), seat_scores=seats)
            search = together(search, views, in_turns=True)
        fits = [search.shape.in_full(fit)]
        total = search.appearance.levels * search.settings.iterations
        for fit in self.iterate(search, fits[0]):
            yield Step("Fitting the shape", len(fits), total, fit.surfaces)
            fits.append(fit)
        if len(views) == 1:
            return Fused(search, start, fits)
        finest, rows = search.appearance.levels - 1, np.arange(1, len(fit.vertices), 3)
        views, fit = self._reposed(views, fit, finest)
        if search.settings.fitter == "posterior":
            search = together(search, views, in_turns=True)
            fit = search.improve(fit, rows, finest, (1.2, 1.0), share=1 / 3)
            views, fit = self._reposed(views, fit, finest)
        agreement, frame = _agreement(search, views, fit), _frame(views, fit)
        *fits, fit, rough = (frame.moved(each) for each in (*fits[:-1], fit, start.fit))
        search = together(search, _seen_from(frame, views))
        start = replace(start, fit=rough)
        return Fused(search, start, [*fits, fit], agreement)

    def _reposed(self, views: Sequence[View], fit: Fit, level: int) -> tuple[list[View], Fit]:
        """Each view posed on `fit`; then all are moved, so that the first is the frame again."""
        sparse = fit.fitter is self.search.shape.sparse
        stride, windows = (1, (2.5, 2.0)) if sparse else (_FINE_STRIDE, (1.5, 1.2, 1.0))
        rows = near_joint(fit.fitter)[::stride]

        def posed(view: View) -> View:
            search = alone(self.search, view)
            own = search.improve(view.moved(fit), rows, level, windows, RIGID, 1 / stride)
            return replace(view, pose=own.pose @ np.linalg.inv(fit.pose))

        views = on_threads(posed, views)
        return _seen_from(views[0], views), views[0].moved(fit)


def _promise(view: View) -> tuple[bool, float, str]:
    """Least is best: sagittal slices, which show all three bones, then thin ones that span much."""
    grid = view.scan.grid
    covered = np.minimum(grid.spacing * grid.shape, 130).prod()
    coarseness = round(np.log(grid.spacing.max() / covered**3), 1)
    return abs(slice_normal(grid)[0]) < 0.7, coarseness, view.name


def _worth(start: Start) -> float:
    return start.score - 0.3 * (start.side_margin < CLEAR_SIDE)


def _read_as(start: Start, view: View) -> View:
    return replace(view, scan=view.scan.inverted) if start.inverted else view


def _other_knee(first: Fit, second: Fit) -> bool:
    return first.mirrored != second.mirrored and is_upright(first) and is_upright(second)


def _between(first: Fit, second: Fit) -> np.ndarray:
    """The rigid motion from one fit to the other. A header that is wrong may mirror too."""
    rows, mirror = near_joint(first.fitter), to_side(first.mirrored != second.mirrored)
    points, targets = apply(mirror, first.vertices[rows]), second.vertices[rows]
    return best_similarity(points, targets, np.ones(len(rows)), scale=False) @ mirror


def _agreement(search: Search, views: Sequence[View], fit: Fit) -> dict[str, float]:
    """How often each series puts bone within about a millimetre of where the others put it.

    They are held against each other, for the shape can go halfway to meet another knee.
    """
    rows = near_joint(fit.fitter)[_FINE_STRIDE // 2 :: _FINE_STRIDE]

    def boundary(view: View) -> np.ndarray:
        seen, evidence = alone(search, view).look(
            view.moved(fit), rows, search.appearance.levels - 1
        )
        offsets, found = evidence.boundary.median(), np.zeros((2, len(rows)))
        found[:, np.searchsorted(rows, seen)] = (
            offsets,
            evidence.boundary.near(offsets, 0.7)[0] ** 2,
        )
        return found

    offsets, sure = np.stack(on_threads(boundary, views), axis=1)
    weights = sure[:, None] * sure * (1 - np.eye(len(views)))[..., None]
    gaps = offsets[:, None] - offsets
    # Two contrasts draw one bone up to 0.6 mm apart all over, which is no difference in shape.
    gaps -= np.average(gaps, axis=2, weights=weights + 1e-12, keepdims=True)
    missed = weights * (1 - np.exp(-0.5 * gaps**2))
    # Series that hardly overlap cannot be said to disagree.
    shares = 1 - missed.sum(axis=(1, 2)) / (weights.sum(axis=(1, 2)) + 0.01 * len(rows))
    return {view.name: round(float(x), 3) for view, x in zip(views, shares, strict=True)}


def _frame(views: Sequence[View], fit: Fit) -> View:
    """The view whose header agrees best with the others', of those that are true to anatomy.

    It is shifted to the mean of the views near it, in which their chemical shifts partly cancel.
    """
    places = np.array([apply(each.pose, fit.vertices[::50]) for each in views])
    gaps = np.linalg.norm(places[:, None] - places, axis=3).mean(axis=(1, 2))
    gaps += [1000 * (not is_upright(each.moved(fit))) for each in views]
    best = views[int(np.argmax(gaps < gaps.min() + 0.5))]
    shifts = np.array([apply(each.pose - best.pose, fit.pose[:3, 3]) for each in views])
    mean = shifts[np.linalg.norm(shifts, axis=1) < _CHEMICAL_SHIFT].mean(axis=0)
    return replace(best, pose=affine(shift=mean) @ best.pose)


def _seen_from(frame: View, views: Sequence[View]) -> list[View]:
    """With the view of its name first, and the world of `frame` as the exam's frame."""
    back = np.linalg.inv(frame.pose)
    ordered = sorted(views, key=lambda each: each.name != frame.name)
    return [replace(each, pose=each.pose @ back) for each in ordered]
