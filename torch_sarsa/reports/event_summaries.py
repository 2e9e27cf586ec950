"""What the pages of TensorBoard read. `torch.utils.tensorboard` would import TensorFlow, if that is installed."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData, SessionStartInfo

from torch_sarsa.envs.model.mdp import Floats


def scalars(steps: Sequence[int], tags: Sequence[str], table: Floats) -> list[Event]:
    """Return an event for each row, less its NaNs. A number ends its encoded value, so all are put in at once."""
    blanks = [Summary(value=[Summary.Value(tag=tag, simple_value=0)]).SerializeToString() for tag in tags]
    sizes, known = np.array(list(map(len, blanks))), table == table
    encoded = np.tile(np.frombuffer(b"".join(blanks), np.uint8), (len(table), 1))
    with np.errstate(over="ignore"):
        encoded[:, (sizes.cumsum()[:, None] - [4, 3, 2, 1]).ravel()] = table.astype("<f4", "C").view(np.uint8)
    kept, ends = encoded[known.repeat(sizes, 1)].tobytes(), (known @ sizes).cumsum().tolist()
    events = [Event(step=step) for step in steps]
    for event, (start, end) in zip(events, pairwise([0, *ends]), strict=True):
        event.summary.MergeFromString(kept[start:end])
    return events


def histogram(tag: str, values: Floats) -> Summary:
    low, high = values.min(), values.max()
    counts, edges = np.histogram(values, np.linspace(low - 1e-6 * (1 + abs(low)), high, 31))
    sums = {"num": len(values), "sum": values.sum(), "sum_squares": values @ values}
    # A bucket has only its upper limit, so an empty one comes first.
    buckets = {"bucket_limit": edges.tolist(), "bucket": [0, *counts.tolist()]}
    return Summary(value=[{"tag": tag, "histo": {"min": low, "max": high, **sums, **buckets}}])


def text(tag: str, words: str) -> Summary:
    tensor = {"dtype": "DT_STRING", "string_val": [words.encode()], "tensor_shape": {"dim": [{"size": 1}]}}
    return _for_plugin("text", f"{tag}/text_summary", tensor=tensor)


def band(category: str, title: str, value: str, lower: str, upper: str) -> Summary:
    """Return the layout of a chart that shows the curve `value` between two others."""
    chart = {"title": title, "margin": {"series": [{"value": value, "lower": lower, "upper": upper}]}}
    layout = Layout(category=[{"title": category, "chart": [chart]}]).SerializeToString()
    tensor = {"dtype": "DT_STRING", "string_val": [layout], "tensor_shape": {}}
    return _for_plugin("custom_scalars", "custom_scalars__config__", tensor=tensor)


def session(hparams: Mapping[str, str | float]) -> list[Summary]:
    """Return a row of HParams. No list of columns goes with it: that would hide the columns of other jobs."""
    start = SessionStartInfo()
    for name, value in hparams.items():
        setattr(start.hparams[name], "string_value" if isinstance(value, str) else "number_value", value)
    ends = {"session_start_info": start, "session_end_info": {"status": "STATUS_SUCCESS"}}
    return [
        _for_plugin("hparams", f"_hparams_/{end}", HParamsPluginData(**{end: info}).SerializeToString())
        for end, info in ends.items()
    ]


def _for_plugin(name: str, tag: str, content: bytes = b"", **value: Any) -> Summary:
    return Summary(
        value=[{"tag": tag, "metadata": {"plugin_data": {"plugin_name": name, "content": content}}, **value}]
    )
