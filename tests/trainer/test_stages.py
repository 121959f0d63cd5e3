"""Runs that start from another's networks, or are taught by its policy."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gaitscope
from gaitscope.cli.main import main
from gaitscope.tasks.environment import Env
from gaitscope.tasks.velocity.walk_test import judge, walk
from gaitscope.trainer.store.checkpoints import write_checkpoint

EXAMPLES, LEGS = Path(__file__).parents[2] / "examples", ("FL", "FR", "RL", "RR")
QUICK = ["num_envs=256", "threads=1", "evaluate=false", "diagnostics.enabled=false"]


def child(folder, *words, iterations=1):
    assert main(["train", *QUICK, f"iterations={iterations}", f"run_dir={folder}", *words]) == 0
    return gaitscope.load_run(folder, trust=True)


def error(run, checkpoint=None):
    return judge(walk(run.policy(checkpoint), run.setup(), 0, 16, 3.0), run.robot)["velocity_rmse"]


def test_inputs_are_matched_by_term_and_new_ones_have_no_effect(walking_run, tmp_path, capsys):
    reordered = "[base_velocity,last_action,joint_vel,joint_pos,gravity,gyro,clock,command]"
    run = child(tmp_path / "run", f"init_from={walking_run.folder}", f"task.actor_obs={reordered}", "task.history=4")
    assert "without effect at first: base_velocity, older frames of last_action" in capsys.readouterr().err
    obs = np.random.default_rng(0).normal(size=(8, run.layout.actor.size)).astype(np.float32)
    old = np.zeros((8, walking_run.layout.actor.size), np.float32)
    for name, columns in walking_run.layout.groups.items():
        old[:, columns] = obs[:, run.layout.groups[name][: len(columns)]]
    np.testing.assert_allclose(run.policy(0)(obs), walking_run.policy()(old), atol=1e-4)
    critics = (state["learner"]["critic_state_dict"] for state in (run.checkpoint(0), walking_run.checkpoint()))
    torch.testing.assert_close(*critics)
    assert run.config.amp.warm_start == 0 and run.config.ppo.gamma == walking_run.config.ppo.gamma


def test_five_iterations_do_not_spoil_the_policy_and_the_run_outlives_its_parent(
    walking_run, tmp_path, run_outcome, differences
):
    parent = shutil.copytree(walking_run.folder, tmp_path / "parent")
    words = [f"init_from={parent}", "task.commands.forward=[-1,1.5]"]
    whole, cut = child(tmp_path / "whole", *words, iterations=5), child(tmp_path / "cut", *words)
    assert error(whole) < 1.4 * error(walking_run)
    assert json.loads((cut.folder / "run.json").read_text())["parent"] == {"run": str(parent), "iteration": 1}
    shutil.rmtree(parent)
    shutil.rmtree(cut.checkpoint_folder)  # as if it had died before its first
    (cut.folder / "summary.json").unlink()
    assert main(["train", "--resume", str(cut.folder), "iterations=5"]) == 0
    assert not differences(run_outcome(whole.folder), run_outcome(cut.folder))


def physical(run, qpos, qvel, targets):
    """The joint targets of a run's first policy in these states, after these last targets, by its environment."""
    with Env.for_testing(run.setup(), len(qpos)) as env:
        robot = env.robot
        env.reset(np.arange(len(qpos)), qpos.copy(), qvel.copy())
        env.task.command[:], env.task.start_phase[:] = [0.5, 0.1, -0.3], 0.2
        env.state.action = ((targets - robot.pose) / robot.action_scale).astype(np.float32)
        return robot.pose + robot.action_scale * run.policy(0 if run.config.init_from else None)(env.observe())


@pytest.fixture
def other_units(tmp_path):
    """The words for another action scale, another pose, and a task whose observations are not scaled."""
    pose = {f"{leg}_{joint}_joint": angle for leg in LEGS for joint, angle in (("thigh", 0.9), ("calf", -1.75))}
    (tmp_path / "dog.yaml").write_text(json.dumps({"model": "quadruped", "action_scale": 0.5, "pose": pose}))
    (tmp_path / "raw.py").write_text(
        "import gaitscope\nfrom gaitscope.tasks.velocity import Velocity\n"
        "@gaitscope.task\nclass Raw(Velocity):\n    scales_observations = False\n"
    )
    return [f"robot={tmp_path}/dog.yaml", f"modules={tmp_path}/raw.py", "task.name=raw", "amp.generated=4"]


@pytest.mark.parametrize("network", ["policy=simba", "network.normalize=false", "network.kind=gated"])
def test_a_policy_acts_as_before_in_other_units(network, other_units, train_tiny, tmp_path):
    modules = [f"modules={EXAMPLES / 'custom_terms.py'}"] * ("gated" in network)
    assert train_tiny(tmp_path / "parent", network, "diagnostics.enabled=false", "ppo.target_kl=null", *modules) == 0
    parent = gaitscope.load_run(tmp_path / "parent", trust=True)
    words = [f"init_from={parent.folder}", *other_units, "num_envs=8", "--trust"]
    assert main(["train", *QUICK[1:], "iterations=1", f"run_dir={tmp_path}/run", *words]) == 0
    rng, robot = np.random.default_rng(0), parent.robot
    qpos = robot.standing_qpos + np.pad(rng.normal(0, 0.2, (8, 12)), ((0, 0), (7, 0)))
    states = qpos, rng.normal(size=(8, 18)), robot.pose + rng.normal(0, 0.2, (8, 12))
    wanted = physical(parent, *states)
    assert wanted.std(axis=0).min() > 3e-4
    np.testing.assert_allclose(physical(gaitscope.load_run(tmp_path / "run", trust=True), *states), wanted, atol=1e-5)


def test_the_curriculum_goes_on_at_the_same_height_of_step(train_tiny, tmp_path):
    ground = ["task.terrain.kinds=[stairs]", "task.terrain.resolution=0.1", "diagnostics.enabled=false"]
    assert train_tiny(tmp_path / "parent", *ground, "task.terrain.levels=5", "task.terrain.stair_height=0.08") == 0
    state = gaitscope.load_run(tmp_path / "parent").checkpoint()
    state["ranks"][0]["env"]["level"][:] = torch.tensor([4, 4, 2, 2, 3, 0, 4, 1])
    write_checkpoint(kept := tmp_path / "parent" / "keep.pt", state)
    words = [f"init_from={kept}", "task.terrain.stair_height=0.16", "num_envs=8", f"run_dir={tmp_path}/run"]
    assert main(["train", *QUICK[1:], "iterations=1", *words]) == 0
    first = gaitscope.load_run(tmp_path / "run").checkpoint(0)["ranks"][0]["env"]
    assert first["level"].tolist() == [2, 2, 1, 1, 1, 0, 2, 0]


def test_another_task_is_told_what_does_not_carry_over(walking_run, tmp_path, capsys):
    assert (
        main(["train", "getup", *QUICK, "iterations=1", f"init_from={walking_run.folder}", f"run_dir={tmp_path}/a"])
        == 0
    )
    said = capsys.readouterr().err
    assert "Not carried over to the actor: command, clock." in said and "the meaning of the actions" in said


def test_a_student_with_another_network_other_inputs_and_other_units_learns_to_walk(walking_run, other_units, tmp_path):
    words = [f"distill_from={walking_run.folder}", "distill_rounds=20", "policy=simba", "task.history=2", *other_units]
    student = child(tmp_path / "run", *words)
    assert student.config.network.kind == "simba" and error(student, 0) < 1.5 * error(walking_run)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["init_from=RUN", "policy=simba"], "use distill_from"),
        (["init_from=RUN", "robot=humanoid"], "other joints"),
        (["init_from=RUN", "task.physics.control_rate=100"], "must be that of"),
        (["init_from=RUN", "amp.warm_start=3"], "no effect with init_from"),
        (["init_from=RUN", "distill_from=RUN"], "one parent"),
        (["distill_from=RUN", "task.clock=false"], "the teacher's observation 'clock'"),
        (["init_from=nowhere"], "does not exist"),
    ],
)
def test_mistakes_are_named(words, message, walking_run, tmp_path, capsys):
    words = [word.replace("RUN", str(walking_run.folder)) for word in words]
    assert main(["train", *words, f"run_dir={tmp_path}/run"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_parents_modules_need_trust(train_tiny, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("")
    assert train_tiny(tmp_path / "parent", f"modules={tmp_path}/mine.py") == 0
    words = ["train", *QUICK, "iterations=1", f"init_from={tmp_path}/parent", f"run_dir={tmp_path}/run"]
    assert main(words) == 2 and "--trust" in capsys.readouterr().err
    assert main([*words, "--trust"]) == 0 and (tmp_path / "run" / "modules" / "mine.py").is_file()


def test_a_child_that_gives_up_its_parents_lead_foot_is_told(walking_run, train_tiny, tmp_path, capsys):
    words = f"init_from={walking_run.folder}", "network.lead_foot=false", "iterations=1", "diagnostics.enabled=false"
    assert train_tiny(tmp_path, *words, "ppo.rollout=stepwise") == 0
    assert "only one of the two actors has a lead foot" in "".join(capsys.readouterr())
