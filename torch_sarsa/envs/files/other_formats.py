"""Files that other programs keep models in. They are not read, but named, with the way to bring one in."""

import re
from pathlib import Path
from typing import NamedTuple

from torch_sarsa.errors import InputError

# A format is known by its suffix, or by a pattern in this many of its first characters.
_LOOK_AT = 20_000
_AS_TABLE = "a .csv file with the columns state, action, next_state, probability and reward"


class Format(NamedTuple):
    name: str
    suffixes: str
    pattern: str | None
    way_in: str


FORMATS = (
    Format(
        "Cassandra's format for MDPs and POMDPs",
        ".pomdp .mdp",
        r"^ *(discount *: *[\d.]+ *(#.*)?$|values *: *(reward|cost)\b)[\s\S]*^ *(states|actions|T) *:",
        f"Write its T: and R: entries as {_AS_TABLE}, or pass them as matrices to MDP.from_arrays. "
        "Its discount is gamma. Observations have no place: the agent here sees the state.",
    ),
    Format(
        "PRISM's modelling language",
        ".prism .nm .pm .sm",
        r"^ *(mdp|dtmc|ctmc|pomdp|nondeterministic|probabilistic)\b[\s\S]*^ *module +\w",
        f"Have PRISM list its transitions (-exporttrans) and rewards, and write them as {_AS_TABLE}. "
        "Or write its commands as a step function for MDP.from_function.",
    ),
    Format(
        "PRISM's or Storm's list of transitions",
        ".tra .drn",
        None,
        f"Write each transition, with its reward, as a row of {_AS_TABLE}.",
    ),
    Format(
        "a planning language (RDDL, PDDL or JANI)",
        ".rddl .pddl .ppddl .jani",
        None,
        "Write its rules as a step function for MDP.from_function.",
    ),
    Format(
        "the format of a racetrack, where the state is a position and a speed",
        "",
        r"\A\s*\d+ *, *\d+ *\n(?=[^F]*F)[#.SF\s]+\Z",
        "Write its rules as a step function for MDP.from_function. "
        "To walk it as a maze, delete the first line and give the argument legend=F=goal.",
    ),
    Format("a spreadsheet's own format", ".xlsx .xls .ods", None, 'Save the sheet as "CSV UTF-8".'),
    Format(
        "a format for arrays",
        ".npy .npz .mat",
        None,
        "Load the arrays in Python, and pass them to MDP.from_arrays(P, R).",
    ),
)


def refuse_other_format(path: Path, text: str = "") -> None:
    for name, suffixes, pattern, way_in in FORMATS:
        found = pattern and re.search(pattern, text[:_LOOK_AT], re.MULTILINE)
        if found or path.suffix.lower() in suffixes.split():
            raise InputError(f"{path} is in {name}, which cannot be read directly. {way_in}")
