import math

import pytest
import torch
from torch import nn

from ml.pmt import loss as loss_module
from ml.pmt.config import ModelConfig
from ml.pmt.model import PMT, TemporalEncoding
from ml.pmt.sample import generate
from ml.training.sampling import greedy, sampler
from tests.ml.pmt.factories import DESIGNS, NUM_ZONES, VOCAB_SIZE, random_model, random_tokens

FIRST_SLOTS = torch.tensor([0, 17, 900_001])
designs = pytest.mark.parametrize(("method", "variant"), DESIGNS)


@torch.no_grad()
def all_probs(model, tokens):
    return model.probs(tokens, FIRST_SLOTS, torch.ones_like(tokens, dtype=torch.bool), NUM_ZONES).view(
        *tokens.shape, NUM_ZONES
    )


@designs
def test_no_prediction_sees_the_future(method, variant):
    model, tokens = random_model(method, variant), random_tokens(3, 24)
    for cut in (1, 9, 23):
        changed = torch.cat([tokens[:, :cut], (tokens[:, cut:] + 3) % VOCAB_SIZE], dim=1)
        before, after = all_probs(model, tokens), all_probs(model, changed)
        torch.testing.assert_close(before[:, :cut], after[:, :cut], rtol=0, atol=1e-6)
        assert (before[:, cut:] - after[:, cut:]).abs().max() > 1e-3


@designs
def test_imputation_is_bidirectional(method, variant):
    model, tokens = random_model(method, variant, bidirectional=True), random_tokens(3, 24)
    changed = torch.cat([tokens[:, :10], (tokens[:, 10:] + 3) % VOCAB_SIZE], dim=1)
    assert (all_probs(model, tokens) - all_probs(model, changed))[:, 9].abs().max() > 1e-3


@designs
@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_loss_is_that_of_the_probabilities_at_the_targets_alone(method, variant, bidirectional):
    model, tokens, targets = (
        random_model(method, variant, bidirectional=bidirectional),
        random_tokens(3, 24),
        random_tokens(3, 24, 1, 7),
    )
    tokens[0] = -1  # nothing is known of one window
    probs, scored = all_probs(model, tokens), targets >= 0
    torch.testing.assert_close(probs.sum(-1), torch.ones(3, 24))
    torch.testing.assert_close(
        model(tokens, FIRST_SLOTS, targets), -probs[scored].gather(1, targets[scored, None]).log().sum()
    )


@designs
def test_padding_and_missing_slots_add_no_loss_and_no_gradient(method, variant):
    model, tokens, targets = (
        random_model(method, variant, label_smoothing=0.1),
        random_tokens(3, 15),
        random_tokens(3, 15, 1, 7),
    )

    def loss_and_gradients(tokens, targets):
        loss = model(tokens, FIRST_SLOTS, targets)
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    padded = (nn.functional.pad(tensor, (0, 9), value=-1) for tensor in (tokens, targets))
    torch.testing.assert_close(loss_and_gradients(*padded), loss_and_gradients(tokens, targets), rtol=1e-3, atol=1e-3)
    loss, gradients = loss_and_gradients(tokens, torch.full_like(targets, -1))
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients)


def test_the_missing_token_is_attended_to():
    model, tokens = random_model(variant="paper"), torch.tensor([[0, -1, 1, 2]] * 3)
    before = all_probs(model, tokens)
    model.special_embedding.data[0] += torch.randn(64)
    change = (all_probs(model, tokens) - before).abs().amax((0, 2))
    assert change[0] == 0
    assert change[3] > 1e-3


def test_only_the_pointer_head_can_name_a_zone_outside_the_vocabulary():
    tokens = torch.tensor([[8, 8, 7, -1]] * 3)
    assert all_probs(random_model(), tokens)[0, 3, 7:].min() > 0.01
    assert not all_probs(random_model(variant="paper"), tokens)[..., 7:].any()


def test_a_block_is_the_original_transformers():
    block, x = random_model(variant="paper").backbone.blocks[0], torch.randn(2, 24, 64)
    original = nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True)
    original.self_attn.in_proj_weight, original.self_attn.in_proj_bias = block.in_proj.weight, block.in_proj.bias
    original.self_attn.out_proj, original.linear1, original.linear2 = block.out_proj, block.linear1, block.linear2
    original.norm1, original.norm2 = block.norm1, block.norm2
    torch.testing.assert_close(block(x, None), original(x, nn.Transformer.generate_square_subsequent_mask(24)))


@pytest.mark.parametrize(("size", "millions"), [("small", 1.6), ("medium", 21), ("large", 550)])
def test_the_sizes_are_the_published_ones(size, millions):
    with torch.device("meta"):
        model = PMT(ModelConfig("pmt", "paper", size, 8200, 2832, 48))  # the zones of Los Angeles
    assert sum(weights.numel() for weights in model.parameters()) / 1e6 == pytest.approx(millions, rel=0.02)


def test_the_papers_encoding_follows_its_equation_and_any_later_week_looks_the_same():
    encode = TemporalEncoding(ModelConfig("pmt", "paper", "small", 1, 336, 48))
    first, much_later = encode(torch.tensor([50, 50 + 336 * 5000]), torch.arange(10))
    day, week, i = 2 * math.pi * 11 / 48, 2 * math.pi * 59 / 336, 3
    expected = [math.sin(9 / 10_000 ** (4 * i / 128)), math.cos(day / 10_000 ** (8 * i / 128))]
    expected.append(math.sin(week / 10_000 ** (8 * i / 128)))
    assert first[9, [2 * i, 64 + 2 * i + 1, 96 + 2 * i]].tolist() == pytest.approx(expected, abs=1e-6)
    assert torch.equal(first, much_later)


def test_the_memory_variants_encoding_has_no_jump_at_midnight():
    periodic = TemporalEncoding(ModelConfig("pmt", "memory", "small", 1, 336, 48)).periodic
    differences = (periodic - periodic.roll(1, 0)).norm(dim=1)
    assert differences.max() < 1.001 * differences.min()


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_chunked_loss_is_torchs_for_15000_zones(smoothing):
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(600, 8), (15_000, 8), (15_000,)]]
    targets, logits = torch.randint(15_000, (600,)), nn.functional.linear(*inputs)
    actual = loss_module.linear_cross_entropy(*inputs, targets, smoothing)
    expected = nn.functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(actual, nn.functional.cross_entropy(logits, targets, reduction="sum"))
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs), rtol=1e-3, atol=1e-4
    )


def test_the_chunked_loss_has_the_gradient_of_a_mixture(monkeypatch):
    monkeypatch.setattr(loss_module, "MIN_CHUNK_ROWS", 4)
    monkeypatch.setitem(loss_module.LOGITS_PER_CHUNK, "cpu", 1)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in [(10, 8), (5, 8), (5,), (10,), (10,)]]
    targets, (log_weight, log_copy) = torch.randint(5, (10,)), inputs[3:]
    log_probs = nn.functional.linear(*inputs[:3]).log_softmax(-1)[range(10), targets]
    actual, expected = (
        loss_module.linear_cross_entropy(*inputs[:3], targets, 0, (log_weight, log_copy)),
        -torch.logaddexp(log_weight + log_probs, log_copy).sum(),
    )
    torch.testing.assert_close(torch.autograd.grad(3 * actual, inputs), torch.autograd.grad(3 * expected, inputs))


@designs
@pytest.mark.parametrize("paths", [1, 3])
def test_the_cache_changes_nothing_even_past_the_end_of_the_context(method, variant, paths):
    model, tokens = random_model(method, variant), random_tokens(3, 18)
    steps = list(generate(model, tokens, FIRST_SLOTS, 20, NUM_ZONES, sampler(0, tokens.device), paths))
    tokens, first_slots = tokens.repeat_interleave(paths, 0), FIRST_SLOTS.repeat_interleave(paths)
    for probs, chosen in steps:
        if (extra := tokens.shape[1] - model.config.max_history) > 3:
            tokens, first_slots = tokens[:, extra:], first_slots + extra
        torch.testing.assert_close(
            probs.flatten(0, 1), model.next_probs(tokens, first_slots, NUM_ZONES), rtol=1e-3, atol=1e-5
        )
        tokens = torch.cat([tokens, chosen.reshape(-1, 1)], dim=1)


@pytest.mark.parametrize("variant", ["paper", "memory"])
def test_bf16_and_compilation_work_on_the_cpu_too(variant):
    """bf16 stays near float32, and the backbone compiles as one graph, for training alone."""
    model, tokens, targets = random_model(variant=variant), random_tokens(3, 24), random_tokens(3, 24, 1, 7)
    exact, exact_probs = model(tokens, FIRST_SLOTS, targets), all_probs(model, tokens)
    with torch.autocast("cpu", torch.bfloat16):
        bf16, bf16_probs = model(tokens, FIRST_SLOTS, targets), all_probs(model, tokens)
        assert len(list(generate(model, tokens[:, :9], FIRST_SLOTS, 3, NUM_ZONES, greedy, 2))) == 3
    bf16.backward()
    torch.testing.assert_close(bf16, exact, rtol=0.02, atol=0)
    torch.testing.assert_close(bf16_probs, exact_probs, rtol=0, atol=0.05)

    graphs = []
    model.compile_for_training(backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    all_probs(model, tokens[:, :9])
    assert not graphs
    torch.testing.assert_close(model.train()(tokens, FIRST_SLOTS, targets), exact)
    assert len(graphs) == 1


def test_label_smoothing_is_taken_out_of_the_probabilities_and_leaves_their_order():
    model, learned = random_model(variant="paper", label_smoothing=0.07), torch.tensor([0.7, 0.3, 0, 0, 0, 0, 0])
    model.spatial_embedding.data.zero_()
    model.output_bias.data = (0.93 * learned + 0.01 - torch.arange(7) * 1e-4).log()  # about where training would end
    probs = all_probs(model, random_tokens(3, 2))[0, 0, :VOCAB_SIZE]
    torch.testing.assert_close(probs, learned, rtol=0, atol=0.003)
    assert (probs.diff() < 0).all()
