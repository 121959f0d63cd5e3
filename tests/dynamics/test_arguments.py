import pickle

import mujoco
import numpy as np
import pytest
import torch

from gaitscope.dynamics import Model, aba, crba, forward_kinematics, fuse, jacobian, rnea


@pytest.mark.parametrize("batch", [(0,), (), (2, 3), (2, 0)])
def test_batch_shapes(hopper, batch):
    q, v, a, _ = (x.view(*batch, x.shape[1]) for x in hopper.state(int(np.prod(batch))).values())
    tau = rnea(hopper.model, q.requires_grad_(), v, a)
    assert tau.shape == (*batch, 8)
    assert torch.equal(tau.view(-1, 8), rnea(hopper.model, q.view(-1, 9), v.view(-1, 8), a.view(-1, 8)))
    assert torch.autograd.grad(tau.sum(), q)[0].shape == q.shape


def test_a_result_over_32_megabytes(hopper):
    q = hopper.state(2)["qpos"]
    assert torch.equal(crba(hopper.model, q.repeat(33_000, 1))[-2:], crba(hopper.model, q))


def test_strided_inputs(hopper):
    q, v, a, _ = hopper.state(20).values()
    packed = torch.cat([q, v], 1)
    strided = rnea(hopper.model, packed[:, :9], packed[:, 9:], a.T.contiguous().T)
    assert torch.equal(strided, rnea(hopper.model, q, v, a))


def test_results_follow_the_device(hopper):
    assert crba(hopper.model, torch.empty(5, 9, device="meta")).device.type == "meta"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, q, v: rnea(m, v, v, v), r"qpos must have shape \(B, 9\), got \(4, 8\)"),
        (lambda m, q, v: rnea(m, q, v, v[:3]), r"same batch shape.*qacc \(3,\)"),
        (lambda m, q, v: rnea(m, q, v, v, mass=v), r"mass must have shape \(B, 4\)"),
        (lambda m, q, v: rnea(m, q, v, v, forces=v), "forces needs frames"),
        (lambda m, q, v: rnea(m, q, v.float(), v), "qvel is torch.float32 on cpu but qpos is torch.float64"),
        (lambda m, q, v: crba(m, q.half()), "float32 or float64"),
        (lambda m, q, v: crba(m, q.numpy()), "must be a torch tensor"),
        (lambda m, q, v: crba("robot.xml", q), "Expected a Model"),
        (lambda m, q, v: crba(m, q, executor="c++"), "there are .*'cpp'"),
        (lambda m, q, v: jacobian(m, q, ["fot"]), "no body or site 'fot'; did you mean 'foot'"),
        (lambda m, q, v: jacobian(m, q, ["foot"], axes="local"), "'world' or 'body'"),
        (lambda m, q, v: fuse(m, ["frame_position"]), "did you mean 'frame_pos'"),
        (lambda m, q, v: fuse(m, ["jacobian"]), "jacobian needs frames"),
        (lambda m, q, v: fuse(m, ["com", "aba"])(q, v), r"aba needs tau, of shape \(B, 8\)"),
        (lambda m, q, v: fuse(m, ["com"]).numpy(q), "NumPy array"),
    ],
)
def test_mistakes_are_named(hopper, call, message):
    q, v, *_ = hopper.state(4).values()
    with pytest.raises((ValueError, TypeError), match=message):
        call(hopper.model, q, v)


def test_numpy_still_checks_after_its_first_call(hopper):
    kernel = fuse(hopper.model, ["rnea"])
    q, v, a, _ = (x.numpy() for x in hopper.state(4).values())
    kernel.numpy(q, v, a)
    with pytest.raises(ValueError, match=r"qpos must have shape \(B, 9\)"):
        kernel.numpy(v, v, a)
    with pytest.raises(ValueError, match="same batch shape"):
        kernel.numpy(q, v[:2], a)
    with pytest.raises(TypeError, match="convert one"):
        kernel.numpy(q, v.astype(np.float32), a)


def test_a_name_shared_by_a_body_and_a_site(hopper_xml):
    model = Model.from_mujoco(mujoco.MjModel.from_xml_string(hopper_xml.replace('"foot"', '"shin"')))
    q = torch.tensor([model.qpos0])
    with pytest.raises(ValueError, match="'body:shin' or 'site:shin'"):
        forward_kinematics(model, q, ["shin"])
    pos, _ = forward_kinematics(model, q, ["body:shin", "site:shin"], executor="eager")
    torch.testing.assert_close(pos[0], torch.tensor([[0.1, 0, 0.7], [0.1, 0.02, 0.6]]))


def test_a_massless_joint_has_no_forward_dynamics(tmp_path):
    path = tmp_path / "robot.urdf"
    joint = '<joint name="spin" type="continuous"><parent link="a"/><child link="b"/></joint>'
    path.write_text(f'<robot><link name="a"/><link name="b"/>{joint}</robot>')
    with pytest.raises(ValueError, match="'spin' moves no inertia"):
        aba(Model.from_file(path), *torch.zeros(3, 2, 1))


def test_a_model_without_joints():
    xml = '<mujoco><worldbody><body name="rock" pos="1 2 3"><geom size="1"/></body></worldbody></mujoco>'
    kernel = fuse(Model.from_mujoco(mujoco.MjModel.from_xml_string(xml)), ["frame_pos", "crba"], ["rock"])
    out = kernel(torch.zeros(20, 0))
    assert out["frame_pos"].tolist() == [[[1, 2, 3]]] * 20 and out["crba"].shape == (20, 0, 0)


def test_a_used_kernel_can_be_pickled(hopper):
    kernel, state = fuse(hopper.model, ["rnea"]), {name: x.numpy() for name, x in hopper.state(2).items()}
    expected = kernel.numpy(**state)["rnea"]
    assert np.array_equal(pickle.loads(pickle.dumps(kernel)).numpy(**state)["rnea"], expected)
