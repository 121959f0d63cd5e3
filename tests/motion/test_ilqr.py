import mujoco
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.optimize import lsq_linear

from gaitscope.motion.trajopt.ilqr import Stage, Trajectory, improve, with_feedback
from gaitscope.motion.trajopt.states import difference, turn_between, turn_jacobian

STEPS = 20


class Linear:
    """An unstable linear system. The last state costs what the Riccati equation says all later ones do."""

    def __init__(self, limit):
        rng = np.random.default_rng(0)
        self.A, self.B = np.eye(5) + rng.normal(0, 0.1, (5, 5)), rng.normal(0, 0.3, (5, 2))
        self.Q, self.R = np.diag(rng.uniform(0.5, 2, 5)), np.diag([0.3, 0.7])
        self.P = solve_discrete_are(self.A, self.B, self.Q, self.R)
        self.K = -np.linalg.solve(self.R + self.B.T @ self.P @ self.B, self.B.T @ self.P @ self.A)
        self.start, self.limit = rng.normal(size=5), np.full(2, limit)
        self.weights = np.array([self.Q] * STEPS + [self.P])

    def rollouts(self, controls, gains, nominal):
        trajectories = []
        for row in controls:
            x, u = [self.start], []
            for t in range(STEPS):
                u.append(np.clip(row[t] + gains[t] @ (x[t] - nominal[t]), -self.limit, self.limit))
                x.append(self.A @ x[t] + self.B @ u[t])
            cost = np.einsum("ti,tij,tj", x, self.weights, x) + np.einsum("ti,ij,tj", u, self.R, u)
            trajectories.append(Trajectory(np.array(x), np.array(u), gains, cost / 2))
        return trajectories

    def expand(self, trajectory):
        for t in reversed(range(STEPS + 1)):
            lx, lu = self.weights[t] @ trajectory.states[t], self.R @ trajectory.controls[min(t, STEPS - 1)]
            yield Stage(self.A, self.B, lx, self.weights[t], lu, self.R, np.zeros((2, 5)))

    def play(self, controls):
        return self.rollouts(controls.reshape(1, STEPS, 2), np.zeros((STEPS, 2, 5)), np.zeros((STEPS, 5)))[0]


@pytest.mark.parametrize(("iterations", "damping"), [(1, 0.0), (40, 100.0)])
def test_the_solver_equals_the_riccati_solution(iterations, damping):
    system = Linear(1e6)
    result = improve(system, system.play(np.zeros(2 * STEPS)), iterations, 0, damping)
    assert result.cost == pytest.approx(system.start @ system.P @ system.start / 2, rel=1e-12)
    np.testing.assert_allclose(result.controls, result.states[:-1] @ system.K.T, atol=1e-6)
    if not damping:
        np.testing.assert_allclose(result.gains, np.tile(system.K, (STEPS, 1, 1)), atol=1e-10)
    np.testing.assert_allclose(with_feedback(system, result, 1).gains[0], system.K, atol=1e-10)


def test_bounded_controls_equal_bounded_least_squares():
    system = Linear(0.4)
    roots = np.linalg.cholesky(system.weights).mT
    unbounded = Linear(1e6)

    def residual(controls):
        played = unbounded.play(controls)
        return np.r_[(roots @ played.states[..., None]).ravel(), (played.controls @ np.sqrt(system.R)).ravel()]

    offset = residual(np.zeros(2 * STEPS))
    matrix = np.array([residual(unit) - offset for unit in np.eye(2 * STEPS)]).T
    best = lsq_linear(matrix, -offset, (-0.4, 0.4), "bvls", tol=1e-14)
    assert 3 < np.count_nonzero(best.active_mask) < 2 * STEPS
    result = improve(system, system.play(np.zeros(2 * STEPS)), 100, 0)
    np.testing.assert_allclose(result.controls.ravel(), best.x, atol=1e-4)


def test_rotations_are_subtracted_on_their_manifold():
    model, rng = (
        mujoco.MjModel.from_xml_string(
            '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
        ),
        np.random.default_rng(0),
    )
    for state, nominal in rng.normal(size=(20, 2, 13)):
        for quat in (state[3:7], nominal[3:7]):
            mujoco.mju_normalize4(quat)
        expected = np.r_[np.empty(6), (state - nominal)[7:]]
        mujoco.mj_differentiatePos(model, expected[:6], 1, nominal[:7], state[:7])
        np.testing.assert_allclose(difference(state, nominal), expected, atol=1e-12)
        jacobian = np.empty(9)
        mujoco.mjd_subQuat(state[3:7], nominal[3:7], jacobian, None)
        np.testing.assert_allclose(turn_jacobian(turn_between(nominal[3:7], state[3:7])).ravel(), jacobian, atol=1e-9)
