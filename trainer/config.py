"""Every setting of a run, with its default, meaning and range."""

from dataclasses import dataclass
from typing import Any, Literal

from ..core.options import Group, NoEffect, option, section
from ..motion.options import GaitName, ReadOptions
from ..tasks.settings import NO_RAMP, TaskSettings
from ..tasks.velocity.config import NO_GAIT, NO_STYLE, TaskConfig

PRESETS = ("mlp", "simba", "gru")  # the built-in networks, which `policy` can name

_PARENT = NoEffect("with init_from or distill_from", lambda c: c.init_from or c.distill_from)
_NO_GENERATOR = NoEffect("in a task that generates no gaits", lambda c: not c.task.generates_gaits)
_NO_CLIPS = NoEffect("with amp.weight=0", lambda c: not c.amp.weight and not c.task.commands_from_clips())
_OWN_CLIPS = NoEffect("with amp.clips", lambda c: c.amp.clips and c.amp.weight)
_NO_FILLERS = NoEffect(
    "with amp.clips, under their own commands or without a gait clock",
    lambda c: c.amp.clips and (c.task.commands.from_clips or c.task.clock is False),
)
_NO_WARM_START = NoEffect("with amp.warm_start=0", lambda c: not c.amp.warm_start)
_NO_DIAGNOSTICS = NoEffect("with diagnostics.enabled=false", lambda c: not c.diagnostics.enabled)
_BUILT_IN_NETWORK = NoEffect("on a built-in network", lambda c: c.network.kind in PRESETS)


@dataclass
class NetworkConfig(Group):
    kind: str = option("mlp", "`mlp`, `simba`, `gru`, or a network registered by one of `modules`. `policy` sets it.")
    hidden: list[int] = option([128, 128], "MLP and GRU: widths of the MLP's hidden layers.", 1, 8192)
    width: int = option(64, "SimBa: width of the residual stream. GRU: of the recurrent layer.", 1, 4096)
    blocks: int = option(1, "SimBa: residual blocks.", 1, 32)
    layer_norm: bool = option(True, "SimBa: use LayerNorm.")
    residual: bool = option(True, "SimBa: use residual connections.")
    options: dict[str, Any] = option({}, "Further arguments of a registered network.", no_effect=[_BUILT_IN_NETWORK])
    normalize: bool = option(True, "Normalise observations by running statistics.")
    mirror: bool = option(True, "Make the actor left-right symmetric, if the robot is.")
    mirror_critic: bool = option(False, "The same for the critic.")
    lead_foot: bool = option(
        False, "While the gait clock is off, let a symmetric actor prefer one foot for its first step."
    )


@dataclass
class PPOConfig(Group):
    steps: int = option(24, "Steps per environment in an iteration.", 1, 10_000)
    epochs: int = option(2, "Passes over each rollout.", 1, 1000, resumable=True)
    minibatches: int = option(
        8, "Minibatches in a pass; unless stated, at most the samples.", 1, 10_000, resumable=True
    )
    optimizer: Literal["adam", "muon"] = option(
        "adam", "Of actor and critic. Muon orthogonalises the steps of large matrices, and leaves the rest to Adam."
    )
    learning_rate: float = option(1e-3, "The optimiser's rate for the critic, and at the start for the actor.", 0, 10)
    anneal: float = option(
        0.0,
        "The last share of `iterations`, over which the KL target and the critic's rate fall to 2%; 0 keeps them.",
        0,
        1,
        resumable=True,
    )
    target_kl: float | None = option(
        0.02, "Adapt the actor's rate to hold this KL divergence; null fixes it.", 1e-6, 10, resumable=True
    )
    gamma: float = option(0.96, "Discount.", 0, 0.9999)
    first_gamma: float | None = option(
        None, "The first discount, which grows to `gamma` over `task.ramp`.", 0, 0.9999, no_effect=[NO_RAMP]
    )
    lam: float = option(0.85, "Lambda of generalised advantage estimation.", 0, 1, resumable=True)
    compress: float = option(
        0.0,
        "Advantages beyond this many median deviations count by their logarithm; 0 leaves them as they are.",
        0,
        1000,
        resumable=True,
    )
    clip: float = option(0.2, "Clip range of the probability ratio.", 1e-3, 10, resumable=True)
    entropy: float = option(0.003, "Weight of the entropy bonus.", 0, 10, resumable=True)
    noise: float = option(0.5, "Initial standard deviation of the actions.", 1e-3, 10)
    max_grad_norm: float = option(1.0, "Gradients are clipped to this norm.", 1e-6, 1e9, resumable=True)
    lipschitz: float = option(
        0.0, "Weight of the penalty on the gradient of log pi by the observation.", 0, 100, resumable=True
    )
    precision: Literal["auto", "float32", "bfloat16"] = option(
        "auto",
        "Of the update's matrix products. Auto: bfloat16 on a CPU that has instructions for it.",
        resumable=True,
        per_machine=True,
    )
    threads: int = option(
        0,
        "Under autograd, threads for each of the actor's and the critic's updates; 0 fits the cores.",
        0,
        256,
        resumable=True,
        per_machine=True,
    )
    update: Literal["auto", "fused", "autograd"] = option(
        "auto",
        "What computes the networks. Auto: fused kernels for built-in networks on a CPU, and else torch's autograd.",
        resumable=True,
        inherited=False,
    )
    rollout: Literal["auto", "native", "stepwise"] = option(
        "auto",
        "What steps the robots. Auto: one native call under the fused kernels, if the task can be traced, else NumPy.",
        resumable=True,
        inherited=False,
    )


@dataclass
class AmpConfig(Group):
    weight: float = option(0.53, "reward = (1 - weight) task + weight style. 0 turns all use of clips off.", 0, 1)
    clips: list[str] = option(
        [],
        "Reference clip files, folders or patterns. None: the gait generator makes them.",
        no_effect=[_NO_CLIPS],
        path=True,
    )
    gaits: list[GaitName] = option(
        ["trot"],
        "Gaits to generate (a biped has `walk`). The clock keeps the first.",
        no_effect=[_NO_GENERATOR, _OWN_CLIPS, NO_GAIT],
    )
    lift: float = option(
        1.0,
        "Factor on how high the generated gaits, and the clock's reward, lift the feet.",
        0.1,
        5,
        no_effect=[_NO_GENERATOR, NO_STYLE, NO_GAIT],
    )
    generated: int = option(
        48, "Commands for which each gait is generated.", 1, 10_000, no_effect=[_NO_GENERATOR, NO_STYLE, _NO_FILLERS]
    )
    mirror: bool = option(True, "Also use the clips' mirror images, if the robot is symmetric.", no_effect=[_NO_CLIPS])
    warm_start: int = option(
        16,
        "Rounds of imitating a controller that follows the clips, before PPO.",
        0,
        200,
        no_effect=[_NO_GENERATOR, NO_STYLE, _PARENT],
        inherited=False,
    )
    critic_lead: int = option(
        1,
        "Iterations after a warm start in which only the critic and discriminator learn.",
        0,
        no_effect=[_NO_GENERATOR, NO_STYLE, _NO_WARM_START],
    )
    hidden: list[int] = option([128, 64], "Widths of the discriminator's hidden layers.", 1, 8192, no_effect=[NO_STYLE])
    learning_rate: float = option(1e-3, "Adam's rate for the discriminator.", 0, 10, no_effect=[NO_STYLE])
    gradient_penalty: float = option(
        5.0, "Lambda of the penalty on its gradient at reference pairs.", 0, 1000, no_effect=[NO_STYLE]
    )
    updates: int = option(2, "Discriminator steps in an iteration.", 1, 1000, no_effect=[NO_STYLE])
    batch: int = option(
        256, "Reference pairs, and as many policy pairs, in a step.", 1, 1_000_000, no_effect=[NO_STYLE]
    )
    replay: int = option(
        4096,
        "Policy pairs in the replay buffer; each iteration renews an eighth.",
        8,
        10_000_000,
        no_effect=[NO_STYLE],
    )
    read: ReadOptions = section(
        ReadOptions, inherited=False, no_effect=[NoEffect("without amp.clips", lambda c: not c.amp.clips)]
    )


@dataclass
class DiagnosticsConfig(Group):
    enabled: bool = option(
        True,
        "Log the trial, the shake margin, rank and feature health, and raise alarms.",
        resumable=True,
        bookkeeping=True,
    )
    every: int = option(
        40,
        "Iterations between measurements; the last iteration is always measured.",
        1,
        10**9,
        no_effect=[_NO_DIAGNOSTICS],
        resumable=True,
        bookkeeping=True,
    )
    pictures_every: int = option(
        25,
        "Measurements between pictures; the fifth and the last have them too. 0: never.",
        0,
        10**9,
        no_effect=[_NO_DIAGNOSTICS],
        resumable=True,
        bookkeeping=True,
    )


@dataclass
class Config(Group):
    robot: str = option(
        "quadruped",
        "`quadruped`, `humanoid`, a Menagerie name, or an MJCF, URDF or robot YAML file.",
        path=True,
        or_name=True,
    )
    recipe: str | None = option(
        None, "The named settings that the run starts from. Null: the task chooses for the robot.", bookkeeping=True
    )
    policy: Literal["mlp", "simba", "gru"] | None = option(
        "mlp", "Short for `network.kind`. Null with a network of your own."
    )
    seed: int = option(0, "With the config, it decides the result.", 0, 2**32 - 1, bookkeeping=True)
    iterations: int = option(
        600, "PPO iterations in all, also when resuming.", 1, 10**9, resumable=True, bookkeeping=True
    )
    num_envs: int = option(512, "Environments, per process.", 1, 262_144)
    max_seconds: float | None = option(
        None, "Stop, with a checkpoint, this long after the process started.", 0, 1e9, resumable=True, per_machine=True
    )
    threads: int = option(
        0,
        "Threads for physics and the fused update; 0: the cores that this process may use.",
        0,
        1024,
        resumable=True,
        per_machine=True,
    )
    device: str = option(
        "cpu", "Where the networks learn: `cpu`, `cuda`, `cuda:N` or `mps`.", resumable=True, per_machine=True
    )
    run_dir: str | None = option(None, "The run's own folder. Null: a new one under `runs/`.", per_machine=True)
    checkpoint_every: int = option(10, "Iterations between checkpoints.", 1, 10**9, resumable=True, bookkeeping=True)
    keep_checkpoints: int = option(
        10,
        "How many are kept: the first, the newest two, and the rest spread evenly.",
        3,
        resumable=True,
        bookkeeping=True,
    )
    whole_checkpoints: int | None = option(
        2,
        "How many of the newest can be resumed exactly; older ones keep only the networks. Null: all.",
        2,
        resumable=True,
        bookkeeping=True,
    )
    evaluate: bool = option(
        True,
        "Run the task's test, such as whether the policy walks, once the last iteration is done.",
        resumable=True,
        bookkeeping=True,
    )
    logger: Literal["tensorboard", "wandb"] = option(
        "tensorboard",
        "`wandb` sends the log to Weights & Biases as well as to TensorBoard.",
        resumable=True,
        per_machine=True,
    )
    modules: list[str] = option(
        [], "Python files or modules that register terms, networks or tasks.", path=True, or_name=True
    )
    max_damping: float | None = option(
        None, "Cap on the passive damping of the robot's joints, N m s/rad. The run stores the robot so.", 0, 1e6
    )
    init_from: str | None = option(
        None, "A run, or a checkpoint in one, whose networks this run starts from.", path=True
    )
    distill_from: str | None = option(
        None, "A run, or a checkpoint in one, whose policy this run imitates first.", path=True
    )
    distill_rounds: int = option(
        200,
        "Rounds of that imitation, of 12 steps each.",
        1,
        100_000,
        no_effect=[NoEffect("without distill_from", lambda c: not c.distill_from)],
    )
    network: NetworkConfig = section(NetworkConfig)
    ppo: PPOConfig = section(PPOConfig)
    amp: AmpConfig = section(AmpConfig)
    task: TaskSettings = section(TaskConfig)
    diagnostics: DiagnosticsConfig = section(DiagnosticsConfig)
