import json
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitscope.cli.main import main
from gaitscope.tasks.terms.observations import OBSERVATIONS
from gaitscope.tasks.terms.rewards import REWARDS
from gaitscope.trainer.networks import NETWORKS
from gaitscope.trainer.run import Run

onnxruntime = pytest.importorskip("onnxruntime")


def forget():
    for registry, name in ((NETWORKS, "gated"), (OBSERVATIONS, "yaw_rate_error"), (REWARDS, "narrow_stance")):
        registry.pop(name, None)


def test_a_users_module_adds_a_reward_an_observation_and_a_network(tmp_path, capsys, request):
    request.addfinalizer(forget)
    mine, run = shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "mine"), str(tmp_path / "run")
    words = ["train", str(mine / "custom_terms.yaml"), "iterations=1", "num_envs=8", "amp.warm_start=0"]
    assert main([*words, "evaluate=false", "diagnostics.enabled=false", f"run_dir={run}", "--trust"]) == 0
    events = EventAccumulator(run).Reload()
    (tag,) = (tag for tag in events.Tags()["scalars"] if tag.endswith("narrow_stance"))
    assert events.Scalars(tag)[0].value < 0
    assert Run.open(run).actor().mlp.network.gate.weight.shape == (192, 3 + 2 + 1 + 3 * 42)

    shutil.rmtree(mine)
    forget()
    for command in ("eval", "play", "export"):
        assert main([command, run]) == 2
        assert "--trust" in capsys.readouterr().err and "gated" not in NETWORKS
    assert main(["export", run, "--trust"]) == 0
    metadata = onnxruntime.InferenceSession(f"{run}/policy.onnx").get_modelmeta().custom_metadata_map["gaitscope"]
    term = json.loads(metadata)["observations"][2]
    assert (term["name"], term["custom"], term["offsets"]) == ("yaw_rate_error", True, [5])
    assert term["meaning"].startswith("The commanded yaw rate minus")
