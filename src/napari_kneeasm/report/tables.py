"""The report's tables of measurements, in plain words and with the digits that count."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_kneeasm.measurement.joint import GAUGES, SYMBOLS
from napari_kneeasm.model.atlas import MAIN_REGIONS
from napari_kneeasm.report.page import Figures, Html, folded, table, tag
from napari_kneeasm.report.words import plain, supported

type Row = Mapping[str, Any]

# By column, its heading and its decimals where no uncertainty decides them.
_CARTILAGE = {
    "mean_thickness_mm": ("thickness_mm", 2),
    "volume_mm3": ("volume_mm3", -1),
    "denuded_percent": ("denuded_percent", 0),
    "covered_area_mm2": ("covered_area_mm2", -1),
    "covered_thickness_mm": ("covered_thickness_mm", 2),
}
_DECIMALS = {"ratio": 2, "mm3": -1, "percent": 0}


def thickness(row: Row) -> Figures:
    return Figures(supported(_float(row, "mean_thickness_mm"), _float(row, "uncertainty_mm"), 2))


def case_regions(rows: Sequence[Row]) -> Html:
    def line(row: Row) -> dict[str, Any]:
        cells = {
            title: Figures(supported(_float(row, name), places=places))
            for name, (title, places) in _CARTILAGE.items()
        }
        if (mean := _float(row, "mean_thickness_mm")) > 0:
            volume = _float(row, "volume_mm3")
            bar = volume * _float(row, "uncertainty_mm") / mean
            cells["volume_mm3"] = Figures(supported(volume, bar, 0))
        shown = Figures(supported(_float(row, "in_view_percent"), places=0))
        status = row["status"] * (row["status"] != "ok")
        return cells | {"thickness_mm": thickness(row), "in_view_percent": shown, "remark": status}

    return table([{"region": _indented(row), **line(row)} for row in rows])


def case_joint(rows: Sequence[Row]) -> Html:
    def value(row: Row) -> Figures:
        return Figures(supported(_float(row, "value"), _float(row, "uncertainty")))

    return table(
        [{"measure": _title(x["measure"]), "value": value(x), "remark": x["notes"]} for x in rows]
    )


def region_means(rows: Sequence[Row], state: Callable[[Row], str]) -> Iterator[Html]:
    """`state` says why a row is left out."""
    lines = {
        name: {"region": name, **_summary(own, _CARTILAGE)}
        for name, own in _grouped(rows, "region", state)
    }
    firsts = {row["region"]: row for row in rows}
    yield table([lines[name] | {"region": plain(name)} for name in MAIN_REGIONS if name in lines])
    every = [line | {"region": _indented(firsts[name])} for name, line in lines.items()]
    yield folded("All regions", table(every))


def joint_means(rows: Sequence[Row], state: Callable[[Row], str]) -> Html:
    def line(name: str, own: pd.DataFrame) -> dict[str, Any]:
        column = {"value": ("mean_(SD)", _DECIMALS.get(GAUGES[name].unit, 1))}
        return {"measure": _title(name), **_summary(own, column)}

    groups = _grouped(rows, "measure", state)
    return table([line(name, own) for name, own in groups if set(own["reason"]) != {"unlabelled"}])


def _grouped(rows: Sequence[Row], key: str, state: Callable[[Row], str]) -> Iterator[Any]:
    yield from pd.DataFrame(rows).assign(reason=[*map(state, rows)]).groupby(key, sort=False)


def _summary(own: pd.DataFrame, columns: Mapping[str, tuple[str, int]]) -> dict[str, Any]:
    used, others = own[own["reason"] == ""], own[own["reason"] != ""]
    line: dict[str, Any] = {"cases": len(used)}
    for name, (title, places) in columns.items():
        values = used[name].astype(float)
        mean, sd = (supported(x, places=places) for x in (values.mean(), values.std()))
        line[title] = Figures(f"{mean} ({sd})" if sd else mean)
    counts = ", ".join(f"{count} {word}" for word, count in Counter(others["reason"]).items())
    return line | {"left_out": counts and tag("abbr", counts, title=", ".join(others["case"]))}


def _indented(row: Row) -> Html:
    name, whole = row["region"], row.get("part_of") or ""
    if not whole:
        return tag("strong", plain(name))
    if name in MAIN_REGIONS:
        return tag("span", plain(name), class_="part")
    return tag("span", plain(name.removeprefix(f"{whole}_")), class_="detail")


def _title(measure: str) -> str:
    symbol = SYMBOLS[GAUGES[measure].unit]
    return plain(measure) + f" ({symbol})" * bool(symbol)


def _float(row: Row, name: str) -> float:
    """A resumed case's blanks are None."""
    return np.nan if row.get(name) is None else float(row[name])
