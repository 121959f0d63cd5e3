"""A run's copy of a user's module, which may import gaitscope's modules by the paths of release 1."""

import ast
import re
import tempfile
from functools import cache
from pathlib import Path

# Old path: new path, both under `gaitscope.`. A row covers what is inside it, unless an earlier one does.
_MOVED = {
    "diagnostics.Watcher": "diagnostics.RankTracker",
    "policies.NETWORKS": "trainer.networks.NETWORKS",
    "policies.network": "trainer.networks.network",
    "policies.networks.network": "trainer.networks.network",
    "tasks.config.PhysicsConfig": "robots.physics.PhysicsConfig",
    "tasks.env.VelocityEnv": "tasks.vec_env.RslRlEnv",  # it is built otherwise, but a run only imports it
    "tasks.config": "tasks.velocity.config",
    "tasks.env": "tasks.vec_env",
    "tasks.errors": "core.errors",
    "tasks.files": "core.files",
    "tasks.kinematics": "robots.kinematics",
    "tasks.motion.preview": "deploy.preview",
    "tasks.motion": "motion",
    "tasks.observations": "tasks.terms.observations",
    "tasks.render": "deploy.render",
    "tasks.rewards": "tasks.terms.rewards",
    "tasks.robots": "robots",
    "tasks.scene": "robots.scene",
    "tasks.trajopt": "motion.trajopt",
}
_OLD_PATH = re.compile(rf"(?<=\bgaitscope\.)({'|'.join(map(re.escape, _MOVED))})\b")


def migrated(file: Path) -> Path:
    """`file` itself, or a copy with today's paths that lasts as long as the process. The stored file stays as it is."""
    try:
        tree = ast.parse(file.read_bytes())
    except (FileNotFoundError, SyntaxError, ValueError):  # importing it will tell the user
        return file
    before = ast.unparse(tree)
    after = _OLD_PATH.sub(lambda found: _MOVED[found[0]], ast.unparse(_SplitImports().visit(tree)))
    return file if after == before else Path(_copy(file.name, after).name, file.name)


class _SplitImports(ast.NodeTransformer):
    """Gives each name that has moved an import of its own, from its new place and under its old name."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        imports: list[ast.stmt] = []
        for each in list(node.names):
            if new := _MOVED.get(f"{node.module}.{each.name}".partition("gaitscope.")[2]):
                module, _, name = f"gaitscope.{new}".rpartition(".")
                imports.append(ast.ImportFrom(module, [ast.alias(name, each.asname or each.name)], 0))
                node.names.remove(each)
        return [*imports, node] if node.names else imports


@cache
def _copy(name: str, source: str) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory(prefix="gaitscope-")
    Path(folder.name, name).write_text(source, encoding="utf-8")
    return folder
