"""From a robot's name or file to a MuJoCo spec that compiles."""

import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco

from ..core.errors import InputError, unknown
from ..core.files import existing_file, read_text
from ..dynamics._urdf import has_macros, parse_xml
from .macros import expand_xacro
from .notes import Caution, listing
from .urdf import UrdfExtras, urdf_spec

BUILT_IN = {file.stem: file for file in sorted((Path(__file__).parent / "models").glob("*.xml"))}
MAX_BYTES = 256 * 2**20
MAX_BODIES = 500
_TOKEN_MASS = 1e-6  # kg
# Numbers with commas between them, which MuJoCo once took. With a space after each, none is a decimal comma.
_LISTED = re.compile(r"""\b(?:pos|quat|euler|axis|size|range)=["'][-+.\de ]+(?:, [-+.\de][-+.\de ]*)+["']""")
_INCLUDE = re.compile(r"""<include\s+file\s*=\s*(["'])(.*?)\1""")


@dataclass
class Source:
    name: str
    spec: mujoco.MjSpec  # it compiles
    extras: UrdfExtras


def is_path(robot: str) -> bool:
    """Whether this is written as a file's path rather than as a robot's name."""
    return bool(Path(robot).suffix or os.path.dirname(robot))


def names_a_file(robot: str) -> bool:
    return robot not in BUILT_IN and (is_path(robot) or os.path.isfile(robot))


def find_model_file(robot: str) -> Path:
    """The file behind a built-in name, a Menagerie name or a path."""
    if robot in BUILT_IN:
        return BUILT_IN[robot]
    if names_a_file(robot):
        return existing_file(robot, "robot file", MAX_BYTES)
    import mujoco_menagerie

    if robot not in mujoco_menagerie.names():
        raise unknown("robot", robot, [*BUILT_IN, *mujoco_menagerie.names()])
    try:
        return mujoco_menagerie.get(robot).xml()
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        raise InputError(
            f"could not get '{robot}' from MuJoCo Menagerie ({error}). Without a network, set MENAGERIE_ROOT to a "
            "checkout of it, or give the path of the robot's file."
        ) from None


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    """MuJoCo's warnings become notes. It would print them, and append them to a file in the current folder."""
    before, config = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as compiling:
        warnings.simplefilter("always")
        log = Path(folder) / "log.txt"
        config.logto_console, config.logto_file, config.logfile = False, True, str(log)
        config.set()
        try:
            yield
        finally:
            before.set()
        found = [str(warning.message) for warning in compiling if warning.category is UserWarning]
        found += re.findall(r"WARNING\W*(.*)", log.read_text(errors="replace") if log.exists() else "")
        notes += [Caution(f"MuJoCo warns: {warning}") for warning in list(dict.fromkeys(found))[:5]]


def _default_name(file: Path, spec: mujoco.MjSpec) -> str:
    """The file's name, unless that only says that it is a scene: then the model's, or else the folder's."""
    if not re.fullmatch(r"scene([_-].*)?", file.stem, re.IGNORECASE):
        return file.stem.removesuffix(".urdf")
    named = re.sub(r"(?i)[\s_-]*scene[\s_-]*", " ", spec.modelname).strip()
    return named if named not in ("", "MuJoCo Model") else file.resolve().parent.name or file.stem


def read_source(
    model: str,
    notes: list[str],
    xacro_args: dict[str, str] | None = None,
    edit_urdf: Callable[[Element], None] | None = None,
) -> Source:
    """What a name or an MJCF, MJZ, URDF or xacro file holds.

    xacro is expanded only if `xacro_args` are given. `edit_urdf` may change a URDF's tree before it is read.
    """
    file, extras = find_model_file(model), UrdfExtras()
    try:
        if file.suffix == ".mjz":
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > 4 * MAX_BYTES:
                    raise InputError(f"{file} unpacks to more than the limit of {4 * MAX_BYTES >> 20} MiB.")
                saved = [name for name in archive.namelist() if name.endswith(".xml")] == ["model.xml"]
            # Only meshes that are in memory are compiled once, and not again with each change to the spec.
            spec = (mujoco.MjSpec.from_zip if saved else mujoco.MjSpec.from_file)(str(file))
        else:
            text = read_text(file)
            text = re.sub(r"<!--.*?(-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), text, flags=re.DOTALL)
            if "<mujoco" in text and "<robot" not in text.split("<mujoco", 1)[0]:
                spec = _mjcf_spec(file, text)
            elif "<robot" in text:
                robot = _urdf_tree(file, text, xacro_args, notes)
                if edit_urdf:
                    edit_urdf(robot)
                spec, extras = urdf_spec(file, robot, notes)
            else:
                raise InputError(f"{file} is neither MJCF nor URDF: it has no <mujoco> or <robot> element.")
        if len(spec.bodies) > MAX_BODIES:
            raise InputError(f"{file} has {len(spec.bodies)} bodies; the limit is {MAX_BODIES}.")
        _compile(spec, notes)
    except InputError:
        raise
    except (ValueError, zipfile.BadZipFile, mujoco.FatalError) as error:
        raise InputError(f"cannot load {file}: {' '.join(str(error).split())}") from None
    return Source(_default_name(file, spec), spec, extras)


def _urdf_tree(file: Path, text: str, xacro_args: dict[str, str] | None, notes: list[str]) -> Element:
    robot = parse_xml(text.strip())
    if not has_macros(robot):
        return robot
    if xacro_args is None:
        raise InputError(
            f"{file} holds xacro macros, and expanding them runs the Python in them. If you trust the file, "
            "add --trust (trust=True in Python)."
        )
    if has_macros(robot := parse_xml(expand_xacro(file, text, xacro_args, notes))):
        raise InputError(f"{file} still holds macros once it is expanded; xacro needs them under the prefix `xacro:`.")
    return robot


def _mjcf_spec(file: Path, text: str) -> mujoco.MjSpec:
    included: dict[str, Path] = {}
    waiting = [(file, text)]
    while waiting:
        parent, content = waiting.pop()
        for _, name in _INCLUDE.findall(content):
            found = [path for path in (file.parent / name, parent.parent / name) if os.path.isfile(path)]
            if found and name not in included:  # MuJoCo reports the missing ones
                included[name] = existing_file(found[0], "included file", MAX_BYTES)
                waiting.append((found[0], read_text(found[0])))
    text, commas = _LISTED.subn(lambda numbers: numbers[0].replace(",", ""), text)
    if file.suffix == ".xml" and not commas and all(map(_is_utf8, [file, *included.values()])):
        return mujoco.MjSpec.from_file(str(file.absolute()))
    spec = mujoco.MjSpec.from_string(text, include={name: read_text(path).encode() for name, path in included.items()})
    spec.modelfiledir = f"{file.parent.resolve()}{os.sep}"
    return spec


def _is_utf8(file: Path) -> bool:
    data = file.read_bytes()
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


def _compile(spec: mujoco.MjSpec, notes: list[str]) -> None:
    """Compile, mending what exporters write and MuJoCo refuses."""
    try:
        spec.compile()
    except ValueError as error:
        shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        if "mass and inertia of moving bodies" in str(error) and spec.compiler.boundmass < _TOKEN_MASS:
            spec.compiler.boundmass, spec.compiler.boundinertia = _TOKEN_MASS, 1e-9
            notes.append(
                Caution("A moving link has no mass, which MuJoCo refuses; every link now weighs at least 1 mg.")
            )
        elif "volume is too small" in str(error) and (solid := [m for m in spec.meshes if m.inertia != shell]):
            for mesh in [mesh for mesh in solid if f"'{mesh.name}'" in str(error)] or solid:
                mesh.inertia = shell
        elif flat := re.search(r"mesh '(.*?)' has (coplanar|colinear|colocated)", str(error)):
            geoms = [geom for geom in spec.geoms if geom.meshname == flat[1]]
            links = listing(list(dict.fromkeys(geom.parent.name for geom in geoms)))
            notes.append(Caution(f"A collision mesh of {links} is flat, so it cannot collide and is left out."))
            for part in [*geoms, spec.mesh(flat[1])]:
                spec.delete(part)
        else:
            raise
        _compile(spec, notes)
