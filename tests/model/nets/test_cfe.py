"""The Causal Feature Extractor, and the encoder-decoders that are built from it or from its baselines."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from aacpipe.model.config.preset_files import preset_values
from aacpipe.model.config.settings import Config, LossSettings, NetworkSettings, TrainingSettings
from aacpipe.model.decoding.beam import token_sums
from aacpipe.model.decoding.guidance import CtcPrefixes
from aacpipe.model.inference.architectures import WholeClips
from aacpipe.model.nets.encoder_decoder import EncoderDecoder
from aacpipe.model.nets.encoders import CausalConvolution, CausalFeatureExtractor, depth_for
from aacpipe.model.nets.network import Batch, Sizes
from aacpipe.model.nets.recurrent import InputFeedingDecoder
from aacpipe.pipeline.base.settings import build
from aacpipe.pipeline.text.vocabulary import BLANK, BOS, EOS, PAD

SETTINGS = NetworkSettings(
    "encoder-decoder", hidden=8, heads=2, conv_channels=2, dropout=0, encoder="cfe", kernel_width=3, receptive_field=6
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def reach(cfe, shape, place, half):
    """Which inputs the gradient of one half of one output reaches."""
    values = torch.randn(1, *shape, 4, dtype=torch.float64, requires_grad=True)
    output = cfe.double()(values, torch.ones(1, *shape, dtype=bool))[0][place].chunk(2)[half]
    (output * torch.randn_like(output)).sum().backward()
    return values.grad[0].abs().sum(-1) > 0


@pytest.mark.parametrize(
    ("kernel", "field", "depth"), [(5, 20, 3), (5, 21, 4), (3, 13, 4), (11, 16, 2), (7, 17, 3), (5, 5, 1), (5, 1, 1)]
)
def test_the_depth_follows_from_kernel_and_field(kernel, field, depth):
    assert depth_for(kernel, field) == depth


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize(("kernel", "field", "seen"), [(5, 20, 29), (2, 8, 8), (3, 3, 3)])
def test_each_direction_sees_exactly_its_field_on_its_own_side(kernel, field, seen, residual):
    cfe = CausalFeatureExtractor(4, 6, replace(SETTINGS, kernel_width=kernel, receptive_field=field, residual=residual))
    assert reach(cfe, [80], 40, half=0).nonzero().flatten().tolist() == list(range(41 - seen, 41))
    assert reach(cfe, [80], 40, half=1).nonzero().flatten().tolist() == list(range(40, 40 + seen))


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("kernel", [3, 4, 5])
def test_a_grid_is_causal_in_raster_order(kernel, residual):
    settings = replace(SETTINGS, kernel_width=kernel, receptive_field=2 * kernel, residual=residual)
    cfe = CausalFeatureExtractor(4, 6, settings, raster=True)
    before, after = (reach(cfe, [21, 21], (10, 10), half) for half in (0, 1))
    assert before.flatten().nonzero().max() == 10 * 21 + 10
    assert torch.equal(after, before.flip(0, 1))
    rows, columns = before.nonzero().T - 10
    assert (rows.min(), columns.min(), columns.max()) == (
        -3 * (kernel // 2),
        -3 * (kernel // 2),
        3 * ((kernel - 1) // 2),
    )


def test_the_two_directions_share_no_weight():
    cfe = CausalFeatureExtractor(4, 6, SETTINGS)
    cfe(torch.randn(1, 9, 4), torch.ones(1, 9, dtype=bool))[..., :3].sum().backward()
    assert all(each.grad.any() for each in cfe.forwards.parameters())
    assert not any(each.grad.any() for each in cfe.backwards.parameters())


def test_a_filter_has_the_length_that_is_learned_for_it():
    layer = CausalConvolution(1, 2, 3, 2, raster=True, backwards=False)
    layer.length.data, layer.direction.data = torch.tensor([2.0, 0.5]), 100 * layer.direction.data
    impulse = torch.zeros(1, 9, 9, 1)
    impulse[0, 4, 4] = 1
    assert layer(impulse).flatten(0, 2).norm(dim=0).tolist() == pytest.approx([2, 0.5])


def network_and_inputs(medium, **settings):
    sizes = Sizes((1, 10), words=9, source_words=7)
    network = EncoderDecoder(replace(SETTINGS, **settings), sizes, medium=medium, ctc=medium == "audio")
    shapes = {"text": [(3,), (8,)], "audio": [(13, 1, 10), (35, 1, 10)], "image": [(11, 30), (25, 17)]}[medium]
    return network, [torch.randint(7, shape) if medium == "text" else torch.rand(shape) for shape in shapes]


def padded(inputs, medium):
    features = torch.zeros(len(inputs), *np.max([each.shape for each in inputs], axis=0), dtype=inputs[0].dtype)
    for row, each in zip(features, inputs, strict=True):
        row[tuple(map(slice, each.shape))] = each
    return features, torch.tensor([each.shape if medium == "image" else len(each) for each in inputs])


CHOICES = [
    *((medium, {"encoder": name}) for medium in ("text", "audio", "image") for name in ("cfe", "lstm", "transformer")),
    ("audio", {"encoder": "pyramid", "encoder_layers": 3}),
    ("audio", {"encoder": "pyramid", "residual": True}),
    ("image", {"encoder": "row-lstm"}),
    ("image", {"residual": True, "position_encoding": True, "input_feeding": False, "bridge": True}),
    ("text", {"attention": "dot", "bridge": True, "hidden": 7, "position_encoding": True}),
    ("text", {"attention": "concat", "decoder_layers": 3}),
    ("text", {"attention": "concat", "input_feeding": False, "tied_embeddings": True}),
    ("text", {"decoder": "transformer"}),
]
TEXTS = torch.tensor([[[BOS, 4, 5, 6]], [[BOS, 8, 7, 4]]])


@pytest.mark.parametrize(("medium", "settings"), CHOICES)
def test_padding_changes_no_output_and_steps_agree_with_whole_texts(medium, settings):
    network, inputs = network_and_inputs(medium, **settings)
    together = network.next_words(*padded(inputs, medium), TEXTS)  # in training mode
    alone = torch.cat([network.next_words(*padded([each], medium), TEXTS[[row]]) for row, each in enumerate(inputs)])
    torch.testing.assert_close(together, alone)

    with torch.inference_mode():
        decoder, rows = WholeClips(network.eval(), [each.numpy() for each in inputs]), torch.arange(2)
        for place, kept in enumerate(([0, 0, 1, 1], [3, 0, 2], [1, 2], [0])):
            torch.testing.assert_close(decoder.advance(TEXTS[rows, 0, place]), alone[rows, 0, place])
            decoder.keep(torch.tensor(kept))
            rows = rows[kept]
        weights = network.attention(inputs[0], TEXTS[0, 0])
    torch.testing.assert_close(weights.flatten(2).sum(-1), torch.ones(len(weights), 4))
    assert medium != "image" or weights.shape[2:] == (2, 4)


def batch_of(inputs, medium):
    targets = torch.tensor([[[4, 5, EOS, PAD]], [[8, 7, 4, EOS]]])
    return Batch(*padded(inputs, medium), TEXTS, targets, *[None] * 5)


@pytest.mark.parametrize(("medium", "settings"), CHOICES)
def test_every_weight_takes_part(medium, settings):
    network, inputs = network_and_inputs(medium, **settings)
    network(batch_of(inputs, medium), 0, None, LossSettings(ctc_weight=0.3))["loss"].backward()
    assert [name for name, each in network.named_parameters() if each.grad is None or not each.grad.any()] == []


def test_the_loss_is_divided_by_tokens_or_by_sentences():
    network, inputs = network_and_inputs("text")
    batch = batch_of(inputs, "text")
    chosen = network.next_words(*batch[:3]).gather(-1, batch.targets[..., None])[batch.targets != PAD]
    for normalisation, count in (("tokens", 7), ("sentences", 2)):
        losses = network(batch, 0, None, LossSettings(label_smoothing=0, normalisation=normalisation))
        torch.testing.assert_close(losses["loss"], -chosen.sum() / count)
    with torch.inference_mode():
        sums = token_sums(WholeClips(network, [each.numpy() for each in inputs]), [[4, 5], [8, 7, 4]])
    assert (sums[:, 0].sum(), sums[:, 2].tolist()) == (pytest.approx(-chosen.sum().item()), [3, 4])


@pytest.mark.parametrize("kind", ["dot", "general", "concat"])
def test_the_attention_scores_are_luongs(kind):
    decoder = InputFeedingDecoder(replace(SETTINGS, attention=kind))
    encoded, state, [attention] = torch.randn(5, 8), torch.randn(8), decoder.attentions
    scores = {
        "dot": lambda each: state @ each,
        "general": lambda each: state @ attention.key.weight @ each,
        "concat": lambda each: attention.energy @ (attention.query.weight @ state + attention.key(each)).tanh(),
    }
    memory = decoder.memory(encoded[None], torch.ones(1, 5, dtype=bool))
    _, weights = attention(state[None, None], memory.layers[0], memory.mask)
    torch.testing.assert_close(weights[0, 0], torch.stack(list(map(scores[kind], encoded))).softmax(0))


def test_ctc_scores_a_text_as_the_sum_over_its_alignments():
    by_step = torch.randn(2, 6, 6).index_fill(2, torch.tensor([BOS, EOS]), -torch.inf).log_softmax(-1).clamp(min=-99)
    for text in itertools.chain.from_iterable(itertools.product([4, 5], repeat=length) for length in (1, 2, 3)):
        decoder = CtcPrefixes(by_step, torch.arange(6) < torch.tensor([[6], [5]]))
        decoder.keep(torch.tensor([1, 0]))
        steps = itertools.pairwise([BOS, *text, EOS])
        found = sum(decoder.advance(torch.tensor([given] * 2))[:, wanted] for given, wanted in steps)
        expected = torch.nn.functional.ctc_loss(
            by_step[[1, 0]].transpose(0, 1), torch.tensor([text] * 2), [5, 6], [len(text)] * 2, BLANK, "none"
        )
        torch.testing.assert_close(found, -expected)


TABLE_1 = {
    "translation-manual": (False, "general", False, 3, 512, 5, 20, "tokens", 64, 1, 0.3, 0.5, 75_000),
    "translation-random": (True, "concat", True, 4, 238, 3, 13, "sentences", 16, 14.12, 0.71, 0.654, 75_000),
    "latex-manual": (False, "general", False, 2, 500, 5, 20, "sentences", 20, 20, 0.3, 0.5, 25_000),
    "latex-random": (True, "dot", False, 1, 414, 11, 16, "sentences", 12, 28.68, 0.2, 0.576, 25_000),
    "speech-manual": (False, "general", True, 2, 500, 5, 20, "sentences", 16, 20, 0.3, 0.5, 60_000),
    "speech-random": (True, "dot", False, 1, 126, 7, 17, "tokens", 9, 3.79, 0.52, 0.465, 60_000),
}


@pytest.mark.parametrize("column", TABLE_1)
def test_the_presets_are_table_1(column):
    config = build(Config, preset_values(f"cfe-{column}") | {"text": {"tokens": "spaces"}}, origin=column)
    net, training = config.network, config.training
    assert TABLE_1[column] == (
        *(net.bridge, net.attention, net.position_encoding, net.decoder_layers, net.hidden, net.kernel_width),
        *(net.receptive_field, config.loss.normalisation, training.batch_size, training.max_gradient_norm),
        *(net.dropout, training.learning_rate_decay, training.steps),
    )
    assert (training.optimizer, training.learning_rate) == ("adamw", 5e-4)  # ours: the table names neither
    assert (config.task.name, net.encoder, net.input_feeding, net.residual) == (
        column.split("-")[0],
        "cfe",
        True,
        False,
    )


def test_the_staircase_starts_half_way():
    settings = TrainingSettings(learning_rate=1, schedule="staircase", learning_rate_decay=0.5)
    assert [settings.learning_rate_at(step, 100) for step in (0, 49, 50, 59, 60, 99)] == [1, 1, 0.5, 0.5, 0.25, 1 / 32]
