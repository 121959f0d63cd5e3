"""The files that a URDF or a xacro file names, found without ROS."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

_PACKAGE = re.compile(r"(?:(?:package|model)://|\$\(find\s+)([^/)]+)\)?/*(.*)")
_NEAR = 4  # folders above a file, among whose subfolders another package is looked for
_MESH_SUFFIXES = (".stl", ".obj", ".msh", ".dae", ".ply")


def find_package(name: str, file: Path) -> Path | None:
    """The folder of a ROS package: above `file`, beside one of those folders, or where ROS's variables point."""
    above = file.resolve().parents
    sources = [folder for folder in above if folder.name == "src"][:1]
    sources += [Path(path) for path in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if path]
    installed = [Path(path, "share") for path in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if path]
    folders = chain(
        above,
        (folder for parent in above[:_NEAR] for folder in _subfolders(parent, 1)),
        (folder for source in sources for folder in (source, *_subfolders(source, 3))),
        (share / name for share in installed),
    )
    found = next((folder for folder in folders if os.path.isdir(folder) and name in _package_names(folder)), None)
    # A repository is often named after the package that it holds.
    return found / name if found and os.path.isfile(found / name / "package.xml") else found


def packages_in(references: list[str]) -> set[str]:
    """The packages that these file names start with."""
    return {found[1] for reference in references if (found := _PACKAGE.search(reference.replace("\\", "/")))}


def find_mesh(reference: str, urdf: Path, meshdir: str | None, one_package: bool) -> tuple[Path | None, bool]:
    """The file behind a mesh's `filename`, and whether it is the one named and not merely one of a like name.

    Backslashes, `%20` and another letter case count as the same name. If the URDF names only `one_package`, and no
    package.xml says otherwise, that is its own, whatever its folder is called.
    """
    text = reference.strip().replace("\\", "/").removeprefix("file://")
    stated = [urdf.parent.resolve() / meshdir] if meshdir else []
    folders, sure = [*stated, *urdf.resolve().parents], True
    if named := _PACKAGE.fullmatch(text):
        package, text = find_package(named[1], urdf), named[2]
        own = one_package and not any(os.path.isfile(folder / "package.xml") for folder in folders)
        folders, sure = ([package, *stated], True) if package else (folders, own)
    paths = [Path(spelling) for spelling in dict.fromkeys([text, unquote(text)]) if Path(spelling).name]
    exact = [folder / path for path in paths for folder in folders]
    exact += [folder / path.name for path in paths for folder in stated]  # as MuJoCo's `strippath` has it
    if found := next(filter(None, map(_existing, exact)), None):
        return found, sure
    # A path from another computer, or a mesh that was converted.
    tails = [Path(*path.parts[skipped:]) for path in paths for skipped in range(len(path.parts))]
    others = (
        (folder / tail).with_suffix(suffix)
        for folder in folders
        for tail in tails
        for suffix in (tail.suffix, *_MESH_SUFFIXES)
    )
    return next(filter(None, map(_existing, others)), None), False


def _package_names(folder: Path) -> list[str]:
    """The folder's own name, and the one in its package.xml."""
    try:
        manifest = (folder / "package.xml").read_text(errors="replace")
    except OSError:
        manifest = ""
    return [folder.name, *re.findall(r"<name>\s*(.*?)\s*</name>", manifest)[:1]]


def _subfolders(parent: Path, depth: int) -> Iterator[Path]:
    for folder in filter(os.path.isdir, _entries(parent) if depth else ()):
        yield folder
        yield from _subfolders(folder, depth - 1)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError):
        return []


def _existing(path: Path, test: Callable[[Path], bool] = os.path.isfile) -> Path | None:
    """`path`, or the same in another letter case, as a file system of Windows or macOS would take it."""
    if test(path):
        return path
    parent = _existing(path.parent, os.path.isdir) if path.parent != path else None
    alike = [entry for entry in _entries(parent) if entry.name.lower() == path.name.lower()] if parent else []
    return next(filter(test, alike), None)
