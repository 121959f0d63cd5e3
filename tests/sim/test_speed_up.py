import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaitscope.sim import speed_up


def touching(model, qpos):
    """The pairs of bodies in contact."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    return {tuple(sorted(model.body(model.geom_bodyid[g]).name for g in pair)) for pair in data.contact.geom}


def test_dropping_visuals_keeps_the_physics(xml):
    # This visual geom carries mass, so deleting it would change the shin's inertia.
    visual = '<geom size=".04" contype="0" conaffinity="0"/><site name="foot_a"'
    spec = mujoco.MjSpec.from_string(xml().replace('<site name="foot_a"', visual))
    fast, changes = speed_up(spec)
    original = spec.compile()
    assert (fast.ngeom, [str(change) for change in changes]) == (
        original.ngeom - 2,
        ["removed what only a viewer or a ray sees (geoms: 2) (same physics)"],
    )
    datas = [mujoco.MjData(model) for model in (original, fast)]
    for model, data in zip((original, fast), datas, strict=True):
        mujoco.mj_step(model, data, 300)
    assert_array_equal(datas[0].qpos, datas[1].qpos)
    assert speed_up(spec, drop_visuals=False, solver="newton")[1] == []


def test_trimming_collisions(xml, tmp_path):
    ghost = '<worldbody><body name="ghost"><geom size="1" contype="2" conaffinity="2"/></body></worldbody>'
    (tmp_path / "w.xml").write_text(xml(extra=ghost + '<contact><pair geom1="foot_a" geom2="foot_c"/></contact>'))
    original = mujoco.MjModel.from_xml_path("w.xml")
    qpos = np.array([0, 0, 0.02, 1, 0, 0, 0, 0.73, 0, 0.73, 0, -0.73, 0, -0.73, 0])  # sunk, with feet that meet
    before = touching(original, qpos)
    assert {("shin_a", "shin_c"), ("shin_b", "shin_d"), ("trunk", "world")} <= before

    alone, changes = speed_up("w.xml", self_collisions=False)
    assert touching(alone, qpos) == {pair for pair in before if "world" in pair}
    assert [change.alters_physics for change in changes] == [True, True, False]

    feet, changes = speed_up("w.xml", keep_collisions=["foot_a", "shin_b"])
    assert touching(feet, qpos) == {("shin_a", "world"), ("shin_b", "world")}
    assert "11 geoms" in changes[0].description
    assert_allclose(feet.body_mass, original.body_mass, rtol=1e-15)


def test_solver_options(xml):
    spec = mujoco.MjSpec.from_string(xml().replace('name="foot_a" size', 'name="foot_a" condim="6" size', 1))
    model, changes = speed_up(spec, drop_visuals=False, max_condim=3, solver="pgs", iterations=10, cone="elliptic")
    assert (model.opt.solver, model.opt.cone) == (mujoco.mjtSolver.mjSOL_PGS, mujoco.mjtCone.mjCONE_ELLIPTIC)
    assert (model.opt.iterations, model.geom_condim.max()) == (10, 3)
    assert [change.description for change in changes if change.alters_physics] == [
        "lowered condim to 3 for 1 geoms and pairs",
        "solver: newton to pgs",
        "cone: pyramidal to elliptic",
        "solver iterations: 100 to 10",
    ]


def test_mistakes(xml, walker):
    spec = mujoco.MjSpec.from_string(xml())
    with pytest.raises(ValueError, match="nearest is 'trunk'"):
        speed_up(spec, keep_collisions=["trunc"])
    with pytest.raises(ValueError, match="nearest is 'newton'"):
        speed_up(spec, solver="Newton")
    with pytest.raises(TypeError, match="needs an MjSpec"):
        speed_up(walker())
