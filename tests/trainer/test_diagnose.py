import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from rsl_rl.models import MLPModel, RNNModel
from tensordict import TensorDict

import gaitscope
from gaitscope.cli.main import main
from gaitscope.policies import GRU, PolicyModel, TorchPolicy, to_onnx
from gaitscope.tasks.velocity.ranking import in_order
from gaitscope.tasks.velocity.task import Velocity
from gaitscope.trainer.diagnosis.description import DescribedPolicy
from gaitscope.trainer.diagnosis.ranking import describe_run
from gaitscope.trainer.training import train

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

INPUTS, ACTIONS = 6, 4
# One observation for each phase, so that a phase's mean Jacobian is known whichever states are drawn.
STATES = torch.tensor([[1.0, -2, 0.5, 3, 0, 1], [-1.0, 2, 4, -3, 1, 1]])


def diagnose(capsys, *words):
    capsys.readouterr()
    assert main(["diagnose", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def rank(function, at, scale=1.0):
    values = np.linalg.svd(torch.autograd.functional.jacobian(function, at) * scale, compute_uv=False)
    return math.exp(-np.sum(values / values.sum() * np.log(values / values.sum())))


def stock_actor(distribution="GaussianDistribution"):
    torch.manual_seed(0)
    example, gaussian = TensorDict({"x": torch.zeros(1, INPUTS)}, [1]), {"class_name": distribution}
    actor = MLPModel(example, {"actor": ["x"]}, "actor", ACTIONS, [16, 8], "tanh", True, distribution_cfg=gaussian)
    actor.obs_normalizer.update(torch.randn(100, INPUTS) * torch.arange(1, 7) / 3 + 1)
    return actor.eval()


@pytest.fixture
def actor(tmp_path, monkeypatch):
    """A stock rsl_rl actor, with its checkpoint and one robot's recording in the working folder."""
    monkeypatch.chdir(tmp_path)
    actor, steps = stock_actor(), np.arange(1000)
    torch.save({"actor_state_dict": actor.state_dict(), "iter": 5, "infos": None}, "model.pt")
    stance = steps // 10 % 2
    joints = np.sin(2 * np.pi * 2 * steps * 0.02) + 0.5 * np.sin(2 * np.pi * 15 * steps * 0.02)
    joints[450:500] += 5  # the jump of a reset
    np.savez(
        "log.npz",
        obs=STATES[stance],
        contacts=np.repeat(stance[:, None], 4, axis=1),
        actions=actor.as_jit()(STATES[stance]).detach(),
        joint_pos=joints[:, None],
        resets=(steps == 450) | (steps == 500),
        dt=0.02,
    )
    return actor


@pytest.mark.parametrize("layout", [6, 3, 2])
def test_rsl_rl_checkpoint_gives_the_ranks_of_the_model_itself(actor, capsys, layout):
    normalizer = actor.obs_normalizer.state_dict()
    joint = {f"{net}.{key}": value for net in ("actor", "critic") for key, value in actor.mlp.state_dict().items()}
    joint["std"] = torch.ones(ACTIONS)
    if layout == 3:
        torch.save(
            {"model_state_dict": joint | {f"actor_obs_normalizer.{k}": v for k, v in normalizer.items()}}, "model.pt"
        )
    elif layout == 2:
        torch.save({"model_state_dict": joint, "obs_norm_state_dict": normalizer}, "model.pt")
    result = diagnose(capsys, "model.pt", "log.npz", "--activation", "tanh")
    swing, stance = (rank(actor.mlp, state) for state in actor.obs_normalizer(STATES))
    found = result["diagnostics"]
    assert [found["rank/swing"], found["rank/stance"]] == pytest.approx([swing, stance], abs=1e-3)
    assert found["rank/gap_low"] <= swing - stance <= found["rank/gap_high"]
    assert found["jitter/joint"] == pytest.approx(0.25 / 1.25, abs=1e-4) and found["jitter/valid_share"] == 0.9
    assert result["messages"] == []


def test_the_activation_is_found_from_the_actions_or_asked_for(actor, capsys):
    found, given = (diagnose(capsys, "model.pt", "log.npz", *words) for words in ([], ["--activation", "tanh"]))
    assert found["diagnostics"] == given["diagnostics"] and "activation is tanh" in found["messages"][0]
    assert main(["diagnose", "model.pt", "log.npz", "--activation", "elu"]) == 2
    assert "with tanh, not elu" in capsys.readouterr().err
    arrays = dict(np.load("log.npz"))
    np.savez("other.npz", **arrays | {"actions": arrays["actions"] + 0.1})
    np.savez("none.npz", **{key: value for key, value in arrays.items() if key != "actions"})
    for file in ("other.npz", "none.npz"):
        assert main(["diagnose", "model.pt", file]) == 2 and "as in --activation elu" in capsys.readouterr().err
    assert (
        "differ from the recorded" in diagnose(capsys, "model.pt", "other.npz", "--activation", "tanh")["messages"][0]
    )


class Odd(torch.nn.Module):
    def __init__(self, module, forward):
        super().__init__()
        self.module, self.function = module, forward

    def forward(self, obs):
        return self.function(self.module, obs)


ODD = {
    "detached.pt": lambda net, x: net(torch.cat([x[:, :2], x[:, 2:].detach()], 1)),
    "in_place.pt": lambda net, x: net(x.clamp_(-100, 100)),
    "first_row.pt": lambda net, x: net(x)[0],
    "pair.pt": lambda net, x: (net(x), 2 * x),
    "value_first.pt": lambda net, x: (x.sum(1), net(x)),
    "by_key.pt": lambda net, x: {"estimate": 2 * x, "action_std": x[:, :4].exp(), "action_mean": net(x)},
    "by_recording.pt": lambda net, x: (2 * x[:, :4], net(x)),
    "by_name.onnx": lambda net, x: (2 * x[:, :3], net(x)),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("file", ODD)
def test_an_export_is_measured_by_the_action_that_it_really_gives(actor, capsys, file):
    module = actor.as_jit()
    odd, example = Odd(module, ODD[file]), (STATES[:1].clone(),)
    if file.endswith("onnx"):
        pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        torch.onnx.export(odd, example, file, output_names=["velocity", "actions"], dynamo=False)
    else:
        torch.jit.trace(odd, example, strict=False).save(file)
    if "recording" not in file:
        np.savez("log.npz", **{key: value for key, value in np.load("log.npz").items() if key != "actions"})
    result = diagnose(capsys, file, "log.npz", "--trust")
    expected = [rank(lambda x: module(x[None])[0], state) for state in STATES]
    assert [result["diagnostics"][f"rank/{p}"] for p in ("swing", "stance")] == pytest.approx(expected, abs=2e-3)
    assert ("Of the outputs" in result["messages"][0]) == (list(ODD).index(file) > 2)


@pytest.mark.parametrize("kind", ["onnx", "onnx_any_batch", "jit", "pt2"])
def test_exports_give_the_ranks_of_the_raw_jacobian(actor, capsys, kind):
    module, example = actor.as_jit(), (STATES[:1].clone(),)
    if kind.startswith("onnx"):
        pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        axes = {"obs": {0: "batch"}} if kind == "onnx_any_batch" else None
        torch.onnx.export(module, example, file := "p.onnx", input_names=["obs"], dynamic_axes=axes, dynamo=False)
    else:
        if kind == "jit":
            torch.jit.script(module).save(file := "p.pt")
        else:
            torch.export.save(torch.export.export(module, example), file := "p.pt2")
        assert main(["diagnose", file, "log.npz"]) == 2 and "--trust" in capsys.readouterr().err
    found = diagnose(capsys, file, "log.npz", *([] if kind.startswith("onnx") else ["--trust"]))["diagnostics"]
    expected = [rank(lambda x: module(x[None])[0], state) for state in STATES]
    assert [found["rank/swing"], found["rank/stance"]] == pytest.approx(expected, abs=2e-3)
    stock = diagnose(capsys, "model.pt", "log.npz", "--activation", "tanh")["diagnostics"]
    assert found["rank_per_std/gap"] == pytest.approx(stock["rank_per_std/gap"], abs=2e-3)


class Split(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, command, history):
        return self.module(torch.cat([history.flatten(1), command], 1))


def test_named_inputs_are_fed_by_name_or_side_by_side(actor, capsys):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    module, arrays = actor.as_jit(), dict(np.load("log.npz"))
    example = torch.zeros(1, 2), torch.zeros(1, 2, 2)
    torch.onnx.export(Split(module), example, "p.onnx", input_names=["velocity_commands", "joints"], dynamo=False)
    obs = arrays.pop("obs")
    np.savez("named.npz", joints=obs[:, :4].reshape(-1, 2, 2), velocity_commands=obs[:, 4:], **arrays)
    np.savez("flat.npz", obs=np.roll(obs, 2, axis=1), **arrays)
    found, flat = (diagnose(capsys, "p.onnx", file) for file in ("named.npz", "flat.npz"))
    assert found["diagnostics"] == flat["diagnostics"] and "order: velocity_commands, joints" in flat["messages"][0]
    assert not any("differ from the recorded" in message for message in found["messages"])
    assert "differ from the recorded" in " ".join(diagnose(capsys, "p.onnx", "log.npz")["messages"])
    whole = rank(lambda x: module(x[None])[0], STATES[0])
    joints = rank(lambda x: module(torch.cat([x, STATES[0, 4:]])[None])[0], STATES[0, :4])
    assert [found["diagnostics"][f"{row}/swing"] for row in ("rank", "rank_sensors")] == pytest.approx(
        [whole, joints], abs=2e-3
    )
    other = diagnose(capsys, "p.onnx", "named.npz", "--non-sensors", "joints")["diagnostics"]
    assert other["sensitivity/all_sensors"] == other["sensitivity/velocity_commands"]
    for change, message in (({}, "no array 'joints'"), ({"joints": obs[:, :3]}, "shape (1000, 4)")):
        np.savez("bad.npz", velocity_commands=obs[:, 4:], **arrays, **change)
        assert main(["diagnose", "p.onnx", "bad.npz"]) == 2 and message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("lstm", "model.pt"),
        ("gru", "old.pt"),
        ("lstm", "script.pt"),
        ("gru", "script.pt"),
        ("lstm", "p.onnx"),
        ("gru", "unnamed.onnx"),
    ],
)
def test_a_recurrent_policy_is_measured_in_the_states_that_it_had(actor, capsys, cell, file):
    """Every episode is one step of swing and one of stance, so each phase has one observation and one state."""
    example, gaussian = TensorDict({"x": STATES[:1]}, [1]), {"class_name": "GaussianDistribution"}
    shape = {"distribution_cfg": gaussian, "rnn_type": cell, "rnn_hidden_dim": 5, "rnn_num_layers": 2}
    model = RNNModel(example, {"actor": ["x"]}, "actor", ACTIONS, [8], "tanh", **shape).eval()
    for weight in model.rnn.parameters():
        weight.data *= 3

    def act(obs, hidden):
        model.reset(hidden_state=hidden)
        return model(TensorDict({"x": obs[None]}, [1]))[0]

    with torch.no_grad():
        first, hidden = act(STATES[0], None), model.get_hidden_state()
        actions, stance = torch.stack([first, act(STATES[1], hidden)]), np.arange(20)[:, None].repeat(16, 1) % 2
    np.savez(
        "log.npz",
        obs=STATES[stance],
        actions=actions[stance],
        contacts=stance[..., None].repeat(4, 2),
        resets=stance == 0,
    )
    if file.endswith("onnx"):
        pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        graph = model.as_onnx()
        names = {"input_names": graph.input_names, "output_names": graph.output_names} if file == "p.onnx" else {}
        torch.onnx.export(graph, graph.get_dummy_inputs(), file, dynamo=False, **names)
    elif file == "script.pt":
        torch.jit.script(model.as_jit()).save(file)
    elif file == "old.pt":
        weights = {f"actor.{key}": value for key, value in model.mlp.state_dict().items()} | {"std": torch.ones(4)}
        weights |= {f"memory_{of}.{key}": value for of in "ac" for key, value in model.rnn.state_dict().items()}
        torch.save({"model_state_dict": weights}, file)
    else:
        torch.save({"actor_state_dict": model.state_dict()}, file)
    result = diagnose(capsys, file, "log.npz", "--trust")
    expected = [rank(partial(act, hidden=state), obs) for obs, state in zip(STATES, (None, hidden), strict=True)]
    assert abs(expected[1] - rank(partial(act, hidden=None), STATES[1])) > 0.02  # the state matters
    assert [result["diagnostics"][f"rank/{p}"] for p in ("swing", "stance")] == pytest.approx(expected, abs=6e-3)
    text = " ".join(result["messages"])
    assert "is recurrent" in text and "differ from the recorded" not in text


def test_a_message_names_its_row(actor, capsys):
    arrays = dict(np.load("log.npz"))
    np.savez("few.npz", **arrays, moving=arrays["contacts"][:, 0] == 0, input_names=["gyro"] * 4 + ["clock"] * 2)
    assert main(["diagnose", "model.pt", "few.npz", "--activation", "tanh"]) == 0
    text = capsys.readouterr().out
    assert "\nmoving robots only: The moving stance phase is starved" in text and "\nrank: Stance is mostly" in text
    assert "\nsensor inputs only  " in text and "\nsensor inputs only: all but clock" in text


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {"actor_state_dict": Touch()}, "more than tensors"),
        (
            lambda: {"actor_state_dict": stock_actor().state_dict() | {"rnn.w": torch.ones(1)}},
            "(it has 'rnn.w')",
        ),
        (lambda: {"actor_state_dict": stock_actor("HeteroscedasticGaussianDistribution").state_dict()}, "ONNX"),
        (lambda: [1], "not an rsl_rl checkpoint"),
    ],
)
def test_other_checkpoints_are_refused_and_never_run(actor, capsys, content, message):
    torch.save(content(), "model.pt")
    assert main(["diagnose", "model.pt", "log.npz"]) == 2
    assert message in capsys.readouterr().err and not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contacts": None}, "no array 'contacts'"),
        ({"contacts": np.full((1000, 4), 30.0)}, "vertical_force > 1.0"),
        ({"contacts": np.ones((999, 4))}, "shape (1000, feet)"),
        ({"obs": np.ones((1000, 5))}, "takes 6 inputs"),
        ({"obs": np.full((1000, 6), np.nan)}, "is finite"),
        ({"obs": np.array([Touch()])}, "without Python objects"),
        ({"dt": None}, "needs 'dt'"),
        ({"foot_names": ["a", "b"]}, "4 different names"),
        ({"input_names": ["gyro"]}, "each of the 6 inputs"),
        ({"format_version": 2}, "newer than"),
    ],
)
def test_bad_recordings_get_one_message(actor, capsys, change, message):
    arrays = dict(np.load("log.npz")) | change
    np.savez("bad.npz", **{key: value for key, value in arrays.items() if value is not None})
    assert main(["diagnose", "model.pt", "bad.npz"]) == 2
    assert message in capsys.readouterr().err and not Path("ran").exists()


def test_a_starved_phase_is_null_with_a_message(actor, capsys):
    np.savez("stand.npz", obs=np.random.default_rng(0).normal(size=(20, 16, INPUTS)), contacts=np.ones((20, 16, 4)))
    result = diagnose(capsys, "model.pt", "stand.npz", "--activation", "tanh")
    assert result["diagnostics"]["rank/gap"] is None and result["diagnostics"]["rank/count_stance"] == 320
    assert any("The gait has no swing" in message for message in result["messages"])


def test_checkpoints_are_ordered_by_walking_then_tracking_then_chatter():
    rows = [
        {"iteration": index, "walks": walks, "velocity_rmse": rmse, "chatter": chatter, "fall_rate": falls}
        for index, (walks, rmse, chatter, falls) in enumerate(
            [
                (False, math.nan, 0.0, 0.0),
                (False, 0.05, 0.0, 0.5),
                (False, 0.30, 0.0, 0.0),
                (True, 0.120, 0.001, 0.0),
                (True, 0.100, 0.020, 0.0),
                (True, 0.109, 0.010, 0.0),
            ]
        )
    ]
    assert [row["iteration"] for row in in_order(rows)] == [5, 4, 3, 2, 0, 1]


def test_a_run_is_judged_as_eval_judges_it_and_a_damaged_checkpoint_is_skipped(tmp_path, capsys):
    tiny = {"iterations": 2, "num_envs": 16, "amp": {"weight": 0}, "checkpoint_every": 1, "evaluate": False}
    train(tiny | {"run_dir": str(tmp_path), "threads": 1, "diagnostics": {"enabled": False}})
    (tmp_path / "checkpoints" / "iteration_000001.pt").write_bytes(b"cut short")
    result = diagnose(capsys, tmp_path)
    rows = {row["iteration"]: row for row in result["checkpoints"]}
    assert (
        set(rows) == {0, 2}
        and result["recommended"] is None
        and "is not roadworthy:" in describe_run(result, Velocity, False)
    )
    assert main(["eval", str(tmp_path), "--json"]) == 0
    evaluated = json.loads(capsys.readouterr().out)
    assert all(
        rows[2][key] == evaluated[key] for key in ("velocity_rmse", "jitter", "chatter", "shake_margin", "walks")
    )
    assert (tmp_path / "shake.png").samefile(result["shake"]["shake_plot"])
    assert rows[0]["velocity_rmse"] != rows[2]["velocity_rmse"] and 1 < rows[2]["diagnostics"]["rank/stance"] <= 12
    rows[2]["diagnostics"] |= {"rank_moving/legs_gap": -0.3}
    assert "  -0.30  " in describe_run(result, Velocity, False)


def test_a_failing_diagnostic_does_not_end_a_run(train_tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("gaitscope.diagnostics.RankTracker.measure", lambda *_: 1 / 0)
    assert train_tiny(tmp_path / "run", "diagnostics.every=1", "amp.weight=0") == 0
    assert capsys.readouterr().err.count("could not measure ranks (ZeroDivisionError") == 1
    assert "jitter/joint" in (tmp_path / "run" / "summary.json").read_text()


def test_a_described_policy_may_be_recurrent_and_have_a_history_too(tmp_path):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    robot, model = gaitscope.load_robot("quadruped"), PolicyModel("actor", 24, 12, partial(GRU, width=5), noise=0.5)
    (tmp_path / "policy.onnx").write_bytes(to_onnx(model, torch.randn(4, 24), {}))
    keys = ("pose", "kp", "kd", "action_scale")
    control = {key: dict(zip(robot.joint_names, getattr(robot, key).tolist(), strict=True)) for key in keys}
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump({"model": "quadruped"} | control))
    stated = {"robot": "robot.yaml", "rate": 50, "joints": robot.joint_names, "inputs": ["joint_pos"]}
    stated |= {"history": 2, "history_order": "oldest_first", "history_by": "frame"}
    (tmp_path / "inputs.yaml").write_text(yaml.safe_dump(stated))
    described = DescribedPolicy(str(tmp_path / "policy.onnx"), str(tmp_path / "inputs.yaml")).remembering()
    own, frames = TorchPolicy(model).remembering(), torch.randn(4, 3, 12)
    for older, frame in zip([frames[0], *frames], frames, strict=False):
        torch.testing.assert_close(described(frame), own(torch.cat([older, frame], 1)))
