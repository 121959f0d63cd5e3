"""A stand-in for Unitree's runner and for the robot behind its SDK. It knows a bundle's files, and no gaitscope."""

from collections import deque

import mujoco
import numpy as np
import onnxruntime
import yaml


class Runner:
    """As the runner behaves. Some versions give a zero clock under a command of 0.1, and map the gains to motors."""

    def __init__(self, folder, zeroes_clock, maps_gains=False):
        self.stand_up = yaml.safe_load((folder / "config.yaml").read_text())["FSM"]["FixStand"]
        self.config = config = yaml.safe_load((folder / "params/deploy.yaml").read_text())
        self.session = onnxruntime.InferenceSession(folder / "exported/policy.onnx")
        self.motors, self.terms, self.zeroes_clock = config["joint_ids_map"], config["observations"], zeroes_clock
        self.kp, self.kd = np.zeros((2, len(self.stand_up["kp"])))
        slots = self.motors if maps_gains else slice(len(config["stiffness"]))
        self.kp[slots], self.kd[slots] = config["stiffness"][: len(self.motors)], config["damping"][: len(self.motors)]
        self.joint_action = config["actions"]["JointPositionAction"]
        # It throws on a key that is absent, and takes terms without `params` for groups of terms.
        assert self.joint_action["clip"] is None and self.joint_action["joint_ids"] is None
        assert all(term["clip"] is None and "params" in term for term in self.terms.values())
        self.phase, self.action = 0.0, np.zeros(len(self.motors))

    def reset(self, state, sticks):
        self.phase, self.action = 0.0, np.zeros(len(self.motors))
        self.history = {
            name: deque([self.read(name, state, sticks)] * term["history_length"], term["history_length"])
            for name, term in self.terms.items()
        }

    def command(self, sticks):
        ranges = self.config["commands"]["base_velocity"]["ranges"]
        low, high = np.transpose([ranges[axis] for axis in ("lin_vel_x", "lin_vel_y", "ang_vel_z")])
        return np.clip(sticks, low, high)

    def clock(self, sticks):
        self.phase = (self.phase + self.config["step_dt"] / self.terms["gait_phase"]["params"]["period"]) % 1
        if self.zeroes_clock and np.linalg.norm(self.command(sticks)) < 0.1:
            return np.zeros(2)
        return np.array([np.sin(2 * np.pi * self.phase), np.cos(2 * np.pi * self.phase)])

    def read(self, name, state, sticks):
        value = {
            "base_ang_vel": lambda: state["gyro"],
            "projected_gravity": lambda: state["gravity"],
            "joint_pos_rel": lambda: state["q"][self.motors] - self.config["default_joint_pos"],
            "joint_vel_rel": lambda: state["dq"][self.motors],
            "last_action": lambda: self.action,
            "velocity_commands": lambda: self.command(sticks),
            "gait_phase": lambda: self.clock(sticks),
        }[name]()
        assert len(value) == len(self.terms[name]["scale"])
        return value * self.terms[name]["scale"]

    def step(self, state, sticks):
        """Joint targets in the SDK's order."""
        for name, frames in self.history.items():
            frames.append(self.read(name, state, sticks))
        obs = np.concatenate([frame for frames in self.history.values() for frame in frames], dtype=np.float32)
        self.action = self.session.run(["actions"], {"obs": obs[None]})[0][0]
        targets = np.zeros(len(state["q"]))
        targets[self.motors] = self.action * self.joint_action["scale"] + self.joint_action["offset"]
        return targets


class Hardware:
    """A scene's own model, read and driven by the SDK's motor numbers."""

    def __init__(self, scene, motors, pose, height):
        self.model = model = mujoco.MjModel.from_xml_path(str(scene))
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        self.data, joints = mujoco.MjData(model), [model.joint(name).id for name in motors]
        self.q, self.dq, self.limit = model.jnt_qposadr[joints], model.jnt_dofadr[joints], np.zeros(len(joints))
        for actuator, joint in enumerate(model.actuator_trnid[:, 0]):  # a G1 has its limits on the joints
            self.limit[joints.index(joint)] = model.jnt_actfrcrange[joint, 1] or model.actuator_ctrlrange[actuator, 1]
        self.data.qpos[2], self.data.qpos[self.q] = height, pose

    def state(self):
        qpos, qvel, rotation = self.data.qpos, self.data.qvel, np.zeros((3, 3))
        mujoco.mju_quat2Mat(rotation.ravel(), qpos[3:7])
        velocity = [*(qvel[:3] @ rotation)[:2], qvel[5]]
        return {"q": qpos[self.q], "dq": qvel[self.dq], "gyro": qvel[3:6].copy(), "gravity": -rotation[2]} | {
            "velocity": velocity
        }

    def hold(self, targets, kp, kd, seconds):
        data = self.data
        for _ in range(round(seconds / self.model.opt.timestep)):
            torque = np.multiply(kp, targets - data.qpos[self.q]) - np.multiply(kd, data.qvel[self.dq])
            data.qfrc_applied[self.dq] = np.clip(torque, -self.limit, self.limit)
            mujoco.mj_step(self.model, data)
