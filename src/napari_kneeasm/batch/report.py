"""One HTML page about a cohort."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from napari_kneeasm.batch.change import MEAN_MAP, SUMMARY
from napari_kneeasm.batch.measure import JOINT_TABLE, measure_cases, region_state, reviewed_sources
from napari_kneeasm.batch.statistics import SCORES, TESTS
from napari_kneeasm.io.cases import Case
from napari_kneeasm.io.cohorts import CohortSource
from napari_kneeasm.io.files import PathLike, read_text, write_text
from napari_kneeasm.io.labels import Numbering
from napari_kneeasm.io.reviewed import DECISIONS
from napari_kneeasm.io.tables import number
from napari_kneeasm.measurement.change import NOISE_SOURCES
from napari_kneeasm.model.atlas import ATLAS_VERSION, MAIN_REGIONS
from napari_kneeasm.report.overlay import overlay
from napari_kneeasm.report.page import Figures, Html, folded, page, picture, table, tag, titled
from napari_kneeasm.report.tables import (
    case_joint,
    case_regions,
    joint_means,
    region_means,
    thickness,
)
from napari_kneeasm.report.words import plain, supported
from napari_kneeasm.review.cohort import UNREVIEWED, read_study, unlike_methods, with_reviews
from napari_kneeasm.review.review import Review
from napari_kneeasm.runner.batches import Report, Tables, Task, program, run_batch, run_record
from napari_kneeasm.runner.causes import by_reason, without_paths
from napari_kneeasm.runner.records import Record
from napari_kneeasm.runner.results import RESULTS, rows_by_case
from napari_kneeasm.settings.study import MeasurementSettings
from napari_kneeasm.steps import Job, Step, Steps

_OVERVIEW = ("femur", "medial_tibia", "lateral_tibia", "patella")
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-image", "SimpleITK")
_UNDECIDED = defaultdict(lambda: "Awaits review", failed="Segmenting failed")
_PICTURES = "overlays.csv"
_MOST_SHOWN = 300  # Cases with pictures; each adds about 0.3 MB to the page.

Rows = Sequence[Mapping[str, Any]]


@Job
def report_cohort(
    cohort: CohortSource,
    output: PathLike,
    settings: MeasurementSettings | None = None,
    *,
    scans: CohortSource | None = None,
    cases: str | Iterable[str] | None = None,
    numbering: Numbering | None = None,
    executor: Executor | None = None,
    overwrite: bool = False,
    **changes: Any,
) -> Steps[Report]:
    """Measure a cohort and write `report.html`, with any change and statistics in `output`."""
    settings = (settings or MeasurementSettings()).changed(**changes)
    items = with_reviews(cohort, scans)
    study = read_study(items, scans=scans, cases=cases, numbering=numbering)
    measured = yield from measure_cases(study, output, settings, executor, overwrite)
    task = Task("overlay", _draw, _drawn_from, _PICTURES)
    labelled = [each for each in study.cases if each.labels is not None]
    drawn = yield from run_batch(
        task, labelled, output, activity="Drawing", executor=executor, overwrite=overwrite
    )
    yield Step("Writing the report")
    folder, reviews = Path(output), [each for each in items if isinstance(each, Review)]
    regions = defaultdict(list)
    for row in measured.rows:
        regions[row["case"]].append(row)
    results = {
        case: row | {"decision": review.decision(case), "notes": _notes(review, case)}
        for review in reviews
        for case, row in review.results.items()
        if case in regions or case in study.left_out
    }
    failed = [row for row in (*drawn.rows, *measured.rows) if row["status"] == "failed"]
    failures, shapes = {row["case"]: row["notes"] for row in failed}, rows_by_case(folder / SCORES)
    left_out = {x.id: UNREVIEWED for x in study.cases if x.review == "review"}
    left_out |= {**study.left_out, **dict.fromkeys(measured.failures, "measuring failed")}
    overview = [
        _overview(case, results.get(case, {}), regions[case], shapes, failures.get(case, ""))
        for case in dict.fromkeys([*results, *regions])
    ]
    overview.sort(key=lambda row: not row["flagged"])
    done = [case for case in measured.cases if case not in measured.failures]
    records = {case: Record(folder, "measure", case).read() for case in done}
    unlike = unlike_methods([x for x in study.cases if x.id not in left_out])
    sections = {
        "Cases": [*_cohort(overview)],
        "Cartilage": [*_means(measured.rows, left_out, unlike)],
        "Joint": [] if unlike else [*_joint(records, left_out)],
        **_analyses(folder, reviews),
        "Each case": [*_cases(overview, regions, records, failures, folder)],
        "Settings and versions": [*_provenance([*(x.folder for x in reviews), folder], results)],
    }
    parts = [_counts(overview), *titled(sections)]
    with run_record("report", output, overwrite=overwrite).writing() as (scratch, _):
        write_text(page("Knee report", parts), scratch / "report.html")
    undrawn = [row for row in drawn.rows if row["status"] == "failed"]
    details = {**drawn.details, **measured.details}
    return replace(measured, rows=[*measured.rows, *undrawn], left_out=left_out, details=details)


def _notes(review: Review, case: str) -> str:
    """A folder of version 0.3 has paths in the notes of its failed cases."""
    row = review.results[case]
    notes = row.get("notes", "")
    return without_paths(notes, review.case(case)) if row["status"] == "failed" else notes


def _drawn_from(case: Case) -> Any:
    """The scan counts by its date: by its path, naming it later would make this another case."""
    scan = case.image
    return scan.stat().st_mtime_ns if isinstance(scan, Path) else scan, reviewed_sources(case)


def _draw(case: Case, folder: Path) -> Tables:
    pair = (case.read_labels(),) * 2 if case.image is None else case.read_pair()
    planes = case.read_exam().by_plane(case.read_labels()) if isinstance(case.image, tuple) else {}
    overlay(*pair, planes=planes).savefig(folder / f"overlay-{case.id}.jpg", dpi=80)
    return {_PICTURES: [{"status": "ok"}]}


def _overview(
    case: str, result: Mapping[str, str], regions: Rows, shapes: Mapping[str, Any], failure: str
) -> dict[str, Any]:
    main = {row["region"]: row for row in regions if row.get("region") in _OVERVIEW}
    decision = result.get("decision", "")
    states = defaultdict(list)
    for name, row in main.items():
        states[row["status"]].append(plain(name).lower())
    flags = [f"{plain(x)}: {', '.join(states[x])}" for x in states if x not in ("ok", "unlabelled")]
    flags += ["Unusual shape"] * (shapes.get(case, {}).get("outlier") == "True")
    if decision == "rejected" or (decision == "undecided" and result["status"] != "ok"):
        flags.insert(0, "Rejected" if decision == "rejected" else _UNDECIDED[result["status"]])
    return {
        "case": case,
        "confidence": number(result.get("confidence", "")),
        "decision": decision.replace("undecided", ""),
        **{f"{name}_mm": thickness(row) for name, row in main.items()},
        "flags": ". ".join([*flags, *filter(None, [failure])]),
        "flagged": bool(flags or failure),
        "notes": result.get("notes", ""),
    }


def _counts(overview: Rows) -> Html:
    counts = Counter(row["decision"] for row in overview if row["decision"])
    counts["flagged"] = sum(row["flagged"] for row in overview)
    details = "".join(f", {count} {word}" for word, count in counts.items() if count)
    return _aside(
        f"{len(overview)} case{'s' * (len(overview) != 1)}{details}. For research use only."
    )


def _aside(text: str) -> Html:
    return tag("p", text, class_="aside")


def _cohort(overview: Rows) -> Iterator[Html]:
    yield _aside(
        "Mean cartilage thickness, with flagged cases first. A blank was not measured, "
        "and ± gives a 95% interval."
    )
    linked = [
        {**row, "case": tag("a", row["case"], href=f"#case-{k}")} if k < _MOST_SHOWN else row
        for k, row in enumerate(overview)
    ]
    yield table(
        linked, ["case", *(f"{x}_mm" for x in _OVERVIEW), "confidence", "decision", "flags"]
    )


def _means(rows: Rows, left_out: Mapping[str, str], unlike: str) -> Iterator[Html]:
    yield _aside("Means over the cases, with standard deviations in brackets.")
    yield from (tag("p", line) for line in by_reason(left_out))
    if unlike:
        yield tag("p", f"There are none, as {unlike}.", class_="flagged")
    elif rows := [row for row in rows if row["case"] not in left_out]:
        yield from region_means(rows, region_state)


def _joint(records: Mapping[str, Any], left_out: Mapping[str, str]) -> Iterator[Html]:
    used = {case: x["tables"][JOINT_TABLE] for case, x in records.items() if case not in left_out}
    if rows := [{**row, "case": case} for case, own in used.items() for row in own]:
        yield _aside("Means over the same cases. Each case below shows where they were read.")
        yield joint_means(rows, region_state)


def _analyses(folder: Path, reviews: Sequence[Review]) -> dict[str, list[Html]]:
    inputs = [path for each in reviews for path in (each.folder / RESULTS, each.saved / DECISIONS)]
    latest = max((each.stat().st_mtime for each in inputs if each.exists()), default=0)
    sections = {}
    for title, name, command, content in (
        ("Change between visits", SUMMARY, "change", _change),
        ("Shape statistics", SCORES, "statistics", _statistics),
    ):
        if not (folder / name).exists():
            continue
        if (folder / name).stat().st_mtime < latest:
            advice = f"Left out, as older than the last batch or review: run kneeasm {command}."
            sections[title] = [tag("p", advice, class_="flagged")]
            continue
        left_out = rows_by_case(folder / f"{command}-left-out.csv").items()
        reasons = by_reason({case: row["reason"] for case, row in left_out})
        sections[title] = [*(tag("p", each) for each in reasons), *content(folder)]
    return sections


def _change(folder: Path) -> Iterator[Html]:
    yield picture(folder / MEAN_MAP, "the mean change in thickness")
    changes = pd.read_csv(folder / SUMMARY, dtype={"visit": str, "left_out_cases": str})
    yield from (_aside(NOISE_SOURCES[each]) for each in set(changes.pop("noise_from")))
    bars = (changes.pop("high_mm") - changes.pop("low_mm")) / 2
    means = (supported(*each, 2) for each in zip(changes["change_mm"], bars, strict=True))
    changes["change_mm"] = pd.Series([*map(Figures, means)], dtype=object)
    for name in "change_mm_per_year", "noise_mm":
        changes[name] = pd.Series(
            [Figures(supported(x, places=2)) for x in changes[name]], dtype=object
        )
    main = changes["region"].isin(MAIN_REGIONS)
    changes["region"] = changes["region"].map(plain)
    changes = changes.rename(columns={"change_mm_per_year": "yearly_change_mm"})
    yield table(changes[main].to_dict("records"))
    yield folded("All regions", table(changes.to_dict("records")))


def _statistics(folder: Path) -> Iterator[Html]:
    yield picture(folder / "statistics.png", "shape scores and model quality")
    if (folder / TESTS).exists():
        tests = pd.read_csv(folder / TESTS, dtype={"blank": str}).to_dict("records")
        yield table(tests, [name for name in tests[0] if name != "number"])
        yield _aside("The mean shapes have holes where too few scans show the surface.")
        for row in tests:
            yield picture(folder / f"statistics-test-{row['number']}.png", row["test"])


def _cases(
    overview: Rows,
    regions: Mapping[str, Rows],
    records: Mapping[str, Any],
    failures: Mapping[str, str],
    folder: Path,
) -> Iterator[Html]:
    if len(overview) > _MOST_SHOWN:
        yield tag("p", f"The first {_MOST_SHOWN}. The others' pictures are files beside this page.")
    for k, row in enumerate(overview[:_MOST_SHOWN]):
        case = row["case"]
        yield tag("h3", case, id=f"case-{k}")
        if row["flags"]:
            yield tag("p", row["flags"], class_="flagged")
        if row["notes"]:
            yield _aside(row["notes"])
        if case in records and case not in failures:
            files, joint = records[case]["files"], records[case]["tables"][JOINT_TABLE]
            pictures = [picture(folder / f"overlay-{case}.jpg", "outlines in three planes")]
            if (name := f"thickness-{case}.png") in files:
                pictures.append(picture(folder / name, "flattened thickness"))
            yield tag("div", *pictures, class_="beside")
            lines = [folder / name for name in files if name == f"joint-{case}.png"]
            drawn = (picture(each, "the points and lines of each measure") for each in lines)
            yield folded("Cartilage by region", case_regions(regions[case]))
            yield folded("Joint measures", *drawn, case_joint(joint))


def _provenance(folders: Sequence[Path], results: Mapping[str, Any]) -> Iterator[Html]:
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES]
    yield tag("p", ", ".join([program(), f"Python {platform.python_version()}", *libraries]))
    if models := sorted({row["model"] for row in results.values() if row.get("model")}):
        yield tag("p", f"Segmented with model {', '.join(models)}.")
    yield tag("p", f"Regions are those of atlas {ATLAS_VERSION}.")
    for path in sorted({x.resolve() for each in folders for x in each.glob("*-settings.toml")}):
        yield folded(path.name, tag("pre", read_text(path)))
