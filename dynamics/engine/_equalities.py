"""A model's gears and `connect` constraints as the kernel's equalities."""

from typing import Any

import mujoco
import numpy as np

from ...native import table
from ._library import C
from ._links import Links
from ._softness import softness
from ._support import Unsupported


def equality_table(links: Links) -> np.ndarray:
    """The kernel's `equalities`: those that are active."""
    model, rows = links.model, []
    for index in np.flatnonzero(model.eq_active0):
        kind, ends = mujoco.mjtEq(model.eq_type[index]), [model.eq_obj1id[index], model.eq_obj2id[index]]
        if kind == mujoco.mjtEq.mjEQ_JOINT:
            row = {"rows": 1, "links": np.maximum(ends, 0), "polynomial": model.eq_data[index, :5]}
        elif kind == mujoco.mjtEq.mjEQ_CONNECT:
            row = _connect(links, int(index), ends)
        else:
            raise Unsupported(f"{kind.name[5:].lower()} equality constraints")
        rows.append(row | {"softness": softness(model.eq_solref[index], model.eq_solimp[index], model.opt.timestep)})
    return table(C.Equality, rows)


def _connect(links: Links, index: int, ends: list[int]) -> dict[str, Any]:
    model, data = links.model, links.data
    if model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        bodies, points = model.site_bodyid[ends], model.site_pos[ends]
    else:
        bodies, points = np.array(ends), model.eq_data[index, :6].reshape(2, 3)
    if not model.body_weldid[bodies].all():
        raise Unsupported("an equality constraint that ties the robot to the world")
    anchors = [
        links.place(links.of_body[body], data.xpos[body] + data.xmat[body].reshape(3, 3) @ point, np.eye(3))[0]
        for body, point in zip(bodies, points, strict=True)
    ]
    return {"rows": 3, "links": links.of_body[bodies], "bodies": bodies, "anchors": np.ravel(anchors)}
