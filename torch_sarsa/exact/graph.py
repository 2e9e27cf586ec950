"""Which states lead to which, in a sparse [S, S] matrix of transitions."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from torch_sarsa.envs.model.mdp import Flags, Floats, Ints


def entries(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the indices `offsets[row]` up to `offsets[row + 1]` of all `rows`, and how many each has."""
    first = offsets[rows]
    counts = offsets[rows + 1] - first
    shift = np.repeat(first - np.cumsum(counts) + counts, counts)
    return shift + np.arange(len(shift)), counts


def reached(graph: csr_array, sources: Flags) -> Flags:
    """Return the states that some path from `sources` leads to, those included."""
    found = np.zeros(len(sources), dtype=bool)
    found[_breadth_first(graph, sources)[0]] = True
    return found


def distances(graph: csr_array, sources: Flags) -> Floats:
    """Return the fewest steps from `sources` to each state; inf where no path leads."""
    order, parent = _breadth_first(graph, sources)
    place = np.zeros(len(sources) + 1, np.int32)
    place[order] = np.arange(1, len(order) + 1)
    # By place in that order: an ancestor, ever further back, and the steps from it. Place 0 is before the sources.
    ancestor = np.append(0, place[parent[order]])
    steps = np.minimum(ancestor, 1)
    while ancestor[-1]:
        steps, ancestor = steps + steps[ancestor], ancestor[ancestor]
    found = np.full(len(sources), np.inf)
    found[order] = steps[1:]
    return found


def _breadth_first(graph: csr_array, sources: Flags) -> tuple[Ints, Ints]:
    """Return the states reached from `sources`, nearest first, and the one before each state: S for a source."""
    root = len(sources)
    indices = np.concatenate([graph.indices, np.flatnonzero(sources)], dtype=np.int32)
    offsets = np.append(graph.indptr, len(indices)).astype(np.int32)
    rooted = csr_array((np.broadcast_to(1.0, len(indices)), indices, offsets), shape=(root + 1, root + 1))
    order, parent = csgraph.breadth_first_order(rooted, root)
    return order[1:], parent


def reaching(graph: csr_array, targets: Flags) -> Flags:
    """Return the states from which some path leads to `targets`, those included."""
    return reached(graph.T.tocsr(), targets) if targets.any() else targets


def traps(graph: csr_array, exits: Flags) -> Ints:
    """Number the recurrent classes that hold none of `exits`; every other state gets -1.

    A chain that enters such a class stays in it, and visits each of its states for ever.
    """
    # SciPy's search may not end if an entry is repeated. Transposing is the quickest way to sort them.
    backward = graph.T.tocsr(copy=True)
    backward.sum_duplicates()
    backward.eliminate_zeros()
    count, label = csgraph.connected_components(backward, connection="strong")
    source, leaks = label[backward.indices], np.zeros(count, dtype=bool)
    leaks[source[source != np.repeat(label, np.diff(backward.indptr))]] = True
    leaks[label[exits]] = True
    return np.where(leaks[label], -1, label).astype(np.int64)
