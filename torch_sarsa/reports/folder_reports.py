"""The files of a run folder that are for people and other programs. All can be made again from the rest."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch_sarsa.analysis.pooling import pooled
from torch_sarsa.analysis.ranking import ranked_by
from torch_sarsa.analysis.record import Record
from torch_sarsa.reports.csv_files import write_curves
from torch_sarsa.reports.figures import for_figure, overview, png, sensitivity
from torch_sarsa.reports.tensorboard_log import MOST_PICTURES, TensorBoardLog
from torch_sarsa.reports.terminal import ranked
from torch_sarsa.storage.files import write_whole
from torch_sarsa.storage.folder import file_name

SUMMARY, CURVES, OVERVIEW = "summary.json", "curves.csv", "overview.png"


def write_reports(
    out: Path, records: list[Record], summary: Mapping[str, Any], by: str, log: TensorBoardLog
) -> None:
    write_curves(out / CURVES, records)
    for place, index in enumerate(ranked(summary)):
        log.finish(records[index], summary["results"][index], picture=place < MOST_PICTURES)
    pools = pooled(records)
    by = ranked_by(pools, by)
    figures = {OVERVIEW: overview(for_figure(pools, by), summary["best_return"])}
    for option, values in pools[0].study.varied.items():
        if option != "seed" and len({value for value in values if type(value) in (int, float)}) > 1:
            figure = sensitivity(pools, summary["pooled"] or summary["results"], option, by)
            figures[f"sensitivity-{file_name(option)}.png"] = figure
    for name, figure in figures.items():
        write_whole(out / name, png(figure), durable=False)
    write_whole(out / SUMMARY, (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode())
