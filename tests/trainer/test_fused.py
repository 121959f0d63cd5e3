import copy
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from gaitscope.native import Target
from gaitscope.policies import MLP, PolicyModel, Reflection, SimBa
from gaitscope.tasks.environment import Step
from gaitscope.trainer.algorithms.amp import Amp, Discriminator
from gaitscope.trainer.algorithms.fused import FusedNetwork, library, why_not_fused
from gaitscope.trainer.algorithms.network import AutogradNetwork
from gaitscope.trainer.algorithms.optim import NonFiniteLoss, Optimizer
from gaitscope.trainer.algorithms.ppo import PPO
from gaitscope.trainer.config import AmpConfig, PPOConfig

NETWORKS = {
    "mlp": MLP,
    "mlp_odd": partial(MLP, hidden=[37, 1, 53]),
    "mlp_shallow": partial(MLP, hidden=[24]),
    "mlp_wide": partial(MLP, hidden=[512, 256, 128]),
    "simba": SimBa,
    "simba_wide": partial(SimBa, width=128, blocks=2, residual=False),
    "simba_odd": partial(SimBa, width=13, blocks=3),
    "simba_no_norm": partial(SimBa, width=20, blocks=2, layer_norm=False),
    "simba_no_residual": partial(SimBa, width=9, blocks=2, residual=False),
}


def reflection(size):
    """Random pairs, and a few coordinates that stay in place, with random signs."""
    order, source, sign = torch.randperm(size), torch.arange(size), torch.randint(2, (size,)) * 2.0 - 1
    left, right = order[: size // 3], order[size // 3 : size // 3 * 2]
    source[left], source[right], sign[right] = right, left, sign[left]
    return Reflection(source, sign)


def model(build, inputs, outputs, mirrored, group="actor", normalize=True):
    """With no parameter and no statistic left at 0 or 1."""
    mirror = (reflection(inputs), reflection(outputs)) if mirrored else None
    made = PolicyModel(group, inputs, outputs, build, normalize, 0.5 if group == "actor" else None, mirror)
    made.observe(1 + 2 * torch.randn(20, inputs))
    with torch.no_grad():
        for parameter in made.parameters():
            parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.01)
    return made


def relative_error(ours, exact):
    return float((ours - exact).norm() / exact.norm())


def near_a_kink(policy, obs):
    """(B,) whether some ReLU's input is so near 0 that rounding decides its slope."""
    near = [torch.zeros(len(obs), dtype=torch.bool)]
    for layer in policy.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.register_forward_pre_hook(
                lambda _, x: near.append((x[0].abs() < 1e-5).any(1).view(-1, len(obs)).any(0))
            )
    policy.mean(obs)
    return torch.stack(near).any(0)


def assert_gradients_match(policy, count, bfloat16, tolerance):
    """Outputs, both regressions' losses, and each parameter's gradient, against autograd in float64."""
    exact = copy.deepcopy(policy).double()
    fused = FusedNetwork(policy, bfloat16)
    rows = torch.arange(200)  # these poison the scratch
    fused.regress(torch.full((200, fused.inputs), torch.nan), torch.zeros(200, fused.outputs), rows)
    obs, targets = 1 + 2 * torch.randn(count, fused.inputs), 1 + torch.randn(count, fused.outputs)
    assert relative_error(fused(obs), exact.mean(obs.double()).detach()) < tolerance
    rows = torch.randint(count, (count,))
    rows = rows[~near_a_kink(copy.deepcopy(exact), obs.double())[rows]]
    for smooth_l1, function in enumerate((torch.nn.functional.mse_loss, torch.nn.functional.smooth_l1_loss)):
        loss = function(exact.mean(obs.double()[rows]), targets.double()[rows])
        assert fused.regress(obs, targets, rows, smooth_l1) == pytest.approx(loss.item(), rel=tolerance)
        parts = torch.autograd.grad(loss, list(exact.parameters()), materialize_grads=True)
        for ours, part in zip(fused.gradient.split([part.numel() for part in parts]), parts, strict=True):
            assert (ours - part.flatten()).norm() <= 3 * tolerance * part.norm() + 1e-8


def test_a_symmetric_actor_picks_a_foot_only_while_its_clock_is_off():
    torch.manual_seed(0)
    mirror = Reflection([0, 1, 2], [1, -1, -1]), Reflection([1, 0], [1, 1])  # a push and the clock; two legs
    policy = PolicyModel("actor", 3, 2, next(iter(NETWORKS.values())), False, 0.5, mirror, clock=1)
    obs = torch.tensor([[0.7, 0, 0], [0.7, 0, 1], [0.7, 0, -1]])
    off, early, late = actions = policy.mean(obs).detach()
    assert torch.equal(off, early) and torch.allclose(early, late.flip(0)) and abs(off[0] - off[1]) > 1e-4
    torch.testing.assert_close(FusedNetwork(policy)(obs), actions, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_equal_autograds(name, mirrored):
    torch.manual_seed(0)
    for inputs, outputs, count in ((131, 12, 301), (5, 1, 7), (18, 35, 1)):
        policy = model(NETWORKS[name], inputs, outputs, mirrored, normalize=count > 1)
        assert_gradients_match(policy, count, False, 2e-5)


def rounded(x):
    return x.float().bfloat16().to(x.dtype)


class RoundedProduct(torch.autograd.Function):
    """x W' with the operands of all three products rounded to bfloat16."""

    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(rounded(x), rounded(weight))
        return rounded(x) @ rounded(weight).T

    @staticmethod
    def backward(context, slope):
        x, weight = context.saved_tensors
        return rounded(slope) @ weight, rounded(slope).T @ x


def use_vectors_of(vector_bytes, monkeypatch):
    """Another CPU's packing and tiling, on whatever instructions this one has."""
    flags = library.target(False)[1]
    monkeypatch.setattr(library, "target", lambda _: Target(vector_bytes, (*flags, "-O1")))


@pytest.mark.parametrize("vector_bytes", [16, 64])
def test_other_vector_widths_give_the_same_gradients(vector_bytes, monkeypatch):
    use_vectors_of(vector_bytes, monkeypatch)
    torch.manual_seed(0)
    for name in ("mlp", "mlp_odd", "simba", "simba_odd"):
        assert_gradients_match(model(NETWORKS[name], 131, 12, True), 77, False, 2e-5)
    test_orthogonalising_maps_each_singular_value_by_the_polynomial((19, 35))


@pytest.mark.parametrize("vector_bytes", [None, 64])
def test_bfloat16_rounds_the_products_operands_and_nothing_else(vector_bytes, monkeypatch):
    if vector_bytes:
        use_vectors_of(vector_bytes, monkeypatch)
    torch.manual_seed(0)
    for name in ("mlp", "mlp_shallow", "simba", "simba_odd"):
        assert_gradients_match(model(NETWORKS[name], 131, 12, True), 301, True, 4e-2)
    monkeypatch.setattr(torch.nn.functional, "linear", lambda x, w, b: RoundedProduct.apply(x, w) + b)
    for name in ("mlp", "mlp_odd", "simba"):
        assert_gradients_match(model(NETWORKS[name], 131, 12, False), 301, True, 5e-4)


def test_elu_is_accurate_everywhere():
    policy = PolicyModel("critic", 1, 1, partial(MLP, hidden=[1]), normalize=False)
    fused = FusedNetwork(policy)
    fused.weights[:] = torch.tensor([1.0, 0, 1, 0])
    x = torch.cat([torch.linspace(-30, 5, 100_001), torch.tensor([-1e30, -torch.inf, 1e30, torch.nan])])[:, None]
    expected = torch.nn.functional.elu(x.double()).float()
    torch.testing.assert_close(fused(x), expected, atol=2e-7, rtol=0, equal_nan=True)


def learner(config, build=MLP, envs=50, fused=False, threads=1):
    torch.manual_seed(0)
    actor, critic = model(build, 11, 4, True), model(build, 14, 1, False, "critic")
    network = partial(FusedNetwork, threads=threads) if fused else AutogradNetwork
    network = partial(network, bfloat16=config.precision == "bfloat16")
    return PPO(SimpleNamespace(num_envs=envs), actor, critic, config, network=network, threads=threads)


def collect(ppo, seed=1):
    """Random transitions, with falls, time-outs and divergences."""
    envs, rollout = ppo.env.num_envs, ppo.rollout
    rollout.begin(ppo.actor.log_std, torch.manual_seed(seed))
    for index in range(ppo.config.steps):
        obs, luck = 1 + 2 * torch.randn(envs, 11), torch.rand(envs)
        ppo.actor_network.act(rollout, index, obs, torch.randn(envs, 14))
        reward = -0.1 * (rollout.actions[index] - obs[:, :4]).square().mean(1)
        answer = reward, (luck > 0.02) & (luck < 0.1), luck > 0.95, luck < 0.02, torch.randn(envs, 14)
        rollout.record(index, Step(*(x.numpy() for x in answer)))
    rollout.estimate_advantages(ppo.critic_network, torch.randn(envs, 14), ppo.config.gamma, ppo.config.lam)
    return ppo


def saved(ppo):
    return ppo.state_dict() | {"amp": 0}


@pytest.mark.parametrize(("build", "target_kl"), [(MLP, None), (MLP, 0.01), (NETWORKS["simba_odd"], 0.01)])
def test_whole_iterations_equal_autograds(build, target_kl):
    config = PPOConfig(steps=9, epochs=3, minibatches=4, target_kl=target_kl, entropy=0.01, precision="float32")
    ours, plain = learner(config, build, fused=True), learner(config, build)
    for seed in range(2):
        torch.testing.assert_close(
            collect(ours, seed).update_inputs(), collect(plain, seed).update_inputs(), atol=2e-4, rtol=0
        )
        assert ours.update() == pytest.approx(plain.update(), rel=1e-3, abs=1e-6)
        # Adam turns the rounding of a gradient near 0 into a step, so single weights may differ by more than the rest.
        torch.testing.assert_close(saved(ours), saved(plain), atol=1e-3, rtol=1e-4)
        for name in ("actor", "critic"):
            weights = (torch.nn.utils.parameters_to_vector(getattr(ppo, name).parameters()) for ppo in (ours, plain))
            assert torch.sub(*weights).abs().mean() < 1e-6
    rollout = plain.rollout
    policy = torch.distributions.Normal(plain.actor.mean(rollout.actor_obs.flatten(0, 1)), plain.actor.log_std.exp())
    ratios = (policy.log_prob(rollout.actions.flatten(0, 1)).sum(1) - rollout.log_probs.flatten()).exp()
    assert ((ratios - 1).abs() > config.clip).any(), "the policy should have moved enough for samples to be clipped"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_first_ratio_is_one(precision):
    ppo = collect(learner(PPOConfig(steps=5, epochs=1, minibatches=1, precision=precision), fused=True))
    scalars = ppo.update_actor()
    assert scalars["train/kl"] == 0
    assert scalars["loss/surrogate"] == pytest.approx(-ppo.rollout.advantages.mean().item(), abs=1e-6)


@pytest.mark.parametrize(("build", "optimizer"), [(MLP, "adam"), (MLP, "muon"), (SimBa, "muon")])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_no_bit_depends_on_the_threads(build, optimizer, precision):
    """With 64, each tile has a gradient of its own."""
    results = []
    for threads in (1, 2, 5, 64):
        ppo = collect(
            learner(
                PPOConfig(steps=8, minibatches=2, optimizer=optimizer, precision=precision),
                build,
                301,
                fused=True,
                threads=threads,
            )
        )
        results.append((ppo.update(), saved(ppo), ppo.update_inputs()))
        torch.testing.assert_close(results[-1], results[0], atol=0, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("build", [MLP, SimBa])
@pytest.mark.parametrize("name", ["actor_obs", "advantages", "actions", "critic_obs", "returns"])
def test_a_gradient_that_is_not_finite_is_not_applied(name, build, precision):
    ppo = collect(learner(PPOConfig(steps=3, minibatches=1, precision=precision), build, fused=True))
    before = copy.deepcopy(saved(ppo))
    ppo.update_inputs()[name][1, 7, 0] = torch.nan
    with pytest.raises(NonFiniteLoss):
        ppo.update_critic() if name in ("critic_obs", "returns") else ppo.update_actor()
    torch.testing.assert_close(saved(ppo), before, atol=0, rtol=0)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_loaded_state_goes_on_exactly(optimizer):
    config = PPOConfig(steps=4, optimizer=optimizer)
    first, second = collect(learner(config, fused=True)), collect(learner(config, fused=True))
    first.update()
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert collect(first, 2).update() == collect(second, 2).update()
    torch.testing.assert_close(saved(first), saved(second), atol=0, rtol=0)


@pytest.mark.parametrize("hidden", [[128, 64], [7], []])
def test_the_style_reward_equals_torchs(hidden):
    reference, pairs = 5 + torch.randn(2, 500, 14, generator=torch.manual_seed(0))
    results = []
    for fused in (False, True):
        torch.manual_seed(0)
        network = partial(FusedNetwork, threads=2) if fused else AutogradNetwork
        amp = Amp(reference, AmpConfig(hidden=hidden, updates=3), (1, 500), network)
        amp.pairs[0] = pairs + 1
        scalars = [amp.update(torch.zeros(1, 500, 1, dtype=torch.bool), torch.manual_seed(seed)) for seed in range(2)]
        results.append((scalars, amp.style_reward(pairs), amp.state_dict()))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 3e-2)])
def test_the_slope_penalty_and_its_gradient_equal_autograds(bfloat16, tolerance):
    torch.manual_seed(0)
    pairs, discriminator = torch.randn(150, 14), Discriminator(7, [37, 20])
    inputs = discriminator.normalizer(pairs.view(-1, 7)).view(-1, 14).requires_grad_()
    (slope,) = torch.autograd.grad(discriminator.network(inputs).sum(), inputs, create_graph=True)
    penalty = 5 * slope.square().sum(1).mean()
    parts = torch.autograd.grad(penalty, list(discriminator.parameters()), materialize_grads=True)
    network = FusedNetwork(discriminator, bfloat16)
    network.gradient[:] = 1
    assert network.penalize_slope(pairs, 5) == pytest.approx(penalty.item(), rel=tolerance)
    assert relative_error(network.gradient - 1, torch.cat([part.flatten() for part in parts])) < tolerance


def test_what_cannot_be_fused_gets_its_reason(monkeypatch, tmp_path):
    shipped, own = model(SimBa, 3, 2, True), model(torch.nn.Linear, 3, 1, False, "critic")
    assert why_not_fused(shipped, shipped, PPOConfig(), "cpu") is None
    assert "critic is a Linear" in why_not_fused(shipped, own, PPOConfig(), "cpu")
    assert "Lipschitz" in why_not_fused(shipped, shipped, PPOConfig(lipschitz=0.1), "cpu")
    assert "cuda" in why_not_fused(shipped, shipped, PPOConfig(), "cuda:0")
    assert "no hidden layer" in why_not_fused(model(partial(MLP, hidden=[]), 3, 2, True), shipped, PPOConfig(), "cpu")
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(library, "load", library.load.__wrapped__)
    assert "no-such-compiler" in why_not_fused(shipped, shipped, PPOConfig(), "cpu")


def test_arrays_that_the_library_would_misread_are_refused():
    policy = model(MLP, 3, 2, False)
    fused = FusedNetwork(policy)
    for obs in (torch.zeros(4, 2), torch.zeros(4, 3, dtype=torch.float64), torch.zeros(3)):
        with pytest.raises(ValueError, match="float32"):
            fused(obs)
    for row in (-1, 4):
        with pytest.raises(IndexError):
            fused.regress(torch.zeros(4, 3), torch.zeros(4, 2), torch.tensor([0, row]))
    assert fused(torch.zeros(0, 3)).shape == (0, 2)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("network", [FusedNetwork, AutogradNetwork])
@pytest.mark.parametrize("muon", [False, True])
def test_the_optimizer_equals_torchs(muon, network, bfloat16):
    """Wide, tall and narrow matrices of odd sizes. torch's Muon works in bfloat16, which bounds the agreement."""
    torch.manual_seed(0)
    policy = model(partial(MLP, hidden=[37, 130, 16]), 65, 3, False)
    stock, ours = list(copy.deepcopy(policy).parameters()), network(policy, bfloat16)
    before, optimizer = ours.weights.clone(), Optimizer("actor", ours, 0.01, max_norm=100, muon=muon)
    large = [x for x in stock if muon and x.shape in ((37, 65), (130, 37))]
    oracles = [torch.optim.Adam([x for x in stock if not any(x is y for y in large)], 0.005)]
    if muon:
        oracles.append(torch.optim.Muon(large, 0.005, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"))
    for size in (0.5, 3, 1, 0.1):
        ours.gradient[:] = size * torch.randn_like(before)
        for parameter, slope in zip(stock, ours.gradient.split([x.numel() for x in stock]), strict=True):
            parameter.grad = slope.view_as(parameter).clone()
        torch.nn.utils.clip_grad_norm_(stock, 100)
        optimizer.step(scale=0.5)
        for oracle in oracles:
            oracle.step()
    for mine, theirs, start in zip(ours.parameters, stock, before.split([x.numel() for x in stock]), strict=True):
        error = relative_error(mine.detach().flatten() - start, theirs.detach().flatten() - start)
        assert error < (0.03 if any(theirs is x for x in large) else 1e-4)


@pytest.mark.parametrize("shape", [(17, 17), (128, 131), (257, 33), (200, 300)])
def test_orthogonalising_maps_each_singular_value_by_the_polynomial(shape):
    matrix = torch.randn(shape, generator=torch.manual_seed(0))
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    network = FusedNetwork(model(partial(MLP, hidden=[shape[0]]), shape[1], 1, False, "critic"), threads=3)
    network.weights[:], network.gradient[: matrix.numel()] = 0, matrix.flatten()
    Optimizer("critic", network, 5 / max(shape) ** 0.5, muon=True).step()
    assert relative_error(-network.parameters[0].detach(), left * values @ right) < 1e-4
