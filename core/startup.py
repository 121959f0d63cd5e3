"""Importing torch and rsl_rl in about half the time, for a process that belongs to gaitscope alone."""

import gc
import importlib
import sys


def import_quickly(module: str) -> None:
    """Import one of our modules that needs rsl_rl, without three things that no command has a use for.

    - tensordict marks a few functions for `torch.compile`, which loads torch's whole compiler.
    - rsl_rl loads Weights & Biases for its own runner's logger, if that is installed.
    - The garbage collector would search the libraries' objects again and again, though none ever becomes garbage.

    A user's own program may need the first two, so the Python API never calls this.
    """
    gc.disable()
    try:
        from unittest import mock

        import torch

        unmarked = dict.fromkeys(("allow_in_graph", "assume_constant_result"), lambda function: function)
        sys.modules.setdefault("wandb", None)  # pyright: ignore[reportCallIssue, reportArgumentType]
        with mock.patch.multiple(torch.compiler, **unmarked):  # pyright: ignore[reportCallIssue, reportArgumentType]
            importlib.import_module("rsl_rl.models")
        importlib.import_module(f"gaitscope.{module}")
    finally:
        if sys.modules.get("wandb") is None:
            sys.modules.pop("wandb", None)
        gc.freeze()
        gc.enable()
