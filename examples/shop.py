"""A shop orders stock each morning, and loses the customers that it cannot serve.

python examples/shop.py
torch-sarsa train examples/shop.py:shop --env-arg holding=0.5
"""

import torch_sarsa as ts

SHELF = 20
DELIVERY, LOST_SALE = 5, 9


def shop(holding: float = 1.0) -> ts.MDP:
    """The state is the stock, and `holding` is the cost of keeping one item overnight."""

    def step(stock, order, rng):
        stock, demand = min(stock + order, SHELF), rng.poisson(4)
        left, missed = max(stock - demand, 0), max(demand - stock, 0)
        return left, -DELIVERY * (order > 0) - holding * left - LOST_SALE * missed, False

    return ts.MDP.from_function(step, start=0, actions=range(11))


if __name__ == "__main__":
    model = shop()
    answer = ts.solve(model, gamma=0.95)
    policy = ts.train(model, gamma=0.95).policy
    print(answer)
    for stock in range(10):
        print(f"with {stock} in stock, order {answer.policy[stock]}; the learner orders {policy(stock)}")
