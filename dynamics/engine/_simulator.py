"""A batch of robots on the compiled engine."""

import ctypes
import math
import threading
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from ...native import address, table, thread_team, vector_target
from ._equalities import equality_table
from ._ground import Ground
from ._inputs import MODEL_PARAMETERS, Parameters, curve_table, robot_ids, shaped
from ._library import C, load_engine
from ._links import Links
from ._shapes import shape_tables
from ._storage import Blocks, aligned_zeros, field_shapes
from ._support import check_model, ground_contacts

STATE_VERSION = 2
_OUTPUTS = ("qpos", "qvel", "torque", "contact_force")


class Simulator:
    """`num_envs` copies of a floating-base robot on a plane or a height field, under PD control, in float32.

    Every hinge and slide is driven; J counts them in the model's order. A control step is `substeps` of MuJoCo's Euler
    steps, each with `model.opt.iterations` sweeps of the solver. `contacts` lists geom ids for each of C groups.
    `max_delay` bounds the robots' delays, in substeps. `torque_curve` is (J, K) angles and the (J, K) shares of the
    torque limit at them. Where the (J,) `velocity_control` is true, a target is a speed, and the PD torque is
    `kd (target - speed)`. A joint whose gains are 0 is passive.

    The motors are the pool's `dc_motor`. At each substep the target is `delay` substeps old, and the error loses a dead
    zone of width `backlash`. The PD torque is clipped to the limit at this angle, and in the direction of motion to
    `stall_torque (1 - speed / velocity_limit)`. The applied torque follows it with the time constant `lag`.

    Raises `Unsupported` for a model that it would not simulate as MuJoCo does, and `CompilerError` without a compiler.
    Robots start at `qpos0`, with the model's parameters and no gains.

    The arrays below are column-major views that each call overwrites; writing to them changes no robot.
    """

    qpos: np.ndarray  # (N, nq)
    qvel: np.ndarray  # (N, nv)
    torque: np.ndarray  # (N, J), the last applied, N m or N; 0 after a reset
    contact_force: np.ndarray  # (N, C, 3), on each group at the instant of qpos, world frame, N
    diverged: np.ndarray  # (N,) bool: it blew up in the last step or reset, and is back at qpos0

    def __init__(
        self,
        model: mujoco.MjModel,
        num_envs: int,
        substeps: int,
        *,
        contacts: Sequence[Sequence[int]] = (),
        max_delay: int = 0,
        torque_curve: tuple[ArrayLike, ArrayLike] | None = None,
        velocity_control: ArrayLike | None = None,
        threads: int = 1,
    ) -> None:
        if min(num_envs, substeps, threads) < 1 or max_delay < 0:
            raise ValueError("num_envs, substeps and threads must be 1 or more, and max_delay 0 or more")
        if any(not 0 <= geom < model.ngeom for group in contacts for geom in group):
            raise ValueError(f"contacts must list geom ids from 0 to {model.ngeom - 1}")
        check_model(model)
        floor, geoms = ground_contacts(model)
        self.num_envs, self.substeps, self.threads = num_envs, substeps, threads
        joints, history = model.njnt - 1, 1 + math.ceil(max_delay / substeps)

        links = Links(model)
        self._ground = Ground(model, links.data, floor)
        colliders, warm = shape_tables(links, self._ground, floor or 0, geoms)
        shapes, points, equalities = colliders["shapes"], colliders["points"], equality_table(links)
        self._ground.add_ceilings(shapes["level"].max(initial=0))
        self._tables = links.tables() | colliders
        self._tables |= {
            "equalities": equalities,
            "members": np.array([[geom in group for group in contacts] for geom in geoms], np.int32),
            "qpos0": model.qpos0.astype(np.float32),
            "curve": curve_table(torque_curve, joints),
        }
        if velocity_control is not None:
            self._tables["links"]["velocity_control"][1:] = shaped("velocity_control", velocity_control, (joints,))

        self._kernel = load_engine(target := vector_target())
        sizes = field_shapes(joints, model.nbody, len(geoms), len(equalities), len(contacts), history, warm)
        self._blocks = blocks = Blocks(sizes, num_envs, target.vector_bytes // 4)
        padded = len(blocks) * blocks.lanes
        outputs = {name: aligned_zeros(*sizes[name], padded) for name in _OUTPUTS}
        self._tables |= outputs | {"diverged": np.zeros(padded, bool)}
        for name in (*_OUTPUTS, "diverged"):
            setattr(self, name, np.moveaxis(self._tables[name], -1, 0)[:num_envs])

        members = {name: address(array) for name, array in self._tables.items()} | self._ground.members
        members |= {
            "link_count": model.njnt,
            "body_count": model.nbody,
            "shape_count": len(shapes),
            "point_count": len(points),
            "equality_count": len(equalities),
            "equality_rows": equalities["rows"].sum(),
            "groups": len(contacts),
            "knots": self._tables["curve"].shape[1],
            "depth": self._tables["links"]["depth"].max(),
            "substeps": substeps,
            "sweeps": model.opt.iterations,
            "history": history,
            "implicit_damping": not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP),
            "timestep": model.opt.timestep,
            "gravity": model.opt.gravity,
            "pyramid_softness": 2 / model.opt.impratio,
            "robots": table(C.Robots, [blocks.addresses])[0],
            "block_size": blocks.size,
            "count": num_envs,
            "often_warm": min(warm, 8 * joints),
            "stride": len(blocks),
        }
        self._model = C.Model.from_buffer(table(C.Model, [members]))
        self._lock, self._closed = threading.Lock(), False

        self._parameters = Parameters(model, [*geoms, floor or 0][: model.ngeom], max_delay)
        start = self._parameters.fields({name: getattr(model, name)[None] for name in MODEL_PARAMETERS}, 1)
        start |= {"qpos": model.qpos0, "torque_limit": np.inf, "velocity_limit": np.inf, "restarting": 1}
        for name, value in (start | {"stall_torque": -1}).items():  # the kernel takes -1 as "the torque limit"
            blocks.fields[name][...] = value
        self._run(self._kernel.restart, np.arange(len(blocks), dtype=np.int64), len(blocks))

    def reset(
        self, ids: ArrayLike, qpos: ArrayLike, qvel: ArrayLike, parameters: Mapping[str, ArrayLike] | None = None
    ) -> None:
        """Restart some robots from (n, nq) and (n, nv), with no memory of torques, targets or forces.

        Each parameter has a row for each id, and those that are left out stay as they were:
        - in MuJoCo's shapes: body_mass, body_inertia, body_ipos, geom_friction, dof_damping, dof_frictionloss and
          dof_armature;
        - (n, J): kp, kd, torque_limit, velocity_limit (rad/s, inf for none), stall_torque (the torque limit until it is
          given), backlash (rad) and lag (s);
        - (n,): delay, in substeps.
        """
        ids = robot_ids(ids, self.num_envs)
        values = self._parameters.fields(parameters or {}, len(ids))
        values["qpos"] = shaped("qpos", qpos, (len(ids), self.qpos.shape[1]))
        values["qvel"] = shaped("qvel", qvel, (len(ids), self.qvel.shape[1]))
        places, fields = np.divmod(ids, self._blocks.lanes), self._blocks.fields
        for name, value in values.items():
            fields[name][places] = value
        fields["restarting"][places] = 1
        touched = np.array(sorted(set(places[0].tolist())), np.int64)
        self._run(self._kernel.restart, touched, len(touched))

    def step(self, targets: ArrayLike) -> None:
        """One control step towards (N, J) joint positions, with the GIL released."""
        targets = np.ascontiguousarray(shaped("targets", targets, self.torque.shape), np.float32)
        self._run(self._kernel.step, targets, 0, len(self._blocks))

    def push(self, ids: ArrayLike, velocity: ArrayLike) -> None:
        """Add (n, 3) to the bases' velocities, in the world frame."""
        ids = robot_ids(ids, self.num_envs)
        places, linear = np.divmod(ids, self._blocks.lanes), self._blocks.fields["qvel"][..., :3]
        linear[places] += shaped("velocity", velocity, (len(ids), 3))
        self.qvel[ids, :3] = linear[places]

    def entry_points(self) -> dict[str, int]:
        """For a native caller: the addresses of csrc/step.cc's functions and of their data, and the blocks' layout."""
        blocks, functions = self._blocks, {name: getattr(self._kernel, name) for name in ("step", "restart")}
        return {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()} | {
            "model": ctypes.addressof(self._model),
            "memory": min(blocks.addresses.values()),
            "shown_qvel": address(self._tables["qvel"]),
            "lanes": blocks.lanes,
            "block_size": blocks.size,
            "stride": len(blocks) * blocks.lanes,
            "qpos": blocks.places["qpos"],
            "qvel": blocks.places["qvel"],
        }

    def start_rows(
        self, qpos: np.ndarray, qvel: np.ndarray, parameters: Mapping[str, ArrayLike]
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `reset` writes before it calls `restart`: (K,) vectors of a block, and their (n, K) values."""
        values = self._parameters.fields(parameters, len(qpos))
        values |= {"qpos": qpos, "qvel": qvel, "restarting": np.ones(len(qpos))}
        rows = {name: value.reshape(len(qpos), -1) for name, value in values.items()}
        places = [self._blocks.places[name] + np.arange(part.shape[1]) for name, part in rows.items()]
        joined = np.concatenate(list(rows.values()), axis=1, dtype=np.float32, casting="unsafe")
        return np.concatenate(places, dtype=np.int32), np.ascontiguousarray(joined)

    def get_state(self) -> dict[str, np.ndarray]:
        """All that the next steps depend on, parameters included, with a row for each robot."""
        return {"version": np.array(STATE_VERSION), **{name: self._blocks.rows(name) for name in self._blocks.fields}}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from `get_state()` of a simulator with the same model and arguments, on any number of threads."""
        if missing := {"version", *self._blocks.fields} - state.keys():
            raise ValueError(f"this is not the state of a Simulator: it lacks {min(missing)!r}")
        if (version := int(state["version"])) > STATE_VERSION:
            raise ValueError(f"this state has version {version}, and this gaitscope reads up to {STATE_VERSION}")
        warm = self._blocks.rows("warm")
        if version < 2 and np.shape(state["warm"]) != warm.shape:  # meshes and wheels had other points then
            state = {**state, "warm": np.zeros_like(warm)}
        values = {}
        for name, field in self._blocks.fields.items():
            try:
                values[name] = shaped(f"state[{name!r}]", state[name], (self.num_envs, *field.shape[2:]))
            except ValueError as error:
                raise ValueError(f"{error}; it was saved with another model, size or delay") from None
        places = np.divmod(np.arange(self.num_envs), self._blocks.lanes)
        for name, value in values.items():
            self._blocks.fields[name][places] = value
        for name in (*_OUTPUTS, "diverged"):
            getattr(self, name)[...] = values[name]

    def close(self) -> None:
        """Refuse further steps. The helper threads are the process's, and sleep; memory goes with the object."""
        self._closed = True

    def _run(self, function: Callable[..., int], array: np.ndarray, *counts: int) -> None:
        if self._closed:
            raise RuntimeError("this Simulator is closed")
        with self._lock:
            failed = function(self._model, address(array), *counts, thread_team(self.threads))
        if failed:
            raise MemoryError("The engine could not allocate its working memory.")
