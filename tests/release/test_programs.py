"""The Python programs in release 2's docs, on smaller sizes."""

import mujoco
import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.diagnostics import (
    HealthAlarms,
    Probe,
    RankTracker,
    RunRecord,
    joint_jitter,
    phase_rank,
    pictures,
    write_report,
)
from gaitscope.dynamics import Model, Simulator, forward_kinematics, fuse, rnea
from gaitscope.motion import clip_contacts, load_clip, load_extras, save_clip, stride_timing
from gaitscope.robots import load_robot
from gaitscope.sim import BatchEnvPool, speed_up

pytestmark = pytest.mark.usefixtures("stored")
HOPPER = """<mujoco><worldbody><geom type="plane" size="0 0 1"/><body name="trunk" pos="0 0 0.5"><freejoint/>
<geom size="0.1"/><body name="foot" pos="0 0 -0.2"><joint name="knee" axis="0 1 0" armature="0.01"/>
<geom name="foot" size="0.05" pos="0 0 -0.1"/></body></body></worldbody></mujoco>"""


def test_a_run_is_trained_loaded_and_stepped(tmp_path):
    tiny = {"num_envs": 4, "threads": 1, "evaluate": False, "diagnostics": {"enabled": False}, "ppo": {"steps": 4}}
    amp = {"weight": 0.5, "warm_start": 0, "generated": 4}
    run = gaitscope.train(robot="quadruped", iterations=1, run_dir="runs/a", amp=amp, **tiny)
    assert run.folder.samefile("runs/a") and run.config.amp.weight == 0.5 and run.summary()["status"] == "finished"
    run = gaitscope.load_run("runs/a")
    env, policy = run.make_env(num_envs=4), run.policy()
    obs, reward, done, extras = env.step(policy(env.get_observations()["actor"]))
    assert reward.shape == done.shape == (4,) and {"time_outs", "falls", "diverged", "amp_pairs"} <= extras.keys()
    assert torch.allclose(run.actor(run.checkpoint(1)).mean(obs["actor"]), policy(obs["actor"]), atol=1e-6)
    with pytest.raises(gaitscope.InputError, match="num_envs"):
        gaitscope.train(num_envs=0)


def test_the_gymnasium_environment_steps():
    pytest.importorskip("gymnasium")
    gym = gaitscope.make_gym(num_envs=4, amp={"weight": 0})
    first, _ = gym.reset(seed=0)
    obs, reward, terminated, truncated, _ = gym.step(gym.action_space.sample())
    assert obs.shape == first.shape and reward.shape == terminated.shape == truncated.shape == (4,)


def test_a_clip_is_resampled_and_saved_with_extras():
    robot = load_robot("quadruped")
    clip = load_clip("clip.npz", robot, notes=[]).resampled(100)
    contacts = clip_contacts(clip, robot)
    assert 0.3 < stride_timing(contacts, clip.fps).period < 0.6
    save_clip(clip, "fine.npz", extras={"contacts": contacts}, robot=robot)
    np.testing.assert_array_equal(load_extras("fine.npz")["contacts"], contacts)


def test_the_dynamics_library_the_engine_and_the_pool_agree_on_a_falling_robot():
    robot = mujoco.MjModel.from_xml_string(HOPPER)
    model = Model.from_mujoco(robot)
    qpos, rest = torch.tensor(model.qpos0).repeat(4, 1).requires_grad_(), torch.zeros(4, model.nv)
    pos, _ = forward_kinematics(model, qpos, ["foot"])
    out = fuse(model, ["frame_pos", "rnea"], frames=["foot"])(qpos, rest, rest)
    assert torch.allclose(out["frame_pos"], pos) and torch.allclose(out["rnea"], rnea(model, qpos, rest, rest))

    sim, rows = Simulator(robot, num_envs=4, substeps=4, contacts=[[2]], max_delay=3, threads=1), np.ones((4, 1))
    sim.reset(range(4), rows * robot.qpos0, rows * np.zeros(robot.nv), {"kp": rows * 30, "kd": rows * 0.7})
    sim.step(0.1 * rows)
    pool = BatchEnvPool(speed_up(mujoco.MjSpec.from_string(HOPPER), max_condim=3)[0], num_envs=4)
    pool.reset([0, 1], patches={"body_mass": [pool.model.body_mass] * 2})
    pool.configure_control(["knee"], kp=30, kd=0.7, torque_limit=24, max_delay=3, contacts=["foot"]).delay[:] = 0
    assert pool.control_step(0.1 * rows, nstep=4).contact_force.shape == sim.contact_force.shape
    np.testing.assert_allclose(sim.qpos[:, 2], pool.bind("qpos")[:, 2], atol=1e-4)


def test_the_diagnostics_measure_a_network_of_ones_own():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.ELU(), torch.nn.Linear(8, 3))
    obs, contacts = torch.randn(40, 16, 6), torch.rand(40, 16, 4) > 0.5
    r = phase_rank(network, obs.flatten(0, 1), contacts.flatten(0, 1), torch.arange(16).repeat(40))
    assert 1 < r.swing <= 3 and r.gap == pytest.approx(r.swing - r.stance) and len(r.gap_interval) == 2
    assert joint_jitter(torch.randn(200, 2, 3), 0.02) > 0.3
    tracker = RankTracker(["FL", "FR", "RL", "RR"])
    tracker.record(obs, contacts)
    m = tracker.measure(Probe(network, torch.nn.Identity()))
    assert m.scalars["rank/swing"] == pytest.approx(r.swing, abs=0.2)
    assert HealthAlarms().update(1, m.scalars) == [] and pictures(m)


def test_a_report_is_written_from_records(tmp_path):
    final = {"velocity_rmse": 0.19, "jitter/joint_hann": 0.002, "walks": True}
    about = {"robot": "unitree_go2", "control_hz": 50, "settings": {"ppo.epochs": 5}}
    curves = {"rank/gap": ([1, 2], [0.1, 0.2])}
    run = RunRecord("simba-0", arm="simba", seed=0, parameters={"actor": 151_000}, curves=curves, final=final, **about)
    write_report([run], tmp_path / "report.html")
    assert "0.19" in (tmp_path / "report.csv").read_text() and "simba" in (tmp_path / "report.html").read_text()
