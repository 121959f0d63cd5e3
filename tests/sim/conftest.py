import copy
import functools
import os
from pathlib import Path

import mujoco
import numpy as np
import pytest

LEGS = [("a", 1, 1), ("b", 1, -1), ("c", -1, 1), ("d", -1, -1)]
MENAGERIE = {
    "go1": "unitree_go1/scene.xml",
    "allegro": "wonik_allegro/scene_right.xml",
    "panda": "franka_emika_panda/scene.xml",
    "g1": "unitree_g1/scene.xml",
}


def walker_xml(
    shin=0.15, mesh_scale=1.0, mass=4.0, com="0 0 0", friction=1.0, armature=0.01, option="", motors=False, extra=""
):
    """A quadruped of 8 joints with a colliding mesh, a visual one, sensors and a camera."""
    legs = "".join(
        f"""<body name="thigh_{n}" pos="{0.2 * x} {0.12 * y} 0"><joint name="hip_{n}"/>
          <geom type="capsule" size=".02" fromto="0 0 0 0 0 -.15"/>
          <body name="shin_{n}" pos="0 0 -.15"><joint name="knee_{n}" range="-60 60"/>
            <geom type="capsule" size=".015" fromto="0 0 0 0 0 {-shin + 0.03}"/>
            <geom name="foot_{n}" size=".025" pos="0 0 {-shin}"/>
            <site name="foot_{n}" size=".03" pos="0 0 {-shin}"/></body></body>"""
        for n, x, y in LEGS
    )
    servos = "".join(f'<position joint="{j}_{n}" kp="30" kv="1"/>' for n, _, _ in LEGS for j in ("hip", "knee"))
    return f"""<mujoco><option timestep="0.004" {option}/><size memory="1M"/>
      <default><joint axis="0 1 0" armature="{armature}" damping=".1"/><geom friction="{friction}"/></default>
      <asset><mesh name="keel" scale="{mesh_scale} {mesh_scale} {mesh_scale}"
        vertex="-.1 -.1 0  .1 -.1 0  .1 .1 0  -.1 .1 0  0 0 -.12"/></asset>
      <worldbody><geom name="floor" type="plane" size="5 5 .1"/>
        <body name="trunk" pos="0 0 .33"><freejoint name="root"/><site name="imu"/><camera pos="0 0 1"/>
          <inertial pos="{com}" mass="{mass}" diaginertia=".03 .08 .1"/>
          <geom name="shell" type="box" size=".2 .08 .04"/><geom name="keel" type="mesh" mesh="keel"/>
          <geom type="mesh" mesh="keel" contype="0" conaffinity="0" pos="0 0 .2"/>{legs}</body></worldbody>
      <actuator>{servos if motors else ""}</actuator>
      <sensor><accelerometer name="accel" site="imu"/><gyro name="gyro" site="imu"/><touch site="foot_a"/></sensor>
      {extra}</mujoco>"""


@pytest.fixture(scope="session")
def xml():
    return walker_xml


@pytest.fixture(scope="session")
def walker():
    """Compiles a walker; see walker_xml for the arguments."""
    return lambda **changes: mujoco.MjModel.from_xml_string(walker_xml(**changes))


@pytest.fixture(scope="session")
def menagerie():
    """Two variants of a Menagerie scene, each with a ball that rests on the floor or the robot."""
    root = os.environ.get("MENAGERIE_ROOT")
    if not root:
        pytest.skip("MENAGERIE_ROOT is not set")

    @functools.lru_cache(1)
    def load(name):
        spec = mujoco.MjSpec.from_file(str(Path(root, MENAGERIE[name])))
        if name == "panda":
            spec.compiler.discardvisual = True  # its visual meshes take seconds to compile
            spec.worldbody.add_body(pos=[0.5, 0, 0.04]).add_geom(size=[0.05, 0, 0]).parent.add_freejoint()
        first = spec.compile()
        spec.bodies[3].pos = spec.bodies[3].pos * 1.1 + 0.001
        spec.meshes[0].scale = spec.meshes[0].scale * 1.05
        return first, spec.compile()

    return load


@pytest.fixture(scope="session")
def patched():
    """The oracle for patches: a copy of a model with one row of each written into it, after mj_setConst."""

    def apply(model, patches, row):
        model = copy.copy(model)
        for name, rows in patches.items():
            owner, field = (model.opt, name[4:]) if name.startswith("opt.") else (model, name)
            setattr(owner, field, rows[row])
        if patches:
            mujoco.mj_setConst(model, mujoco.MjData(model))
        return model

    return apply


@pytest.fixture(scope="session")
def same_state():
    def check(first, second):
        assert first.keys() == second.keys()
        for name in first:
            np.testing.assert_array_equal(first[name], second[name], err_msg=name)

    return check


@pytest.fixture(autouse=True)
def no_log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists()
