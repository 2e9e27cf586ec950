"""The commands that use a saved run: show and eval."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torch_sarsa.cli.options import Export, Json, RunFolder, text_option
from torch_sarsa.cli.output import output, report
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.reports.text import interval, plain, table
from torch_sarsa.storage.files import write_export

if TYPE_CHECKING:
    from torch_sarsa.api.results import Results

Setting = Annotated[
    str | None, text_option("LABEL", "One setting, by its label or index. Default: the best.")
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
    figure: Annotated[Path | None, text_option("FILE.png", "Draw the curves, values and paths.")] = None,
    as_json: Json = False,
) -> None:
    """Show the results, policy and figures of a saved run."""
    from torch_sarsa.api.training import load
    from torch_sarsa.reports.policy_view import PolicyView
    from torch_sarsa.reports.terminal import heat_map_text

    with output(as_json) as to:
        results = load(folder)
        summary = results.summary()
        order = _chosen(results, setting)
        first, notes = results[order[0]], []
        first.record.choose_run(run or "median")
        if export:
            view = first.view(run or "best")
            first.export(export, run or "best")
            assert view.seen is not None
            unseen = int((~view.seen & view.legal.any(-1)).sum())
            never = f"; it never acted in {unseen:,} of the states (seen = no)" * (unseen > 0)
            notes.append(f"Exported {view.title} to {export}{never}.")
        if figure:
            from torch_sarsa.reports.figures import png

            write_export(
                figure, png((results if setting is None else first).plot(run or "median")), b"\x89PNG"
            )
            notes.append(f"Drew {figure}.")
        heat_map = heat_map_text(PolicyView.of(first.record, run or "median"))
        to.finish(summary, chain(report(results, summary, run or "median", order), heat_map))
        if pictures := sorted(folder.glob("*.png")):
            notes.append(f"Figures: {', '.join(map(str, pictures))}")
        to.line("\n" + "\n".join(notes))


def evaluate(
    folder: RunFolder,
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes that each run plays.")] = "100",
    explore: Annotated[bool, typer.Option("--explore", help="Explore as at the end of learning.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Play in Gymnasium itself, not in its model.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="Of the episodes played.")] = "0",
    gif: Annotated[Path | None, text_option("FILE.gif", "Save one episode on a grid.")] = None,
    setting: Annotated[
        str | None, text_option("LABEL", "One setting, by its label or index. Default: all.")
    ] = None,
    run: Annotated[
        str, typer.Option(metavar="N|best|median", help="Whose episode the GIF shows.")
    ] = "median",
    env: Own = None,
    policy: Own = None,
    values: Own = None,
    as_json: Json = False,
) -> None:
    """Play the learned policies, with or without exploration."""
    from torch_sarsa.analysis.evaluation import evaluate, first_episode
    from torch_sarsa.api.training import load
    from torch_sarsa.scoring.statistics import as_json as jsonable
    from torch_sarsa.scoring.statistics import stat
    from torch_sarsa.settings.options import checked

    with output(as_json) as to:
        results = load(folder, env=env, policy=policy, values=values)
        order = _chosen(results, setting)
        count, chosen_seed = checked("episodes", episodes), checked("seed", seed)
        results.records[order[0]].choose_run(run)
        if gif:
            from torch_sarsa.reports.animation import MOST_FRAMES, episode_gif

            view = results[order[0]].view(run)
            if view.grid is None or view.run is None:
                raise InputError("A GIF needs a task that is a grid.")
            states = first_episode(
                results.records[order[0]], view.run, explore, live, chosen_seed, MOST_FRAMES
            )
            write_export(gif, episode_gif(view, states), b"GIF8")
        rows: list[dict[str, Any]] = []
        for record in (results.records[index] for index in sorted(order)):
            played = {
                name: jsonable(stat(x))
                for name, x in evaluate(record, count, explore, live, chosen_seed).items()
            }
            rows.append({"label": record.label, "settings": record.described, **played})
        live = live or results.records[0].study.task.live
        names = [name for name in ("return", "length", "falls") if name in rows[0]]
        title = f"{'Exploring' if explore else 'Greedy'}, {count:,} episodes a run{', in Gymnasium' * live}"
        to.finish(
            {"episodes": count, "explore": explore, "live": live, "results": rows},
            [
                plain(f"{title} (mean over runs ± 95% interval)", "bold"),
                table(
                    ["", *names], ([row["label"], *(interval(row[name]) for name in names)] for row in rows)
                ),
            ],
        )
        if gif:
            to.line(f"Saved an episode of {view.title} as {gif}")


def _chosen(results: "Results", setting: str | None) -> list[int]:
    """Return the index of the setting asked for, or all of them, best first."""
    from torch_sarsa.reports.terminal import ranked

    if setting is None:
        return ranked(results.summary())
    indices = {str(i): i for i in range(len(results))} | {result.label: i for i, result in enumerate(results)}
    if setting not in indices:
        raise unknown("setting", setting, [result.label for result in results])
    return [indices[setting]]
