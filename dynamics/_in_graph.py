"""Imported only while `torch.compile` traces, because marking a function loads torch's compiler."""

from typing import Any

import torch

from ._operator import differentiable

# Dynamo records this as one call and leaves it to the autograd tracer, which handles the recursive backward pass.
differentiable_in_graph: Any = torch.compiler.allow_in_graph(differentiable)
