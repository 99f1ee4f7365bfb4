"""The CSV that lists a cohort's cases, or says more about those of its folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_kneeasm.errors import InputError
from napari_kneeasm.io.cases import Case, Side
from napari_kneeasm.io.files import MESH_EXTENSIONS, VOLUME_EXTENSIONS, extension, reading
from napari_kneeasm.io.folders import identify
from napari_kneeasm.io.tables import number, read_table

ROLES = ("image", "labels", "mesh")
_COLUMNS = ("case", *ROLES, "subject", "visit", "side")
_SIDES: dict[str, Side] = {"l": "left", "left": "left", "r": "right", "right": "right"}
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]|#N/A"
_BLANK = ("", "-", "na", "n/a", "nan", "null", "unknown")


def read_case_table(path: Path) -> list[Case]:
    """The table's cases, with those files that it names, which must exist."""
    with reading(path):
        table = read_table(path, _COLUMNS)
        if not {"case", *ROLES} & set(table.header):
            raise InputError("a case table needs a column named case, image, labels or mesh")
        cases: dict[str, Case] = {}
        for line, row in table.records().items():
            try:
                case = _case(row, path.parent)
                if cases.setdefault(case.id.casefold(), case) is not case:
                    raise InputError(f"case {case.id} is listed twice")
            except InputError as error:
                raise InputError(f"line {line}: {error}") from error
        if not cases:
            raise InputError("it lists no cases")
        return list(cases.values())


def _case(row: Mapping[str, str], folder: Path) -> Case:
    files: dict[str, Any] = {
        role: _file(row[role], role, folder) for role in ROLES if row.get(role)
    }
    named = (identify(file, role).name for role, file in files.items())
    side = row.get("side", "").lower()
    if side not in (*_SIDES, *_BLANK):
        raise InputError(f"side must be left or right, not {row['side']!r}")
    if not (name := row.get("case") or next(named, "")):
        raise InputError("it names no case and no file")
    return Case(
        name,
        **files,
        subject=row.get("subject", ""),
        visit=row.get("visit", "").removesuffix(".0"),
        side=_SIDES.get(side, "unknown"),
        covariates={
            column: _covariate(cell)
            for column, cell in row.items()
            if column not in _COLUMNS
            and cell.lower() not in _BLANK
            and not re.fullmatch(_SPREADSHEET_ERROR, cell)
        },
    )


def _file(cell: str, role: str, folder: Path) -> Path:
    """The file that a cell names, relative to the table; the extension may be left out."""
    path = folder / cell.replace("\\", "/")
    endings = () if extension(path) else MESH_EXTENSIONS if role == "mesh" else VOLUME_EXTENSIONS
    for candidate in (path, *(Path(f"{path}{each}") for each in endings)):
        if candidate.exists():
            return candidate
    raise InputError(f"the {role} file {path} is missing")


def _covariate(cell: str) -> str | float:
    """A number, unless it is text or a code such as 007."""
    value = number(cell)
    return cell if value is None or re.match(r"0\d", cell) else value
