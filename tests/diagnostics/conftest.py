from itertools import pairwise

import pytest
import torch
from torch import nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def mlp():
    def build(*widths, activation=nn.ELU):
        layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), activation())]
        return nn.Sequential(*layers[:-1])

    return build


class Switch(nn.Module):
    """Passes `high` inputs through where the last input is positive, else `low`: its rank is exactly that number."""

    def __init__(self, high, low, outputs=6):
        super().__init__()
        self.high, self.low, self.outputs = high, low, outputs

    def forward(self, obs):
        rank = torch.where(obs[:, -1:] > 0, self.high, self.low)
        return obs[:, : self.outputs] * (torch.arange(self.outputs) < rank)


@pytest.fixture
def switch():
    return Switch


@pytest.fixture
def feet_down():
    """Contacts (..., feet) with the given numbers of feet down."""
    return lambda count, feet=4: torch.arange(feet) < torch.as_tensor(count)[..., None]
