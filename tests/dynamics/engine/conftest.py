"""Scenes for the compiled engine. Only the ground has a `conaffinity`, so nothing collides with itself."""

import mujoco
import numpy as np
import pytest

from gaitscope.dynamics import Simulator

LEGS = [(0.2, 0.12), (0.2, -0.12), (-0.2, 0.12), (-0.2, -0.12)]
PLANE = '<geom type="plane" size="0 0 1" {}/>'


def make_scene(body, ground=None, option="", extra="", cell=0.04, plane=""):
    """`ground` is XML, or heights (rows along y) that are centred on the origin, or a plane by default."""
    heights = ground if isinstance(ground, np.ndarray) else None
    if heights is not None:
        rows, columns = heights.shape
        size = f"{(columns - 1) * cell / 2} {(rows - 1) * cell / 2} {max(np.ptp(heights), 1e-3)} 1"
        extra += f'<asset><hfield name="field" nrow="{rows}" ncol="{columns}" size="{size}"/></asset>'
        ground = f'<geom type="hfield" hfield="field" pos="0 0 {heights.min()}"/>'
    ground = (ground or PLANE.format(plane)).replace("<geom", '<geom conaffinity="1"')
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><compiler angle="radian"/><option timestep=".005" {option}/>
      <default><geom conaffinity="0"/></default><worldbody>{ground}{body}</worldbody>{extra}</mujoco>""")
    if heights is not None:
        model.hfield_data[:] = (heights - heights.min()).ravel() / model.hfield_size[0, 2]
    return model


def make_walker(ground=None, sweeps=6, condim=3, shape="", **changes):
    """A quadruped of 8 joints, standing at qpos0. Geoms: the ground, the trunk, then thigh and foot of each leg."""
    legs = "".join(
        f"""<body pos="{x} {y} 0"><joint axis="0 1 0" armature=".01" damping=".2" frictionloss=".1"/>
          <geom type="capsule" size=".02" fromto="0 0 0 {x / 4} 0 -.14"/>
          <body name="shin{x}{y}" pos="{x / 4} 0 -.14">
            <joint name="knee{x}{y}" axis="0 1 0" armature=".01" range="-.3 .3"/>
            <geom size=".022" {shape} pos="{-x / 4} 0 -.14" mass=".2"
              condim="{condim}" friction="1 .02 .01"/></body></body>"""
        for x, y in LEGS
    )
    body = f'<body pos="0 0 .302" simple="false"><freejoint/><geom type="box" size=".2 .08 .04" mass="5"/>{legs}</body>'
    return make_scene(body, ground, f'iterations="{sweeps}"', **changes)


class Herd:
    """Walkers that differ in every parameter. `order` says which of them is in each place of the batch."""

    def __init__(self, model, order, threads=1):
        self.model, self.order = model, np.asarray(order)
        groups = [[3], [5], [7], [9], [1]]
        self.sim = Simulator(model, len(order), 3, contacts=groups, max_delay=4, threads=threads)
        self.reset(np.arange(len(order)), seed=0)

    def reset(self, places, seed):
        model, rng, robots = self.model, np.random.default_rng(seed), self.order[places]

        def draw(low, high, *shape):
            return rng.uniform(low, high, (200, *shape))[robots]

        qpos = model.qpos0 + draw(-1, 1, 15) * np.r_[0.5, 0.5, 0, 0, 0.3, 0.3, 0.3, [0.2] * 8]
        qpos[:, 2] += 0.1
        qpos[robots % 11 == 0, 4] = 5  # on its back
        some = draw(0, 1, 1) < 0.2  # rare, so that whole blocks go without
        parameters = {
            "body_mass": model.body_mass * draw(0.7, 1.3, model.nbody),
            "geom_friction": model.geom_friction * draw(0.3, 1, 1, 1),
            "dof_damping": model.dof_damping * some,
            "dof_frictionloss": model.dof_frictionloss * some,
            "kp": draw(5, 40, 8),
            "kd": draw(0.2, 1, 8),
            "torque_limit": draw(5, 15, 8),
            "velocity_limit": np.where(draw(0, 1, 8) < 0.05, 5, np.inf),
            "dof_armature": model.dof_armature + 0.01 * (draw(0, 1, 1) < 0.1),
            "lag": draw(0, 0.02, 8),
            "delay": draw(0, 5).astype(int),
        }
        self.sim.reset(places, qpos, draw(-1, 1, 14), parameters)

    def targets(self, step):
        return np.random.default_rng(step).normal(0, 0.4, (200, 8))[self.order]

    def run(self, steps):
        """With resets and pushes. Returns the bits of every output after each step, a row for each robot."""
        seen = []
        for step in steps:
            self.sim.step(self.targets(step))
            pushed = np.flatnonzero(self.order % 7 == step % 7)
            self.sim.push(pushed, np.full((len(pushed), 3), 0.1))
            self.reset(np.flatnonzero(self.order % 23 == step % 23), seed=step)
            seen.append(self.outputs())
        return np.hstack(seen).view(np.uint32)

    def outputs(self):
        sim = self.sim
        return np.c_[sim.qpos, sim.qvel, sim.torque, sim.contact_force.reshape(len(sim.qpos), -1), sim.diverged].copy()


@pytest.fixture(scope="session")
def scene():
    return make_scene


@pytest.fixture(scope="session")
def walker():
    return make_walker


@pytest.fixture(scope="session")
def herd():
    return Herd


@pytest.fixture(scope="session")
def rubble():
    """Heights of up to 10 cm, in blocks of 3 x 3 samples."""
    return np.kron(np.random.default_rng(0).uniform(0, 0.1, (20, 17)), np.ones((3, 3)))
