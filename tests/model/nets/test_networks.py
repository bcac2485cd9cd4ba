import copy

import pytest
import torch
from factories import config_of
from torch import nn

from aacpipe.model.commands.recipe import members
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.config.settings import LossSettings, NetworkSettings
from aacpipe.model.nets import convolution, losses
from aacpipe.model.nets.attention import AttentionCaptioner
from aacpipe.model.nets.convolution import ConvBlock
from aacpipe.model.nets.network import Batch, LossTables, Sizes
from aacpipe.model.nets.ntt import NttCaptioner
from aacpipe.pipeline.text.vocabulary import PAD

WORDS, KEYWORDS = 30, 20
TABLES = LossTables(torch.full([KEYWORDS], 0.2), torch.full([KEYWORDS], 0.3))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network_and_batch(**settings):
    network = NttCaptioner(NetworkSettings(frames=41, dropout=0, **settings), mels=19, words=WORDS, keywords=KEYWORDS)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):  # a negative scale turns max-pooling upside down
            nn.init.normal_(module.weight)
            nn.init.normal_(module.bias, std=0.3)
    tokens, keywords = torch.randint(4, WORDS, (2, 5, 21)), (torch.rand(2, 5, KEYWORDS) < 0.2).float()
    audio = torch.randn(5, 41, 3, 19) + 0.5, torch.tensor([41, 41, 30, 9, 41])
    shares, unrelated = torch.rand(5).expand(2, 5), torch.rand(5, WORDS) < 0.5
    return network, Batch(*audio, *tokens, torch.randint(1, 21, [5]), *keywords, *shares, unrelated)


def textbook_block(self, images):
    return nn.functional.max_pool2d(self.norm(self.convolution(images.contiguous())).relu(), 2)


@pytest.mark.parametrize("settings", [{}, {"hpss": False}])
def test_the_tuned_network_has_the_textbook_ones_losses_gradients_and_statistics(monkeypatch, settings):
    monkeypatch.setattr(convolution, "_PIXELS_AT_ONCE", 2 * 41 * 19)
    network, batch = network_and_batch(**settings)

    def results(network):
        losses = network(batch, 10, TABLES, LossSettings())
        losses["loss"].backward()
        gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
        with torch.no_grad():
            return losses, gradients, dict(network.named_buffers()), network.eval().start(batch.features, batch.frames)

    tuned = results(copy.deepcopy(network))
    monkeypatch.setattr(ConvBlock, "forward", textbook_block)
    torch.testing.assert_close(tuned, results(network), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"meta_keyword_block": False}, {"audio_embedding": "transformer"}])
def test_every_parameter_learns(settings):
    network, batch = network_and_batch(**settings)
    network(batch, 0, TABLES, LossSettings())["loss"].backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("embedding", ["cnn", "transformer"])
def test_shapes_are_section_2_3s(embedding):
    network = NttCaptioner(NetworkSettings(audio_embedding=embedding), mels=64, words=2144, keywords=421).eval()
    read = []
    network.encoder.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    audio = network.audio_embedding(torch.randn(2, 216, 3, 64))
    encoding = network.encode(audio)
    assert audio.shape == (2, 27, 120)
    assert (encoding.meta_keyword_logits.shape, encoding.length_logits.shape) == ((2, 421), (2, 20))
    keywords = network.meta_keywords.embedding(encoding.meta_keyword_logits.argsort(descending=True)[:, :15])
    assert read[0].equal(torch.cat([keywords, audio, keywords], dim=1))
    assert network.step(torch.tensor([1, 1]), encoding.state)[0].exp().sum(1).tolist() == pytest.approx([1, 1])


def test_padding_is_the_average_sound_not_0_db():
    network, _ = network_and_batch()
    network.feature_mean.fill_(-40)
    network.feature_deviation.fill_(10)
    features = torch.tensor([-20.0, -40.0, 0.0]).view(1, 3, 1, 1).expand(1, 3, 3, 19)
    assert network.standardise(features, torch.tensor([2]))[0, :, 0, 0].tolist() == [2, 0, 0]


def test_mixup_mixes_audio_and_embedded_words():
    network, batch = network_and_batch()
    seen = {}
    for name in ("audio_embedding", "decoder"):
        getattr(network, name).register_forward_pre_hook(lambda _, inputs, name=name: seen.update({name: inputs[0]}))
    network(batch, 0, TABLES, LossSettings())
    share, words = batch.audio_share[1], network.word_embedding(batch.inputs)
    torch.testing.assert_close(seen["audio_embedding"][1], share * batch.features[1] + (1 - share) * batch.features[0])
    torch.testing.assert_close(seen["decoder"][1], share * words[1] + (1 - share) * words[0])


@pytest.mark.parametrize(("submission", "millions"), [(1, 33.0), (2, 82.5), (3, 20.7), (4, 51.7)])
@pytest.mark.slow
def test_ensembles_are_as_large_as_the_papers(here, submission, millions):
    configs = [config_of(request) for request in members(f"submission{submission}", [], TrainRequest())]
    networks = [NttCaptioner(config.network, mels=64, words=2144, keywords=421) for config in configs]
    total = sum(parameter.numel() for network in networks for parameter in network.parameters())
    assert total == pytest.approx(millions * 1e6, rel=0.03)


def test_the_attention_network_has_the_textbook_ones_losses_and_gradients(monkeypatch):
    settings = NetworkSettings(architecture="attention", conv_channels=6, hidden=16, dropout=0)
    network = AttentionCaptioner(settings, Sizes((3, 19), WORDS, KEYWORDS), is_spectrogram=True)
    nn.init.normal_(network.front.blocks[1].norm.weight)
    inputs, targets = torch.randint(4, WORDS, (2, 5, 3, 9))
    targets[torch.arange(9) > torch.randint(9, (5, 3, 1))] = PAD
    batch = network_and_batch()[1]._replace(inputs=inputs, targets=targets)

    def results(network):
        found = network(batch, 10, TABLES, LossSettings())
        found["loss"].backward()
        return found, {name: each.grad for name, each in network.named_parameters()}, dict(network.named_buffers())

    def textbook_loss(output, states, *rest):
        return losses.word_loss(output(states).log_softmax(-1), *rest)

    tuned = results(copy.deepcopy(network))
    monkeypatch.setattr(ConvBlock, "forward", textbook_block)
    monkeypatch.setattr(losses, "output_word_loss", textbook_loss)
    torch.testing.assert_close(tuned, results(network), rtol=1e-4, atol=1e-5)
