import math

import numpy as np
import pytest
from scipy.linalg import block_diag

from gaitscope.diagnostics import DelayLoop, describe_shake, eigenvalue_chart, shake_margin

DT = 0.001


def mass(damping=0.0, stiffness=0.0, dt=DT):
    """A and B of a unit mass, exactly."""
    from scipy.linalg import expm

    step = expm(dt * np.array([[0, 1, 0], [-stiffness, -damping, 1], [0, 0, 0]]))
    return step[:2, :2], step[:2, 2:]


def pd_onset(kp, kd):
    """Of x'' = -kp x(t - delay) - kd x'(t - delay): the delay in s, and the frequency in Hz."""
    omega = math.sqrt((kd**2 + math.sqrt(kd**4 + 4 * kp**2)) / 2)
    return math.atan(kd * omega / kp) / omega, omega / (2 * math.pi)


@pytest.mark.parametrize(("kp", "kd", "substeps"), [(400, 20, 1), (100, 10, 5), (900, 15, 4), (50, 40, 5)])
def test_a_delayed_pd_loop_shakes_where_the_closed_form_says(kp, kd, substeps):
    found = shake_margin(DelayLoop(*mass(), [[-kp, -kd]], DT, substeps))
    delay, frequency = pd_onset(kp, kd)
    assert 0 <= found.margin - (delay - substeps * DT / 2) < 1.1 * DT  # holding a command delays it by half a period
    assert found.frequency == pytest.approx(frequency, rel=0.03)


def test_it_names_the_joint_that_shakes_and_the_input_that_drives_it():
    (A, B), J = mass(), np.array([[-100.0, -10, 0, 0], [0, 0, -50, -40]])
    inputs = {"position": J * [1, 0, 1, 0], "velocity": J * [0, 1, 0, 1]}

    def loop(controller):
        return DelayLoop(block_diag(A, A), block_diag(B, B), controller, DT, 5)

    found = shake_margin(loop(J), {"hip": 1, "knee": 3}, inputs)
    assert (found.joints, found.inputs) == (["knee"], ["velocity"])
    assert describe_shake(found.figures()) == "37 ms, at 6.2 Hz in knee, driven by the gain on velocity"
    for name, part in inputs.items():
        up, down = (loop(J + share * part).worst_mode(37).real for share in (1e-3, -1e-3))
        assert found.gains[name] == pytest.approx(0.1 * (up - down) / 2e-3, rel=1e-3)
    (onset,) = eigenvalue_chart(found).axes.lines
    assert onset.get_xdata() == found.frequency
    assert 0 < onset.get_ydata() < 1


def test_it_finds_the_first_growth_of_a_loop_that_is_stable_again_later():
    omega = 2 * math.pi * 5
    loop = DelayLoop(*mass(1.0, omega**2, 0.002), [[0, -2.0]], 0.002, 5)
    found = shake_margin(loop)
    # The feedback adds a damping of 2 cos(omega delay), which cancels the mass's own at a third of a turn.
    assert found.margin == pytest.approx(2 * math.pi / 3 / omega - 0.005, abs=0.003)
    assert not loop.grows(100)


def test_the_ends_of_the_range():
    assert shake_margin(DelayLoop(*mass(), [[-400, 1]], DT, 5)).margin == 0
    calm = shake_margin(DelayLoop(*mass(10.0, 400.0), [[-10, -1]], DT, 5))
    assert describe_shake(calm.figures()) == "200 ms or more"
    assert shake_margin(DelayLoop(*mass(1.0), [[0.5, 0]], DT, 5)).margin == 0.2  # it drifts away, and does not shake


def simulated_growth(A, B, controller, substeps, delay, periods=600):
    """The growth in each period, by stepping the plant with a queue of commands."""
    rng, states, commands = np.random.default_rng(0), len(A), B.shape[1]
    x, memory = rng.normal(size=states), np.zeros(len(controller) - commands)
    queue, sizes = [np.zeros(commands)] * delay, []
    for _ in range(periods):
        u, memory = np.split(controller @ np.r_[x, memory], [commands])
        for _ in range(substeps):
            queue.append(u)
            x = A @ x + B @ queue.pop(0)
        sizes.append(x @ x)
    third = periods // 3
    return (sum(sizes[-third:]) / sum(sizes[-2 * third : -third])) ** (0.5 / third)


@pytest.mark.parametrize("seed", range(8))
def test_with_a_memory_it_agrees_with_trying_every_delay_and_with_simulation(seed):
    rng, dt = np.random.default_rng(seed), 0.004
    parts = [mass(rng.uniform(3, 60), rng.uniform(10, 100) ** 2, dt) for _ in range(3)]
    A, B = block_diag(*(part[0] for part in parts)), block_diag(*(part[1] for part in parts))
    reads = rng.normal(size=(3, 12)) * np.tile([150, 4], 6) - np.kron(np.eye(3, 6), [0, rng.uniform(5, 30)])
    controller = np.block([[reads, 0.2 * rng.normal(size=(3, 3))], [np.eye(6, 15)]])
    controller = np.r_[controller, controller[:3]]  # it remembers the last frame, and its last command
    loop = DelayLoop(A, B, controller, dt, 5)
    delay = round(shake_margin(loop).margin / dt)
    assert delay == next((each for each in range(50) if loop.grows(each)), 50)
    expected = np.exp(loop.modes(delay).real.max() * loop.period)
    assert simulated_growth(A, B, controller, 5, delay) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), np.ones((3, 1)), [[1, 1]], DT), "A must be"),
        ((*mass(), [[1, 1, 1]], DT), r"controller must be \(1 \+ M, 2 \+ M\)"),
        ((*mass(), [[1, math.nan]], DT), "finite"),
        ((*mass(), [[1, 1]], 0), "dt must be"),
    ],
)
def test_matrices_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        DelayLoop(*arguments)
