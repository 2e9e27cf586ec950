"""The commands that use a saved run: show and eval."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torch_sarsa.cli.options import Export, Json, RunFolder, text_option
from torch_sarsa.cli.output import output, pools_at, report
from torch_sarsa.errors import unknown

if TYPE_CHECKING:
    from torch_sarsa.api.results import Result, Results

Setting = Annotated[
    str | None,
    text_option(
        "LABEL", "One setting, by its label or index. Default: the best, or the best policy to export."
    ),
]
Run = Annotated[
    str | None, text_option("N|best|median", "Whose policy. Default: the median, but the best to export.")
]
Own = Annotated[str | None, text_option("MODULE:NAME", "Your own code, named again where it is needed.")]


def show(
    folder: RunFolder,
    setting: Setting = None,
    run: Run = None,
    export: Export = None,
    figure: Annotated[Path | None, text_option("FILE", "Draw it all, as .png, .pdf or .svg.")] = None,
    as_json: Json = False,
) -> None:
    """Show the results, policy and figures of a saved run."""
    from torch_sarsa.analysis.ranking import with_best_policy
    from torch_sarsa.api.results import Result
    from torch_sarsa.api.training import load
    from torch_sarsa.reports.exports import FIGURE, POLICY, check_export, export_figure
    from torch_sarsa.reports.policy_view import PolicyView
    from torch_sarsa.reports.terminal import heat_map_text, preface, ranked

    with output(as_json) as to:
        check_export(export, POLICY)
        check_export(figure, FIGURE)
        results = load(folder)
        summary, chosen, notes = results.summary(), _chosen(results, setting), []
        first, typical = chosen[0], run or "median"
        first.record.choose_run(typical)
        if export:
            best = Result(with_best_policy([each.record for each in chosen], run or "best"), folder)
            view = best.view(run or "best")
            best.export(export, run or "best")
            never = f"; it never acted in {view.unseen:,} of the states (seen = no)" * (view.unseen > 0)
            notes.append(f"Exported {view.title} to {export}{never}.")
        if figure:
            export_figure(figure, (results if setting is None else first).plot(typical))
            notes.append(f"Drew {figure}.")
        for line in preface(summary):
            to.line(line)
        tables = report(results, summary, typical, ranked(summary) if setting is None else first)
        to.finish(summary, chain(tables, heat_map_text(PolicyView.of(first.record, typical))))
        if pictures := sorted(folder.glob("*.png")):
            notes.append(f"Figures: {', '.join(map(str, pictures))}")
        to.line("\n" + "\n".join(notes))


def evaluate(
    folder: RunFolder,
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes that each run plays.")] = "100",
    explore: Annotated[bool, typer.Option("--explore", help="Explore as at the end of learning.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Play in Gymnasium itself, not in its model.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="Of the episodes played.")] = "0",
    gif: Annotated[
        Path | None, text_option("FILE.gif", "Save one episode, on a grid or of classic control.")
    ] = None,
    setting: Annotated[
        str | None, text_option("LABEL", "One setting, by its label or index. Default: all.")
    ] = None,
    run: Annotated[
        str, typer.Option(metavar="N|best|median", help="Whose episode the GIF shows.")
    ] = "median",
    env: Own = None,
    policy: Own = None,
    values: Own = None,
    features: Own = None,
    as_json: Json = False,
) -> None:
    """Play the learned policies, with or without exploration."""
    from torch_sarsa.analysis.evaluation import evaluate
    from torch_sarsa.api.training import load
    from torch_sarsa.reports.exports import ANIMATION, check_export
    from torch_sarsa.reports.summary import played_summary, task_summary
    from torch_sarsa.reports.terminal import played_text, preface
    from torch_sarsa.settings.options import checked

    with output(as_json) as to:
        check_export(gif, ANIMATION)
        results = load(folder, env=env, policy=policy, values=values, features=features)
        chosen = _chosen(results, setting)
        how_many, chosen_seed, first = checked("episodes", episodes), checked("seed", seed), chosen[0].record
        first.choose_run(run)
        if gif:
            from torch_sarsa.reports.animation import export_episode

            title = export_episode(gif, first, run, explore, live, chosen_seed)
        records = results.records if setting is None else [first]
        document = {
            "episodes": how_many,
            "explore": explore,
            "live": live or first.study.task.live,
            **task_summary(first),
            "progress": results.progress,
            **played_summary(records, lambda record: evaluate(record, how_many, explore, live, chosen_seed)),
        }
        for line in preface(document):
            to.line(line)
        to.finish(document, played_text(document, first.study.task.model is not None))
        if gif:
            to.line(f"Saved an episode of {title} as {gif}")


def _chosen(results: "Results", setting: str | None) -> "list[Result]":
    """Return the setting asked for, or all of them, best first. Only its own label picks one seed of a pool."""
    from torch_sarsa.reports.terminal import ranked

    if setting is None:
        return pools_at(results, ranked(results.summary()))
    labelled = {result.label: result for result in (*results.pooled, *results)}
    numbered = {str(index): index for index in range(len(results))}
    if setting in labelled:
        return [labelled[setting]]
    if setting in numbered:
        return pools_at(results, [numbered[setting]])
    raise unknown("setting", setting, list(labelled))
