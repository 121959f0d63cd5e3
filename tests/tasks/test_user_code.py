"""A user's task and terms: what they can own, and the one message for each mistake in them."""

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.cli.main import main

HEAD = """
import numpy as np
import gaitscope

@gaitscope.task
class Mine(gaitscope.Task):
    class Settings(gaitscope.Task.Settings):
        episode_seconds = 0.1
        rewards = {"upright": -1.0}
"""
TINY = ["num_envs=8", "ppo.steps=8", "iterations=1", "threads=1", "diagnostics.enabled=false"]


def train(folder, code, *words):
    (file := folder / "mine.py").write_text(HEAD + code)
    return main(["train", f"modules={file}", "task.name=mine", f"run_dir={folder / 'run'}", *TINY, *words])


def init(line):
    return f"    def __init__(self, env):\n        super().__init__(env)\n        {line}"


def own_test(result):
    return f"    @classmethod\n    def test(cls, policy, setup, seed=0): return {result}"


def reward(body):
    return f"@gaitscope.reward\ndef own(s):\n    {body}"


MISTAKES = {
    "    def succeeded(self): return np.ones(len(self.command))": "Mine.succeeded must give an array of bool",
    "    def succeeded(self): return (self.state.height > 0).any()": "Mine.succeeded must give an array of bool",
    "    def failed(self): return self.state.qpos[:, 2:3] < 0": "gives an array of bool of shape (5, 1)",
    "    def stuck(self): return self.goal": "Mine.stuck (mine.py, line 10) raised AttributeError",
    "    def finished(self, ids): pass": "missing 1 required positional argument",
    "    def failed(self):\n        self.state.height[:] = 9\n        return self.fallen()": "the State's `height`",
    "    def start(self, ids): return super().start(ids)[0]": "Mine.start must give two arrays",
    "    def start(self, ids): return np.zeros((len(ids), 19)), np.zeros((len(ids), 18))": "a quaternion of zeros",
    "    def sense(self): self.command = self.state.height": "Mine.sense, in `command`, must give",
    "    def scalars(self): return {'a': self.state.height}": "single numbers",
    "    command_size, command_signs = 2, (1,)": "command_signs must have 1 or -1 for each of 2",
    init("self.mode = np.array(['walk'] * env.num_envs)"): "the array `mode` of Mine holds <U4",
    init("self.failed = np.zeros(env.num_envs, bool)"): "which is a method of every task",
    own_test("{'passed': True}"): "whose 'failures' is a list of texts",
    own_test("{'failures': [], 'peak': np.float32(1)}"): "Mine.test must give a dict of plain values",
    reward("v = s.kinematics.linear[:, :2]; v -= 1; return v[:, 0]"): "'own' writes to an array of the State",
    reward("s.robot.pose[:] = 0; return s.height"): "'own' writes to an array of the State",
    reward("s.task.state.gravity[:] = 7; return s.height"): "the reward 'own' writes to the State's `gravity`",
    reward("return np.where(s.steps > 0, np.nan, 0)"): "the reward 'own' gives NaN",
}


@pytest.mark.parametrize(("code", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_gets_one_message_before_training(code, message, tmp_path, capsys):
    assert train(tmp_path, code, *["task.rewards.own=1"] * ("def own" in code)) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_the_failures_of_a_tasks_own_test_decide_its_verdict(tmp_path):
    assert train(tmp_path, own_test("super().test(policy, setup, seed) | {'failures': ['too much current']}")) == 0
    verdict = gaitscope.load_run(tmp_path / "run", trust=True).verdict()
    assert (
        verdict.figures["success_rate"] == 1 and not verdict.passed and list(verdict.failures) == ["too much current"]
    )


def test_a_users_task_learns_a_style_from_clips(tmp_path, trot_clip, capsys):
    assert train(tmp_path, "", "amp.weight=0.5") == 2 and "give amp.clips" in capsys.readouterr().err
    assert train(tmp_path, "", "amp.weight=0.5", f"amp.clips={trot_clip}", "evaluate=false") == 0
    latest = gaitscope.load_run(tmp_path / "run", trust=True).summary()["latest"]
    assert latest["amp/style_reward"] > 0
    assert latest["train/reward"] == pytest.approx((latest["train/task_reward"] + latest["amp/style_reward"]) / 2)


OWN_PARTS = """
    recipe = {"ppo": {"gamma": 0.9}, "amp": {"weight": 0.5}}

    @classmethod
    def make_library(cls, config, robot, clips):
        return MotionLibrary(robot, generate_clips(robot, "pace", np.array([[0.5, 0, 0]])), 50)

    @classmethod
    def make_gait(cls, config, robot):
        return find_gait(robot, "pace")

    @classmethod
    def warm_start(cls, config, setup):
        return gaitscope.WarmStart(Crouch, rounds=3)

    def export_metadata(self):
        return {"mode": "crouch"}

from gaitscope.motion import MotionLibrary, find_gait, generate_clips

class Crouch:
    def __init__(self, env): self.env = env
    def prepare(self): pass
    def follow_up(self): pass
    def actions(self): return np.tile(np.float32([0, 0.5, -1]), (self.env.num_envs, 4))
"""


def test_a_users_task_has_its_own_recipe_clips_clock_teacher_and_export(tmp_path):
    assert train(tmp_path, OWN_PARTS, "task.actor_obs=[clock,joint_pos]", "evaluate=false") == 0
    run = gaitscope.load_run(tmp_path / "run", trust=True)
    assert run.config.ppo.gamma == 0.9 and run.summary()["latest"]["amp/style_reward"] > 0
    env = run.make_env(num_envs=2)
    taught = run.policy(0)(env.get_observations()["actor"])
    assert taught.numpy() == pytest.approx(np.tile([0, 0.5, -1], (2, 4)), abs=0.25)
    env.env.advance(np.zeros((2, 12), np.float32))
    assert env.env.state.phase == pytest.approx(0.02 * run.robot.stride_frequency * env.env.setup.gait.tempo)
    assert main(["export", str(run.folder), "--trust"]) == 0
    assert gaitscope.load_policy(run.folder / "policy.onnx").description["mode"] == "crouch"


@pytest.mark.parametrize("engine", ["compiled", "mujoco"])
@pytest.mark.parametrize("make", ["make_gym", "make_env"])
def test_a_diverged_robot_gives_nothing_wild_to_another_trainer(make, engine):
    made = getattr(gaitscope, make)(num_envs=3, threads=1, amp={"weight": 0}, task={"physics": {"engine": engine}})
    actions, ended = np.zeros((3, 12), np.float32), []
    if make == "make_gym":
        made.reset(seed=0)
    made.env.push(np.array([1]), np.array([[2e5, 0]]))
    for step in range(4):
        actions[0, 3] = np.nan if step == 0 else 0
        if make == "make_gym":
            obs, rewards, _, done, _ = made.step(actions)
            outputs = [obs, rewards]
        else:
            obs, rewards, done, extras = made.step(torch.from_numpy(actions))
            outputs = [values.numpy() for values in (*obs.values(), rewards, *extras.values())]
        assert all(np.abs(values.astype(float)).max() < 50 for values in outputs)
        ended.append(done.tolist())
    assert ended == [[True, True, False]] + [[False] * 3] * 3
