"""Records batched torch code as the scalar program of one run."""
