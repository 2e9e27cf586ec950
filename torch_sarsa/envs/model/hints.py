"""Ways out of the errors that are common in a step function or a simulator."""

_INSTEAD = {
    **dict.fromkeys(("randint", "randrange"), "integers(low, high), which leaves out high"),
    **dict.fromkeys(("rand", "random_sample"), "random()"),
    **dict.fromkeys(("randn", "gauss", "normalvariate", "standard_normal"), "normal(loc, scale)"),
    "choices": "choice(items, p=probabilities)",
    "expovariate": "exponential(scale)",
}


def hint(error: BaseException | None) -> str:
    """Return what to add to the message of an error in the user's code, which has no full stop."""
    if isinstance(error, AttributeError) and error.name in _INSTEAD and hasattr(error.obj, "integers"):
        return f". Use rng.{_INSTEAD[error.name]}"
    by_tensor = isinstance(error, KeyError) and str(error).startswith("tensor(")
    if by_tensor or "single element can be converted to an index" in str(error):
        return ". A list or dict cannot be indexed by all runs at once: make it a tensor, with torch.tensor"
    return ""
