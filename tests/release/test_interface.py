"""Release 2's Python names, commands, flags, config keys, TensorBoard tags and JSON keys."""

import importlib
import json
from pathlib import Path

import pytest
import yaml

from gaitscope.cli.main import main

HERE = Path(__file__).parent
NAMES = json.loads((HERE / "released_names.json").read_text())
RELEASED = json.loads((HERE / "interface.json").read_text())
# CHANGELOG.md names the tags of which these were copies.
LEFT_THE_OVERVIEW = {f"0_overview/{name}" for name in ("gap", "gap_sensors", "jitter", "episode_seconds")}

CLIP_KEYS = "robot=quadruped fps=50 quaternion=wxyz up=z angles=radians source=quadruped frames=[0,9] ground=true"
SEARCH_KEYS = "horizon=0.5 advance=0.1 iterations=3 threads=1"
COMMAND_LINES = [
    "train absent.yaml seed=1 --trust",
    "train --resume absent iterations=5",
    "train --replay absent.pt",
    "eval absent --checkpoint best --trust --seed 1 --json --footfall a.png --terrain",
    "eval absent --sweep friction payload pushes latency=0,0.02 --robots 2 --plot a.png",
    "play absent --checkpoint 0 --trust --video a.gif --command 0.5 0 0 --seconds 1 --size 64x48",
    "play absent --video a.gif --ground stairs --level 1",
    "export absent --checkpoint 0 --trust --output a.onnx",
    "export absent --for unitree",
    "play absent --web",
    "train rough init_from=absent",
    "train distill_from=absent policy=simba task.history=5",
    "train tracking task.clip=absent.pkl",
    "train getup robot=absent.xml",
    "train modules=absent.py task.name=walk_to_goal",
    "compare mlp_vs_simba robot=absent.yaml iterations=200 run_dir=runs/study",
    "compare absent.yaml seeds=[0,1] run_dir=a --jobs 1 --trust",
    "report absent flat_run --output a.html --title A",
    "diagnose absent --checkpoint best --seed 1 --trust --json",
    "diagnose absent.pt recording.npz --activation elu",
    "robot check absent.xml --output a.yaml --force --picture a.png --json",
    "robot check absent.xml --no-picture",
    f"motion info absent.csv --json --preview a.png legs=[FR,FL,RR,RL] {CLIP_KEYS}",
    f"motion convert absent.csv a.npz --no-preview rate=50 joint_order=model {CLIP_KEYS}",
    "motion convert absent.csv --output a.npz --preview a.png joints=[a,b]",
    "motion generate a.npz --no-preview robot=absent.xml gait=pace forward=1 sideways=0.1 yaw=1 seconds=1 rate=60",
    f"motion refine absent.csv a.npz rate=200 collisions=all friction=0.9 mass=2 torque=0.8 {SEARCH_KEYS} {CLIP_KEYS}",
    f"motion audit absent.csv --json --plot a.png --replan substeps=2 {SEARCH_KEYS} {CLIP_KEYS}",
    "motion audit absent.csv --sweep friction=[0.5] mass=[1.2] torque=[0.4,0.8]",
]
# Between them and the stored runs, most keys are away from their defaults.
OTHER_SETTINGS = [
    """
    seed=3 max_seconds=600 checkpoint_every=1 keep_checkpoints=3 diagnostics.every=1 network.hidden=[8,8]
    network.normalize=false network.mirror=false network.mirror_critic=true ppo.learning_rate=0.002 ppo.target_kl=null
    ppo.gamma=0.9 ppo.lam=0.8 ppo.clip=0.3 ppo.entropy=0.01 ppo.noise=0.5 ppo.max_grad_norm=2 ppo.lipschitz=0.002
    amp.weight=0.5 amp.gaits=[pace,walk] amp.lift=1.5 amp.generated=2 amp.mirror=false amp.learning_rate=0.002
    amp.gradient_penalty=1 amp.updates=1 task.episode_seconds=3 task.clock=true task.history=2 task.fall_penalty=1
    task.reference_starts=0.5 task.rewards.torque=0 task.physics.control_rate=100 task.physics.substeps=3
    task.physics.collisions=all task.physics.solver=newton task.physics.solver_iterations=9 task.stride.period=0.5
    task.stride.duty=0.6 task.stride.height=0.05 task.stride.rear_lag=0.25 task.commands.forward=[0,1]
    task.commands.sideways=[0,0] task.commands.yaw=[-2,2] task.commands.standing=0.1 task.commands.hold=[1,2]
    task.randomization.friction=[0.5,1] task.randomization.link_mass=[1,1.2] task.randomization.payload=[0,0.2]
    task.randomization.com_shift=0.01 task.randomization.gains=[1,1.1] task.randomization.delay=[0,0.03]
    task.randomization.push_speed=1 task.randomization.push_every=[1,2] task.randomization.noise=0.5
    """,
    """
    policy=simba network.width=8 network.blocks=2 network.layer_norm=false network.residual=false
    diagnostics.enabled=false amp.clips=[clip.npz] amp.read.fps=60 amp.read.frames=[0,45] amp.read.ground=false
    task.commands.from_clips=true task.clock=false task.action=impedance task.randomization.enabled=false
    task.physics.collisions=ground task.terrain.kinds=[rough,slopes,stairs] task.terrain.levels=2
    task.terrain.roughness=0.02 task.terrain.slope=10 task.terrain.stair_height=0.05 task.terrain.stair_depth=0.4
    task.terrain.resolution=0.2
    """,
    # A new default must not make any of these a key without effect.
    "amp.weight=0 task.physics.solver=pgs task.physics.solver_iterations=9 task.physics.substeps=4 ppo.threads=1",
]


@pytest.mark.parametrize("module", NAMES)
def test_names_import_and_take_their_arguments(module, read):
    for name in NAMES[module]:
        found = getattr(importlib.import_module(module), name)
        if (then := RELEASED["arguments"].get(f"{module}.{name}")) is None:
            continue
        now = read.arguments(found)
        positional = [key for key in then if then[key].startswith("POSITIONAL")]
        assert list(now)[: len(positional)] == positional, name
        for key, kind in then.items():
            allowed = {kind, kind.replace("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD")}
            assert now.get(key) in allowed | {f"{other}?" for other in allowed}, f"{name}({key})"
        assert all(now[key].endswith("?") for key in now.keys() - then.keys()), f"{name} needs a new argument"


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_commands_keep_their_flags(command, read):
    assert set(RELEASED["flags"][command]) <= set(read.flags(command))


@pytest.mark.parametrize("line", COMMAND_LINES, ids=lambda line: line[:40])
def test_a_command_line_is_read_as_far_as_its_missing_input(line, stored, capsys):
    assert main(line.split()) == 2
    message = capsys.readouterr().err
    assert "absent" in message and "unrecognized" not in message


def test_a_released_config_trains_and_logs_the_released_tags_and_keys(stored, read):
    read.printed(*read.NEW_RUN)
    given, taken = read.settings("flat_run"), read.settings("new_run")
    assert set(RELEASED["config"]) <= taken.keys()
    given |= {"run_dir": "new_run", "num_envs": 256, "diagnostics.pictures_every": 1, "evaluate": False}
    assert {key: taken[key] for key in given} == given
    tags = read.tags("new_run")
    for kind, released in RELEASED["tags"].items():
        assert set(released) - LEFT_THE_OVERVIEW <= set(tags[kind])
    assert set(RELEASED["summary"]) <= set(read.dotted(json.loads(Path("new_run/summary.json").read_text())))


@pytest.mark.parametrize("words", OTHER_SETTINGS, ids=["generated_gaits", "clips_on_terrain", "no_style"])
def test_keys_take_other_values(words, stored, read):
    words = [*words.split(), "iterations=1", "num_envs=4", "threads=1", "evaluate=false", "ppo.steps=4"]
    words += [] if "diagnostics.enabled=false" in words else ["diagnostics.pictures_every=0"]
    words += [] if "amp.weight=0" in words else ["amp.warm_start=0"]
    read.printed("train", *words, "run_dir=new_run")
    given = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in words) if key != "amp.clips"}
    taken = read.settings("new_run")
    assert {key: taken[key] for key in given} == given


def test_robot_check_keeps_its_json_keys(stored, read):
    assert set(RELEASED["robot check"]) <= set(read.dotted(read.as_json("robot", "check", "quadruped", "--no-picture")))
