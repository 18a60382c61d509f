"""Shrink TensorFlow models, and prove that they still work.

`__all__` is the whole public API. Each name is imported on first use, to keep the command quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from graphhalf.version import __version__ as __version__

__all__ = [
    "CheckFailed",
    "CheckpointResult",
    "GraphhalfError",
    "InputError",
    "Inspection",
    "MissingExtraError",
    "OutputError",
    "RestoreStatus",
    "RunError",
    "ShrinkOptions",
    "ShrinkResult",
    "ShrunkGraph",
    "UsageError",
    "Variable",
    "Verification",
    "VerifyOptions",
    "as_data",
    "convert_checkpoint",
    "inspect",
    "list_variables",
    "load_tensor",
    "load_variable",
    "restore_checkpoint",
    "restore_on_create",
    "shrink",
    "shrink_graph",
    "verify",
]

if TYPE_CHECKING:
    from graphhalf.checkpoint.converting import convert_checkpoint
    from graphhalf.checkpoint.listing import Variable, list_variables, load_variable
    from graphhalf.checkpoint.restoring import RestoreStatus, restore_checkpoint, restore_on_create
    from graphhalf.checkpoint.results import CheckpointResult
    from graphhalf.errors import (
        GraphhalfError,
        InputError,
        MissingExtraError,
        OutputError,
        RunError,
        UsageError,
    )
    from graphhalf.jobs.inspect import inspect, load_tensor
    from graphhalf.jobs.shrink import ShrunkGraph, shrink, shrink_graph
    from graphhalf.jobs.verify import verify
    from graphhalf.options import ShrinkOptions, VerifyOptions
    from graphhalf.report.data import as_data
    from graphhalf.results import CheckFailed, Inspection, ShrinkResult, Verification
else:
    _HOMES = (
        *(
            "errors",
            "options",
            "results",
            "report.data",
            "jobs.shrink",
            "jobs.inspect",
            "jobs.verify",
        ),
        *("checkpoint.listing", "checkpoint.converting", "checkpoint.restoring"),
    )

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if hasattr(module := import_module(f"graphhalf.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module 'graphhalf' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
