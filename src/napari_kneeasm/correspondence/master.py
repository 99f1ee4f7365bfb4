"""The classic choice of template: the case with the fewest vertices."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.cases import Case
from napari_kneeasm.runner.cases import run_cases
from napari_kneeasm.steps import Steps


def fewest_vertices(
    read: Callable[[Case], Mapping[str, Surface]],
    cases: Sequence[Case],
    executor: Executor | None,
    known: dict[Case, tuple[int, int]] | None = None,
) -> Steps[Case]:
    """Of the cases with the most bones, the smallest. `known` keeps sizes for further calls."""
    known = {} if known is None else known
    if new := [case for case in cases if case not in known]:
        work = partial(_size, read)
        outcomes = yield from run_cases(work, new, activity="Counting vertices", executor=executor)
        known |= {each.case: each.value or (0, 0) for each in outcomes}
    return min(cases, key=known.__getitem__)


def _size(read: Callable[[Case], Mapping[str, Surface]], case: Case) -> tuple[int, int]:
    bones = read(case).values()
    return -len(bones), sum(len(each.vertices) for each in bones)
