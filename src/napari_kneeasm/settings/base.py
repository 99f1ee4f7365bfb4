"""How a setting is declared, checked and listed."""

import difflib
import math
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

from napari_kneeasm.errors import InputError

T = TypeVar("T")
Point = tuple[float, float, float]


def option[T](
    default: T,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    unit: str = "",
    advanced: bool = False,
) -> T:
    """Declare a field of a `Settings` class."""
    details = {"help": help, "limits": limits, "unit": unit, "advanced": advanced}
    return field(default=default, metadata=details)


@dataclass(frozen=True)
class Option:
    """One setting, as forms and command-line options need it.

    `type` is bool, int, float, a Literal of strings, or `Point | None`.
    """

    name: str
    type: Any
    default: Any
    help: str
    limits: tuple[float, float] | None
    unit: str
    advanced: bool

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def checked(self, value: Any) -> Any:
        """`value` as a plain Python value of this setting's type."""
        if self.choices:
            if value not in self.choices:
                raise self._refusal(value, "one of " + ", ".join(self.choices))
            return value
        if self.type is bool:
            if value not in (True, False):
                raise self._refusal(value, "true or false")
            return bool(value)
        if self.type in (int, float):
            low, high = self.limits or (-math.inf, math.inf)
            kind, noun = (Integral, "a whole number") if self.type is int else (Real, "a number")
            if not (isinstance(value, kind) and low <= float(value) <= high):
                raise self._refusal(value, f"{noun} from {low:g} to {high:g} {self.unit}".strip())
            return self.type(value)
        return None if value is None else self._point(value)

    def _point(self, value: Any) -> Point:
        try:
            x, y, z = map(float, value)
        except TypeError, ValueError:
            x = y = z = math.nan
        if isinstance(value, str) or not math.isfinite(x + y + z):
            raise self._refusal(value, "three numbers: x, y and z in LPS millimetres")
        return x, y, z

    def _refusal(self, value: Any, expected: str) -> InputError:
        return InputError(f"{self.name} must be {expected}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of all settings: immutable, and checked on construction."""

    def __post_init__(self) -> None:
        for each in self.options():
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    @classmethod
    def options(cls) -> list[Option]:
        return [Option(f.name, f.type, f.default, **f.metadata) for f in fields(cls)]

    def changed(self, **changes: Any) -> Self:
        """A copy with `changes`; an unknown name is an error that suggests the nearest."""
        names = [each.name for each in self.options()]
        for name in changes:
            if name not in names:
                nearest = difflib.get_close_matches(name, names, n=1) or names
                raise InputError(f"there is no setting {name!r}; try {', '.join(nearest)}")
        return replace(self, **changes)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
