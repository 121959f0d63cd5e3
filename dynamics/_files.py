"""Loading a model from a file, and freeing or fixing its base."""

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path

from ._description import Body, Description, Joint
from ._urdf import parse_xml, read_urdf

MAX_FILE_BYTES = 32 << 20


def read_file(path: str | os.PathLike[str], floating_base: bool | None) -> Description:
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}; give the path of an MJCF or URDF model.")
    model = _parse(path)
    if floating_base is None:
        return model
    return _free_base(model) if floating_base else _fix_base(model)


def _parse(path: Path) -> Description:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
    data = path.read_bytes()
    root = re.search(rb"<([A-Za-z][\w:.-]*)", re.sub(rb"(?s)<!--.*?(-->|\Z)", b"", data))
    if root and root[1] == b"robot":
        return read_urdf(parse_xml(data))
    if root and root[1] == b"mujoco":
        import mujoco

        from ._mjcf import read_mujoco

        return read_mujoco(mujoco.MjModel.from_xml_path(str(path)))
    raise ValueError("it is neither MJCF (<mujoco>) nor URDF (<robot>).")


def _is_free(body: Body) -> bool:
    return any(joint.kind == "free" for joint in body.joints)


def _free_base(model: Description) -> Description:
    """The base is the one child of the world that carries joints, so that scenery stays where it is."""
    top = [0] * model.nbody
    for i, body in enumerate(model.bodies[1:], 1):
        top[i] = top[body.parent] or i
    roots = sorted({top[i] for i, body in enumerate(model.bodies) if body.joints} or set(top[1:]))
    if roots and set(roots) == {top[i] for i, body in enumerate(model.bodies) if _is_free(body)}:
        return model
    if len(roots) != 1 or model.bodies[roots[0]].joints:
        names = [model.bodies[i].name for i in roots]
        raise ValueError(f"floating_base=True needs one base that is fixed to the world, but the roots are {names}.")
    base = model.bodies[roots[0]]
    bodies = [_renumber(body, lambda joint: (joint.qpos_index + 7, joint.dof_index + 6)) for body in model.bodies]
    bodies[roots[0]] = base._replace(joints=(Joint("floating_base", "free", 0, 0),))
    qpos0 = base.pos + base.quat + model.qpos0
    return dataclasses.replace(model, bodies=tuple(bodies), armature=(0.0,) * 6 + model.armature, qpos0=qpos0)


def _fix_base(model: Description) -> Description:
    """The base stays at its pose in the file."""
    free = [i for i, body in enumerate(model.bodies) if _is_free(body)]
    if not free:
        return model
    if len(free) > 1:
        names = [model.bodies[i].name for i in free]
        raise ValueError(f"floating_base=False cannot tell which of the free bodies {names} is the base.")
    _, _, q, v, *_ = model.bodies[free[0]].joints[0]
    bodies = [
        _renumber(body, lambda j: (j.qpos_index - 7 * (j.qpos_index > q), j.dof_index - 6 * (j.dof_index > v)))
        for body in model.bodies
    ]
    bodies[free[0]] = bodies[free[0]]._replace(joints=())
    armature, qpos0 = model.armature[:v] + model.armature[v + 6 :], model.qpos0[:q] + model.qpos0[q + 7 :]
    return dataclasses.replace(model, bodies=tuple(bodies), armature=armature, qpos0=qpos0)


def _renumber(body: Body, indices: Callable[[Joint], tuple[int, int]]) -> Body:
    joints = [joint._replace(qpos_index=indices(joint)[0], dof_index=indices(joint)[1]) for joint in body.joints]
    return body._replace(joints=tuple(joints))
