"""Which files an encoder's settings mean, known by their content. It never loads torch."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from ...base.content_keys import content_keys, key_of_bytes
from ...base.errors import AacpipeError
from ...base.paths import expanded
from ..settings import RECOMMENDED_ENCODER, FeatureSettings
from .hub import downloaded
from .layout import encoder_files

log = logging.getLogger(__name__)


def local_folder(encoder: str) -> Path | None:
    """The folder that `encoder` names, which may be gone. None for what can only be a name on the hub."""
    path = Path(expanded(encoder))
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", encoder) and not path.is_dir()
    return None if is_hub_name or not encoder else path.resolve()


def pinned(settings: FeatureSettings, cache_file: Path | None = None) -> FeatureSettings:
    """Settle which files `settings` mean, downloading them if need be."""
    if not settings.is_pretrained or settings.encoder_key:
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


def _fetched(settings: FeatureSettings) -> Path:
    folder = local_folder(settings.encoder)
    if folder is None:
        return downloaded(settings.encoder, settings.revision)
    if not folder.is_dir():
        raise AacpipeError(f"There is no encoder folder {folder}. If it has moved, run `extract --features hf:FOLDER`.")
    if settings.revision and not settings.encoder_key:
        raise AacpipeError(f"revision is for names on the hub, but {settings.encoder} is a folder.")
    return folder


def _key_of(folder: Path, cache_file: Path | None) -> str:
    files = encoder_files(folder)
    keys = content_keys(files, cache_file)
    if not all(keys):
        raise AacpipeError(f"Cannot read {files[keys.index('')]}.")
    return key_of_bytes("".join(keys).encode())
