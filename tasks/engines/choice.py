"""Which engine training gets."""

import logging

from ...core.errors import InputError
from ...dynamics import CompilerError, Unsupported
from ...sim import available_cores
from ..settings import TaskSettings
from .base import Engine, Scene
from .compiled import CompiledEngine
from .mixed import MixedEngine
from .pool import PoolEngine

log = logging.getLogger(__name__)


def training_engine(settings: TaskSettings, threads: int, scene: Scene, num_envs: int) -> Engine:
    """What `task.physics.engine` asks for. Where `auto` has to take the pool, one line says why."""
    physics, threads = settings.physics, threads or available_cores()
    if physics.engine == "mujoco" or (physics.engine == "auto" and num_envs == 1):
        return PoolEngine(scene, num_envs, threads)
    try:
        if settings.action != "position":
            raise Unsupported(f"task.action={settings.action} needs gain matrices")
        if physics.solver != "pgs":
            raise Unsupported(f"task.physics.solver={physics.solver} is MuJoCo's alone")
        return (MixedEngine if physics.engine == "auto" else CompiledEngine)(scene, num_envs, threads)
    except (Unsupported, CompilerError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
    if physics.engine == "compiled":
        raise InputError(f"the compiled engine cannot run this ({reason}); use task.physics.engine=auto.")
    log.info("Training on the MuJoCo pool, which is slower than the compiled engine: %s.", reason)
    return PoolEngine(scene, num_envs, threads)
