"""The files of a pretrained encoder, in a folder or on the Hugging Face hub. This module never loads torch."""

import json
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from ..base.content_keys import content_keys, key_of_bytes
from ..base.errors import AacpipeError, first_line, needing_extra

log = logging.getLogger(__name__)

RECOMMENDED_ENCODER = "hf:MIT/ast-finetuned-audioset-10-10-0.4593"
FAMILIES = {
    "audio-spectrogram-transformer": "AST",
    "clap": "CLAP",
    "clap_audio_model": "CLAP",
    "whisper": "Whisper",
}

ONNX_MODEL = "model.onnx"  # its name in an export, since the user's file may have been renamed since training
CONFIG = "config.json"
PROCESSOR_CONFIGS = ["preprocessor_config.json", "processor_config.json"]
WEIGHT_FORMATS = [  # in order of preference
    ["model.safetensors"],
    ["model.safetensors.index.json", "model-*-of-*.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"],
]


def encoder_files(folder: Path) -> list[Path]:
    """Check an encoder's folder, and return the files that decide the embeddings."""
    family_of(folder)
    weights = _matching(folder, next((names for names in WEIGHT_FORMATS if (folder / names[0]).is_file()), []))
    if not weights or weights[-1].suffix == ".json":
        raise AacpipeError(f"{folder} holds no weights, neither model.safetensors nor pytorch_model.bin.")
    if (shards := re.search(r"-of-(\d+)\.", weights[-1].name)) and len(weights) != 1 + int(shards[1]):
        raise AacpipeError(f"{folder} lacks some of its {int(shards[1])} files of weights.")
    if not (processor := _matching(folder, PROCESSOR_CONFIGS)):
        raise AacpipeError(f"{folder} lacks {PROCESSOR_CONFIGS[0]}. Save the model's feature extractor there too.")
    return [folder / CONFIG, *processor, *weights]


def family_of(folder: Path, name: str = "") -> str:
    try:
        model_type = str(json.loads((folder / CONFIG).read_bytes())["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise AacpipeError(f"{name or folder} is no Transformers model: it has no readable {CONFIG}.") from error
    if model_type not in FAMILIES:
        raise AacpipeError(
            f"{name or folder} is a model of the type '{model_type}'. The encoders that work are AST, CLAP and "
            f"Whisper, such as {RECOMMENDED_ENCODER}."
        )
    return FAMILIES[model_type]


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def downloaded(name: str, revision: str) -> Path:
    """Return the folder of a commit in the hub's cache. The hub is not asked if that is complete."""
    with needing_extra("pretrained", "transformers", "An hf: encoder"):
        import transformers  # noqa: F401 (without it, the download would be in vain)
        from huggingface_hub import snapshot_download

    def snapshot(revision: str, patterns: list[str]) -> Path:
        try:
            return Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))
        except Exception as error:  # the hub's client also lets through those of whichever HTTP library it uses
            raise AacpipeError(
                f"'{name}' is no folder here, and can't be fetched from the Hugging Face hub ({first_line(error)}). "
                "Check the name, the revision and the connection, or download the model yourself and pass "
                "--features hf:FOLDER."
            ) from error

    if folder := _cached(name, revision):
        return folder
    log.info("Fetching %s from the Hugging Face hub.", name)
    folder = snapshot(revision, [CONFIG, *PROCESSOR_CONFIGS])
    family_of(folder, name)  # before gigabytes of the wrong model arrive
    for patterns in WEIGHT_FORMATS:
        if (snapshot(folder.name, patterns) / patterns[0]).is_file():
            break
    return folder


def _cached(name: str, commit: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = re.fullmatch("[0-9a-f]{40}", commit) and try_to_load_from_cache(name, CONFIG, revision=commit)
    try:
        return encoder_files(Path(config).parent)[0].parent if isinstance(config, str) else None
    except AacpipeError:
        return None


def key_of_encoder(paths: Iterable[Path], cache_file: Path | None) -> str:
    files = list(paths)
    keys = content_keys(files, cache_file)
    if not all(keys):
        raise AacpipeError(f"Cannot read {files[keys.index('')]}.")
    return key_of_bytes("".join(keys).encode())
