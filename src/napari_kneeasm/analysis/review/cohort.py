"""The cases of a study: any cohort, with a review taken into account."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_kneeasm.analysis.review.review import Review, StudyCase, described, holds_results
from napari_kneeasm.errors import InputError
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, having, read_cohort
from napari_kneeasm.io.labels import Numbering

log = logging.getLogger(__name__)


def study_cases(
    cohort: CohortSource,
    *,
    scans: CohortSource | None = None,
    cases: str | Iterable[str] | None = None,
    numbering: Numbering | None = None,
) -> list[StudyCase]:
    """Any cohort; of a folder of results, the labels as corrected and without those rejected.

    Args:
        scans: Gives the cases their images, subjects, visits and covariates.
    """
    items = _items(cohort)
    listed = [each for each in items if not _is_results(each)]
    for review in reviews_in(items, scans):
        reviewed: list[Any] = [review.case(each) for each in review.results]
        if rejected := [each.id for each in reviewed if each.review == "rejected"]:
            log.info("left out, as rejected: %s", ", ".join(rejected))
        if usable := [each for each in reviewed if each.review != "rejected"]:
            listed += having("labels", usable)
    given = {each.id: each for each in read_cohort(scans)} if scans else {}
    found = read_cohort(listed, cases=cases, numbering=numbering, role="labels")
    if given and not any(each.id in given for each in found):
        raise InputError(f"none of the scans has the ID of a case, such as {found[0].id}")
    return [x if isinstance(x, StudyCase) else described(x, given.get(x.id)) for x in found]


def reviews_in(cohort: CohortSource, scans: CohortSource | None = None) -> list[Review]:
    """The review of each folder of results that `cohort` names."""
    return [Review(each, scans) for each in _items(cohort) if _is_results(each)]


def _items(cohort: CohortSource) -> list[Any]:
    return [cohort] if isinstance(cohort, str | os.PathLike | Case) else list(cohort)


def _is_results(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and holds_results(Path(item))
