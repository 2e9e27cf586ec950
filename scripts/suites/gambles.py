"""Tasks in which a risky action is best on average, and a safer one is at hand."""

import numpy as np
from numpy.random import Generator

import torch_sarsa as ts

Step = tuple[object, float, bool]


def dice(most: int, sides: int = 6) -> ts.MDP:
    """Each roll adds to the pot, but a 1 loses it. Stopping pays it."""

    def step(pot: int, action: str, rng: Generator) -> Step:
        if action == "stop":
            return pot, pot, True
        die = int(rng.integers(1, sides + 1))
        return (0, 0, True) if die == 1 else (min(pot + die, most), 0, False)

    return ts.MDP.from_function(step, start=0, actions=["roll", "stop"])


def gambler(goal: int, odds: float, start: int) -> ts.MDP:
    """Sutton & Barto's example 4.3: stake on a coin until the goal is reached or all is lost."""

    def step(capital: int, stake: int, rng: Generator) -> Step:
        capital += stake if rng.random() < odds else -stake
        return capital, capital == goal, capital in (0, goal)

    return ts.MDP.from_function(step, start, lambda capital: range(1, min(capital, goal - capital) + 1))


def secretary(candidates: int) -> ts.MDP:
    """Only hiring the best of all pays, and one who was passed over is gone."""

    def step(state: tuple[int, bool], action: str, rng: Generator) -> Step:
        seen, leads = state
        if action == "hire" or seen == candidates:
            return state, action == "hire" and leads and rng.random() < seen / candidates, True
        return (seen + 1, bool(rng.random() < 1 / (seen + 1))), 0, False

    return ts.MDP.from_function(step, (1, True), ["pass", "hire"])


def house(offers: int, upkeep: float, rarer: float = 0.85) -> ts.MDP:
    """Take the offer, or pay the upkeep and wait for the next. High offers are rare."""
    chances = rarer ** np.arange(offers)

    def step(offer: int, action: str, rng: Generator) -> Step:
        if action == "sell":
            return offer, offer, True
        return int(rng.choice(offers, p=chances / chances.sum())), -upkeep, False

    return ts.MDP.from_function(step, 0, ["wait", "sell"])


def lottery(rarest: float, rounds: int = 1) -> ts.MDP:
    """Five tickets. The rarer the prize, the more the ticket is worth: from a sure 1 to 1.5."""

    def step(played: int, ticket: int, rng: Generator) -> Step:
        chance = rarest ** (ticket / 4)
        prize = (1 + ticket / 8) / chance if rng.random() < chance else 0
        return min(played + 1, rounds - 1), prize, played + 1 == rounds

    return ts.MDP.from_function(step, 0, 5)


def pig(goal: int) -> ts.MDP:
    """Bank `goal` points in the fewest turns. A 1 loses the points of the turn."""

    def step(state: tuple[int, int], action: str, rng: Generator) -> Step:
        banked, pot = state
        if action == "hold":
            return (banked + pot, 0), -1, False
        if (die := int(rng.integers(1, 7))) == 1:
            return (banked, 0), -1, False
        return (state, -1, True) if banked + pot + die >= goal else ((banked, pot + die), 0, False)

    return ts.MDP.from_function(step, (0, 0), ["roll", "hold"])


def pontoon(limit: int) -> ts.MDP:
    """Draw cards of 1 to 10. Sticking pays the square of the total, and going over the limit costs 100."""

    def step(total: int, action: str, rng: Generator) -> Step:
        if action == "stick":
            return total, total**2, True
        card = int(rng.integers(1, 11))
        return (total, -100, True) if total + card > limit else (total + card, 0, False)

    return ts.MDP.from_function(step, 0, ["draw", "stick"])


def quiz(questions: int) -> ts.MDP:
    """Each right answer doubles the prize, and a wrong one loses it. The questions get harder."""

    def step(right: int, action: str, rng: Generator) -> Step:
        if action == "leave" or right == questions:
            return right, 2**right, True
        return (right + 1, 0, False) if rng.random() < 0.9 - 0.5 * right / questions else (right, 0, True)

    return ts.MDP.from_function(step, 0, ["answer", "leave"])


def option(days: int) -> ts.MDP:
    """An American put: sell at 100 on any day, while the price moves up or down by 3%."""

    def step(state: tuple[int, int], action: str, rng: Generator) -> Step:
        day, rises = state
        if action == "sell" or day == days:
            return state, max(0, 100 - 100 * 1.03 ** (2 * rises - day)), True
        return (day + 1, rises + int(rng.integers(2))), 0, False

    return ts.MDP.from_function(step, (0, 0), ["hold", "sell"])


def parking(places: int) -> ts.MDP:
    """A place is free one time in five, and costs its distance from the door. Driving past them all costs more."""

    def step(state: tuple[int, bool], action: str, rng: Generator) -> Step:
        if action == "park" or state[0] == 0:
            return state, -state[0] if action == "park" else -places, True
        return (state[0] - 1, bool(rng.random() < 0.2)), 0, False

    return ts.MDP.from_function(step, (places, False), lambda state: ["drive", "park"][: 1 + state[1]])


def slots(rarest: float) -> ts.MDP:
    """The lottery's tickets, bought for ever."""
    chance = rarest ** (np.arange(5) / 4)
    prizes = np.stack([(1 + np.arange(5) / 8) / chance, 0 * chance], -1)
    return ts.MDP.from_outcomes(
        np.stack([chance, 1 - chance], -1)[None], 0 * prizes[None].astype(int), prizes[None]
    )


def mine(levels: int) -> ts.MDP:
    """Each level pays more than the last, but a collapse, which costs 60, gets likelier."""

    def step(level: int, action: str, rng: Generator) -> Step:
        if action == "leave" or level == levels:
            return level, 0, True
        return (level, -60, True) if rng.random() < 0.002 * level**2 else (level + 1, 2 + level, False)

    return ts.MDP.from_function(step, 0, ["dig", "leave"])


def auction(lots: int) -> ts.MDP:
    """Bid 0 to 9 from a purse of 20 for each lot, which is worth 12. A bid wins one time in ten for each unit."""

    def step(state: tuple[int, int], bid: int, rng: Generator) -> Step:
        lot, purse = state
        wins = bool(rng.random() < bid / 10)
        return (lot + 1, purse - wins * bid), wins * (12 - bid), lot + 1 == lots

    return ts.MDP.from_function(step, (0, 20), lambda state: range(min(9, state[1]) + 1))


def cards(each: int) -> ts.MDP:
    """A red card wins 1 and a black one loses 1. The deck has `each` of both, and the player may stop at any time."""

    def step(deck: tuple[int, int], action: str, rng: Generator) -> Step:
        red, black = deck
        if action == "stop" or not red + black:
            return deck, 0, True
        return (
            ((red - 1, black), 1, False) if rng.random() < red / sum(deck) else ((red, black - 1), -1, False)
        )

    return ts.MDP.from_function(step, (each, each), ["draw", "stop"])


def seats(count: int, days: int) -> ts.MDP:
    """Set a price each day. The higher it is, the less likely a sale, and unsold seats earn nothing."""

    def step(state: tuple[int, int], price: int, rng: Generator) -> Step:
        day, left = state
        sold = int(rng.random() < 0.9 * 0.6 ** (price / 50))
        return (day + 1, left - sold), sold * price, day + 1 == days or left == sold

    return ts.MDP.from_function(step, (0, count), [50, 100, 150, 200, 250])


def chess(games: int) -> ts.MDP:
    """Win a match. Bold play wins 45% of games and loses the rest; timid play draws 90%. A tie is played off."""

    def step(state: tuple[int, int], style: str, rng: Generator) -> Step:
        played, lead = state
        lead += (1 if rng.random() < 0.45 else -1) if style == "bold" else -int(rng.random() < 0.1)
        ends = played + 1 >= games and lead != 0
        return (min(played + 1, games), lead), ends and lead > 0, ends

    return ts.MDP.from_function(step, (0, 0), ["bold", "timid"])


def burglar(most: int) -> ts.MDP:
    """Each job adds 1 to 8 to the loot, but one in twelve ends in arrest, and the loot is lost. Retiring keeps it."""

    def step(loot: int, action: str, rng: Generator) -> Step:
        if action == "retire":
            return loot, loot, True
        return (
            (0, -5, True) if rng.random() < 1 / 12 else (min(most, loot + int(rng.integers(1, 9))), 0, False)
        )

    return ts.MDP.from_function(step, 0, ["rob", "retire"])


def balloon(most: int) -> ts.MDP:
    """Each pump adds 5 to the prize. The balloon bursts at one of the first `most` pumps, and then pays nothing."""

    def step(pumps: int, action: str, rng: Generator) -> Step:
        if action == "collect":
            return pumps, 5 * pumps, True
        return (pumps, 0, True) if rng.random() < 1 / (most - pumps) else (pumps + 1, 0, False)

    return ts.MDP.from_function(step, 0, ["pump", "collect"])
