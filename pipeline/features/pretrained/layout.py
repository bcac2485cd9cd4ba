"""What an encoder's folder holds."""

import json
import re
from pathlib import Path

from ...base.errors import AacpipeError
from ..settings import RECOMMENDED_ENCODER

FAMILIES = {
    "audio-spectrogram-transformer": "AST",
    "clap": "CLAP",
    "clap_audio_model": "CLAP",
    "whisper": "Whisper",
}

CONFIG = "config.json"
PROCESSOR_CONFIGS = ["preprocessor_config.json", "processor_config.json"]
WEIGHT_FORMATS = [  # in order of preference
    ["model.safetensors"],
    ["model.safetensors.index.json", "model-*-of-*.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"],
]


def encoder_files(folder: Path) -> list[Path]:
    """The files that decide the embeddings."""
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
