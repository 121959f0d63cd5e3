"""Robots, random states, and the two oracles that the kernels are compared with."""

import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from gaitscope.dynamics import Model

MENAGERIE = {
    "go2": "unitree_go2/go2.xml",
    "g1": "unitree_g1/g1.xml",
    "h1": "unitree_h1/h1.xml",
    "xarm7": "ufactory_xarm7/xarm7.xml",
    "panda": "franka_emika_panda/panda.xml",
}
JOINT_SETS = [[], ["hinge"], ["slide"], ["ball"], ["hinge", "hinge"], ["slide", "hinge", "ball"], ["ball", "slide"]]

# A floating trunk with a hinge and a slide: every kind of arithmetic, and quick to compile.
HOPPER = """
<mujoco><worldbody><body name="trunk" pos="0 0 1"><freejoint/><geom type="box" size=".2 .1 .05" pos=".02 0 0"/>
  <body name="thigh" pos=".1 0 -.1"><joint name="hip" axis="0 1 0" armature=".01"/><geom size=".05" pos="0 0 -.1"/>
    <body name="shin" pos="0 0 -.2"><joint name="knee" type="slide"/><geom size=".04" pos=".01 0 0"/>
      <site name="foot" pos="0 .02 -.1"/>
</body></body></body></worldbody></mujoco>"""


def random_tree(seed, bodies=8):
    """Every joint kind, with rotated inertias, anchors off the origin, `ref` angles and unnormalised axes."""
    rng = np.random.default_rng(seed)
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.gravity = rng.normal(size=3) * 5
    parents = [spec.worldbody]
    joint_sets = [["free"] if seed % 2 else ["hinge"], *(JOINT_SETS[i] for i in rng.permutation(len(JOINT_SETS)))]
    for i, kinds in enumerate(joint_sets[:bodies]):
        body = parents[rng.integers(max(0, i - 2), i + 1)].add_body(
            name=f"body{i}", pos=rng.normal(size=3) * 0.3, quat=rng.normal(size=4)
        )
        body.explicitinertial, body.mass, body.inertia = True, rng.uniform(0.5, 3), rng.uniform(0.05, 0.1, 3)
        body.ipos, body.iquat = rng.normal(size=3) * 0.1, rng.normal(size=4)
        for k, kind in enumerate(kinds):
            joint = body.add_joint(name=f"joint{i}_{k}", type=getattr(mujoco.mjtJoint, f"mjJNT_{kind.upper()}"))
            joint.armature = rng.choice([0, 0.05])
            if kind != "free":
                joint.pos = rng.normal(size=3) * 0.1
            if kind in ("hinge", "slide"):
                joint.axis, joint.ref = rng.normal(size=3) * 3, rng.normal() * 0.5
        body.add_site(name=f"site{i}", pos=rng.normal(size=3) * 0.2, quat=rng.normal(size=4))
        parents.append(body)
    return spec.compile()


@dataclass
class Robot:
    mj: mujoco.MjModel
    model: Model
    frames: list[str]

    @classmethod
    def of(cls, mj):
        model = Model.from_mujoco(mj)
        bodies = [f"body:{name}" for name in model.body_names[1 :: max(1, mj.nbody // 5)]]
        return cls(mj, model, bodies + [f"site:{name}" for name in model.site_names[-3:]])

    def state(self, rows, seed=0, dtype=torch.float64):
        """Inputs by name. Quaternions are left unnormalised."""
        rng = np.random.default_rng(seed)
        sizes = {"qpos": self.mj.nq, "qvel": self.mj.nv, "qacc": self.mj.nv, "tau": self.mj.nv}
        return {name: torch.tensor(rng.normal(size=(rows, size)), dtype=dtype) for name, size in sizes.items()}

    def by_mujoco(self, qpos, qvel, qacc, tau, forces=None):
        """Every output, for one row."""
        m, d = self.mj, mujoco.MjData(self.mj)
        d.qpos, d.qvel, d.qacc = qpos, qvel, qacc
        for stage in ("kinematics", "comPos", "makeM", "comVel", "subtreeVel", "energyVel", "rnePostConstraint"):
            getattr(mujoco, f"mj_{stage}")(m, d)
        mass_matrix, bias = np.zeros((m.nv, m.nv)), np.zeros(m.nv)
        mujoco.mj_fullM(m, d, mass_matrix)
        mujoco.mj_rne(m, d, 0, bias)
        rows = []
        for k, frame in enumerate(self.frames):
            kind, name = frame.split(":")
            view = getattr(d, kind)(name)
            body, rot = view.id if kind == "body" else m.site_bodyid[view.id], view.xmat.reshape(3, 3)
            jac, acc = np.zeros((6, m.nv)), np.zeros(6)
            mujoco.mj_jac(m, d, jac[:3], jac[3:], view.xpos, body)
            object_type = mujoco.mjtObj.mjOBJ_XBODY if kind == "body" else mujoco.mjtObj.mjOBJ_SITE
            mujoco.mj_objectAcceleration(m, d, object_type, view.id, acc, 0)
            acc = np.r_[acc[3:] + m.opt.gravity, acc[:3]] if m.body_weldid[body] else np.zeros(6)
            row = {"jacobian": jac, "frame_vel": jac @ qvel, "frame_acc": acc}
            row |= {f"{key}_body": np.kron(np.eye(2), rot.T) @ value for key, value in row.items()}
            rows.append(row | {"frame_pos": view.xpos, "frame_rot": rot})
            if forces is not None:
                bias -= jac.T @ forces[k]
        return {key: np.array([row[key] for row in rows]) for key in rows[0]} | {
            "rnea": mass_matrix @ qacc + bias,
            "crba": mass_matrix,
            "aba": np.linalg.solve(mass_matrix, tau - bias),
            "com": d.subtree_com[0],
            "centroidal_momentum": np.r_[d.subtree_linvel[0] * m.body_mass.sum(), d.subtree_angmom[0]],
            "kinetic_energy": d.energy[1],
            "potential_energy": -m.body_mass @ d.xipos @ m.opt.gravity,
        }


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keep the tests' kernels out of the user's cache, unless one was named."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAITSCOPE_CACHE", os.environ.get("GAITSCOPE_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", params=[*MENAGERIE, *(f"tree{seed}" for seed in range(6))])
def robot(request):
    if request.param not in MENAGERIE:
        return Robot.of(random_tree(int(request.param[4:])))
    if not os.environ.get("MENAGERIE_ROOT"):
        pytest.skip("MENAGERIE_ROOT is not set")
    return Robot.of(mujoco.MjModel.from_xml_path(str(Path(os.environ["MENAGERIE_ROOT"], MENAGERIE[request.param]))))


@pytest.fixture(scope="session")
def hopper_xml():
    return HOPPER


@pytest.fixture(scope="session")
def hopper():
    return Robot.of(mujoco.MjModel.from_xml_string(HOPPER))


@pytest.fixture(scope="session")
def tree():
    return Robot.of(random_tree(1, bodies=5))


@pytest.fixture(scope="session")
def make_robot():
    return Robot.of


@pytest.fixture(scope="session")
def example_urdf():
    root = Path(sysconfig.get_path("purelib"), "cmeel.prefix/share/example-robot-data/robots")
    if not root.is_dir():
        pytest.skip("example-robot-data is not installed")
    return lambda name: next(root.glob(f"*/urdf/{name}.urdf"))


@pytest.fixture(scope="session")
def assert_exact():
    """Each row's largest error over its largest entry, against the float64 limit of that output."""

    def check(actual, expected):
        assert expected
        for name, wanted in expected.items():
            limit = 1e-10 if name == "aba" else 1e-14 if name.startswith(("frame", "jacobian", "com")) else 1e-13
            got, wanted = np.asarray(actual[name]), np.asarray(wanted)
            assert got.shape == wanted.shape, name
            # A potential has an arbitrary zero, so its scale is the batch's.
            rows = 1 if name == "potential_energy" else len(got)
            error = np.abs(got - wanted).reshape(rows, -1).max(1) / np.abs(wanted).reshape(rows, -1).max(1)
            assert error.max() < limit, f"{name}: {error.max():.2g}"

    return check
