"""What every `Engine` must do, and how training chooses and checks one."""

import dataclasses
import re

import mujoco
import numpy as np
import pytest

import gaitscope
from gaitscope.cli.main import main
from gaitscope.dynamics import CompilerError
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.tasks.engines import CompiledEngine, MixedEngine, PoolEngine, Scene, compiled
from gaitscope.tasks.randomization import Variation
from gaitscope.tasks.settings import RandomizationConfig
from gaitscope.trainer.engine_check import EngineCheck
from gaitscope.trainer.store.events import read_scalars

COUNT = 5
ALL = np.arange(COUNT)
DROP = 0.003 * np.eye(19)[2]  # or rounding decides whether the feet touch at the start


@pytest.fixture(scope="module")
def scene():
    return Scene.build(gaitscope.load_robot("quadruped"), PhysicsConfig(solver_iterations=200), max_delay=0.02)


@pytest.fixture(params=[PoolEngine, CompiledEngine, MixedEngine])
def make(request, scene):
    def engine(scene=scene, threads=1):
        made = request.param(scene, COUNT, threads)
        start(made, scene, ALL)
        return made

    return engine


def start(engine, scene, ids, **parameters):
    qpos = np.tile(scene.robot.standing_qpos + DROP, (len(ids), 1))
    engine.reset(ids, qpos, np.zeros((len(ids), 18)), parameters)


def drawn(scene, count=COUNT):
    config = RandomizationConfig(delay=(0, 0.02))
    return Variation.draw(scene.robot, count, config, np.random.default_rng(0)).parameters(scene)


def run(engine, scene, steps, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(steps):
        engine.step(np.tile(scene.robot.pose + rng.normal(0, 0.15, 12), (COUNT, 1)))
        rows.append(np.c_[engine.qpos, engine.qvel, engine.torque, engine.contact_force.reshape(COUNT, -1)])
    return np.array(rows)


def test_randomised_robots_move_as_edited_models_do_in_mujoco(make, scene):
    engine, parameters, robot = make(), drawn(scene) | {"delay": np.zeros(COUNT, int)}, scene.robot
    start(engine, scene, ALL, **parameters)
    target = robot.pose + 0.1
    for _ in range(10):
        engine.step(np.tile(target, (COUNT, 1)))
    for row in (0, COUNT - 1):
        model = scene.model.__copy__()
        for name in filter(lambda name: hasattr(model, name), parameters):
            getattr(model, name)[:] = parameters[name][row]
        mujoco.mj_setConst(model, data := mujoco.MjData(model))
        data.qpos[:] = robot.standing_qpos + DROP
        kp, kd, limit = (parameters[k][row] for k in ("kp", "kd", "torque_limit"))
        for _ in range(10 * scene.substeps):
            data.qfrc_applied[6:] = np.clip(kp * (target - data.qpos[7:]) - kd * data.qvel[6:], -limit, limit)
            mujoco.mj_step(model, data)
        np.testing.assert_allclose(engine.qpos[row], data.qpos, atol=2e-4)


def test_standing_feet_carry_the_weight(make, scene):
    engine = make()
    for _ in range(150):
        engine.step(np.tile(scene.robot.pose, (COUNT, 1)))
    np.testing.assert_allclose(engine.contact_force[..., 2].sum(axis=1), scene.robot.mass * 9.81, rtol=0.01)


def test_a_reset_erases_the_past_of_its_robots_alone(make, scene):
    used, untouched, fresh, ids = make(), make(), make(), np.array([4, 1])
    for engine in (used, untouched):
        run(engine, scene, 5)
    for engine in (used, fresh):
        start(engine, scene, ids, **drawn(scene, 2))
    after = [run(engine, scene, 5, seed=1) for engine in (used, untouched, fresh)]
    np.testing.assert_array_equal(after[0][:, [0, 2, 3]], after[1][:, [0, 2, 3]])
    np.testing.assert_array_equal(after[0][:, ids], after[2][:, ids])


def test_a_saved_state_goes_on_exactly_on_other_threads(make, scene):
    engine, other = make(), make(threads=3)
    start(engine, scene, ALL, **drawn(scene))
    run(engine, scene, 5)
    engine.push(ALL, np.full((COUNT, 3), 0.2))
    other.set_state(engine.get_state())
    np.testing.assert_array_equal(other.qvel, engine.qvel)
    np.testing.assert_array_equal(run(other, scene, 5), run(engine, scene, 5))


@pytest.mark.parametrize("row", [1, COUNT - 1])
def test_divergence_is_flagged_and_touches_no_other_robot(make, scene, row):
    engine, clean = make(), make()
    engine.push(np.array([row]), np.full((1, 3), np.nan))
    rows, expected = run(engine, scene, 1), run(clean, scene, 1)
    assert np.flatnonzero(engine.diverged).tolist() == [row] and np.isfinite(rows).all()
    np.testing.assert_array_equal(rows[:, row != ALL], expected[:, row != ALL])


def test_a_motors_top_speed_holds(make, scene):
    motors = dataclasses.replace(scene.robot.motors, velocity_limit=np.full(12, 1.0))
    slow = dataclasses.replace(scene, robot=dataclasses.replace(scene.robot, motors=motors))
    speeds = []
    for engine in (make(), make(slow)):
        engine.reset(ALL, np.tile(scene.robot.standing_qpos + np.eye(19)[2], (COUNT, 1)), np.zeros((COUNT, 18)), {})
        for _ in range(3):
            engine.step(np.tile(scene.robot.pose + np.eye(12)[1], (COUNT, 1)))
        speeds.append(engine.qvel[:, 7])
    assert speeds[0].min() > 8 and speeds[1].max() < 0.5 * speeds[0].min()


def engine_of(**task):
    return gaitscope.make_env(num_envs=130, amp={"weight": 0}, task=task).env.engine


def test_auto_keeps_one_robot_in_64_on_the_pool(capsys):
    assert engine_of().first_on_pool == 127 and "pool" not in capsys.readouterr().err
    assert type(engine_of(physics={"engine": "compiled"})) is CompiledEngine
    assert type(engine_of(physics={"engine": "mujoco"})) is PoolEngine


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        ({"action": "impedance"}, "impedance"),
        ({"physics": {"collisions": "all"}}, "colli"),
        ({}, "no C\\+\\+ compiler"),
    ],
)
def test_auto_says_why_it_takes_the_pool_and_compiled_refuses(task, reason, capsys, monkeypatch):
    def no_compiler(*_, **__):
        raise CompilerError("no C++ compiler was found")

    if not task:
        monkeypatch.setattr(compiled, "Simulator", no_compiler)
    assert type(engine_of(**task)) is PoolEngine
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(reason, line)
    with pytest.raises(gaitscope.InputError, match=reason):
        engine_of(**task | {"physics": task.get("physics", {}) | {"engine": "compiled"}})


def test_a_run_goes_on_where_it_has_no_compiler(tmp_path, train_tiny, monkeypatch, capsys):
    def no_compiler(*_, **__):
        raise CompilerError("no C++ compiler was found")

    assert train_tiny(tmp_path, "iterations=1") == 0
    monkeypatch.setattr(compiled, "Simulator", no_compiler)
    assert main(["train", "--resume", str(tmp_path), "iterations=2"]) == 0
    curves = read_scalars(tmp_path)
    assert "start afresh" in capsys.readouterr().err
    assert (list(curves["train/reward"]), list(curves["engine/reward_gap"])) == ([1, 2], [1])


@pytest.mark.parametrize(("on_pool", "warns"), [(0.6, False), (0.55, False), (0.3, True)])
def test_the_warning_needs_a_real_shortfall_on_mujoco(on_pool, warns):
    check, rng, warnings = EngineCheck(252, 256), np.random.default_rng(0), []
    for _ in range(300):
        scalars, warning = check.update(np.r_[np.full(252, 0.6), np.full(4, on_pool)] + rng.normal(0, 0.2, 256))
        warnings += [warning] * bool(warning)
    assert len(warnings) == warns and scalars["engine/reward_gap"] == pytest.approx(0.6 - on_pool, abs=0.05)
