"""Reading URDF. Only links' inertias and joints are read, so meshes need not exist.

MuJoCo's importer is not used: it needs the meshes, merges fixed links and derives missing masses from geometry.
"""

import math
from collections import defaultdict
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from ._algebra import quat_to_matrix
from ._description import NO_ROTATION, NQ, NV, Body, Description, Floats, Joint, JointKind, check_size, suggest

_KINDS: dict[str, JointKind] = {
    "revolute": "hinge",
    "continuous": "hinge",
    "prismatic": "slide",
    "spherical": "ball",
    "floating": "free",
}


def parse_xml(text: str | bytes) -> Element:
    """The tree of an XML text, with names as they are written: URDFs use prefixes that they never declare."""

    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares XML entities; expand them first.")

    parser, tree = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not valid XML: {error}.") from None
    return tree.close()


def has_macros(robot: Element) -> bool:
    """Whether it has xacro's elements, under any prefix, or its expressions in a link or a joint."""
    declared = [key for element in robot.iter() for key, value in element.items() if "xacro" in value]
    prefixes = ("xacro:", *(f"{key[6:]}:" for key in declared if key.startswith("xmlns:")))
    inner = [element for part in robot if part.tag in ("link", "joint") for element in part.iter()]
    expressions = any("${" in value for element in inner for value in element.attrib.values())
    return expressions or any(element.tag.startswith(prefixes) for element in robot.iter())


def read_urdf(robot: Element) -> Description:
    """Bodies are numbered depth first, siblings in the order of their joints. A root named "world" is body 0."""
    if has_macros(robot):
        raise ValueError("it contains xacro macros; expand them first with `xacro FILE -o robot.urdf`.")
    links, joints = _by_name(robot, "link"), _by_name(robot, "joint")
    check_size(len(links), 0)
    order = _depth_first(links, joints)
    root = order[0][0]

    own: dict[str, Joint] = {}
    qpos0: list[float] = []
    nv = 0
    for _, element in order:
        if element is not None and element.get("type") != "fixed":
            joint = own[element.attrib["name"]] = _joint(element, len(qpos0), nv)
            if joint.kind == "free" and _link_of(element, "parent", links) != root:
                raise ValueError(f"floating joint {joint.name!r} is not supported below the root link {root!r}.")
            if not joint.mimic:
                pos, quat = origin_pose(element, f"joint {joint.name!r}")
                qpos0 += {"free": pos + quat, "ball": NO_ROTATION}.get(joint.kind, (0.0,) * NQ[joint.kind])
                nv += NV[joint.kind]

    bodies = [] if root == "world" else [Body("" if "world" in links else "world", 0)]
    index = {name: i for i, (name, _) in enumerate(order, len(bodies))}
    for name, element in order:
        body = _with_inertia(Body(name, 0), links[name])
        if element is not None:
            label = element.attrib["name"]
            pos, quat = origin_pose(element, f"joint {label!r}")
            moving = (_follow_mimic(label, own, joints),) if label in own else ()
            body = body._replace(parent=index[_link_of(element, "parent", links)], pos=pos, quat=quat, joints=moving)
        bodies.append(body)
    return Description(tuple(bodies), (), (0.0,) * nv, tuple(qpos0))


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = element.get("name")
        if not name or name in elements:
            raise ValueError(f"two {tag}s are named {name!r}; rename one." if name else f"a {tag} needs a name.")
        elements[name] = element
    return elements


def _link_of(joint: Element, role: str, links: dict[str, Element]) -> str:
    name = _attribute(joint.find(role), "link", "")
    if name not in links:
        raise ValueError(f"joint {joint.get('name')!r} has the unknown {role} link {name!r}; {suggest(name, links)}")
    return name


def _depth_first(links: dict[str, Element], joints: dict[str, Element]) -> list[tuple[str, Element | None]]:
    """Each link with the joint that carries it."""
    carrier: dict[str, Element] = {}
    children = defaultdict(list)
    for name, joint in joints.items():
        child = _link_of(joint, "child", links)
        if carrier.setdefault(child, joint) is not joint:
            raise ValueError(f"joint {name!r} closes a loop at link {child!r}; only trees are supported.")
        children[_link_of(joint, "parent", links)].append(child)
    stack = [name for name in links if name not in carrier]
    if len(stack) != 1:
        raise ValueError(f"a robot needs exactly one link without a parent joint, and this has {stack or 'none'}.")
    order = {}
    while stack:
        name = stack.pop()
        order[name] = carrier.get(name)
        stack += reversed(children[name])
    if cut_off := [name for name in links if name not in order]:
        raise ValueError(f"links {cut_off} form a loop; only trees are supported.")
    return list(order.items())


def _joint(element: Element, qpos_index: int, dof_index: int) -> Joint:
    name, kind = element.attrib["name"], element.get("type", "")
    if kind not in _KINDS:
        raise ValueError(f"joint {name!r} has the unsupported type {kind!r}; use fixed, {', '.join(_KINDS)}.")
    joint = Joint(name, _KINDS[kind], qpos_index, dof_index, mimic=element.find("mimic") is not None)
    if NV[joint.kind] > 1:
        return joint
    axis = numbers(element.find("axis"), "xyz", (1.0, 0.0, 0.0), f"joint {name!r}")
    if not any(axis):
        raise ValueError(f"joint {name!r} has a zero axis; give it a direction.")
    return joint._replace(axis=axis)


def _follow_mimic(name: str, own: dict[str, Joint], elements: dict[str, Element]) -> Joint:
    """Tie a joint to the one at the end of its chain of mimic tags."""
    chain, multiplier, offset = [name], 1.0, 0.0
    while (mimic := elements[chain[-1]].find("mimic")) is not None:
        leader, where = mimic.get("joint", ""), f"joint {chain[-1]!r}"
        if leader not in own:
            raise ValueError(f"{where} mimics {leader!r}, which is not a moving joint; {suggest(leader, own)}")
        if leader in chain:
            raise ValueError(f"joints {chain} mimic each other; remove one mimic tag.")
        if NV[own[leader].kind] > 1 or NV[own[chain[-1]].kind] > 1:
            raise ValueError(f"{where} mimics {leader!r}; only joints with one degree of freedom can be coupled.")
        offset += multiplier * numbers(mimic, "offset", (0.0,), where)[0]
        multiplier *= numbers(mimic, "multiplier", (1.0,), where)[0]
        chain.append(leader)
    end = own[chain[-1]]
    return own[name]._replace(qpos_index=end.qpos_index, dof_index=end.dof_index, multiplier=multiplier, offset=offset)


def _with_inertia(body: Body, link: Element) -> Body:
    """A link without an <inertial> has no mass."""
    inertial, where = link.find("inertial"), f"link {body.name!r}"
    if inertial is None:
        return body
    (mass,) = numbers(inertial.find("mass"), "value", (0.0,), where)
    if mass < 0:
        raise ValueError(f"{where} has the negative mass {mass}.")
    keys = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")
    tensor = np.reshape([numbers(inertial.find("inertia"), key, (0.0,), where) for key in keys], (3, 3))
    com, quat = origin_pose(inertial, where)
    axes = np.array(quat_to_matrix(quat))
    return body._replace(mass=mass, com=com, inertia=tuple((axes @ tensor @ axes.T).ravel().tolist()))


def origin_pose(element: Element, where: str) -> tuple[Floats, Floats]:
    """Position and wxyz quaternion, from roll, pitch and yaw about fixed axes or from URDF 1.1's `quat_xyzw`."""
    origin = element.find("origin")
    stated = {} if origin is None else {key: value for key, value in origin.items() if not is_zero(value)}
    if unknown := [key for key in stated if key not in ("xyz", "rpy", "quat_xyzw")]:
        raise ValueError(
            f"the origin of {where} has the unknown attribute {unknown[0]!r}; use xyz, and rpy or quat_xyzw."
        )
    if element.find("pose") is not None:
        raise ValueError(f"{where} has a <pose>, which is SDF; URDF has <origin xyz=... rpy=...>.")
    position = numbers(origin, "xyz", (0.0, 0.0, 0.0), where)
    if origin is not None and "quat_xyzw" in origin.attrib:
        x, y, z, w = numbers(origin, "quat_xyzw", (0.0, 0.0, 0.0, 1.0), where)
        if "rpy" in stated or not (norm := math.hypot(x, y, z, w)):
            raise ValueError(f"the origin of {where} needs either rpy or a quat_xyzw that is not zero.")
        return position, (w / norm, x / norm, y / norm, z / norm)
    rpy = numbers(origin, "rpy", (0.0, 0.0, 0.0), where)
    (sr, sp, sy), (cr, cp, cy) = ([f(angle / 2) for angle in rpy] for f in (math.sin, math.cos))
    quat = (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )
    return position, quat


def is_zero(text: str) -> bool:
    """Whether an attribute holds only zeros, so that passing it over changes nothing."""
    return not text.strip("0.+- \t\n")


def _attribute(element: Element | None, name: str, default: str) -> str:
    return default if element is None else element.get(name, default)


def numbers(element: Element | None, name: str, default: Floats, where: str) -> Floats:
    """As many finite numbers from an attribute as `default` has."""
    text = _attribute(element, name, " ".join(map(str, default)))
    try:
        values = tuple(map(float, text.split()))
    except ValueError:
        values = ()
    if len(values) != len(default) or not all(map(math.isfinite, values)):
        raise ValueError(f"{where} has {name}={text!r}, which should be {len(default)} finite number(s).")
    return values
