"""What a folder of results says of its cases."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from napari_kneeasm.geometry.volume import Volume
from napari_kneeasm.io.files import reading
from napari_kneeasm.io.folders import identify
from napari_kneeasm.io.tables import read_table
from napari_kneeasm.runner.records import Record

RESULTS = "results.csv"
DECISIONS = "decisions.csv"

Row = dict[str, str]


def rows_by_case(path: Path) -> dict[str, Row]:
    """The rows of a table with a column `case`; none if there is no such file."""
    if not path.is_file():
        return {}
    with reading(path):
        table = read_table(path, ["case"])
        return {row["case"]: row for row in table.records().values()} if table.header else {}


def estimated_in(source: Volume | Path) -> list[str]:
    """The cartilages of a result that its scan did not show, and which are therefore guesses.

    A file is not read: this is what its folder's tables say. `with_estimated` heeds both.
    """
    if isinstance(source, Volume):
        return source.header.get("estimated", "").split()
    return _listed_guesses(source) or []


def with_estimated(labels: Volume, source: Volume | Path) -> Volume:
    """`labels`, read from `source`, with the guesses that its folder lists, or else their own."""
    listed = None if isinstance(source, Volume) else _listed_guesses(source)
    return labels if listed is None else marked(labels, listed)


def marked(labels: Volume, estimated: Iterable[str]) -> Volume:
    return replace(labels, header={**labels.header, "estimated": " ".join(estimated)})


def _listed_guesses(source: Path) -> list[str] | None:
    path = Path(source).resolve()
    folder, case = path.parent, identify(path, "labels").name
    tables = (each for each in (folder / RESULTS, folder / DECISIONS) if each.is_file())
    rows = [_as_of(each, each.stat().st_mtime_ns, each.stat().st_size).get(case) for each in tables]
    # A batch that is still running, or was killed, has a record of the case but no table yet.
    rows += Record(folder, "segment", case).read().get("tables", {}).get(RESULTS, [])
    cells = [row["estimated"] for row in rows if row and "estimated" in row]
    return sorted(set(" ".join(cells).split())) if cells else None


@lru_cache(4)
def _as_of(table: Path, *version: int) -> dict[str, Row]:
    """Every case of a cohort asks for the same table."""
    return rows_by_case(table)
