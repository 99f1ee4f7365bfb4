"""How `--help` words a setting's range."""

from napari_kneeasm.settings.base import Option


def span(option: Option) -> str:
    """A number's range and unit, in words."""
    return (("{:,} to {:,} ".format(*option.limits) if option.limits else "") + option.unit).strip()
