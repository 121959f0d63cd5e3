"""BatchEnvPool: argument checks and documentation around the C++ core."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import mujoco  # before _core, which needs its library loaded
import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _control, _core, _planning, _snapshot
from ._control import Control, ControlOutput
from ._cores import available_cores
from ._fields import Fields
from ._gate import Gate
from ._planning import Linearization, Rollout
from ._variants import ModelLike, distinct_models, keeps_hidden_state

MAX_ENVS = 1 << 20
MAX_THREADS = 1024
MAX_SUBSTEPS = 1_000_000
_ALIGNMENTS = ("world", "yaw", "body")  # in the order of the C++ enum


class SimulationError(RuntimeError):
    """MuJoCo raised an error in some environments. They keep their earlier state; the others finished the call."""

    def __init__(self, errors: dict[int, str]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        env, message = next(iter(self.errors.items()))
        more = f" and {len(self.errors) - 1} more" if len(self.errors) > 1 else ""
        return f"MuJoCo raised an error in environment {env}{more}: {message}"


class BatchEnvPool:
    """N simulations on CPU threads, each bit-equal to a serial `mj_step` loop at any thread count.

    `model` is an MjModel or the path of an XML or MJB file, or a sequence with one per environment. The pool copies
    what it needs, so later edits to a model do not reach it. `threads=0` uses `available_cores()`.

    Wherever a method takes `env_ids`, they are distinct ids in any order, a boolean mask, or None for all.

    Variants must have the same bodies, joints, geoms, actuators and sensors; their equal arrays are stored once.
    A wrong argument raises before anything changes. So does a call after `close`, during another call, in a forked
    child, or with a Python function as a MuJoCo callback. MuJoCo's warnings are counted, and never printed or logged.

    The limits are 2^20 environments, 1,024 threads, 10^6 substeps a call, a delay of 1,000 substeps and 16 GiB an
    array. Models with plugins, sleep or IPC get a whole MjData each, and the last two refuse `get_state`.

    Attributes:
        model: The (first) model as given, for names and sizes.
        diverged: (N,) bool, live: whether the last call that simulated each environment met a bad number, ran
            out of memory for contacts, or raised a MuJoCo error.
        warnings: (N, mjNWARNING), live: that call's count of each `mujoco.mjtWarning`.
        errors: MuJoCo's error message by environment, of the last call.
        control: What `configure_control` returned, or None.
    """

    def __init__(self, model: ModelLike | Sequence[ModelLike], num_envs: int, threads: int = 0) -> None:
        self._num_envs = _checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self._threads = min(_checks.integer("threads", threads, 0, MAX_THREADS) or available_cores(), self._num_envs)
        models, variant_of = distinct_models(model, self._num_envs)
        self._model = first = models[0]
        self._hidden_state = any(keeps_hidden_state(m) for m in models)
        self._hfields = np.logical_and.reduce([m.geom_type == int(mujoco.mjtGeom.mjGEOM_HFIELD) for m in models])
        _checks.fits("the state", 8 * self._num_envs * mujoco.mj_stateSize(first, mujoco.mjtState.mjSTATE_INTEGRATION))
        # A plugin may keep state of its own, which the environments of one thread must not share.
        persistent = self._hidden_state or first.nplugin > 0
        core = _core.Core([m._address for m in models], variant_of, self._threads, persistent)

        tables = core.tables()
        self._gate = Gate(core)
        self._fields = Fields(core.model_fields(), core.data_fields())
        self._bound = self._fields.state_views(first, tables["state"])
        self._nq, self._nv = first.nq, first.nv
        self._control: Control | None = None
        self._joints = 0
        self._recording: ControlOutput | None = None
        self._awaited: ControlOutput | None = None
        self.diverged: np.ndarray = tables["diverged"]
        self.warnings: np.ndarray = tables["warnings"][:, :, 1]
        self.errors: dict[int, str] = {}

    @property
    def num_envs(self) -> int:
        return self._num_envs

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def model(self) -> mujoco.MjModel:
        return self._model

    @property
    def control(self) -> Control | None:
        return self._control

    def bind(self, name: str) -> np.ndarray:
        """A live (N, ...) array of an MjData field.

        A write to a state field (`qpos`, `qvel`, `ctrl`, `xfrc_applied`, ...) is that environment's state at its next
        call. A derived field (`xpos`, `sensordata`, ...) is read-only, and refreshed by every step, forward and reset.
        """
        with self._gate as core:
            if name not in self._bound:
                field = self._fields.bindable(name)
                _checks.fits(name, self._num_envs * field.dtype.itemsize * int(np.prod(field.shape)))
                core.bind(name)
                self._bound[name] = core.tables()[f"data.{name}"]
                self._bound[name].flags.writeable = False
            return self._bound[name]

    def sensor(self, name: str | int) -> np.ndarray:
        """One sensor's live (N, dim) part of `bind("sensordata")`."""
        sensor = _checks.object_id(self._model, "sensor", name)
        start = self._model.sensor_adr[sensor]
        return self.bind("sensordata")[:, start : start + self._model.sensor_dim[sensor]]

    def expand(self, name: str) -> np.ndarray:
        """A live (N, ...) array of a model field, such as "geom_friction" or "opt.gravity".

        After writing a field that `mj_setConst` reads (masses, inertias, armature, positions), call `set_const`.
        """
        with self._gate as core:
            field = self._fields.settable(name)
            _checks.fits(name, self._num_envs * field.dtype.itemsize * int(np.prod(field.shape)))
            core.expand(field.index, True)
            return core.tables()[f"model.{field.name}"]

    def set_const(self, env_ids: ArrayLike | None = None) -> None:
        """Recomputes the constants that MuJoCo derives from expanded fields. The state is kept."""
        with self._gate as core:
            core.set_const(_checks.env_ids(env_ids, self._num_envs))

    def step(self, nstep: int = 1, env_ids: ArrayLike | None = None) -> None:
        """Calls `mj_step` `nstep` times. As with `mj_step`, derived fields then lag the state by one substep."""
        with self._gate as core:
            self._raise(self._step(core, nstep, env_ids, False))

    def forward(self, env_ids: ArrayLike | None = None) -> None:
        """Calls `mj_forward`, which brings bound fields up to date with the state."""
        with self._gate as core:
            self._raise(core.forward(_checks.env_ids(env_ids, self._num_envs)))

    def reset(
        self,
        env_ids: ArrayLike | None = None,
        qpos: ArrayLike | None = None,
        qvel: ArrayLike | None = None,
        patches: Mapping[str, ArrayLike] | None = None,
        keyframe: str | int | None = None,
    ) -> None:
        """Starts environments afresh, then calls `mj_forward` and refreshes their bound fields and control outputs.

        Args:
            env_ids: The n environments. Every other argument has a row per id, in the same order.
            qpos: (n, nq); by default the keyframe's, or `qpos0`.
            qvel: (n, nv); by default the keyframe's, or 0.
            patches: New absolute values of model fields, each (n, *field shape). They last until patched again.
                Derived constants are recomputed for these environments. If any value is refused, nothing changes.
                As in MuJoCo, inertia does not follow mass, and `body_ipos` needs a body that is not "simple".
            keyframe: The name or id of a keyframe to start from.
        """
        with self._gate as core:
            ids = _checks.env_ids(env_ids, self._num_envs)
            n = self._num_envs if ids is None else len(ids)
            if qpos is not None:
                qpos = _checks.private("qpos", qpos, (n, self._nq))
            if qvel is not None:
                qvel = _checks.private("qvel", qvel, (n, self._nv))
            if patches is not None and not isinstance(patches, Mapping):
                raise TypeError(f"patches must be a dict from field names to rows, not {type(patches).__name__}")
            rows = {}
            for name, value in (patches or {}).items():
                field = self._fields.settable(name)
                rows[field.index] = _checks.private(name, value, (n, *field.shape), field.dtype)
            key = -1 if keyframe is None else _checks.object_id(self._model, "keyframe", keyframe)
            self._raise(core.reset(ids, qpos, qvel, key, rows))

    def configure_control(
        self,
        joints: Sequence[str | int],
        *,
        kp: ArrayLike | None = None,
        kd: ArrayLike | None = None,
        torque_limit: ArrayLike | None = None,
        actuator: str = "pd",
        velocity_limit: ArrayLike | None = None,
        stall_torque: ArrayLike | None = None,
        max_delay: int = 0,
        contacts: Iterable[Any] = (),
        ground_only: bool = False,
        bodies: Sequence[str | int] = (),
        record: bool = False,
        backlash: ArrayLike | None = None,
        lag: ArrayLike | None = None,
        torque_curve: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Control:
        """Sets up `control_step`, in place of any earlier set-up. Gains and limits are scalars, (J,) or (N, J).

        The torque overwrites `qfrc_applied` at these joints. A model's own actuators keep acting on top of it, under
        `ctrl`: a position servo left at `ctrl = 0` pulls its joint to 0, so remove or disable those first.

        Args:
            joints: J hinge or slide joints, by name or id.
            kp: Stiffness, in `torque = kp (target - q) - kd qdot + feedforward`.
            kd: Damping. It acts explicitly, so it must stay under about 2 x the joint's inertia / timestep.
            torque_limit: Bound on the torque's size; none by default.
            actuator: "pd"; "dc_motor", which also bounds the torque by `stall_torque (1 - speed / velocity_limit)`
                in the direction of motion; or "torque", where `torque = target + feedforward`.
            velocity_limit: A DC motor's speed without load; where it is infinite, only `torque_limit` holds.
            stall_torque: By default `torque_limit`. A larger value keeps the full torque up to some speed.
            max_delay: The largest latency, in substeps, that `Control.delay` will hold. Delays start at 0.
            contacts: C groups whose net contact force is returned: each a body, or a list of geoms.
            ground_only: Count only contacts with bodies welded to the world.
            bodies: B bodies whose world pose is returned.
            record: Also return every substep.
            backlash: The width of a dead zone in `target - q`, rad.
            lag: The time constant with which the applied torque follows the limited one, s.
            torque_curve: (J, K) angles, and the (J, K) shares of `torque_limit` that a joint has at them.
        """
        with self._gate as core:
            kind = _checks.choice("actuator", actuator, _control.ACTUATORS)
            ids = _control.joint_ids(self._model, joints)
            given = {"kp": kp, "kd": kd, "torque_limit": torque_limit}
            given |= {"velocity_limit": velocity_limit, "stall_torque": stall_torque, "backlash": backlash, "lag": lag}
            gains = _control.checked_gains(actuator, (self._num_envs, len(ids)), given)
            curve = None if torque_curve is None else _control.checked_curve(torque_curve, len(ids))
            max_delay = _checks.integer("max_delay", max_delay, 0, _control.MAX_DELAY)
            _checks.fits("the delay lines", 16 * self._num_envs * max_delay * len(ids))
            groups = _control.contact_groups(self._model, contacts)
            body_ids = _checks.object_ids(self._model, "body", bodies)

            core.configure_control(ids, kind, max_delay, groups, bool(ground_only), body_ids)
            if curve:
                core.set_torque_curves(*curve)
            self._control = control = _control.make_control(core.tables(), actuator, max_delay)
            self._joints = len(ids)
            self._recording = control.out if record else None
            for name, values in gains.items():
                getattr(control, name)[:] = values
            return control

    def control_step(
        self,
        targets: ArrayLike,
        nstep: int = 1,
        feedforward: ArrayLike | None = None,
        stiffness: ArrayLike | None = None,
        damping: ArrayLike | None = None,
    ) -> ControlOutput:
        """Runs `nstep` substeps, each with a new torque, then `mj_forward` under the last one. Returns `control.out`.

        An environment that diverges or raises a MuJoCo error is flagged in `diverged` and put at `qpos0`, at rest,
        with zero forces; nothing is raised.

        Args:
            targets: (N, J) joint positions, not clipped to the joint's range; torques with actuator="torque".
            nstep: The number of physics steps.
            feedforward: (N, J) torques, delayed with the targets.
            stiffness: (N, J, J), in place of diag(kp). Like the gains, it acts without delay.
            damping: (N, J, J), in place of diag(kd).
        """
        with self._gate as core:
            return self._control_step(core, targets, nstep, feedforward, stiffness, damping, False)

    def start(
        self,
        targets: ArrayLike | None = None,
        nstep: int = 1,
        feedforward: ArrayLike | None = None,
        stiffness: ArrayLike | None = None,
        damping: ArrayLike | None = None,
    ) -> None:
        """Begins `control_step`, or `step` if there are no targets, and returns at once.

        The arguments are copied. Until `wait`, every other call is refused, and live arrays are being written.
        """
        with self._gate as core:
            if targets is not None:
                self._awaited = self._control_step(core, targets, nstep, feedforward, stiffness, damping, True)
            elif feedforward is None and stiffness is None and damping is None:
                self._step(core, nstep, None, True)
                self._awaited = None
            else:
                raise ValueError("feedforward, stiffness and damping need targets")

    def wait(self) -> ControlOutput | None:
        """Finishes what `start` began, and returns or raises what that call would have."""
        self.errors = self._gate.wait()
        if self._awaited is None:
            self._raise(self.errors)
        return self._awaited

    def compute_site_jacobians(
        self, site_names: Sequence[str | int], env_ids: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The linear and angular Jacobians of S sites at the current `qpos`: (n, S, 3, nv) each, in world axes."""
        with self._gate as core:
            sites = _checks.object_ids(self._model, "site", site_names)
            ids = _checks.env_ids(env_ids, self._num_envs)
            n = self._num_envs if ids is None else len(ids)
            _checks.fits("the Jacobians", 48 * n * len(sites) * self._nv)
            jacp, jacr = np.empty((2, n, len(sites), 3, self._nv))
            self._raise(core.site_jacobians(ids, sites, jacp, jacr))
            return jacp, jacr

    def sample_hfield_height(
        self,
        geom_name: str | int,
        offsets: ArrayLike,
        body_name: str | int,
        alignment: str = "yaw",
        output: str = "height",
        env_ids: ArrayLike | None = None,
    ) -> np.ndarray:
        """Bilinear samples of an upright height field around a body, (n, P), in metres. Its edge extends outwards.

        Args:
            geom_name: The height field's geom.
            offsets: (P, 2) x and y from the body's origin, in metres.
            body_name: The body.
            alignment: The offsets' axes: the "world"'s, turned by the body's "yaw", or the "body"'s own, projected.
            output: "height" for world z, or "clearance" for the body origin's z minus that.
            env_ids: The n environments.
        """
        with self._gate as core:
            geom = _checks.object_id(self._model, "geom", geom_name)
            if not self._hfields[geom]:
                raise ValueError(f"geom {geom_name!r} is not a height field")
            body = _checks.object_id(self._model, "body", body_name)
            points = _checks.numbers("offsets", offsets)
            if points.ndim != 2 or points.shape[1] != 2:
                raise ValueError(f"offsets must have shape (P, 2), not {points.shape}")
            if not np.isfinite(points).all():
                raise ValueError("offsets must be finite")
            axes = _checks.choice("alignment", alignment, _ALIGNMENTS)
            clearance = bool(_checks.choice("output", output, ("height", "clearance")))
            ids = _checks.env_ids(env_ids, self._num_envs)
            n = self._num_envs if ids is None else len(ids)
            _checks.fits("the heights", 8 * n * len(points))
            heights = np.empty((n, len(points)))
            self._raise(core.sample_heights(ids, geom, body, points, axes, clearance, heights))
            return heights

    def rollout(
        self,
        ctrl: ArrayLike,
        gains: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        env_ids: ArrayLike | None = None,
    ) -> Rollout:
        """Looks T steps ahead from each environment's state, which is kept, as are its bound fields.

        Step t applies `ctrl[t] + gains[t] (state - nominal[t])`. The difference is `mj_differentiatePos` for `qpos`.

        Args:
            ctrl: (n, T, nu) controls.
            gains: (T, nu, 2 nv + na) feedback, the same for all environments; by default none.
            nominal: (T, nq + nv + na) the states (qpos, qvel, act) that the feedback steers to.
            env_ids: The n environments.
        """
        with self._gate as core:
            self._require_plain_state()
            ids = _checks.env_ids(env_ids, self._num_envs)
            n = self._num_envs if ids is None else len(ids)
            ctrl, gains, nominal = _planning.rollout_inputs(self._model, n, ctrl, gains, nominal)
            result = _planning.blank_rollout(self._model, n, ctrl.shape[1])
            self._raise(core.rollout(ids, ctrl.shape[1], ctrl, gains, nominal, *result))
            return result

    def linearize(self, env_ids: ArrayLike | None = None, eps: float = 1e-6) -> Linearization:
        """Forward differences of one `mj_step` at each environment's state and `ctrl`, which are kept.

        They are `mjd_transitionFD`'s, so rotations are nudged and compared on their manifold, and RK4 is refused.
        """
        with self._gate as core:
            self._require_plain_state()
            if not 1e-12 <= (size := float(_checks.array("eps", eps, ()))) <= 1:
                raise ValueError(f"eps must be between 1e-12 and 1, not {size}")
            ids = _checks.env_ids(env_ids, self._num_envs)
            result = _planning.blank_linearization(self._model, self._num_envs if ids is None else len(ids))
            self._raise(core.linearize(ids, size, *result))
            for array in result:
                array[self.diverged if ids is None else self.diverged[ids]] = np.nan
            return result

    def get_model(self, env_id: int) -> mujoco.MjModel:
        """A full copy of one environment's model, with its patches and derived constants."""
        with self._gate as core:
            saved = core.save_model(_checks.integer("env_id", env_id, 0, self._num_envs - 1))
        return mujoco.MjModel.from_binary_path("pool.mjb", {"pool.mjb": saved})

    def get_state(self) -> dict[str, np.ndarray]:
        """Copies of everything that changes: states, model fields and their constants, gains, delays and outputs."""
        with self._gate as core:
            self._require_plain_state()
            return _snapshot.save(core, self._recording)

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Continues bit for bit from `get_state` of a pool with the same models, size and `configure_control`."""
        with self._gate as core:
            self._require_plain_state()
            _snapshot.restore(core, self._fields, self._recording, state)

    def close(self) -> None:
        """Waits for background work and lets go of the pool. Arrays that it returned stay valid."""
        self._gate.close()
        self._bound = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a pool cannot be pickled or copied; use get_state() and set_state() on a new one")

    def _step(self, core: _core.Core, nstep: int, env_ids: ArrayLike | None, background: bool) -> dict[int, str]:
        nstep = _checks.integer("nstep", nstep, 1, MAX_SUBSTEPS)
        return core.step(_checks.env_ids(env_ids, self._num_envs), nstep, background)

    def _control_step(
        self,
        core: _core.Core,
        targets: Any,
        nstep: int,
        feedforward: Any,
        stiffness: Any,
        damping: Any,
        background: bool,
    ) -> ControlOutput:
        if self._control is None:
            raise RuntimeError("call configure_control() before a control step")
        nstep = _checks.integer("nstep", nstep, 1, MAX_SUBSTEPS)
        vector = (self._num_envs, self._joints)
        targets = _checks.array("targets", targets, vector, copy=background)
        if feedforward is not None:
            feedforward = _checks.array("feedforward", feedforward, vector, copy=background)
        if stiffness is not None:
            stiffness = _checks.array("stiffness", stiffness, (*vector, self._joints), copy=background)
        if damping is not None:
            damping = _checks.array("damping", damping, (*vector, self._joints), copy=background)
        if self._control.actuator == "torque" and (stiffness is not None or damping is not None):
            raise ValueError("stiffness and damping have no effect with actuator='torque'; use 'pd' or 'dc_motor'")
        record = _control.resize_record(self._recording, nstep) if self._recording else ()
        self.errors = core.control_step(targets, nstep, feedforward, stiffness, damping, record, background)
        return self._control.out

    def _raise(self, errors: dict[int, str]) -> None:
        self.errors = errors
        if errors:
            raise SimulationError(errors)

    def _require_plain_state(self) -> None:
        if self._hidden_state:
            raise ValueError("MuJoCo keeps sleep and IPC outside its state, so such a model's state cannot be saved")
