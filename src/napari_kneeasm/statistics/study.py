"""A cohort's shapes, aligned: their scores, outliers, and relation to covariates."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from napari_kneeasm.correspondence.cohort import Correspondence, correspond
from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource, natural_order
from napari_kneeasm.io.covariates import check_one_kind
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.review.cohort import read_study
from napari_kneeasm.settings.study import StatisticsSettings
from napari_kneeasm.shape.model import ShapeModel
from napari_kneeasm.shape.pca import filled, principal_components
from napari_kneeasm.shape.procrustes import superimpose
from napari_kneeasm.statistics.permutation import permutation_test
from napari_kneeasm.statistics.quality import left_out_errors, outlying, specificity
from napari_kneeasm.statistics.shapes import Shapes
from napari_kneeasm.steps import Job, Step, Steps

_COMMON = 0.9  # The share of the cases that must show a vertex for it to be studied.
_FEWEST_SUBJECTS = 3
_MOST_GROUPS = 8


@dataclass(frozen=True, eq=False)
class Effect:
    """How shape differs between two groups, or goes with a number.

    Attributes:
        surfaces: The mean bones, with the values `effect_mm` (outward, of the second group over the
            first, or per unit of the number), `statistic`, and `p`, corrected over all vertices
            and over the variable's pairs of groups.
        summary: A row for a table. Its `p` is the least of any vertex.
        axis: For groups, each case's place along the line from the first group's mean shape (0)
            to the second's (1), found without the case's own subject.
    """

    name: str
    surfaces: Mapping[str, Surface]
    summary: Mapping[str, Any]
    axis: pd.Series | None


class ShapeStudy:
    """Corresponding shapes with pose, and unless it is kept size, removed.

    Attributes:
        model: The mean and modes of the surface that nine cases in ten show.
        shapes: (S, N, 3) vertices of `cases`; the few that a case does not show are predicted.
        failures: Why cases have no shape.
        left_out: Why any case, these among them, is not studied.
    """

    def __init__(
        self,
        shapes: Shapes,
        cases: Iterable[Case],
        settings: StatisticsSettings,
        structure: str | None = None,
        left_out: Mapping[str, str] | None = None,
    ) -> None:
        by_id = {each.id: each for each in cases}
        template, rows = _common_part(shapes, structure)
        used = shapes.seen[:, rows].any(axis=1) & np.isin(shapes.ids, list(by_id))
        self.cases = [by_id[each] for each in np.array(shapes.ids)[used]]
        self.settings, self.failures = settings, shapes.failures
        unused = by_id.keys() - {each.id for each in self.cases}
        reasons = {
            k: "failed" if k in self.failures else "does not show the bone"
            for k in by_id
            if k in unused
        }
        self.left_out = {**(left_out or {}), **reasons}
        self._flagged = shapes.flagged[used]
        self.subjects = np.array([each.subject for each in self.cases])
        if (count := len(set(self.subjects))) < _FEWEST_SUBJECTS:
            raise InputError(f"shape statistics need {_FEWEST_SUBJECTS} subjects, not {count}")
        seen = shapes.seen[used][:, rows]
        aligned, scales = superimpose(
            shapes.vertices[used][:, rows], seen, template, keep_size=settings.keep_size
        )
        self.shapes, self._sizes = filled(aligned, seen), 1 / scales
        mean, modes, variances = principal_components(self.shapes, np.ones_like(seen))
        if not len(modes):
            raise InputError("all the cases have the same shape")
        self.model = ShapeModel(template.split(mean), modes, variances, float(variances.sum()))
        self._scores = np.tensordot(self.shapes - mean, modes, ((1, 2), (1, 2))) / variances
        self._points = self._scores * np.sqrt(variances / len(mean))
        self._modes = min(settings.modes, len(modes), count - 2)

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """What the case table says of each case; NaN where it says nothing."""
        table = pd.DataFrame(
            {"visit": x.visit or None, "side": x.side if x.side != "unknown" else None}
            | dict(x.covariates)
            for x in self.cases
        )
        for name in table:  # Control and control are one group.
            spellings: dict[str, str] = {}
            table[name] = [
                spellings.setdefault(x.casefold(), x) if isinstance(x, str) else x
                for x in table[name]
            ]
        return table.dropna(axis=1, how="all")

    def scores(self) -> pd.DataFrame:
        """A row per case: covariates, relative size, outlier measures, and modes in σ."""
        errors, distances = self._left_out
        # Few modes, or the model of the others would have learned their noise.
        last = min(int(np.searchsorted(self.model.explained.cumsum(), 0.95)), self._modes // 2)
        modes = self._scores[:, : self.settings.modes]
        own = {
            "size": self._sizes / self._sizes.mean(),
            "mahalanobis": distances[:, last],
            "unexplained_mm": errors[:, last],
            "outlier": outlying(distances[:, last]) | outlying(errors[:, last]),
            "poor_fit": self._flagged,
            **{f"mode_{k}": each for k, each in enumerate(modes.T, 1)},
        }
        names = {"case": [each.id for each in self.cases], "subject": self.subjects}
        given = self.covariates.rename(columns={each: f"given_{each}" for each in own})
        return pd.concat([pd.DataFrame(names), given, pd.DataFrame(own)], axis=1)

    def quality(self) -> pd.DataFrame:
        """By number of modes: compactness, and as RMS distances between corresponding vertices,
        generalisation to left-out subjects and specificity."""
        rng = np.random.default_rng(self.settings.seed)
        return pd.DataFrame(
            {
                "modes": np.arange(self._modes) + 1,
                "compactness_percent": 100 * self.model.explained.cumsum()[: self._modes],
                "generalisation_mm": self._left_out[0].mean(axis=0),
                "specificity_mm": list(specificity(self._points, self._modes, rng)),
            }
        )

    def test(self, variable: str, adjust: Sequence[str] = ()) -> list[Effect]:
        """Regress on a number, or compare each pair of groups; cases with a blank are left out.

        Args:
            adjust: Covariates to allow for.
        """
        adjust = [
            each for each in ([adjust] if isinstance(adjust, str) else adjust) if each != variable
        ]
        check_covariates([variable, *adjust], self.cases)
        table = self.covariates[[variable, *dict.fromkeys(adjust)]].dropna().infer_objects()
        column, others = table[variable], table.drop(columns=variable)
        nuisance = (pd.get_dummies(others) if adjust else others).astype(float)
        numeric = pd.api.types.is_numeric_dtype(column)
        if numeric and column.nunique() > 2:
            return [self._effect(variable, column, nuisance, 1)]
        column = column.map(lambda each: each if isinstance(each, str) else f"{each:g}")
        groups = sorted(set(column), key=float if numeric else natural_order)  # type: ignore[arg-type]
        if not 2 <= len(groups) <= _MOST_GROUPS:
            raise InputError(
                f"{variable} must be all numbers or name 2 to {_MOST_GROUPS} groups, "
                f"but has {len(groups)}: {', '.join(groups[:10])}"
            )
        pairs = list(combinations(groups, 2))
        return [
            self._effect(
                f"{variable}: {b} - {a}", column[column.isin([a, b])] == b, nuisance, len(pairs)
            )
            for a, b in pairs
        ]

    @cached_property
    def _left_out(self) -> tuple[np.ndarray, np.ndarray]:
        return left_out_errors(self._points, self.subjects, self._modes)

    @cached_property
    def _outward(self) -> np.ndarray:
        mean = self.model.mean
        return np.einsum("sni,ni->sn", self.shapes - mean.vertices, mean.normals)

    def _effect(self, name: str, variable: pd.Series, nuisance: pd.DataFrame, tests: int) -> Effect:
        rows, mean = variable.index, self.model.mean
        try:
            tested = permutation_test(
                self._outward[rows],
                variable.to_numpy(float),
                self.subjects[rows],
                nuisance.loc[rows].to_numpy(float),
                self.settings.permutations,
                np.random.default_rng(self.settings.seed),
            )
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        p = np.minimum(tested.p * tests, 1)
        summary = {
            "test": name,
            "p": p.min(),
            "significant_area_percent": 100 * np.average(p <= 0.05, weights=mean.vertex_areas),
            "largest_effect_mm": tested.slope[abs(tested.slope).argmax()],
            "cases": len(rows),
            "subjects": tested.subjects,
            "blank": ", ".join(x.id for k, x in enumerate(self.cases) if k not in nuisance.index),
            "design": "within subjects" if tested.within_subjects else "between subjects",
            "allowing_for": ", ".join(map(str, nuisance.columns)),
        }
        values = {"effect_mm": tested.slope, "statistic": tested.statistic, "p": p}
        axis = self._axis(variable) if variable.dtype == bool else None
        return Effect(name, self.model.split(mean.vertices, **values), summary, axis)

    def _axis(self, second: pd.Series) -> pd.Series:
        subjects = self.subjects[second.index]
        members = pd.DataFrame(self._points[second.index])
        means = members.groupby([second.to_numpy(), subjects]).mean()
        ends = []
        for group in (means.loc[False], means.loc[True]):
            own = group.reindex(self.subjects)
            others = len(group) - own[0].notna().to_numpy()[:, None]
            sums = group.to_numpy().sum(axis=0) - own.fillna(0).to_numpy()
            ends.append(sums / np.where(others, others, np.nan))
        line = ends[1] - ends[0]
        places = np.sum((self._points - ends[0]) * line, axis=1) / np.sum(line**2, axis=1)
        return pd.Series(places, [each.id for each in self.cases])


@Job
def shape_statistics(
    cohort: CohortSource,
    settings: StatisticsSettings | None = None,
    *,
    structure: str | None = None,
    scans: CohortSource | None = None,
    numbering: Numbering | None = None,
    correspondence: Correspondence | None = None,
    executor: Executor | None = None,
    **changes: Any,
) -> Steps[ShapeStudy]:
    """Study the shapes of labels, meshes, or a folder of results as it was reviewed.

    Args:
        structure: One bone, instead of all together.
        scans: The cohort that was segmented, for its subjects and covariates.
        correspondence: That of `cohort`, if it is at hand.
    """
    settings = (settings or StatisticsSettings()).changed(**changes)
    found = read_study(cohort, scans=scans, numbering=numbering).comparable()
    cases = found.cases
    result = correspondence or (yield from correspond.steps(cases, executor=executor))
    yield Step("Aligning the shapes")
    return ShapeStudy(Shapes.of(result), cases, settings, structure, found.left_out)


def check_covariates(names: Iterable[str], cases: Sequence[Case]) -> None:
    known = {name for each in cases for name in each.covariates}
    known |= {"visit" for each in cases if each.visit}
    known |= {"side" for each in cases if each.side != "unknown"}
    for name in names:
        check_one_kind(name, {x.id: x.covariates[name] for x in cases if name in x.covariates})
        if name in known:
            continue
        lack = "they have no case table; if their scans have one, name the scans"
        choices = f"there are {', '.join(sorted(known))}" if known else lack
        raise InputError(f"the cases have no covariate {name!r}; {choices}")


def _common_part(shapes: Shapes, structure: str | None) -> tuple[ShapeModel, np.ndarray]:
    """The template where most cases show it, and the numbers of those vertices."""
    template = shapes.template
    if structure and structure not in template.bones:
        raise InputError(f"the cases have no {structure}, only {', '.join(template.bones)}")
    names = [structure] if structure else list(template.bones)
    seen = shapes.seen[shapes.seen[:, template.rows(names)].any(axis=1)]
    common = seen.sum(axis=0) >= max(_COMMON * len(seen), 1)
    bones = {}
    for name in names:
        rows = np.arange(len(common))[template.spans[name]]
        bone = template.bones[name].with_values(row=rows)
        if (faces := common[rows][bone.faces].all(axis=1)).any():
            bones[name] = bone.with_faces(faces)
    if not bones:
        raise InputError("the cases have no bone surface in common")
    return ShapeModel.rigid(bones), np.concatenate([x.values["row"] for x in bones.values()])
