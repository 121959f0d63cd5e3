"""`gaitscope robot excite` and `fit`, against logs that plain MuJoCo makes with planted values."""

import json
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.dynamics import Simulator, Unsupported
from gaitscope.hardware import rig
from gaitscope.hardware.excitation import ExciteOptions, excite
from gaitscope.hardware.fit import FitOptions, fit_log
from gaitscope.hardware.fit.intervals import noise_level
from gaitscope.hardware.fit.torques import regress
from gaitscope.robots import load_robot

PASSIVE = ("damping", "friction", "armature")
SWAPPED_SIDES = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


@pytest.fixture(scope="module")
def targets(robot):
    return excite(robot, ExciteOptions(seconds=10)).targets


@pytest.fixture(scope="module")
def hung(robot, targets, plain_mujoco):
    true = plain_mujoco.plant(robot)
    return true, plain_mujoco.record(robot, targets, true)


def write_log(robot, log, joints=slice(None), rows=slice(None), noise=3e-4, **signals):
    random = np.random.default_rng(1)
    signals = {"target": log.target, "pos": log.pos} | signals
    signals["pos"] = signals["pos"] + random.normal(0, noise, log.pos.shape)
    if "torque" in signals:
        signals["torque"] = signals["torque"] + random.normal(0, 0.1, log.pos.shape)
    columns = {"time": log.time}
    for signal, values in signals.items():
        columns |= {f"{robot.joint_names[j]}_{signal}": values[:, j] for j in np.arange(len(robot.pose))[joints]}
    pd.DataFrame(columns).iloc[rows].to_csv("log.csv", index=False)
    return "log.csv"


def column(summary, kind, key="value"):
    return np.array([joint[kind][key] for joint in summary["joints"].values()])


def assert_found(summary, true, kinds, joints=slice(None)):
    for kind in kinds:
        np.testing.assert_allclose(column(summary, kind)[joints], getattr(true, kind)[joints], rtol=0.15, err_msg=kind)
    assert abs(summary["delay"] - true.delay) < 0.005


def test_the_commands_find_planted_values_and_write_a_robot_that_has_them(robot, plain_mujoco, capsys):
    assert main(["robot", "excite", "quadruped", "--output", "targets.csv", "seconds=15"]) == 0
    assert "would determine every value." in capsys.readouterr().out
    true = plain_mujoco.plant(robot, seed=1)
    true.friction[2] *= 2  # one knee differs from its mirror image
    log = plain_mujoco.record(robot, pd.read_csv("targets.csv").to_numpy()[:, 1:], true)
    command = ["robot", "fit", "quadruped", write_log(robot, log), "--output", "real.yaml", "--json"]
    assert main(command) == 0
    summary = json.loads(capsys.readouterr().out)
    assert_found(summary, true, (*PASSIVE, "encoder_offset"))
    assert summary["error_after"] < 4e-4 and summary["error_before"] > 0.02 and not summary["undetermined"]
    assert column(summary, "armature")[0] == column(summary, "armature")[3]
    for kind in PASSIVE:
        low, high = column(summary, kind, "interval").T
        assert ((low < getattr(true, kind)) & (getattr(true, kind) < high)).mean() > 0.9
    assert Path(summary["plot"]).read_bytes().startswith(b"\x89PNG")

    fitted = load_robot("real.yaml")
    np.testing.assert_allclose(fitted.model.dof_frictionloss[6:], column(summary, "friction"), rtol=1e-4)
    np.testing.assert_allclose(fitted.sensors.encoder_offset, column(summary, "encoder_offset"), rtol=1e-4)
    np.testing.assert_allclose(fitted.uncertainty.damping, np.ptp(column(summary, "damping", "interval"), 1) / 2, 1e-3)
    np.testing.assert_allclose(fitted.kp, robot.kp)
    assert abs(fitted.delay - true.delay) < fitted.uncertainty.delay

    Path("real.yaml").write_text(edited := Path("real.yaml").read_text() + "# mine\n")
    assert main(command) == 2 and "--force" in capsys.readouterr().err
    assert main(["robot", "excite", "quadruped", "--output", "log.csv", "seconds=10"]) == 2
    assert Path("real.yaml").read_text() == edited and "_pos" in Path("log.csv").read_text()


def test_a_humanoid_is_fitted_but_for_the_offset_that_gravity_cannot_show(plain_mujoco):
    robot = load_robot("humanoid")
    true = plain_mujoco.plant(robot)
    log = plain_mujoco.record(robot, excite(robot, ExciteOptions(seconds=10)).targets, true, timestep=0.005 / 3)
    summary = fit_log(robot, write_log(robot, log, noise=1e-4), FitOptions()).summary()
    assert_found(summary, true, PASSIVE)
    assert log.contacts == 0 and "encoder_offset.waist_yaw_joint" in summary["undetermined"]
    assert summary["joints"]["waist_yaw_joint"]["encoder_offset"] == {"value": 0, "interval": None, "before": 0}


def test_the_targets_keep_to_tight_limits_in_plain_mujoco(plain_mujoco):
    Path("weak.yaml").write_text("model: quadruped\nvelocity_limit: 3\ntorque_limit: 4\nkp: 38\nkd: 1.4\n")
    robot = load_robot("weak.yaml")
    targets = excite(robot, ExciteOptions(seconds=10)).targets
    true = plain_mujoco.plant(robot, damping=0.1, friction=0, armature=0.01, encoder_offset=0)
    log = plain_mujoco.record(robot, targets, true)
    assert np.abs(log.vel).max() < 1.6 and np.abs(log.torque).max() < 3 and log.contacts == 0
    assert (log.pos > robot.joint_range[:, 0]).all() and (log.pos < robot.joint_range[:, 1]).all()
    assert np.ptp(targets, axis=0).min() > 0.1
    np.testing.assert_allclose(targets[[0, -1]], [robot.pose] * 2, atol=1e-9)


def test_one_leg_with_gaps_and_its_own_gains_is_fitted_and_the_rest_is_named(robot, targets, plain_mujoco):
    true = plain_mujoco.plant(robot, kp=np.full(12, 20.0), kd=np.full(12, 0.5))
    log = plain_mujoco.record(robot, targets, true)
    gains = {key: np.tile(getattr(true, key), (len(targets), 1)) for key in ("kp", "kd")}
    file = write_log(robot, log, joints=slice(3), rows=np.r_[:500, 560:1500, 1700:2001], **gains)
    summary = fit_log(robot, file, FitOptions()).summary()
    assert_found(summary, true, PASSIVE, slice(6))  # the other side too
    assert "damping.RL_hip_joint" in summary["undetermined"]
    np.testing.assert_array_equal(column(summary, "damping")[6:], robot.model.dof_damping[12:])


def test_a_leg_that_holds_still_keeps_the_files_damping(robot, targets, plain_mujoco):
    true = plain_mujoco.plant(robot)
    log = plain_mujoco.record(robot, np.where(np.arange(12) < 6, targets, robot.pose), true)
    summary = fit_log(robot, write_log(robot, log), FitOptions()).summary()
    assert_found(summary, true, PASSIVE, slice(6))
    assert {f"damping.{name}" for name in robot.joint_names[6:]} <= set(summary["undetermined"])


def test_offsets_that_only_the_log_has_are_found(robot, targets, plain_mujoco):
    true = plain_mujoco.plant(robot)
    log = plain_mujoco.record(robot, targets, true, offset_in_loop=False)
    summary = fit_log(robot, write_log(robot, log, joints=slice(3)), FitOptions()).summary()
    assert_found(summary, true, (*PASSIVE, "encoder_offset"), slice(3))


def reversed_joint(joint):
    return lambda values: values * np.where(np.arange(12) == joint, -1, 1)


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({"kp": 77}, {}, r"moves as under kp=(3[789]|40), not 77"),
        ({"kp": 19, "kd": 0.7}, {}, "the gains do not fit"),
        ({"kd": 4}, {}, "a kd of at most"),
        ({"kd": 0.7}, {"torque": np.copy}, r"follow kp=3\d.\d kd=1.[34]"),
        ({"kp": [20, 20, 40]}, {}, "numbers by joint"),
        ({}, {"torque": reversed_joint(1)}, "FL_thigh_joint's have the opposite sign"),
        ({}, {"pos": reversed_joint(0)}, "FL_hip_joint move against their targets"),
        ({}, dict.fromkeys(("pos", "target"), reversed_joint(0)), "sign of FL_hip_joint reversed"),
        ({}, dict.fromkeys(("pos", "target"), reversed_joint(2)), "FL_calf_joint lie outside"),
        ({}, dict.fromkeys(("pos", "target"), lambda values: values[:, SWAPPED_SIDES]), "left and right swapped"),
        ({}, {"target": lambda values: values[:, [6, 7, 8, *range(3, 12)]]}, "no values explain|move against"),
        ({}, {"target": lambda values: 0 * values + values[0]}, "hardly move"),
        ({}, {"pos": lambda values: np.where(np.arange(12) == 1, 0.8, values)}, "FL_thigh_joint stay still"),
    ],
)
def test_a_wrong_log_or_wrong_gains_give_no_fit(robot, hung, options, changes, message):
    log = hung[1]
    file = write_log(robot, log, slice(3), **{key: change(getattr(log, key)) for key, change in changes.items()})
    with pytest.raises(InputError, match=message):
        fit_log(robot, file, FitOptions(**options))


def test_gains_that_are_a_little_off_widen_the_intervals_to_the_truth(robot, hung):
    true, log = hung
    summary = fit_log(robot, write_log(robot, log, slice(3)), FitOptions(kp=45)).summary()
    assert "as if their gains" in summary["notes"][0]
    for kind in PASSIVE:
        for joint, value in zip(robot.joint_names[:3], getattr(true, kind), strict=False):
            low, high = summary["joints"][joint][kind]["interval"] or (0, np.inf)
            assert low < value < high


@pytest.mark.parametrize("logged", ["commanded", "measured"])
def test_torques_give_each_motors_strength(robot, targets, plain_mujoco, logged):
    true = plain_mujoco.plant(robot, strength=np.tile([0.8, 0.9, 1.1], 4))
    log = plain_mujoco.record(robot, targets, true)
    file = write_log(robot, log, slice(3), torque=log.torque * (true.strength if logged == "measured" else 1))
    summary = fit_log(robot, file, FitOptions()).summary()
    assert_found(summary, true, PASSIVE, slice(3))
    np.testing.assert_allclose(column(summary, "strength")[:3], true.strength[:3], rtol=0.03)
    assert summary["payload"] is None


@pytest.mark.parametrize(("payload", "strength"), [(2.0, 1.0), (0.0, 1.0), (3.0, 0.85)])
def test_the_torques_of_a_standing_robot_give_its_payload(robot, plain_mujoco, capsys, payload, strength):
    true = plain_mujoco.plant(robot, payload=payload, strength=strength, encoder_offset=0, kp=100, kd=3)
    squats = robot.pose + np.outer(1 - np.cos(np.arange(1600) / 200 * np.pi), np.tile([0, -0.1, 0.2], 4))
    log = plain_mujoco.record(robot, squats, true, standing=True)
    file = write_log(robot, log, torque=strength * log.torque)
    assert main(["robot", "fit", "quadruped", file, "kp=100", "kd=3", "--json"]) == 0
    summary, fitted = json.loads(capsys.readouterr().out), load_robot("quadruped_fitted.yaml")
    assert summary["payload_interval"][0] < payload < summary["payload_interval"][1]
    assert fitted.mass == pytest.approx(robot.mass + payload, abs=0.2)
    np.testing.assert_allclose(fitted.motors.strength, strength, rtol=0.02)
    if payload:
        np.testing.assert_allclose(summary["payload_position"][:2], [0.08, -0.02], atol=0.02)


def test_the_rig_is_a_fixed_base_on_the_engine_and_on_the_pool(robot, targets, plain_mujoco, monkeypatch):
    class Refusing(Simulator):
        def __init__(self, *_, **__):
            raise Unsupported("this model")

    true = plain_mujoco.plant(robot, delay=0, encoder_offset=0, strength=np.full(12, 0.9))
    log = plain_mujoco.record(robot, targets[:600], true)
    for simulator in (Simulator, Refusing):
        monkeypatch.setattr(rig, "Simulator", simulator)
        clamped = rig.Rig(robot, rig.clamped_model(robot, 0.001), 1, substeps=5)
        clamped.reset(targets[0], np.zeros(12), rig.UPRIGHT, vars(true))
        for target, angles in zip(log.target, log.pos, strict=True):
            np.testing.assert_allclose(clamped.angles[0], angles, atol=1e-4)
            clamped.step(target[None])


def test_a_robot_on_its_back_is_simulated_so_if_the_log_has_gravity(robot, targets, plain_mujoco, monkeypatch):
    step = mujoco.mj_step
    monkeypatch.setattr(mujoco, "mj_step", lambda m, d: (m.opt.gravity.__setitem__(..., [3, 4, 8.44]), step(m, d)))
    true = plain_mujoco.plant(robot)
    file = write_log(robot, plain_mujoco.record(robot, targets, true), slice(3))
    pd.read_csv(file).assign(gravity_x=0.306, gravity_y=0.408, gravity_z=0.86).to_csv(file, index=False)
    assert_found(fit_log(robot, file, FitOptions()).summary(), true, PASSIVE, slice(3))


def test_intervals_hold_the_truth_as_often_as_they_claim_under_correlated_noise():
    random, time = np.random.default_rng(0), np.arange(1000) * 0.02
    columns = np.stack([np.sin(2 * time), np.sign(np.sin(2 * time)), np.cos(9 * time)], axis=-1)[:, None]
    held = []
    for _ in range(200):
        noise = lfilter([1], [1, -0.7], random.normal(0, 0.1, (1000, 1)), axis=0)
        values, widths, _ = regress(columns, columns @ [1, 2, 3] + noise, np.full(3, 100), 0.02)
        held.append(np.abs(values - [1, 2, 3]) < widths)
    assert noise_level(noise, 0.02) > 1.5 * noise.std()
    assert 0.92 < np.mean(held) < 0.995


def test_noisy_encoders_do_not_make_a_standing_humanoid_lighter(plain_mujoco):
    robot = load_robot("humanoid")
    true = plain_mujoco.plant(robot, payload=4.0, encoder_offset=0, kp=600, kd=12, armature=0.03)
    bend = [
        {"hip_pitch": -0.05, "knee": 0.1, "ankle_pitch": -0.05}.get(n.split("_", 1)[1][:-6], 0)
        for n in robot.joint_names
    ]
    squats = robot.pose + np.outer(1 - np.cos(np.arange(1600) / 200 * np.pi), bend)
    log = plain_mujoco.record(robot, squats, true, standing=True)
    fit = fit_log(robot, write_log(robot, log, noise=1e-3, torque=log.torque), FitOptions(kp=600, kd=12))
    assert fit.summary()["payload"] == pytest.approx(4.0, rel=0.15)
