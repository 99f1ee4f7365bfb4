"""Names and numbers as a person reads them. Files keep the exact ones."""

import math
import re

_UNITS = {"mm": "mm", "mm2": "mm²", "mm3": "mm³", "ml": "mL", "ms": "ms", "percent": "%"}
_SPELLINGS = {
    "weight bearing": "weight-bearing",
    "tt tg": "TT–TG distance",
    "caton deschamps": "Caton–Deschamps index",
    "avgd": "mean distance",
    "rmsd": "RMS distance",
    "ski10": "SKI10",
    "sd": "SD",
}


def plain(name: str) -> str:
    """`mean_thickness_mm` as "Mean thickness (mm)"."""
    *words, last = name.split("_")
    text = " ".join([*words, f"({_UNITS[last]})" if words and last in _UNITS else last])
    text = re.sub(rf"\b({'|'.join(_SPELLINGS)})\b", lambda found: _SPELLINGS[found[0]], text)
    return text if text == "p" else text[:1].upper() + text[1:]


def supported(value: float, uncertainty: float = math.nan, places: int = 1) -> str:
    """`value ± uncertainty`, both to the uncertainty's first digit, or its second after a 1.

    Without an uncertainty the value has `places` decimals, and without a value the text is empty.
    """
    if not math.isfinite(value):
        return ""
    numbers = [value]
    if 0 < uncertainty < math.inf:
        numbers, places = [value, uncertainty], -math.floor(math.log10(uncertainty / 1.95))
    return " ± ".join(f"{round(x, places):z,.{max(places, 0)}f}" for x in numbers)


def with_unit(text: str, symbol: str) -> str:
    """Degrees and percent follow their number without a space."""
    return text and f"{text}{' ' * (symbol not in '°%')}{symbol}"
