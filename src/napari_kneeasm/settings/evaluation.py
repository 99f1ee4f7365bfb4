"""Settings of scoring."""

from dataclasses import dataclass
from typing import Literal

from napari_kneeasm.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(Settings):
    """How a result is scored against reference labels."""

    labelled_rows: bool = option(
        False,
        "Score each bone only over the length of leg that its reference label's largest piece "
        "spans, for references that stop short of the end of the shaft.",
    )
    ski10: bool = option(
        False, "Add the SKI10 challenge's score. A reference with a ROI file always gets it."
    )
    ski10_constants: Literal["evaluator", "second-rater"] = option(
        "evaluator",
        "The errors that score 75. Of the second rater's, only the femur's are known and used.",
        advanced=True,
    )
