"""Settings of scoring."""

from dataclasses import dataclass

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(Settings):
    """How a result is scored against reference labels."""

    labelled_rows: bool = option(
        False,
        "Score each bone only over the length of leg that its reference label's largest piece "
        "spans, for references that stop short of the end of the shaft.",
    )
