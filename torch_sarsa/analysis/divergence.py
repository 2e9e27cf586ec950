"""Why the values of a setting can grow without bound, and what to change."""

from typing import Any, NamedTuple

from torch_sarsa.settings.options import LINEAR_VALUES, Settings
from torch_sarsa.settings.wording import typed


class Diagnosis(NamedTuple):
    """What went wrong, and the options to change when training again."""

    finding: str
    remedy: dict[str, Any]
    lead_in: str = "Try"

    def __str__(self) -> str:
        return f"{self.finding} {self.lead_in} {typed(**self.remedy)}." if self.remedy else self.finding


def divergence(settings: Settings) -> Diagnosis:
    smaller: dict[str, Any] = {"alpha": float(f"{settings.alpha.first / 10:.2g}")}
    smaller |= (
        {"trace": "replacing"}
        if settings.trace == "accumulating" and settings.values in LINEAR_VALUES
        else {}
    )
    return Diagnosis("The steps are too large.", smaller)
