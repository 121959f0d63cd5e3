import mujoco
import numpy as np
import pytest

from gaitscope.sim import BatchEnvPool, SimulationError


def landed(model, count, threads=2):
    """A pool of walkers in contact, each in its own state, and an MjData in each of those states."""
    pool, rng, datas = BatchEnvPool(model, count, threads), np.random.default_rng(0), []
    pool.bind("ctrl")[:] = rng.uniform(-0.2, 0.2, (count, model.nu))
    pool.step(40)
    for env in range(count):
        datas.append(mujoco.MjData(model))
        for name in ("qpos", "qvel", "ctrl", "qacc_warmstart"):
            getattr(datas[-1], name)[:] = pool.bind(name)[env]
    return pool, datas


def minus(model, state, nominal):
    error = np.r_[np.empty(model.nv), (state - nominal)[model.nq :]]
    mujoco.mj_differentiatePos(model, error[: model.nv], 1, nominal[: model.nq], state[: model.nq])
    return error


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("feedback", [False, True])
def test_rollout_equals_a_serial_loop_and_keeps_the_state(walker, threads, feedback):
    model, rng, steps, ids = walker(motors=True), np.random.default_rng(1), 15, [3, 0, 2]
    model.actuator_ctrllimited[:], model.actuator_ctrlrange[:] = 1, [-0.3, 0.3]
    pool, datas = landed(model, 4, threads)
    before = pool.get_state()
    ctrl, gains = (
        rng.normal(0, 0.3, (3, steps, model.nu)),
        feedback * rng.normal(0, 0.1, (steps, model.nu, 2 * model.nv)),
    )
    nominal = np.tile(np.r_[datas[1].qpos, datas[1].qvel], (steps, 1))
    result = pool.rollout(ctrl, *([gains, nominal] if feedback else []), env_ids=ids)
    for row, data in enumerate(datas[env] for env in ids):
        for t in range(steps):
            state = np.r_[data.qpos, data.qvel]
            assert np.array_equal(result.states[row, t], state)
            wanted = np.clip(ctrl[row, t] + gains[t] @ minus(model, state, nominal[t]), -0.3, 0.3)
            np.testing.assert_allclose(result.ctrl[row, t], wanted, atol=1e-14)
            data.ctrl[:] = result.ctrl[row, t]
            mujoco.mj_step(model, data)
            assert np.array_equal(result.sensordata[row, t], data.sensordata)
        mujoco.mj_forward(model, data)
        assert np.array_equal(result.states[row, -1], np.r_[data.qpos, data.qvel])
        assert np.array_equal(result.sensordata[row, -1], data.sensordata)
    assert all(np.array_equal(value, before[key]) for key, value in pool.get_state().items() if key != "warnings")


def test_linearize_predicts_fully_solved_steps_under_contact(walker):
    model, rng, ids = walker(motors=True), np.random.default_rng(2), [2, 0]
    pool, datas = landed(model, 3)
    result = pool.linearize(ids)
    model.opt.tolerance = 0

    def step(start, by_state, by_ctrl):
        data = mujoco.MjData(model)
        data.qpos[:], data.qvel[:], data.ctrl[:] = start.qpos, start.qvel + by_state[model.nv :], start.ctrl + by_ctrl
        mujoco.mj_integratePos(model, data.qpos, by_state[: model.nv], 1)
        mujoco.mj_step(model, data)
        assert data.ncon
        return np.r_[data.qpos, data.qvel], data.sensor("gyro").data

    for row, env in enumerate(ids):
        assert np.array_equal(pool.bind("qpos")[env], datas[env].qpos)
        for of_state in (0, 1):
            dx, du = of_state * rng.normal(0, 1e-7, 2 * model.nv), (1 - of_state) * rng.normal(0, 1e-7, model.nu)
            (ahead, gyro_ahead), (behind, gyro_behind) = step(datas[env], dx, du), step(datas[env], -dx, -du)
            change = minus(model, ahead, behind) / 2
            np.testing.assert_allclose(
                result.A[row] @ dx + result.B[row] @ du, change, atol=2e-3 * np.abs(change).max()
            )
            np.testing.assert_allclose(result.C[row, 3:6] @ dx, (gyro_ahead - gyro_behind) / 2, atol=1e-12)


def test_a_bad_environment_gives_nan_and_spares_the_others(walker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool, _ = landed(walker(motors=True), 3)
    ctrl = np.zeros((3, 6, 8))
    clean, derivatives = pool.rollout(ctrl), pool.linearize()
    pool.bind("qvel")[0, 2], ctrl[1, 3, 0] = np.nan, np.nan
    result = pool.rollout(ctrl)
    assert pool.diverged.tolist() == [True, True, False]
    assert np.isnan(result.states[0]).all() and np.isnan(result.states[1, 4:]).all()
    assert np.array_equal(result.states[1, :4], clean.states[1, :4]) and np.array_equal(
        result.states[2], clean.states[2]
    )
    again = pool.linearize([2, 0])
    assert np.array_equal(again.A[0], derivatives.A[2]) and all(np.isnan(array[1]).all() for array in again)
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(walker):
    pool, ctrl = BatchEnvPool(walker(motors=True), 2), np.zeros((2, 5, 8))
    for call, message in [
        (lambda: pool.rollout(ctrl[0]), r"ctrl must have shape \(2, steps, 8\)"),
        (lambda: pool.rollout(ctrl, gains=np.zeros((5, 8, 28))), "both or neither"),
        (lambda: pool.rollout(ctrl, np.zeros((4, 8, 28)), np.zeros((5, 29))), "gains must have shape"),
        (lambda: pool.rollout(ctrl, env_ids=[1, 1]), "repeated"),
        (lambda: pool.linearize([2]), "out of range"),
        (lambda: pool.linearize(eps=0), "eps must be between"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(SimulationError, match="RK4"):
        BatchEnvPool(walker(option='integrator="RK4"'), 1).linearize()
