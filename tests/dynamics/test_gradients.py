import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from gaitscope.dynamics import aba, crba, forward_kinematics, fuse, rnea

OUTPUTS = [
    *("frame_pos", "frame_rot", "frame_vel", "frame_vel_body", "frame_acc", "frame_acc_body", "jacobian"),
    *("jacobian_body", "rnea", "crba", "aba", "com", "centroidal_momentum", "kinetic_energy", "potential_energy"),
]


def all_inputs(robot, rows):
    inputs = robot.state(rows)
    inputs["forces"] = torch.tensor(np.random.default_rng(1).normal(size=(rows, len(robot.frames), 6)))
    inputs |= {name: torch.tensor(getattr(robot.model, name)) for name in ("mass", "com", "inertia")}
    return {name: x.requires_grad_() for name, x in inputs.items()}


def test_gradcheck_of_every_output_and_input(tree):
    """The outputs are reduced together, so that one backward kernel serves; finite differences are taken in full."""
    kernel, inputs = fuse(tree.model, OUTPUTS, tree.frames), all_inputs(tree, 1)
    generator = torch.Generator().manual_seed(0)
    weights = {k: torch.randn(x.shape, dtype=x.dtype, generator=generator) for k, x in kernel(**inputs).items()}

    def scalar(*values):
        return sum((x * weights[k]).sum() for k, x in kernel(**dict(zip(inputs, values, strict=True))).items())

    assert torch.autograd.gradcheck(scalar, tuple(inputs.values()), eps=1e-5, atol=1e-5, rtol=1e-6)


def test_gradients_satisfy_the_equations_of_motion(robot):
    """∂rnea/∂qacc is M, and aba undoes rnea whatever the state, so its gradient in the state vanishes."""
    q, v, a, weight = robot.state(2).values()
    q, v, a = (x.requires_grad_() for x in (q, v, a))
    tau = rnea(robot.model, q, v, a, executor="eager")
    (by_acc,) = torch.autograd.grad(tau, a, weight, retain_graph=True)
    torch.testing.assert_close(by_acc, (crba(robot.model, q, executor="eager") @ weight[..., None])[..., 0])
    gradients = torch.autograd.grad(aba(robot.model, q, v, tau, executor="eager"), (q, v, a), weight)
    torch.testing.assert_close(gradients, (0 * q, 0 * v, weight), atol=1e-8, rtol=0)


def test_second_derivatives(hopper):
    q, v, a, _ = (x.requires_grad_() for x in hopper.state(1).values())
    assert torch.autograd.gradcheck(lambda *x: rnea(hopper.model, *x), (q, v, a))
    assert torch.autograd.gradgradcheck(lambda q: rnea(hopper.model, q, v.detach(), a.detach()), (q,))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode(hopper):
    q, v, a, _ = hopper.state(1).values()
    assert torch.autograd.gradcheck(
        lambda q: rnea(hopper.model, q, v, a), (q.requires_grad_(),), check_forward_ad=True, check_backward_ad=False
    )
    by_acc = torch.func.jacfwd(lambda a: rnea(hopper.model, q[0], v[0], a))(a[0])
    torch.testing.assert_close(by_acc, crba(hopper.model, q[0]))


def test_an_unused_output_adds_nothing_to_the_gradient(hopper):
    q, v, a, _ = hopper.state(3).values()
    q.requires_grad_()
    fused = fuse(hopper.model, ["rnea", "frame_pos"], ["foot"], executor="eager")(q, v * torch.nan, a)["frame_pos"]
    alone = forward_kinematics(hopper.model, q, ["foot"], executor="eager")[0]
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), q) for x in (fused, alone)))


def test_vmap(hopper):
    q, v, a, _ = hopper.state(6).values()
    expected = rnea(hopper.model, q, v[0], a)
    assert torch.equal(torch.vmap(lambda q, a: rnea(hopper.model, q, v[0], a))(q, a), expected)
    grouped = torch.vmap(lambda q, a: rnea(hopper.model, q, v[0], a), in_dims=1, out_dims=1)
    assert torch.equal(grouped(q.view(2, 3, -1), a.view(2, 3, -1)), expected.view(2, 3, -1))


def test_per_sample_jacobians(hopper):
    q, v, a, _ = hopper.state(4).values()
    jacobians = torch.vmap(torch.func.jacrev(lambda *x: rnea(hopper.model, *x), argnums=2))(q, v, a)
    torch.testing.assert_close(jacobians, crba(hopper.model, q))


def test_torch_compile_without_graph_breaks(hopper):
    feet = fuse(hopper.model, ["frame_pos", "frame_vel"], ["foot"])

    def loss(q, v, a, mass):
        return rnea(hopper.model, q, v, a, mass=mass).square().sum() + feet(q, v)["frame_pos"].sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for rows in (3, 5):
        q, v, a, _ = hopper.state(rows).values()
        inputs = (q.requires_grad_(), v, a, torch.tensor(hopper.model.mass, requires_grad=True))
        results = [(x := f(*inputs), torch.autograd.grad(x, inputs[::3])) for f in (compiled, loss)]
        torch.testing.assert_close(*results)


def test_tracers_see_the_kernel(hopper):
    """The shortcut past torch's dispatcher would leave a recorded graph with no kernel in it."""
    first, second = (hopper.state(3, seed)["qpos"] for seed in range(2))
    graph = make_fx(lambda q: crba(hopper.model, q))(first)
    assert torch.equal(graph(second), crba(hopper.model, second))
