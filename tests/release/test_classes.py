"""Release 1's Python classes, used as a program of that time would."""

import mujoco
import numpy as np
import pytest
import torch
from rsl_rl.env import VecEnv

from gaitscope.tasks.config import PhysicsConfig, TaskConfig
from gaitscope.tasks.env import VelocityEnv
from gaitscope.tasks.errors import InputError
from gaitscope.tasks.motion import MotionLibrary, find_gait, generate_clips
from gaitscope.tasks.robots import load_robot
from gaitscope.tasks.scene import build_scene
from gaitscope.tasks.state import State
from gaitscope.trainer.run import Run
from gaitscope.trainer.training import train


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


def test_an_environment_follows_a_config_changed_by_assignment(robot):
    config = TaskConfig()
    config.history, config.episode_seconds = 2, 0.1
    config.commands.forward, config.commands.standing = (0.5, 0.5), 0.0
    config.reference_starts = 0.0
    config.randomization.enabled = False
    config.rewards["upright"] = -1.0
    assert TaskConfig().randomization.enabled and TaskConfig().rewards["upright"] != -1.0
    gait = find_gait(robot, "trot")
    library = MotionLibrary(robot, generate_clips(robot, gait, np.array([[0.5, 0, 0]])), 50)
    env = VelocityEnv(robot, config, 3, gait, library)
    assert isinstance(env, VecEnv) and env.cfg.history == 2
    assert (env.num_envs, env.num_actions, env.max_episode_length, str(env.device)) == (3, 12, 5, "cpu")
    first = env.get_observations()
    assert first["actor"].shape == (3, 3 + 2 + 2 * 42) and first["critic"].shape == (3, 62)

    env.episode_length_buf = torch.tensor([0, 2, 4])
    ends = []
    for _ in range(5):
        obs, rewards, dones, extras = env.step(torch.zeros(3, 12))
        assert obs["actor"].shape == first["actor"].shape and rewards.shape == (3,) and (rewards >= 0).all()
        assert torch.equal(dones.bool(), extras["time_outs"]) and not (extras["falls"] | extras["diverged"]).any()
        assert extras["amp_pairs"].shape == (3, 2 * 43)
        if dones.any():
            assert extras["final_critic_obs"].shape == obs["critic"].shape
        ends.append(dones.nonzero().flatten().tolist())
    assert ends == [[2], [], [1], [], [0]]


def test_a_state_is_made_from_a_robot_and_a_gait(robot):
    state = State(robot, None)
    assert state.robot is robot and state.gait is None


def test_a_scene_is_a_mujoco_model_of_the_robot_on_a_floor(robot):
    model = build_scene(robot, PhysicsConfig())
    assert (model.nq, model.nv) == (19, 18)
    data = mujoco.MjData(model)
    data.qpos[:] = robot.standing_qpos
    data.qpos[2] -= 0.002
    mujoco.mj_forward(model, data)
    assert data.ncon == 4


def test_train_returns_the_summary_of_a_run_that_opens(tmp_path):
    folder = tmp_path / "run"
    settings = {"iterations": 2, "num_envs": 4, "threads": 1, "evaluate": False, "run_dir": str(folder)}
    settings |= {"ppo": {"steps": 4}, "amp": {"weight": 0}, "task": {"history": 1}, "diagnostics": {"enabled": False}}
    summary = train(settings)
    assert (summary["status"], summary["iteration"], summary["steps"]) == ("finished", 2, 2 * 4 * 4)
    run, obs = Run.open(folder), torch.ones(5, 3 + 2 + 42)
    assert run.folder == folder and run.config.task.history == 1
    newest, first = run.actor().mean(obs), run.actor(run.checkpoint(0)).mean(obs)
    assert newest.shape == run.actor(run.checkpoint("best")).mean(obs).shape == (5, 12)
    assert not torch.equal(newest, first)
    with pytest.raises(InputError, match="num_envs"):
        train({"num_env": 4})
