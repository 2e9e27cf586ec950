"""Blackjack as an exact model: Sutton & Barto (2018), example 5.1."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from torch_sarsa.envs.model.mdp import MDP

# An infinite deck. An ace is 1, and picture cards are 10.
DECK = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
STICK, HIT = 0, 1

# A total, and whether it counts an ace as 11.
Hand = tuple[int, bool]
EMPTY: Hand = (0, False)
SOFT_21: Hand = (21, True)


def blackjack() -> MDP:
    """Return the game: the book's 200 states, then ten in which the player was dealt a natural.

    Below 12 the player cannot go bust, so those cards are part of the deal. A natural wins unless the
    dealer has one too, which is why it is not the same state as a soft 21 of three cards.
    """
    hands = [(total, soft) for soft in (False, True) for total in range(12, 22)]
    index = {key: state for state, key in enumerate(product(hands, DECK))}
    labels = [f"{'soft' if soft else 'hard'} {total} vs {_name(shown)}" for (total, soft), shown in index]
    labels += [f"natural vs {_name(shown)}" for shown in DECK]

    rows = []
    for (hand, shown), state in index.items():
        rows += [(state, STICK, state, chance, reward, True) for reward, chance in _showdown(hand[0], shown)]
        bust = 0.0
        for card, chance in DECK.items():
            if (after := _add(hand, card))[0] > 21:
                bust += chance
            else:
                rows.append((state, HIT, index[after, shown], chance, 0, False))
        rows.append((state, HIT, state, bust, -1, True))
    for state, shown in enumerate(DECK, start=len(index)):
        draw = natural_chance(shown)
        rows += [(state, STICK, state, draw, 0, True), (state, STICK, state, 1 - draw, 1, True)]

    start = np.zeros(len(labels))
    for first, second, shown in product(DECK, repeat=3):
        hand, dealt = _add(_add(EMPTY, first), second), DECK[first] * DECK[second] * DECK[shown]
        if hand == SOFT_21:
            start[len(index) + shown - 1] += dealt
        else:
            for drawn, chance in _draw_to(12, hand).items():
                start[index[drawn, shown]] += dealt * chance
    return MDP.from_rows(*zip(*rows, strict=True), start=start, states=labels, actions=("stick", "hit"))


def natural_chance(shown: int) -> float:
    """Return the chance that the dealer has 21 in two cards."""
    return sum(chance for card, chance in DECK.items() if _add(_add(EMPTY, shown), card) == SOFT_21)


def dealer_totals(shown: int) -> dict[int, float]:
    """Return the chance of each total on which the dealer ends, where 0 stands for going bust."""
    totals: dict[int, float] = defaultdict(float)
    for (total, _), chance in _draw_to(17, _add(EMPTY, shown)).items():
        totals[total * (total <= 21)] += chance
    return totals


def _name(card: int) -> str:
    return "ace" if card == 1 else str(card)


def _add(hand: Hand, card: int) -> Hand:
    total, soft = hand
    low = total - 10 * soft + card
    return (low + 10, True) if (soft or card == 1) and low <= 11 else (low, False)


@cache
def _draw_to(least: int, hand: Hand) -> dict[Hand, float]:
    """Return the chance of each hand that drawing until the total is at least `least` ends with."""
    if hand[0] >= least:
        return {hand: 1.0}
    ends: dict[Hand, float] = defaultdict(float)
    for card, chance in DECK.items():
        for end, later in _draw_to(least, _add(hand, card)).items():
            ends[end] += chance * later
    return ends


def _showdown(total: int, shown: int) -> Iterator[tuple[int, float]]:
    """Yield each reward of sticking on `total`, with its chance. The dealer sticks on 17 or more."""
    chances: dict[int, float] = defaultdict(float)
    for (dealer, _), chance in _draw_to(17, _add(EMPTY, shown)).items():
        chances[1 if dealer > 21 else (total > dealer) - (total < dealer)] += chance
    yield from sorted(chances.items())
