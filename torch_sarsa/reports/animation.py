"""One episode on a grid, as a GIF."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from torch_sarsa.reports.exports import ANIMATION, CREATOR, check_export, write_export
from torch_sarsa.reports.figures import COLOURS, png, policy_figure
from torch_sarsa.reports.policy_view import PolicyView

MOST_FRAMES = 200


def export_episode(path: Path, view: PolicyView, states: list[int]) -> None:
    check_export(path, ANIMATION)
    write_export(path, episode_gif(view, states))


def episode_gif(view: PolicyView, states: list[int]) -> bytes:
    """Return the agent moving through these states, over the picture of its policy."""
    assert view.grid is not None
    figure = policy_figure(view)
    axes = figure.axes[0]
    axes.lines[0].remove()
    background = Image.open(io.BytesIO(png(figure))).convert("RGB")
    row, column = np.divmod(states[:MOST_FRAMES], len(view.grid.rows[0]))
    points = [(x, background.height - y) for x, y in axes.transData.transform(np.column_stack([column, row]))]
    radius = max(3.0, 0.3 * axes.bbox.width / len(view.grid.rows[0]))
    frames = []
    for step, point in enumerate(points):
        frames.append(background.copy())
        draw = ImageDraw.Draw(frames[-1])
        draw.line(points[: step + 1], fill=COLOURS[2], width=3)
        draw.ellipse(
            [axis + side for side in (-radius, radius) for axis in point], fill=COLOURS[2], outline="white"
        )
        draw.text((8, background.height - 16), f"step {step}", fill="black")
    buffer = io.BytesIO()
    durations = [200] * (len(frames) - 1) + [1500]
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, comment=CREATOR
    )
    return buffer.getvalue()
