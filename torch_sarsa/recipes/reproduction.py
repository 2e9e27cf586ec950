"""What a recipe returns: the curves of a figure, and our numbers beside the published ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch_sarsa.recipes.checks import Check
from torch_sarsa.recipes.panels import Panel
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.scoring.statistics import as_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Reproduction:
    setup: str
    panels: Sequence[Panel]
    checks: Sequence[Check]
    notes: Sequence[str] = ()
    policies: Sequence[PolicyView] = ()

    def plot(self, title: str = "") -> "Figure":
        from torch_sarsa.recipes.drawing import draw

        return draw(self.panels, self.policies, title)

    def summary(self) -> dict[str, Any]:
        """Return every number, of the curves too, as JSON holds them."""
        return {
            "setup": self.setup,
            "checks": [vars(check) | {"ours": as_json(check.ours)} for check in self.checks],
            "notes": list(self.notes),
            "curves": [
                {
                    "panel": panel.title,
                    "label": line.label,
                    "x": list(line.points),
                    **{
                        part: [found and getattr(found, part) for found in line.points.values()]
                        for part in ("mean", "low", "high")
                    },
                }
                for panel in self.panels
                for line in panel.lines
            ],
        }
