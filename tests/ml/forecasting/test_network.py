import math

import pytest
import torch
from torch import nn

from ml.forecasting import losses
from ml.forecasting.encodings import TimeEncoding
from ml.forecasting.generating import generate, history_length
from ml.forecasting.network import Network
from ml.forecasting.shapes import Shape
from ml.training.sampling import greedy, sampler
from tests.ml.forecasting.making import DESIGNS, VOCABULARY, ZONES, random_codes, shaken

FIRSTS = torch.tensor([0, 17, 900_001])
designs = pytest.mark.parametrize(("method", "variant"), DESIGNS)


@torch.no_grad()
def chances(network, codes):
    return network.chances(codes, FIRSTS, torch.ones_like(codes, dtype=torch.bool), ZONES).view(*codes.shape, ZONES)


@designs
def test_no_prediction_sees_the_future(method, variant):
    network, codes = shaken(method, variant), random_codes(3, 24)
    for cut in (1, 9, 23):
        changed = torch.cat([codes[:, :cut], (codes[:, cut:] + 3) % VOCABULARY], dim=1)
        before, after = chances(network, codes), chances(network, changed)
        torch.testing.assert_close(before[:, :cut], after[:, :cut], rtol=0, atol=1e-6)
        assert (before[:, cut:] - after[:, cut:]).abs().max() > 1e-3


@designs
def test_imputation_reads_both_ways(method, variant):
    network, codes = shaken(method, variant, two_way=True), random_codes(3, 24)
    changed = torch.cat([codes[:, :10], (codes[:, 10:] + 3) % VOCABULARY], dim=1)
    assert (chances(network, codes) - chances(network, changed))[:, 9].abs().max() > 1e-3


@designs
@pytest.mark.parametrize("two_way", [False, True])
def test_the_loss_is_that_of_the_probabilities_at_the_targets_alone(method, variant, two_way):
    network, codes, targets = shaken(method, variant, two_way=two_way), random_codes(3, 24), random_codes(3, 24, 1, 7)
    codes[0] = -1  # nothing is known of one window
    found, scored = chances(network, codes), targets >= 0
    torch.testing.assert_close(found.sum(-1), torch.ones(3, 24))
    torch.testing.assert_close(
        network(codes, FIRSTS, targets), -found[scored].gather(1, targets[scored, None]).log().sum()
    )


@designs
def test_padding_and_missing_slots_add_no_loss_and_no_gradient(method, variant):
    network, codes, targets = shaken(method, variant, smoothing=0.1), random_codes(3, 15), random_codes(3, 15, 1, 7)

    def loss_and_gradients(codes, targets):
        loss = network(codes, FIRSTS, targets)
        return loss, torch.autograd.grad(loss, list(network.parameters()))

    padded = (nn.functional.pad(each, (0, 9), value=-1) for each in (codes, targets))
    torch.testing.assert_close(loss_and_gradients(*padded), loss_and_gradients(codes, targets), rtol=1e-3, atol=1e-3)
    loss, gradients = loss_and_gradients(codes, torch.full_like(targets, -1))
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients)


def test_the_missing_token_is_attended_to():
    network, codes = shaken(variant="paper"), torch.tensor([[0, -1, 1, 2]] * 3)
    before = chances(network, codes)
    network.tokens.data[0] += torch.randn(64)
    change = (chances(network, codes) - before).abs().amax((0, 2))
    assert change[0] == 0
    assert change[3] > 1e-3


def test_only_the_memory_can_name_a_zone_outside_the_vocabulary():
    codes = torch.tensor([[8, 8, 7, -1]] * 3)
    assert chances(shaken(), codes)[0, 3, 7:].min() > 0.01
    assert not chances(shaken(variant="paper"), codes)[..., 7:].any()


def test_a_block_is_the_original_transformers():
    block, x = shaken(variant="paper").body.blocks[0], torch.randn(2, 24, 64)
    original = nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True)
    original.self_attn.in_proj_weight, original.self_attn.in_proj_bias = block.project.weight, block.project.bias
    original.self_attn.out_proj, original.linear1, original.linear2 = block.merge, block.widen, block.narrow
    original.norm1, original.norm2 = block.attention_norm, block.output_norm
    torch.testing.assert_close(block(x, None), original(x, nn.Transformer.generate_square_subsequent_mask(24)))


@pytest.mark.parametrize(("size", "millions"), [("small", 1.6), ("medium", 21), ("large", 550)])
def test_the_sizes_are_the_published_ones(size, millions):
    with torch.device("meta"):
        network = Network(Shape("pmt", "paper", size, 8200, 2832, 48))  # the zones of Los Angeles
    assert sum(weights.numel() for weights in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.02)


def test_the_papers_encoding_follows_its_equation_and_any_later_week_looks_the_same():
    encode = TimeEncoding(Shape("pmt", "paper", "small", 1, 336, 48))
    first, much_later = encode(torch.tensor([50, 50 + 336 * 5000]), torch.arange(10))
    day, week, i = 2 * math.pi * 11 / 48, 2 * math.pi * 59 / 336, 3
    expected = [math.sin(9 / 10_000 ** (4 * i / 128)), math.cos(day / 10_000 ** (8 * i / 128))]
    expected.append(math.sin(week / 10_000 ** (8 * i / 128)))
    assert first[9, [2 * i, 64 + 2 * i + 1, 96 + 2 * i]].tolist() == pytest.approx(expected, abs=1e-6)
    assert torch.equal(first, much_later)


def test_the_memorys_encoding_has_no_jump_at_midnight():
    periodic = TimeEncoding(Shape("pmt", "memory", "small", 1, 336, 48)).periodic
    strides = (periodic - periodic.roll(1, 0)).norm(dim=1)
    assert strides.max() < 1.001 * strides.min()


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_chunked_loss_is_torchs_for_15000_zones(smoothing):
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(600, 8), (15_000, 8), (15_000,)]]
    targets, logits = torch.randint(15_000, (600,)), nn.functional.linear(*inputs)
    ours = losses.cross_entropy(*inputs, targets, smoothing)
    theirs = nn.functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(ours, nn.functional.cross_entropy(logits, targets, reduction="sum"))
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs), rtol=1e-3, atol=1e-4
    )


def test_the_chunked_loss_has_the_gradient_of_a_mixture(monkeypatch):
    monkeypatch.setattr(losses, "FEWEST_ROWS", 4)
    monkeypatch.setitem(losses.CHUNK_LOGITS, "cpu", 1)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(10, 8), (5, 8), (5,), (10,), (10,)]]
    targets, (share, rest) = torch.randint(5, (10,)), inputs[3:]
    own = nn.functional.linear(*inputs[:3]).log_softmax(-1)[range(10), targets]
    ours, theirs = (
        losses.cross_entropy(*inputs[:3], targets, 0, (share, rest)),
        -torch.logaddexp(share + own, rest).sum(),
    )
    torch.testing.assert_close(torch.autograd.grad(3 * ours, inputs), torch.autograd.grad(3 * theirs, inputs))


@designs
@pytest.mark.parametrize("paths", [1, 3])
def test_the_cache_changes_nothing_even_past_the_end_of_the_context(method, variant, paths):
    network, codes = shaken(method, variant), random_codes(3, 18)
    steps = list(generate(network, codes, FIRSTS, 20, ZONES, sampler(0, codes.device), paths))
    codes, firsts = codes.repeat_interleave(paths, 0), FIRSTS.repeat_interleave(paths)
    for found, chosen in steps:
        if (extra := codes.shape[1] - history_length(network.shape)) > 3:
            codes, firsts = codes[:, extra:], firsts + extra
        torch.testing.assert_close(
            found.flatten(0, 1), network.next_chances(codes, firsts, ZONES), rtol=1e-3, atol=1e-5
        )
        codes = torch.cat([codes, chosen.reshape(-1, 1)], dim=1)


def test_sampling_follows_the_probabilities_and_greed_does_not():
    found = torch.tensor([0, 0.3, 0, 0.7, 0]).expand(20_000, -1)
    shares = sampler(1, found.device)(found).bincount(minlength=5) / 20_000
    assert shares[[0, 2, 4]].sum() == 0
    assert shares[1] == pytest.approx(0.3, abs=0.01)
    assert (greedy(found) == 3).all()


@pytest.mark.parametrize("variant", ["paper", "memory"])
def test_what_cuda_uses_works_here_too(variant):
    """bf16 stays near float32, and the body compiles as one graph, for training alone."""
    network, codes, targets = shaken(variant=variant), random_codes(3, 24), random_codes(3, 24, 1, 7)
    exact, exact_chances = network(codes, FIRSTS, targets), chances(network, codes)
    with torch.autocast("cpu", torch.bfloat16):
        rough, rough_chances = network(codes, FIRSTS, targets), chances(network, codes)
        assert len(list(generate(network, codes[:, :9], FIRSTS, 3, ZONES, greedy, 2))) == 3
    rough.backward()
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    torch.testing.assert_close(rough_chances, exact_chances, rtol=0, atol=0.05)

    graphs = []
    network.compile_training(backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    chances(network, codes[:, :9])
    assert not graphs
    torch.testing.assert_close(network.train()(codes, FIRSTS, targets), exact)
    assert len(graphs) == 1


def test_label_smoothing_is_taken_out_of_the_probabilities_and_leaves_their_order():
    network, taught = shaken(variant="paper", smoothing=0.07), torch.tensor([0.7, 0.3, 0, 0, 0, 0, 0])
    network.zones.data.zero_()
    network.popularity.data = (0.93 * taught + 0.01 - torch.arange(7) * 1e-4).log()  # about where training would end
    found = chances(network, random_codes(3, 2))[0, 0, :VOCABULARY]
    torch.testing.assert_close(found, taught, rtol=0, atol=0.003)
    assert (found.diff() < 0).all()
