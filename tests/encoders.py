"""Tiny models of the real Transformers classes, with random weights, saved as the hub's are."""

import warnings

import pytest
import torch

transformers = pytest.importorskip("transformers")


def save_encoder(folder, family, seed=0):
    torch.manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        model, processor = {"ast": _ast, "clap": _clap, "fused clap": lambda: _clap(fused=True), "whisper": _whisper}[
            family
        ]()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def _ast():
    sizes = {"hidden_size": 12, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.ASTConfig(num_mel_bins=36, **sizes)
    return transformers.ASTForAudioClassification(config), transformers.ASTFeatureExtractor(num_mel_bins=36)


def _clap(fused=False):
    audio = {"patch_embeds_hidden_size": 4, "hidden_size": 32, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8, "vocab_size": 9}
    config = transformers.ClapConfig(text_config=text, audio_config=audio | {"enable_fusion": fused}, projection_dim=8)
    processor = transformers.ClapFeatureExtractor(truncation="fusion" if fused else "rand_trunc")
    return transformers.ClapModel(config), processor


def _whisper():
    """It hears 2 s instead of 30, so that its own `forward` can be compared with a clip that needs no padding."""
    sizes = {"d_model": 12, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(max_source_positions=100, init_std=0.2, **sizes, **heads)
    return transformers.WhisperForConditionalGeneration(config), transformers.WhisperFeatureExtractor(chunk_length=2)
