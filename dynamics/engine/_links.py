"""A model's joints and bodies as the kernel's links."""

from itertools import pairwise
from typing import Any

import mujoco
import numpy as np

from ...native import table
from ._library import C
from ._softness import softness


class Links:
    """One link for each joint. Frames are taken at `qpos0`, where MuJoCo has already resolved anchors and `ref`."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        data = self.data
        mujoco.mj_kinematics(model, data)
        base = model.jnt_bodyid[0]
        self._rot = [data.xmat[base].reshape(3, 3), *map(_frame_around, data.xaxis[1:])]
        self._pos = [data.xpos[base], *data.xanchor[1:]]
        self.of_body = np.maximum((model.body_jntadr + model.body_jntnum - 1)[model.body_weldid], 0)
        self.parents = [0, *model.dof_jntid[model.dof_parentid[6:]]]

    def place(self, link: int, pos: np.ndarray, rot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A position and a rotation of the world at `qpos0`, in the frame of a link."""
        return self._rot[link].T @ (pos - self._pos[link]), self._rot[link].T @ rot.reshape(3, 3)

    def tables(self) -> dict[str, np.ndarray]:
        """The kernel's `links`, `order`, `paths` and `bodies`."""
        count = self.model.njnt
        links: list[dict[str, Any]] = [{"depth": 0, "path": 0, "chain": 0}, *map(self._joint, range(1, count))]
        paths: list[int] = []
        for k, link in enumerate(links):
            children = [child for child in range(k + 1, count) if self.parents[child] == k]
            link["leaf"], link["branch"] = not children, [*children, 0, 0][1]
            for child, sibling in pairwise(children[1:]):
                links[child]["sibling"] = sibling
            if k:
                parent = links[self.parents[k]]
                link["depth"], link["path"] = parent["depth"] + 1, len(paths)
                link["chain"] = links[k - 1]["chain"] + (self.parents[k] != k - 1)
                paths += [5 + k, *paths[parent["path"] : parent["path"] + parent["depth"]]]
        bodies = table(C.Body, [self._body(body) for body in range(self.model.nbody)])
        order = np.array(sorted(range(count), key=lambda k: -links[k]["depth"]), np.int32)
        return {"order": order, "links": table(C.Link, links), "paths": np.array(paths, np.int32), "bodies": bodies}

    def _joint(self, k: int) -> dict[str, Any]:
        model, step = self.model, self.model.opt.timestep
        pos, rot = self.place(self.parents[k], self._pos[k], self._rot[k])
        lower, upper = model.jnt_range[k] if model.jnt_limited[k] else (-1e30, 1e30)
        return {
            "parent": self.parents[k],
            "slides": model.jnt_type[k] == int(mujoco.mjtJoint.mjJNT_SLIDE),
            "rot": rot.T.ravel(),
            "pos": pos,
            "reference": model.qpos0[6 + k],
            "spring": model.jnt_stiffness[k],
            "spring_rest": model.qpos_spring[6 + k],
            "lower": lower + model.jnt_margin[k],
            "upper": upper - model.jnt_margin[k],
            "limit": softness(model.jnt_solref[k], model.jnt_solimp[k], step),
            "friction": softness(model.dof_solref[5 + k], model.dof_solimp[5 + k], step),
        }

    def _body(self, body: int) -> dict[str, Any]:
        link = self.of_body[body]
        pos, rot = self.place(link, self.data.xpos[body], self.data.xmat[body])
        _, inertia_rot = self.place(link, self.data.xipos[body], self.data.ximat[body])
        moves = self.model.body_weldid[body] != 0
        return {"link": link if moves else -1, "pos": pos, "rot": rot.T.ravel(), "inertia_rot": inertia_rot.T.ravel()}


def _frame_around(axis: np.ndarray) -> np.ndarray:
    """A rotation whose z axis is the unit vector `axis`."""
    x = np.cross(np.eye(3)[np.abs(axis).argmin()], axis)
    x /= np.linalg.norm(x)
    return np.stack([x, np.cross(axis, x), axis], axis=1)
