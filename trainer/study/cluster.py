"""Jobs on a Ray cluster. Each is the same process as on one machine, started by an actor that reserves its cores."""

import logging
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.errors import InputError, first_line
from ...sim import available_cores
from ..config import Config
from .folder import is_study
from .jobs import Job
from .local import LocalProcess, ThisMachine

_HOME = ("HOME", "USERPROFILE")
_TRAVELLING = ("WANDB_",)  # the prefixes of the variables that say where a job's log goes, and whether it is uploaded


class _Host:
    """The actor. If it dies, its job saves and stops."""

    def start(self, job: Job, cores: int, directory: str, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        os.chdir(directory)
        if not is_study(job.folder.parents[1]):
            raise OSError(f"this node does not see {job.folder.parents[1]}; put run_dir on a shared file system.")
        # Ray shows the actor its own GPU alone.
        self._process = LocalProcess(job, cores, job.config.device.partition(":")[0])

    def poll(self, stop: bool) -> int | None:
        if stop:
            self._process.stop()
        return self._process.poll()


class RayProcess:
    """A job that runs on the cluster, or waits there for its cores."""

    def __init__(self, ray: Any, job: Job, cores: int, environment: dict[str, str]) -> None:
        self._ray, self._stopping, self._started = ray, False, False
        self._host = ray.remote(_Host).options(num_cpus=cores, num_gpus=_gpus(job.config.device)).remote()
        self._answer = self._host.start.remote(job, cores, os.getcwd(), environment)

    def poll(self) -> int | None:
        """The exit status, or None while it runs. Raises OSError if Ray could not start it, or has lost it."""
        if not self._ray.wait([self._answer], timeout=0)[0]:
            return None
        try:
            status = self._ray.get(self._answer)
        except self._ray.exceptions.RayError as error:
            self.kill()
            raise OSError(first_line(getattr(error, "cause", None) or error)) from None
        if status is None:
            self._answer, self._started = self._host.poll.remote(self._stopping), True
        else:
            self.kill()
        return status

    def stop(self) -> None:
        self._stopping = True
        if not self._started:
            self.kill()

    def kill(self) -> None:
        self._ray.kill(self._host)


class Cluster:
    """Where jobs run with Ray. It has the methods of `ThisMachine`."""

    def __init__(self, ray: Any, environment: dict[str, str], private: bool = False) -> None:
        travelling = {name: value for name, value in os.environ.items() if name.startswith(_TRAVELLING)}
        self._ray, self._environment, self._private = ray, environment | travelling, private
        self._nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.cores = max(1, sum(int(node.get("CPU", 0)) for node in self._nodes))

    def check(self, device: str) -> None:
        self.most_cores(device)

    def gpus(self, devices: Collection[str]) -> int:
        return sum(int(node.get("GPU", 0)) for node in self._nodes) if any(map(_gpus, devices)) else 0

    def precision(self, config: Config) -> str:
        """Nodes may differ, and more may join later, so it is the one that every CPU has."""
        return ThisMachine().precision(config) if self._private else "float32"

    def most_cores(self, device: str) -> int:
        """Of the nodes that have `device`. Ray would wait for ever for a node that has more."""
        nodes = [node for node in self._nodes if node.get("GPU", 0) >= _gpus(device)]
        if not nodes:
            raise InputError(f"device={device} needs a GPU, and no node of Ray has one; add one, or use device=cpu.")
        return max(1, *(int(node.get("CPU", 0)) for node in nodes))

    def start(self, job: Job, cores: int) -> RayProcess:
        return RayProcess(self._ray, job, min(cores, self.most_cores(job.config.device)), self._environment)


def _gpus(device: str) -> int:
    return int(device.startswith("cuda"))


def _import_ray(private: bool) -> Any:
    if private:  # Ray reads these when it is imported. The second keeps it on the loopback interface on any system.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    try:
        import ray  # pyright: ignore[reportMissingImports]
    except ImportError:
        raise InputError("--ray needs Ray; install it with: pip install ray") from None
    return ray


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Join the cluster at `address`; `local` starts a private one on this machine, and ends it afterwards."""
    ray, home = _import_ray(address == "local"), {name: os.environ[name] for name in _HOME if name in os.environ}
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if address == "local":
                with _stand_in_home(scratch, home):
                    ray.init("local", num_cpus=available_cores(), include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
        except (OSError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"cannot use Ray at '{address}' ({cause}); check it with `ray status`.") from None
        try:
            yield Cluster(ray, home, private=True) if address == "local" else Cluster(ray, {})
        finally:
            ray.shutdown()


@contextmanager
def _stand_in_home(folder: str, home: dict[str, str]) -> Iterator[None]:
    """Even with usage statistics off, a starting Ray asks the clouds' metadata servers where it runs, unless it finds
    a cluster config in the home folder."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(dict.fromkeys(_HOME, folder))
    try:
        yield
    finally:
        for name in _HOME:
            del os.environ[name]
        os.environ.update(home)
