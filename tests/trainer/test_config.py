"""Configs as people type them give the same settings; anything else gets one message that names the cause."""

import random

import pytest

from gaitscope.core.errors import InputError
from gaitscope.core.keys import all_keys
from gaitscope.core.schema import build
from gaitscope.core.yaml_reader import MAX_BYTES, parse_yaml
from gaitscope.trainer.config import Config
from gaitscope.trainer.settings import read_settings, resolve, resolve_resumed, restore, shipped, to_yaml
from gaitscope.trainer.settings.recipes import formulas_of

TYPED = """\
# Größe
num_envs: 4_096
run_dir: ~/läufe/run 1
evaluate: False
network: {mirror_critic: yes}
ppo:
  learning_rate: 3e-4
  target_kl: None
amp:
task.commands.forward: [-.5, 2]
"""


@pytest.fixture
def read(tmp_path):
    def config(text=None, *words, encoding="utf-8"):
        file = None
        if text is not None:
            (file := tmp_path / "mein läufer.yaml").write_bytes(text.encode(encoding))
        return resolve(read_settings(file and str(file), words))

    return config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_as_editors_save_it(read, encoding, line_end):
    config = read(TYPED.replace("\n", line_end), encoding=encoding)
    assert (config.num_envs, config.run_dir, config.evaluate) == (4096, "~/läufe/run 1", False)
    assert (config.network.mirror_critic, config.ppo.learning_rate, config.ppo.target_kl) == (True, 0.0003, None)
    assert config.task.commands.forward == (-0.5, 2) and config.amp == read().amp


def test_no_break_spaces_from_a_web_page(read):
    assert read("ppo:\n\xa0\xa0steps:\xa07").ppo.steps == 7


def test_later_layers_win(read):
    config = read("policy: simba\nseed: 3\ntask: {rewards: {upright: -7}}", "seed=010", "task.rewards.torque=0")
    assert (config.seed, config.network.kind) == (10, "simba")
    assert config.task.rewards == read().task.rewards | {"upright": -7, "torque": 0}


@pytest.mark.parametrize("name", ["1e3", "007", "1.10", "a: #b", "???", "yes", "x=1", "走る"])
def test_text_stays_text_also_in_the_stored_config(read, name):
    config = read("run_dir: other", f"run_dir={name}", f"amp.clips={name}")
    assert config.run_dir == name and config.amp.clips == [name]
    assert build(Config, parse_yaml(to_yaml(config), "stored")) == config


def test_paths_count_from_the_file(read, tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("dog.xml", "clips/a.npz"):
        (tmp_path / name).touch()
    config = read("robot: dog.xml\namp.clips: [clips, clips/*.npz, elsewhere.npz]")
    assert config.robot == str(tmp_path / "dog.xml")
    assert config.amp.clips == [str(tmp_path / "clips"), str(tmp_path / "clips/*.npz"), "elsewhere.npz"]
    assert read("robot: quadruped").robot == "quadruped"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 14))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 30))
BAD_FILES = {
    "seed: 1\nseed: 2": "line 2: 'seed' is given twice",
    "ppo: {steps: 3}\nppo.steps: 4": "'ppo.steps' is given twice",
    "ppo: {lerning_rate: 1}": "did you mean 'ppo.learning_rate'",
    "gamma: 0.9": "did you mean 'ppo.gamma'",
    "ppo: 3": "'ppo' is a group",
    "ppo: {gamma: .nan}": "'ppo.gamma' must be a finite number",
    "amp:\n  weight: 0,5": "'amp.weight' cannot be '0,5'",
    "num_envs: 1e7": "'num_envs' must be between 1 and 262144",
    "seed:": "'seed' has no value",
    "run_dir: 1.10": "'run_dir' must be text",
    'robot: "C:\\my\\dog.xml"': "single quotes",
    "ppo:\n\tsteps: 3": "line 2 .* not tabs",
    "seed=1": "`key: value` lines",
    "seed: !!python/object/apply:os.getpid []": "tag .* is not read",
    "modules: [mine.py]": "--trust",
    "a: &a [*a]": "contains itself",
    BOMB: "limit of 20,000 values",
    CHAIN: "limit of 16 levels",
    f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]": "limit of 20,000 values",
    "a: " + "[" * 100: "limit of 16 levels",
    "#" * (MAX_BYTES + 1): "limit of 1 MiB",
}


@pytest.mark.parametrize("text", BAD_FILES, ids=[text[:20] for text in BAD_FILES])
def test_a_bad_file_is_refused_by_cause(read, text):
    with pytest.raises(InputError, match=BAD_FILES[text]):
        read(text)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("seed=1 seed=2", "'seed' is given twice"),
        ("seed", "write key=value"),
        ("task.rewards.upright=x", "'task.rewards.upright' must be a finite number"),
        ("task.commands.yaw=[1,2,3]", "'task.commands.yaw' must be a range"),
        ("seed=${sed}", "'seed' cannot be interpolated"),
        ("seed=${iterations} iterations=${seed}", "cannot be interpolated"),
        ("run_dir=${", "'run_dir' has a broken"),
        ("ppo.gamma=${iterations}", "'ppo.gamma' must be between"),
        ("network.hidden=${robot}", "'network.hidden' (must be a list|cannot be interpolated)"),
        ("extends=ruogh", "did you mean 'rough'"),
        ("seed=1.5", "'seed' must be a whole number"),
        ("seed=???", "'seed' must be a whole number"),
        ("evaluate=maybe", "'evaluate' must be true or false"),
        ("policy=SIMBA", "did you mean 'simba'"),
        ("device=gpu", "'device'"),
        ("task.action=impedence", "did you mean 'impedance'"),
        ("task.commands.yaw=[1,-1]", "'task.commands.yaw' is a range, and must list its lower end first"),
        ("task.rewards=[1]", "'task.rewards' must be a mapping of names"),
        ("num_envs=1 ppo.steps=1 ppo.minibatches=2", "'ppo.minibatches'"),
        ("a." * 2000 + "a=1", "limit of 16 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_word_is_refused_by_key(read, words, message):
    with pytest.raises(InputError, match=message):
        read(None, *words.split())


@pytest.mark.parametrize(
    ("idle", "when", "acts_when"),
    [
        ("amp.batch=77", "amp.weight=0", "amp.weight=0.1"),
        ("amp.clips=a.npz", "amp.weight=0", ""),
        ("amp.read.fps=77", "", "amp.clips=a.npz"),
        ("amp.gaits=pace", "amp.clips=a.npz", "amp.weight=0"),
        ("amp.critic_lead=77", "amp.warm_start=0", "amp.warm_start=1"),
        ("task.rewards.gait_contact=-77", "task.clock=false", ""),
        ("task.rewards.upright=-77", "amp.weight=1", "amp.weight=0.9"),
        ("task.fall_penalty=77", "amp.weight=1", ""),
        ("task.randomization.noise=77", "task.randomization.enabled=false", ""),
        ("task.terrain.levels=17", "", "task.terrain.kinds=rough"),
        ("task.terrain.slope=7", "task.terrain.kinds=rough", "task.terrain.kinds=slopes"),
        ("diagnostics.every=77", "diagnostics.enabled=false", ""),
    ],
)
def test_an_option_acts_or_is_refused(read, idle, when, acts_when):
    with pytest.raises(InputError, match=f"'{idle.split('=')[0]}' has no effect"):
        read(None, idle, *when.split())
    assert read(None, idle, *acts_when.split()) != read(None, *acts_when.split())


def test_a_stored_config_that_was_cut_short_is_refused(read):
    text = to_yaml(config := read(None, "task.physics.control_rate=100"))
    assert restore(parse_yaml(text, "stored")) == config
    for lines in range(1, text.count("\n"), 7):
        with pytest.raises(InputError):
            restore(parse_yaml("".join(text.splitlines(True)[:lines]), "stored"))


def test_resuming_judges_only_what_changes(read):
    stored = read(None, "diagnostics.every=77", "ppo.steps=7")
    config = resolve_resumed(stored, {"diagnostics": {"enabled": False}, "ppo": None, "seed": 0})
    assert (config.diagnostics.enabled, config.ppo.steps) == (False, 7)


@pytest.mark.parametrize("name", [name for name in shipped("tasks") if name not in ("getup", "paper", "tracking")])
@formulas_of({"height": 0.3, "pace": 1, "fall_speed": 1.7})
def test_a_shipped_velocity_config_goes_with_any_switch(name):
    assert resolve(read_settings(name)) != resolve({})
    assert resolve(read_settings(name, ["amp.weight=0"])).amp.weight == 0
    assert resolve(read_settings(name, ["amp.clips=a.npz"])).amp.clips == ["a.npz"]


PIECES = [
    *"[]{}:,-#&*!|>'\"%@`?=.~ \t\n\0é",
    "1e999",
    "null",
    "yes",
    "<<",
    "${a}",
    "-1",
    "0",
    "7",
    "&a ",
    "*a",
    "!!int ",
]


def test_mangled_input_gives_a_config_or_one_message(read):
    rng, keys, accepted = random.Random(0), [*all_keys(Config), "ppo", "task.rewards.x", "network.options.x"], 0
    for case in range(300):
        text, noise = list(TYPED), "".join(rng.choices(PIECES, k=rng.randint(0, 3)))
        text[(at := rng.randrange(len(text))) : at + rng.randint(0, 8)] = noise
        key = rng.choice(keys)
        arguments = [("".join(text),), (f"{key}: {noise}",), (None, f"{key}={noise}")][case % 3]
        try:
            config = read(*arguments)
        except InputError as error:
            assert "\n" not in str(error) and len(str(error)) < 500, arguments
            continue
        assert build(Config, parse_yaml(to_yaml(config), "stored")) == config, arguments
        accepted += 1
    assert 15 < accepted < 250
