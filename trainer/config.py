"""Every setting of a run, with its default, meaning and range."""

from dataclasses import dataclass
from typing import Any, Literal

from ..core.schema import option, section
from ..motion.options import GaitName, ReadOptions
from ..tasks.config import TaskConfig


@dataclass
class NetworkConfig:
    kind: str = option("mlp", "`mlp`, `simba`, or a network registered by one of `modules`. `policy` sets it.")
    hidden: list[int] = option([128, 128], "MLP: widths of the hidden layers.", 1, 8192)
    width: int = option(64, "SimBa: width of the residual stream.", 1, 4096)
    blocks: int = option(1, "SimBa: residual blocks.", 1, 32)
    layer_norm: bool = option(True, "SimBa: use LayerNorm.")
    residual: bool = option(True, "SimBa: use residual connections.")
    options: dict[str, Any] = option({}, "Further arguments of a registered network.")
    normalize: bool = option(True, "Normalise observations by running statistics.")
    mirror: bool = option(True, "Make the actor left-right symmetric, if the robot is.")
    mirror_critic: bool = option(False, "The same for the critic.")


@dataclass
class PPOConfig:
    steps: int = option(24, "Steps per environment in an iteration.", 1, 10_000)
    epochs: int = option(4, "Passes over each rollout.", 1, 1000)
    minibatches: int = option(4, "Minibatches in a pass.", 1, 10_000)
    learning_rate: float = option(1e-3, "Adam's rate for the critic, and at the start for the actor.", 0, 10)
    target_kl: float | None = option(
        0.02, "Adapt the actor's rate to hold this KL divergence; null fixes it.", 1e-6, 10
    )
    gamma: float = option(0.96, "Discount.", 0, 0.9999)
    lam: float = option(0.9, "Lambda of generalised advantage estimation.", 0, 1)
    clip: float = option(0.2, "Clip range of the probability ratio.", 1e-3, 10)
    entropy: float = option(0.003, "Weight of the entropy bonus.", 0, 10)
    noise: float = option(0.35, "Initial standard deviation of the actions.", 1e-3, 10)
    max_grad_norm: float = option(1.0, "Gradients are clipped to this norm.", 1e-6, 1e9)
    lipschitz: float = option(0.0, "Weight of the penalty on the gradient of log pi by the observation.", 0, 100)
    precision: Literal["auto", "float32", "bfloat16"] = option(
        "auto", "Of the update's matrix products. Auto: bfloat16 on a CPU that has instructions for it."
    )
    threads: int = option(0, "Threads for each of the actor's and the critic's updates; 0 fits the cores.", 0, 256)


@dataclass
class AmpConfig:
    weight: float = option(0.4, "reward = (1 - weight) task + weight style. 0 turns all use of clips off.", 0, 1)
    clips: list[str] = option([], "Reference clip files, folders or patterns. None: the gait generator makes them.")
    gaits: list[GaitName] = option(["trot"], "Gaits to generate (a biped has `walk`). The clock keeps the first.")
    lift: float = option(1.0, "Factor on how high the generated gaits, and the clock's reward, lift the feet.", 0.1, 5)
    generated: int = option(48, "Commands for which each gait is generated.", 1, 10_000)
    mirror: bool = option(True, "Also use the clips' mirror images, if the robot is symmetric.")
    warm_start: int = option(8, "Rounds of imitating a controller that follows the clips, before PPO.", 0, 200)
    critic_lead: int = option(1, "Iterations after a warm start in which only the critic and discriminator learn.", 0)
    hidden: list[int] = option([128, 64], "Widths of the discriminator's hidden layers.", 1, 8192)
    learning_rate: float = option(1e-3, "Adam's rate for the discriminator.", 0, 10)
    gradient_penalty: float = option(5.0, "Lambda of the penalty on its gradient at reference pairs.", 0, 1000)
    updates: int = option(2, "Discriminator steps in an iteration.", 1, 1000)
    batch: int = option(256, "Reference pairs, and as many policy pairs, in a step.", 1, 1_000_000)
    replay: int = option(8192, "Policy pairs in the replay buffer; each iteration renews an eighth.", 8, 10_000_000)
    read: ReadOptions = section(ReadOptions)


@dataclass
class DiagnosticsConfig:
    enabled: bool = option(True, "Log rank, feature health and jitter, and raise alarms.")
    every: int = option(20, "Iterations between measurements; the last iteration is always measured.", 1, 10**9)
    pictures_every: int = option(10, "Measurements between pictures; the last has them too. 0: never.", 0, 10**9)


@dataclass
class Config:
    robot: str = option("quadruped", "`quadruped`, `humanoid`, a Menagerie name, or an MJCF, URDF or robot YAML file.")
    policy: str = option("mlp", "A preset of the `network` keys: `mlp` or `simba`.")
    seed: int = option(0, "With the config, it decides the result.", 0, 2**32 - 1)
    iterations: int = option(100, "PPO iterations in all, also when resuming.", 1, 10**9)
    num_envs: int = option(256, "Environments, per process.", 1, 262_144)
    max_seconds: float | None = option(None, "Stop, with a checkpoint, this long after the process started.", 0, 1e9)
    threads: int = option(0, "Threads for physics; 0: the cores that this process may use.", 0, 1024)
    device: str = option("cpu", "Where the networks learn: `cpu`, `cuda`, `cuda:N` or `mps`.")
    run_dir: str | None = option(None, "The run's own folder. Null: a new one under `runs/`.")
    checkpoint_every: int = option(10, "Iterations between checkpoints.", 1, 10**9)
    keep_checkpoints: int = option(10, "How many are kept: the best, the newest two, and the rest spread evenly.", 3)
    evaluate: bool = option(True, "Test whether the policy walks once the last iteration is done.")
    modules: list[str] = option([], "Python files or modules that register rewards, observations or networks.")
    network: NetworkConfig = section(NetworkConfig)
    ppo: PPOConfig = section(PPOConfig)
    amp: AmpConfig = section(AmpConfig)
    task: TaskConfig = section(TaskConfig)
    diagnostics: DiagnosticsConfig = section(DiagnosticsConfig)
