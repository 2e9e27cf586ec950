"""Blackjack from the first two cards on, as Gymnasium's Blackjack-v1 plays it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor

from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.envs.textbook.blackjack import DECK, HIT, dealer_totals, natural_chance
from torch_sarsa.rules.draws import Draws

# How the dealer can end: bust, on a total, or with a natural, which is 21 in two cards.
BUST, NATURAL = 0, 22
ENDINGS = (BUST, 17, 18, 19, 20, 21, NATURAL)


class Deal(NamedTuple):
    """`soft`: an ace counts as 11. `natural` is hidden from the player, and kept only where it changes a reward."""

    total: Tensor
    shown: Tensor
    soft: Tensor
    natural: Tensor


@dataclass(unsafe_hash=True)
class Blackjack(Simulator):
    """Stick or hit, from an endless deck.

    Attributes:
        sab: a natural beats the dealer's 21 of more cards, as in Sutton & Barto.
        natural: without `sab`, a natural that wins pays 1.5.
    """

    natural: bool = False
    sab: bool = True

    observation_space = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11), spaces.Discrete(2)])
    action_space = spaces.Discrete(2)
    action_names = ("stick", "hit")
    defaults: ClassVar = {"gamma": 1.0, "alpha": "linear:0.02:0", "steps": 2_000_000}

    def reset(self, rng: Draws) -> Deal:
        first, second, shown = card(rng), card(rng), card(rng)
        total, soft = with_card(first + 10 * (first == 1), first == 1, second)
        return Deal(total, shown, soft, (total == 21) & bool(self.sab or self.natural))

    def step(self, deal: Deal, action: Tensor, rng: Draws) -> tuple[Deal, Tensor, Tensor]:
        hits, chances = action == HIT, torch.tensor(CHANCES)
        total, soft = with_card(deal.total, deal.soft, card(rng))
        dealer = rng.choice(ENDINGS, p=chances[deal.shown - 1])
        showdown = (deal.total - dealer.clamp(max=21)).sign() * 1.0
        if self.sab:
            showdown = torch.where(deal.natural & (dealer != NATURAL), 1.0, showdown)
        else:
            showdown = torch.where(deal.natural, 1.5 * showdown, showdown)
        total, soft = torch.where(hits, total, deal.total), torch.where(hits, soft, deal.soft)
        reward = torch.where(hits, (total > 21) * -1.0, showdown)
        return Deal(total, deal.shown, soft, deal.natural & ~hits), reward, ~hits | (total > 21)

    def observe(self, deal: Deal) -> tuple[Tensor, ...]:
        return deal.total, deal.shown, deal.soft


def card(rng: Draws) -> Tensor:
    return rng.integers(1, 14).clamp(max=10)


def with_card(total: Tensor, soft: Tensor, drawn: Tensor) -> tuple[Tensor, Tensor]:
    low = total - 10 * soft + drawn
    soft = (soft | (drawn == 1)) & (low <= 11)
    return low + 10 * soft, soft


def _endings(shown: int) -> list[float]:
    totals, natural = dealer_totals(shown), natural_chance(shown)
    return [totals[BUST], *(totals[total] for total in range(17, 21)), totals[21] - natural, natural]


CHANCES = [_endings(shown) for shown in DECK]
