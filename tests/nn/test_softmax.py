import pytest
import torch
from torch.nn import functional as F

from goalrec.nn import softmax
from goalrec.nn.softmax import RivalSampler, contrast_loss, softmax_loss


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.02)])
@pytest.mark.parametrize("spread", [0.3, 1.0])
def test_matches_cross_entropy_and_its_gradients(monkeypatch, bfloat16, tolerance, spread):
    monkeypatch.setattr(softmax, "LOGITS_PER_CHUNK", 1)
    torch.manual_seed(0)
    inputs = [(spread * torch.randn(shape)).requires_grad_() for shape in ((700, 16), (96, 16), (96,))]
    queries, vectors, bias = inputs
    targets, weights = torch.randint(96, (700,)), torch.rand(700)
    expected = (F.cross_entropy(queries @ vectors.T + bias, targets, reduction="none") * weights).sum()
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        found = softmax_loss(queries, vectors, bias, targets, weights)
    assert found.item() == pytest.approx(expected.item(), rel=tolerance)
    for ours, theirs in zip(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs), strict=True):
        assert (ours - theirs).norm() <= tolerance * theirs.norm()


def test_a_hopeless_target_leaves_everything_finite():
    queries = torch.tensor([[200.0], [1.0]], requires_grad=True)
    loss = softmax_loss(queries, torch.tensor([[1.0], [-1.0]]), None, torch.tensor([1, 0]), torch.ones(2))
    loss.backward()
    assert loss.isfinite()
    assert queries.grad[0, 0] == pytest.approx(2)


def test_sampled_rivals_estimate_the_full_loss():
    torch.manual_seed(0)
    counts = 1e4 / torch.arange(1, 3001)
    queries, vectors, bias = 0.3 * torch.randn(64, 8), torch.randn(3000, 8), counts.log()
    targets, weights = torch.multinomial(counts, 64), torch.full((64,), 1 / 64)
    own = (queries * vectors[targets]).sum(1) + bias[targets]

    def sampled(rivals):
        hidden = rivals.columns(targets)[:, None]
        return contrast_loss(queries, own, vectors[rivals.codes], bias[rivals.codes] + rivals.offsets, hidden, weights)

    sampler = RivalSampler(counts, 512)
    mean = torch.stack([sampled(sampler()) for _ in range(40)]).mean()
    assert mean.item() == pytest.approx(F.cross_entropy(queries @ vectors.T + bias, targets).item(), abs=0.02)


def test_spent_rivals_count_for_nothing():
    torch.manual_seed(0)
    inputs = queries, own, vectors = [torch.randn(shape, requires_grad=True) for shape in ((50, 8), (50,), (40, 8))]
    spent = softmax.Spent(torch.randint(3, (50,)), torch.rand(3, 40) < 0.5)
    found = contrast_loss(queries, own, vectors, torch.zeros(40), torch.full((50, 1), -1), torch.ones(50), spent)
    logits = (queries @ vectors.T).masked_fill(spent.columns[spent.groups], -torch.inf)
    expected = (torch.cat([own[:, None], logits], 1).logsumexp(1) - own).sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs))
