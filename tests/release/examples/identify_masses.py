"""Identify a 7-joint arm's link masses by gradient descent through inverse dynamics.

    python examples/identify_masses.py [ARM]

ARM is an MJCF or URDF file of a fixed-base arm; the default is the xArm7 of `pip install example-robot-data`.
"Measured" torques are the true ones with 5% noise, and every mass starts 30% to 50% off. Each link's centre of mass
and rotational inertia about it are known.
"""

import argparse
import sysconfig
from pathlib import Path

import torch
from torch import Tensor

from gaitscope.dynamics import Model, rnea

ROBOTS = Path(sysconfig.get_path("purelib"), "cmeel.prefix/share/example-robot-data/robots")
NOISE = 0.05  # standard deviation, as a share of each joint's RMS torque
MAX_UNCERTAINTY = 0.02  # a mass is identifiable if the data bound its standard error below this share of it


def excite(model: Model, samples: int) -> list[Tensor]:
    """Random angles (rad), rates (rad/s) and accelerations (rad/s²)."""
    return [limit * (2 * torch.rand(samples, model.nv, dtype=torch.float64) - 1) for limit in (torch.pi, 2.0, 5.0)]


def uncertainty(model: Model, motion: list[Tensor], mass: Tensor, noise: Tensor) -> Tensor:
    """(nbody,) the least relative standard error that any unbiased estimate can have (Cramér-Rao)."""
    # Torque is linear in the masses, so doubling one gives its column of the regressor exactly.
    doubled = mass * (1 + torch.eye(model.nbody))
    columns = ((rnea(model, *motion, mass=doubled[:, None]) - rnea(model, *motion, mass=mass)) / noise).flatten(1)
    return torch.linalg.inv(columns @ columns.T + 1e-6 * torch.eye(model.nbody)).diagonal().sqrt()


def fit(model: Model, motion: list[Tensor], measured: Tensor, noise: Tensor, guess: Tensor, free: Tensor) -> Tensor:
    """Descend in the logarithm of the `free` masses, which keeps them positive."""
    log_scale = torch.zeros_like(guess, requires_grad=True)
    optimiser = torch.optim.LBFGS([log_scale], max_iter=200, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = ((rnea(model, *motion, mass=guess * (free * log_scale).exp()) - measured) / noise).square().mean()
        value.backward()
        return value

    optimiser.step(loss)
    return guess * (free * log_scale.detach()).exp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arm", nargs="?", default=ROBOTS / "xarm_description/urdf/xarm7.urdf")
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    try:
        model = Model.from_file(args.arm, floating_base=False)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))
    true = torch.tensor(model.mass)

    starts, ends, bounds = [], [], []
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        motion = excite(model, args.samples)
        torque = rnea(model, *motion)
        noise = NOISE * torque.square().mean(0).sqrt()
        measured = torque + noise * torch.randn_like(torque)
        guess = true * (1 + torch.empty_like(true).uniform_(0.3, 0.5) * torch.randn_like(true).sign())
        bounds.append(uncertainty(model, motion, true, noise))
        # Poorly determined masses are fitted too: held at a wrong guess, they would bias the others.
        estimate = fit(model, motion, measured, noise, guess, free=bounds[-1] < 10)
        starts.append((guess / true - 1).abs())
        ends.append((estimate / true - 1).abs())

    start, end, bound = (torch.stack(x).mean(0) for x in (starts, ends, bounds))
    identifiable = bound < MAX_UNCERTAINTY
    print(f"{'link':<16}{'mass, kg':>10}{'at start':>10}{'at end':>10}{'std error':>11}")
    for i in identifiable.nonzero()[:, 0].tolist():
        print(f"{model.body_names[i]:<16}{true[i]:>10.3f}{start[i]:>10.1%}{end[i]:>10.2%}{bound[i]:>11.2%}")
    left_out = [name for i, name in enumerate(model.body_names) if true[i] > 0 and not identifiable[i]]
    print("not identifiable from these torques:", ", ".join(left_out) or "none")
    print(f"mean error over {args.seeds} seeds: {end[identifiable].mean():.2%}")


if __name__ == "__main__":
    main()
