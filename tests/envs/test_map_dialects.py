"""Maps as other people write them: their symbols, a legend, and files that are no map at all."""

import numpy as np
import pytest

from envs.model_reading import best_return, by_label
from torch_sarsa.envs.catalog import load_task
from torch_sarsa.errors import InputError

MAZE = ("######", "#S#.G#", "#.#.##", "#...##", "######")
MOVING_AI = "type octile\nheight 5\nwidth 6\nmap\n"


@pytest.fixture
def load(tmp_path):
    def load(text, name="map.txt", **env_args):
        (tmp_path / name).write_text(text, "utf-8")
        return load_task(str(tmp_path / name), env_args)

    return load


def spelled(symbols, between=""):
    """Return MAZE with these symbols for start, goal, floor and wall."""
    symbol = dict(zip("SG.#", symbols, strict=True))
    return "".join(between.join(symbol[cell] for cell in row) + "\n" for row in MAZE)


@pytest.mark.parametrize(
    ("name", "text", "env_args"),
    [
        ("a.lay", spelled("P. %").replace("%\n", "% \n", 1), {}),
        ("a.txt", spelled("ag-w"), {}),
        ("a.txt", spelled("SG #"), {}),
        ("a.csv", spelled("SG.#", ","), {}),
        ("a.map", MOVING_AI + spelled("SG.@").replace("@@@", "TO@"), {"start": "1,1", "goal": (1, 4)}),
        ("a.csv", spelled("0201", ","), {"start": "1,1", "legend": "1=wall, 0=floor, 2=goal"}),
        ("a.csv", spelled("1210", ";"), {"start": "1,1", "legend": {0: "wall", 1: "floor", 2: "goal"}}),
        (
            "a.txt",
            spelled([f"{code:e}" for code in (3, 2, 0, -1)], " "),
            {"legend": "-1:wall 0:floor 2:goal 3:start"},
        ),
        ("a.txt", spelled("SG.*"), {"legend": "*=wall"}),
        ("a.txt", spelled("SG.="), {"legend": "==Wall"}),
        ("a.txt", spelled("SE █"), {"legend": "█=wall,E=goal,space=floor"}),
        ("a.txt", spelled("SG,%"), {"legend": '{"%": "wall", ",": "floor"}'}),
        ("a.csv", spelled(["S", "G", "", "rock"], ","), {"legend": {"rock": "wall", " ": "floor"}}),
        ("a.txt", spelled("GS.#"), {"legend": "G=start,S=goal"}),
        ("a.txt", spelled("SG.#").replace("#.#.", "#G#."), {"goal": "1,4"}),
    ],
)
def test_one_maze_in_many_spellings(load, name, text, env_args):
    model = load(text, name, step_reward=-1, goal_reward=-1, **env_args).model

    assert model.grid.rows == MAZE
    assert best_return(model) == -7


def test_spaces_between_single_walls_are_floor_in_a_pacman_layout(load):
    assert load("%%%%%%%\n% P . %\n%%%%%%%", "a.lay").grid.rows[1] == "#.S.G.#"


def test_a_legend_for_the_space_keeps_the_spaces_at_the_edges(load):
    assert load("\n    \n  #G\nS\n\n", legend="space=floor").grid.rows == ("....", "..#G", "S...")


def test_a_comma_with_a_meaning_does_not_set_cells_apart(load):
    assert load("S,#\n#,G", legend={",": "floor"}).grid.rows == ("S.#", "#.G")


def test_stars_without_walls_are_asked_about(load):
    text = "S*G\n..."
    with pytest.raises(InputError, match=r"line 1, column 2: \* is a hole in some maps and a wall in others"):
        load(text, step_reward=-1)

    assert load(text, legend="*=wall").grid.rows[0] == "S#G"
    for settles in ({"legend": {"*": "hole"}}, {"hole_reward": -1}, {"hole_restarts": "true"}):
        assert load(text, **settles).grid.rows[0] == "S*G"


@pytest.mark.parametrize(
    ("name", "text", "env_args", "message"),
    [
        ("a.csv", spelled("0201", ","), {"start": "1,1"}, "what the numbers 0, 1, 2 stand for.*legend"),
        ("a.txt", "S . 1\n. 1 G", {}, "'1' is not a cell"),
        ("a.txt", "S 0 -1\n0 -1 G", {"legend": "0=floor"}, "'-1' is not a cell"),
        ("a.txt", " S #\n# G ", {}, "' ' is not a cell"),
        ("a.txt", "# # # #\n# S   G\n# # # #", {"legend": "space=floor"}, "Every second column"),
        ("a.lay", "%%%%%\n%P..%\n%%%%%", {}, "several dots"),
        ("a.lay", "%%%%%\n%PG.%\n%%%%%", {}, "line 2, column 3: 'G' is not a cell"),
        ("a.map", MOVING_AI + spelled("SG.@"), {}, "no start and no goal"),
        ("a.map", MOVING_AI + spelled("SG.@")[7:], {}, "is 4x6, and its header says 5x6"),
        ("a.map", MOVING_AI + spelled("WG.@"), {}, "line 6, column 2: 'W' is not a cell"),
        ("a.csv", "NaN,0,0\n0,0,2\n0,0,0", {"legend": "0=floor,2=goal", "start": "1,0"}, "line 1.*'NaN'"),
        ("a.txt", "wwl\nwa-g\nwwww", {}, "line 2.*4 cells"),
        ("a.txt", "S" * 2000 + "\n" * 1001 + "G", {"legend": "space=floor"}, "limit of 2,000,000 cells"),
    ],
)
def test_what_could_mean_two_things_is_not_guessed(load, name, text, env_args, message):
    with pytest.raises(InputError, match=message):
        load(text, name, **env_args)


def test_the_notes_say_how_a_map_was_read(load):
    task = load(
        "My room\nS.#a\n**.b\n#..G", legend="a=10,b=-2.5", hole_reward=-7, slip=0.2, wind=[0, 1, 0, 0]
    )

    assert task.notes == (
        "Read as a map of 3 rows and 4 columns, with 1 start (S), 4 floor cells (.), 2 walls (#), 2 holes (*) "
        "paying -7, 1 goal (G) paying 1, 1 exit (a) paying 10 and 1 exit (b) paying -2.5.",
        "Any other move pays 0. A move slips sideways with chance 0.2. The upward wind in each column is 0, 1, 0, 0.",
        "Skipped the title 'My room'.",
    )


def test_a_table_is_known_by_its_header_whatever_its_suffix(load):
    text = "state\taction\tnext_state\tprobability\treward\ns\ta\ts\t1\t2\n"

    for name in ("a.txt", "a.tsv"):
        assert by_label(load(text, name).model) == {("s", "a"): {("s", 2, False): 1}}


CASSANDRA = "# Two rooms\ndiscount: 0.9\nvalues: reward\nstates: 2\nactions: go\nT: go\nidentity\n"
PRISM = "// A coin\nmdp\n\nmodule coin\n  x : [0..1];\n  [toss] x=0 -> (x'=1);\nendmodule\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.POMDP", CASSANDRA, "Cassandra's format.*from_arrays"),
        ("a.txt", CASSANDRA, "Cassandra's format"),
        ("a.nm", PRISM, "PRISM's modelling language.*from_function"),
        ("a.txt", PRISM, "PRISM's modelling language"),
        ("a.tra", "2 2 2\n0 0 1 1\n1 0 1 1\n", "PRISM's or Storm's list.*next_state"),
        ("a.txt", "3,4\n####\n#SF#\n####", "racetrack.*from_function"),
        ("a.xlsx", "PK", "CSV UTF-8"),
    ],
)
def test_another_programs_format_is_named_with_the_way_in(load, name, text, message):
    with pytest.raises(InputError, match=message):
        load(text, name)


def test_random_maps_read_the_same_under_random_legends(load):
    rng = np.random.default_rng(0)
    for _ in range(60):
        cells = rng.choice([2, 2, 3, 4], rng.integers(2, 7, 2))
        cells.flat[rng.choice(cells.size, 2, replace=False)] = 0, 1
        symbols = rng.choice(list("SG.#*FH01%Pwxyz@-"), 5, replace=False)
        between = rng.choice(["", " ", ",", "\t", " ; "])
        legend = dict(zip(symbols, ("start", "goal", "floor", "wall", "hole"), strict=True))

        task = load("\n".join(map(between.join, symbols[cells])), legend=legend)

        assert task.grid.rows == tuple(map("".join, np.array(list("SG.#*"))[cells]))
