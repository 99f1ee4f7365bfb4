"""What a folder of results says of its cases."""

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


def estimated_in(labels: Volume | Path) -> list[str]:
    """The cartilages of a result that its scan did not show, and which are therefore guesses."""
    if isinstance(labels, Volume):
        return labels.header.get("estimated", "").split()
    path = Path(labels).resolve()
    folder, case = path.parent, identify(path, "labels").name
    rows = [rows_by_case(folder / name).get(case, {}) for name in (RESULTS, DECISIONS)]
    # A batch that is still running, or was killed, has a record of the case but no table yet.
    rows += Record(folder, "segment", case).read().get("tables", {}).get(RESULTS, [])
    return sorted({name for row in rows for name in row.get("estimated", "").split()})
