"""Tabular temporal-difference control on PyTorch.

Names are imported when first used, so that `torch-sarsa --help` need not wait for torch, nor `Agent` for SciPy.
"""

import ast
import gc
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch_sarsa.api.public import *  # noqa: F403
else:

    @cache
    def _sources():
        """Return the module and the name there of everything that `api/public.py` imports, without running it."""
        public = find_spec("torch_sarsa.api.public")
        lines = ast.parse(public.loader.get_source(public.name)).body
        imports = [line for line in lines if isinstance(line, ast.ImportFrom)]
        return {each.asname or each.name: (line.module, each.name) for line in imports for each in line.names}

    def _imported(module):
        """Importing torch makes half a million objects that all stay, so none is searched for garbage meanwhile."""
        if not gc.isenabled() or gc.get_freeze_count():
            return import_module(module)
        gc.disable()
        try:
            return import_module(module)
        finally:
            # This moves them to the oldest generation, which they would otherwise reach by two searches.
            gc.freeze()
            gc.unfreeze()
            gc.enable()

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("torch-sarsa")
        if name == "__all__":
            return sorted(_sources())
        if name not in _sources():
            raise AttributeError(f"module 'torch_sarsa' has no attribute {name!r}")
        module, own_name = _sources()[name]
        globals()[name] = getattr(_imported(module), own_name)
        return globals()[name]

    def __dir__():
        return sorted(_sources())
