"""The parts of reading a live environment that need no Gymnasium."""
