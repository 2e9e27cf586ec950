"""Where a command's output goes."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from torch_sarsa.reports.text import console, plain

if TYPE_CHECKING:
    from torch_sarsa.api.results import Result, Results

MOST_POLICIES = 3


class Output:
    """With `--json`, words for people go to standard error, and standard output gets one document."""

    def __init__(self, as_json: bool) -> None:
        self.as_json, self.screen, self._stdout = as_json, console(stderr=as_json), sys.stdout

    def finish(self, document: Any, parts: Iterable[RenderableType]) -> None:
        if self.as_json:
            print(json.dumps(document, indent=2, allow_nan=False), file=self._stdout)
        else:
            for part in parts:
                self.screen.print(part)

    def line(self, text: str) -> None:
        """Print a line that is never wrapped, so that it can be copied."""
        self.screen.print(plain(text), soft_wrap=True)


@contextmanager
def output(as_json: bool) -> Iterator[Output]:
    """What the user's own code prints cannot spoil the JSON."""
    destination = Output(as_json)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        yield destination


def report(
    results: "Results", summary: dict[str, Any], run: int | str, shown: "Sequence[int] | Result"
) -> Iterator[RenderableType]:
    """Yield the tables of a job, some of its policies, and its diagnoses.

    Args:
        shown: the result whose policy is wanted, or a ranking, of which each algorithm's best go first.
    """
    from torch_sarsa.reports.policy_view import PolicyView
    from torch_sarsa.reports.terminal import diagnoses_text, policies_text, results_text

    yield from results_text(summary)
    if isinstance(shown, Sequence):
        leaders = [best["result"] for best in summary["comparison"]["best"]] if summary["comparison"] else []
        chosen = pools_at(results, [*leaders, *shown])[: max(MOST_POLICIES, len(leaders))]
    else:
        chosen = [shown]
    yield from policies_text([view for each in chosen if (view := PolicyView.of(each.record, run))])
    yield from diagnoses_text(summary)


def pools_at(results: "Results", indices: Iterable[int]) -> "list[Result]":
    """Return the results at these indices, each with the runs of its other seeds, and none twice."""
    from torch_sarsa.analysis.pooling import seed_groups

    groups = zip(seed_groups(results.records), results.pooled, strict=True)
    pool_at = {index: pool for group, pool in groups for index in group}
    return list(dict.fromkeys(pool_at[index] for index in indices))
