"""Finding an encoder's files, in a folder or on the hub, and knowing them by their content. It never loads torch."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ...errors import AacpipeError
from ...store.content_keys import content_keys, key_of_bytes
from ..settings import RECOMMENDED_ENCODER, FeatureSettings

log = logging.getLogger(__name__)

FAMILIES = {
    "audio-spectrogram-transformer": "AST",
    "clap": "CLAP",
    "clap_audio_model": "CLAP",
    "whisper": "Whisper",
}

_CONFIG = "config.json"
_PROCESSOR_CONFIGS = ["preprocessor_config.json", "processor_config.json"]
_WEIGHT_FORMATS = [  # in order of preference
    ["model.safetensors"],
    ["model.safetensors.index.json", "model-*-of-*.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"],
]


def require_transformers() -> None:
    if not find_spec("transformers"):
        raise AacpipeError(
            "hf: features need Transformers. Run `pip install transformers`, or add the extra pretrained."
        )


def local_folder(encoder: str) -> Path | None:
    """The folder that `encoder` names, which may be gone. None for what can only be a name on the hub."""
    path = Path(encoder).expanduser()
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", encoder) and not path.is_dir()
    return None if is_hub_name or not encoder else path.resolve()


def pinned(settings: FeatureSettings, cache_file: Path | None = None) -> FeatureSettings:
    """Settle which files `settings` mean, downloading them if need be."""
    if settings.is_log_mel or settings.encoder_key:
        return settings
    if not settings.encoder:
        log.info("No encoder is named, so this takes %s. --features hf:MODEL names another.", RECOMMENDED_ENCODER)
        settings = replace(settings, kind=RECOMMENDED_ENCODER)
    folder = _fetched(settings)
    origin = {"kind": f"hf:{folder}"} if local_folder(settings.encoder) else {"revision": folder.name}
    return replace(settings, encoder_key=_key_of(folder, cache_file), **origin)  # type: ignore[arg-type]


def verified_folder(settings: FeatureSettings) -> Path:
    """The folder that holds the very files that pinned settings mean."""
    folder = _fetched(settings)
    if _key_of(folder, None) != settings.encoder_key:
        raise AacpipeError(
            f"The encoder in {folder} has changed since these features were first extracted. Put the old files "
            f"back, or extract anew with --features {settings.kind} and train a new run."
        )
    return folder


def encoder_files(folder: Path) -> list[Path]:
    """The files that decide the embeddings."""
    family_of(folder)
    weights = _matching(folder, next((names for names in _WEIGHT_FORMATS if (folder / names[0]).is_file()), []))
    if not weights:
        raise AacpipeError(f"{folder} holds no weights, neither model.safetensors nor pytorch_model.bin.")
    if not (processor := _matching(folder, _PROCESSOR_CONFIGS)):
        raise AacpipeError(f"{folder} lacks {_PROCESSOR_CONFIGS[0]}. Save the model's feature extractor there too.")
    return [folder / _CONFIG, *processor, *weights]


def family_of(folder: Path, name: str = "") -> str:
    try:
        model_type = str(json.loads((folder / _CONFIG).read_bytes())["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise AacpipeError(f"{name or folder} is no Transformers model: it has no readable {_CONFIG}.") from error
    if model_type not in FAMILIES:
        raise AacpipeError(
            f"{name or folder} is a model of the type '{model_type}'. The encoders that work are AST, CLAP and "
            f"Whisper, such as {RECOMMENDED_ENCODER}."
        )
    return FAMILIES[model_type]


def _fetched(settings: FeatureSettings) -> Path:
    folder = local_folder(settings.encoder)
    if folder is None:
        return _downloaded(settings.encoder, settings.revision)
    if not folder.is_dir():
        raise AacpipeError(f"There is no encoder folder {folder}. If it has moved, run `extract --features hf:FOLDER`.")
    if settings.revision and not settings.encoder_key:
        raise AacpipeError(f"revision is for names on the hub, but {settings.encoder} is a folder.")
    return folder


def _downloaded(name: str, revision: str) -> Path:
    """The folder of a commit in the hub's cache. One that is there and complete is taken without asking the hub."""
    require_transformers()
    from huggingface_hub import snapshot_download

    def snapshot(revision: str, patterns: list[str]) -> Path:
        with _explaining_hub_errors(name):
            return Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))

    if folder := _cached(name, revision):
        return folder
    log.info("Fetching %s from the Hugging Face hub.", name)
    folder = snapshot(revision, [_CONFIG, *_PROCESSOR_CONFIGS])
    family_of(folder, name)  # before gigabytes of the wrong model arrive
    for patterns in _WEIGHT_FORMATS:
        if (snapshot(folder.name, patterns) / patterns[0]).is_file():
            break
    return folder


def _cached(name: str, commit: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = re.fullmatch("[0-9a-f]{40}", commit) and try_to_load_from_cache(name, _CONFIG, revision=commit)
    try:
        return encoder_files(Path(config).parent)[0].parent if isinstance(config, str) else None
    except AacpipeError:
        return None


@contextmanager
def _explaining_hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client also lets through those of whichever HTTP library it uses
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
        raise AacpipeError(
            f"'{name}' is no folder here, and can't be fetched from the Hugging Face hub ({cause}). Check the name, "
            "the revision and the connection, or download the model yourself and pass --features hf:FOLDER."
        ) from error


def _key_of(folder: Path, cache_file: Path | None) -> str:
    files = encoder_files(folder)
    keys = content_keys(files, cache_file)
    if not all(keys):
        raise AacpipeError(f"Cannot read {files[keys.index('')]}.")
    return key_of_bytes("".join(keys).encode())


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]
