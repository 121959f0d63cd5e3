"""What holds for every robot whatever the others do, and what is refused."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaitscope.dynamics import CompilerError, Simulator, Unsupported
from gaitscope.native import Target, vector_target


@pytest.fixture(scope="module", params=["plane", "field", "coupled"])
def model(request, walker, rubble):
    if request.param == "coupled":  # and on pebbles
        points = " ".join(map(str, np.random.default_rng(0).uniform(-0.02, 0.02, 120)))
        extra = f"""<asset><mesh name="pebble" vertex="{points}"/></asset>
          <equality><joint joint1="knee0.20.12" joint2="knee0.2-0.12"/>
            <connect body1="shin-0.20.12" body2="shin-0.2-0.12" anchor="0 -.12 -.1"/></equality>"""
        return walker(shape='type="mesh" mesh="pebble"', extra=extra)
    return walker(rubble, condim=3) if request.param == "field" else walker(condim=6)


def test_bits_depend_on_neither_threads_nor_place(model, herd):
    expected = herd(model, range(200)).run(range(50))
    order = np.random.default_rng(0).permutation(200)
    for robots, threads in ((order, 1), (order, 3), (order[:13], 1), (order[:1], 2)):
        assert_array_equal(herd(model, robots, threads).run(range(50)), expected[robots])
    outputs = expected.view(np.float32).reshape(200, 50, -1)
    assert outputs[..., -4:-1].any() and not outputs[..., -1].any()  # trunks touched, and none diverged


def test_resuming_is_exact(model, herd):
    first, second = herd(model, range(21)), herd(model, range(21), threads=2)
    first.run(range(20))
    second.run(range(30, 60))
    state = first.sim.get_state()
    assert all(len(value) == 21 for name, value in state.items() if name != "version")
    second.sim.set_state(state)
    assert_array_equal(second.outputs(), first.outputs())
    assert_array_equal(first.run(range(20, 40)), second.run(range(20, 40)))


def test_a_state_of_version_1_with_other_contact_points_resumes(walker, herd):
    first, second = herd(walker(), range(3)), herd(walker(), range(3))
    first.run(range(5))
    second.sim.set_state(first.sim.get_state() | {"version": np.array(1), "warm": np.ones((3, 7), np.int32)})
    assert_array_equal(second.outputs(), first.outputs())


def test_a_reset_erases_history_and_leaves_the_others_alone(model, herd):
    used, fresh = herd(model, range(20)), herd(model, range(20))
    used.run(range(25))
    before, even = used.outputs(), np.arange(0, 20, 2)
    for one in (used, fresh):
        one.reset(even, seed=99)
    assert_array_equal(used.outputs()[1::2], before[1::2])
    assert_array_equal(used.outputs()[even], fresh.outputs()[even])
    assert_array_equal(used.run(range(20))[even], fresh.run(range(20))[even])


@pytest.mark.parametrize("fault", ["target", "qpos", "qvel", "push", "mass"])
def test_divergence_is_flagged_and_stays_in_its_lane(model, herd, fault):
    clean, broken = herd(model, range(20)), herd(model, range(20))
    clean.run(range(10)), broken.run(range(10))
    sim, targets, start = broken.sim, broken.targets(10), [model.qpos0, np.zeros(14)]
    if fault == "target":
        sim.reset([3], [start[0]], [start[1]])  # so that no delay holds it back
        targets[3, 0] = np.nan
    elif fault == "push":
        sim.push([3], [[np.inf, 0, 0]])
    elif fault == "mass":
        sim.reset([3], [start[0]], [start[1]], {"body_mass": [model.body_mass * 1e36]})
    else:
        sim.reset([3], [start[0] + (np.nan if fault == "qpos" else 0)], [start[1] + (1e20 if fault == "qvel" else 0)])
    if fault not in ("qpos", "qvel"):
        sim.step(targets), clean.sim.step(clean.targets(10))
    assert np.flatnonzero(sim.diverged).tolist() == [3] and np.isfinite(broken.outputs()).all()
    assert_allclose(sim.qpos[3], model.qpos0)
    for one in (clean, broken):
        one.reset([3], seed=5)
    assert_array_equal(broken.run(range(11, 25)), clean.run(range(11, 25)))


def test_a_push_shows_at_once_and_acts(scene):
    sim = Simulator(scene('<body pos="0 0 1"><freejoint/><geom size=".1"/></body>', option='gravity="0 0 0"'), 3, 4)
    sim.push([2], [[1, 2, 3]])
    assert_array_equal(sim.qvel[:, :3], [[0, 0, 0], [0, 0, 0], [1, 2, 3]])
    sim.step(np.zeros((3, 0)))
    assert_allclose(sim.qpos[2, :3], [0.02, 0.04, 1.06], rtol=1e-6)
    assert sys.float_info.min / 4 > 0, "the kernel left denormals switched off"


@pytest.mark.parametrize("vector_bytes", [16, 64])
def test_another_vector_width_resumes_the_same_state(model, herd, monkeypatch, vector_bytes):
    native = herd(model, range(21))
    native.run(range(20))
    target = Target(vector_bytes, (*vector_target().flags, "-O0"))  # optimising vectors that the CPU lacks is slow
    monkeypatch.setattr("gaitscope.dynamics.engine._simulator.vector_target", lambda: target)
    other = herd(model, range(21))
    other.sim.set_state(native.sim.get_state())
    native.run(range(20, 22)), other.run(range(20, 22))
    assert_allclose(other.outputs(), native.outputs(), rtol=1e-3, atol=0.01)


def test_only_a_first_build_needs_a_compiler_and_says_so(walker, rubble, monkeypatch, tmp_path, capsys):
    Simulator(walker(), 1, 1)
    capsys.readouterr()
    monkeypatch.setenv("CXX", "no-such-compiler")
    Simulator(walker(rubble, condim=6), 5, 2)
    assert not capsys.readouterr().err
    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", sys.executable)
    with pytest.raises(CompilerError):
        Simulator(walker(), 1, 1)
    assert capsys.readouterr().err.count("Compiling") == 1


def arm(joint="", geom="", last=""):
    return f"""<body pos="0 0 1"><freejoint/><geom name="a" size=".1"/>
      <body><joint name="j" {joint}/><geom size=".1" {geom}/>
        <body name="last"><joint name="k"/><geom name="b" size=".1" {last}/></body></body></body>"""


@pytest.mark.parametrize(
    ("reason", "arguments"),
    [
        ("ball joints", {"body": arm('type="ball"')}),
        ("self-collision, as between geom 'a' and geom 'b'", {"body": arm(last='conaffinity="1"')}),
        ("ellipsoid", {"body": arm(geom='type="ellipsoid"').replace('".1"', '".1 .1 .1"')}),
        ("one robot on a free joint", {"body": arm().replace("<freejoint/>", "")}),
        ("one robot on a free joint", {"body": arm() + '<body><freejoint/><geom size="1"/></body>'}),
        ("friction in the free joint", {"body": arm().replace("freejoint", 'joint type="free" frictionloss="1"')}),
        ("gravity compensation", {"body": arm().replace("<body>", '<body gravcomp="1">')}),
        ("weld equality", {"extra": '<equality><weld body1="last"/></equality>'}),
        ("to the world", {"extra": '<equality><connect body1="last" anchor="0 0 0"/></equality>'}),
        ("tendons", {"extra": '<tendon><fixed><joint joint="j" coef="1"/></fixed></tendon>'}),
        ("actuators", {"extra": '<actuator><position joint="j"/></actuator>'}),
        ("contact pairs", {"extra": '<contact><pair geom1="a" geom2="b"/></contact>'}),
        ("disabling limit", {"extra": '<option><flag limit="disable"/></option>'}),
        ("override", {"extra": '<option><flag override="enable"/></option>'}),
        ("Euler", {"option": 'integrator="implicitfast"'}),
        ("elliptic", {"option": 'cone="elliptic"'}),
        ("fluid", {"option": 'density="1"'}),
        ("one plane or one height field", {"ground": '<geom type="box" size="1 1 1"/>'}),
        ("one plane or one height field", {"ground": '<geom type="plane" size="1 1 1"/>' * 2}),
    ],
)
def test_what_is_not_simulated_is_refused(scene, reason, arguments):
    with pytest.raises(Unsupported, match=reason):
        Simulator(scene(**{"body": arm()} | arguments), 1, 1)


def test_neighbours_and_plain_motors_are_no_obstacle(scene):
    model = scene(arm(geom='conaffinity="1"'), extra='<actuator><motor joint="j"/></actuator>')
    assert not Simulator(model, 1, 1).diverged.any()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("targets must be numbers of shape", lambda sim, q, v: sim.step(np.zeros((3, 8)))),
        ("ids must be", lambda sim, q, v: sim.reset([4], q, v)),
        ("ids must be", lambda sim, q, v: sim.reset([-1], q, v)),
        ("ids must be", lambda sim, q, v: sim.push([True], [[0, 0, 1]])),
        ("not repeat", lambda sim, q, v: sim.push([1, 1], np.ones((2, 3)))),
        ("qvel must be", lambda sim, q, v: sim.reset([0], q, q, {"kp": np.ones((1, 8))})),
        ("no parameter 'mass'", lambda sim, q, v: sim.reset([0], q, v, {"mass": [1]})),
        ("kd must be 0 or more", lambda sim, q, v: sim.reset([0], q, v, {"kd": np.full((1, 8), np.nan)})),
        ("max_delay, 4", lambda sim, q, v: sim.reset([0], q, v, {"delay": [5]})),
        ("whole substeps", lambda sim, q, v: sim.reset([0], q, v, {"delay": [0.02]})),
        ("free joint", lambda sim, q, v: sim.reset([0], q, v, {"dof_frictionloss": np.ones((1, 14))})),
        ("lacks", lambda sim, q, v: sim.set_state({})),
        ("version 3", lambda sim, q, v: sim.set_state(sim.get_state() | {"version": np.array(3)})),
        ("another model", lambda sim, q, v: sim.set_state(sim.get_state() | {"qpos": q.repeat(4, 0), "warm": v})),
    ],
)
def test_bad_input_is_named_and_changes_nothing(walker, herd, message, call):
    sim = herd(walker(), range(4)).sim
    before = sim.get_state()
    with pytest.raises(ValueError, match=message):
        call(sim, np.ones((1, 15)), np.ones((1, 14)))
    for name, value in sim.get_state().items():
        assert_array_equal(value, before[name])


def test_a_closed_simulator_refuses_to_step(walker):
    sim = Simulator(walker(), 1, 1)
    sim.close()
    with pytest.raises(RuntimeError, match="closed"):
        sim.step(np.zeros((1, 8)))
