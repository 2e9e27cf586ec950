"""The loop of a learner and an environment, for one batch of runs."""
