"""Trades a model's fidelity for speed, on request, and says what it traded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco

from . import _checks

_SOLVERS = ("pgs", "cg", "newton")  # in the order of mjtSolver
_CONES = ("pyramidal", "elliptic")  # in the order of mjtCone


@dataclass(frozen=True)
class Change:
    """One edit that `speed_up` made."""

    description: str
    alters_physics: bool

    def __str__(self) -> str:
        return f"{self.description} ({'alters physics' if self.alters_physics else 'same physics'})"


def speed_up(
    model: mujoco.MjSpec | str | os.PathLike[str],
    *,
    drop_visuals: bool = True,
    keep_collisions: Sequence[str] | None = None,
    self_collisions: bool = True,
    max_condim: int = 6,
    solver: str | None = None,
    iterations: int | None = None,
    cone: str | None = None,
) -> tuple[mujoco.MjModel, list[Change]]:
    """Compiles a faster version of a model. Masses and inertias stay as they are, and so does `model` itself.

    Args:
        model: An MjSpec, or the path of an XML file.
        drop_visuals: Remove textures, and geoms and meshes that nothing collides with or refers to. Geom ids change.
        keep_collisions: Names of geoms or bodies. Other geoms on moving bodies stop colliding. By default all stay.
        self_collisions: If False, moving bodies collide with fixed ones only.
        max_condim: 1, 3, 4 or 6. At 3, contacts have no torsional or rolling friction.
        solver: "pgs", "cg" or "newton".
        iterations: The solver's most iterations per step.
        cone: "pyramidal" or "elliptic".

    Returns:
        The model, and each change that was made.
    """
    spec = _own_spec(model)
    original = spec.compile()

    changes = []
    if keep_collisions is not None:
        changes += _trim_collisions(spec, original, keep_collisions)
    if not self_collisions:
        changes += _drop_self_collisions(spec, original)
    if max_condim not in (1, 3, 4, 6):
        raise ValueError(f"max_condim must be 1, 3, 4 or 6, not {max_condim!r}")
    if richer := [item for item in (*spec.geoms, *spec.pairs) if item.condim > max_condim]:
        for item in richer:
            item.condim = max_condim
        changes.append(Change(f"lowered condim to {max_condim} for {len(richer)} geoms and pairs", True))
    for name, value, names in (("solver", solver, _SOLVERS), ("cone", cone, _CONES)):
        old = int(getattr(spec.option, name))
        if value is not None and (new := _checks.choice(name, value, names)) != old:
            setattr(spec.option, name, new)
            changes.append(Change(f"{name}: {names[old]} to {value}", True))
    if iterations is not None and iterations != spec.option.iterations:
        changes.append(Change(f"solver iterations: {spec.option.iterations} to {iterations}", True))
        spec.option.iterations = _checks.integer("iterations", iterations, 1, 1_000_000)

    # Deleting the geoms ourselves would change the inertias inferred from them. The compiler keeps those.
    spec.compiler.discardvisual |= drop_visuals
    fast = spec.compile()
    sizes = {"geoms": "ngeom", "meshes": "nmesh", "textures": "ntex"}
    gone = {name: getattr(original, size) - getattr(fast, size) for name, size in sizes.items()}
    if any(gone.values()):
        counts = ", ".join(f"{name}: {count}" for name, count in gone.items() if count)
        # A fluid pushes on geoms whether they collide or not.
        fluid = bool(original.opt.density or original.opt.viscosity) and bool(original.geom_fluid.any())
        changes.append(Change(f"removed what only a viewer or a ray sees ({counts})", fluid))
    return fast, changes


def _own_spec(model: Any) -> mujoco.MjSpec:
    if isinstance(model, mujoco.MjSpec):
        return model.copy()
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"speed_up needs an MjSpec or the path of an XML file, not {type(model).__name__}")
    if not os.path.isfile(model):
        raise FileNotFoundError(f"no model file at {os.fspath(model)[:200]}")
    return mujoco.MjSpec.from_file(os.fspath(model))


def _colliding(spec: mujoco.MjSpec, model: mujoco.MjModel, moving: bool) -> list[mujoco.MjsGeom]:
    geoms = (geom for geom in spec.geoms if geom.contype or geom.conaffinity)
    return [geom for geom in geoms if bool(model.body_weldid[model.geom_bodyid[geom.id]]) == moving]


def _trim_collisions(spec: mujoco.MjSpec, model: mujoco.MjModel, keep: Sequence[str]) -> list[Change]:
    keep = [keep] if isinstance(keep, str) else keep
    names = {item.name for item in (*spec.geoms, *spec.bodies)} - {""}
    for name in keep:
        if name not in names:
            raise _checks.unknown("geom or body", name, names)
    kept = {g.id for g in spec.geoms if g.name in keep or g.parent.name in keep}
    kept |= {g.id for g in spec.geoms if not model.body_weldid[model.geom_bodyid[g.id]]}
    trimmed = [geom for geom in _colliding(spec, model, moving=True) if geom.id not in kept]
    for geom in trimmed:
        geom.contype = geom.conaffinity = 0
    pairs = [p for p in spec.pairs if not {model.geom(p.geomname1).id, model.geom(p.geomname2).id} <= kept]
    changes = _delete_pairs(spec, pairs)
    if trimmed:
        changes.insert(0, Change(f"turned collisions off for {len(trimmed)} geoms", True))
    return changes


def _drop_self_collisions(spec: mujoco.MjSpec, model: mujoco.MjModel) -> list[Change]:
    def moves(name: str) -> bool:
        return bool(model.body_weldid[model.geom(name).bodyid[0]])

    moving, fixed = _colliding(spec, model, moving=True), _colliding(spec, model, moving=False)
    # Each kind of fixed geom gets a bit of its own, so that every moving geom meets just the ones it met before.
    kinds = sorted({(geom.contype, geom.conaffinity) for geom in fixed})
    if len(kinds) > 31:
        raise ValueError("self_collisions=False handles at most 31 distinct contact masks on fixed geoms")
    for geom in moving:
        meets = (geom.contype & affinity or geom.conaffinity & contype for contype, affinity in kinds)
        geom.contype, geom.conaffinity = sum(1 << bit for bit, met in enumerate(meets) if met), 0
    for geom in fixed:
        geom.contype, geom.conaffinity = 0, 1 << kinds.index((geom.contype, geom.conaffinity))
    changes = [Change("turned off collisions between moving bodies", True)] if moving else []
    return changes + _delete_pairs(spec, [p for p in spec.pairs if moves(p.geomname1) and moves(p.geomname2)])


def _delete_pairs(spec: mujoco.MjSpec, pairs: list[mujoco.MjsPair]) -> list[Change]:
    for pair in pairs:
        spec.delete(pair)
    return [Change(f"removed {len(pairs)} explicit contact pairs", True)] if pairs else []
