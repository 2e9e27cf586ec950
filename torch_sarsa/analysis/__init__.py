"""The finished runs of a setting, and what can be said of them."""
