"""Fetching an encoder from the Hugging Face hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ...base.errors import AacpipeError, first_line
from .layout import CONFIG, PROCESSOR_CONFIGS, WEIGHT_FORMATS, encoder_files, family_of

log = logging.getLogger(__name__)


def require_transformers() -> None:
    if not find_spec("transformers"):
        raise AacpipeError(
            "hf: features need Transformers. Run `pip install transformers`, or add the extra pretrained."
        )


def downloaded(name: str, revision: str) -> Path:
    """The folder of a commit in the hub's cache. One that is there and complete is taken without asking the hub."""
    require_transformers()
    from huggingface_hub import snapshot_download

    def snapshot(revision: str, patterns: list[str]) -> Path:
        with _explaining_hub_errors(name):
            return Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))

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


@contextmanager
def _explaining_hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client also lets through those of whichever HTTP library it uses
        raise AacpipeError(
            f"'{name}' is no folder here, and can't be fetched from the Hugging Face hub ({first_line(error)}). "
            "Check the name, the revision and the connection, or download the model yourself and pass "
            "--features hf:FOLDER."
        ) from error
