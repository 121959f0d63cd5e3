"""Torch exports that keep a state in their buffers and change it in place, as those of rsl_rl and legged_gym do."""

from typing import Any

import torch
from torch import Tensor


class BufferedPolicy:
    """Such a module as a function of (B, D + state_size) rows. A state of zeros is the one that the file holds.

    `state_size` is 0 for a module that changes no buffer. It takes one row at a time, unless it is found to take more.
    """

    def __init__(self, module: Any, obs: Tensor) -> None:
        """`obs` are (B, D) observations to try it on."""
        self._module, self._width = module, obs.shape[1]
        loaded = {name: buffer.clone() for name, buffer in module.named_buffers()}
        with torch.no_grad():
            for row in obs[:4].split(1):
                module(row.clone())
        now = dict(module.named_buffers())
        self._loaded = {name: x for name, x in loaded.items() if not torch.allclose(x, now[name], 0, 0, equal_nan=True)}
        self.state_size = sum(buffer.numel() for buffer in self._loaded.values())
        self._batched = True
        rows = torch.cat([obs[:3], obs.new_zeros(3, self.state_size)], 1)
        try:
            self._batched = torch.allclose(
                self.advance(rows), torch.cat([*map(self.advance, rows.split(1))]), atol=1e-5
            )
        except Exception:  # the file's own code may raise anything
            self._batched = False

    def __call__(self, rows: Tensor) -> Any:
        if len(rows) > 1 and not self._batched:
            raise ValueError("the policy takes one row at a time")
        obs, *parts = rows.split([self._width, *(buffer.numel() for buffer in self._loaded.values())], 1)
        for (name, loaded), part in zip(self._loaded.items(), parts, strict=True):
            # The batch is the axis before the last, in (layers, 1, units) as in (1, units).
            change = part.view_as(loaded) if len(rows) == 1 else part.view(-1, *loaded.shape).transpose(0, -2)[0]
            setattr(*self._place(name), (loaded + change).to(loaded.dtype))
        return self._module(obs.clone())

    @torch.no_grad()
    def advance(self, rows: Tensor) -> Tensor:
        """The next (B, state_size) state."""
        if len(rows) > 1 and not self._batched:
            return torch.cat([*map(self.advance, rows.split(1))])
        self(rows)
        changes = [getattr(*self._place(name)).float() - loaded.float() for name, loaded in self._loaded.items()]
        return torch.cat([(x if len(rows) == 1 else x.movedim(-2, 0)).reshape(len(rows), -1) for x in changes], 1)

    def _place(self, name: str) -> tuple[Any, str]:
        owner, (*path, last) = self._module, name.split(".")
        for part in path:
            owner = getattr(owner, part)
        return owner, last
