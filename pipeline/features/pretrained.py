"""The embeddings of a frozen Hugging Face encoder, which is known by the content of its files."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..base.errors import AacpipeError, needing_extra
from ..base.paths import expanded
from ..base.settings import bounded
from .encoder_files import RECOMMENDED_ENCODER, downloaded, encoder_files, key_of_encoder
from .frozen import FrozenEncoder
from .kind import AudioExtractor, Extracted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pretrained(FrozenEncoder):
    """hf:MODEL names a folder or a model on the hub. Plain hf is whichever embeddings were extracted last."""

    kind: str = "hf"
    layers: int = bounded(4, 1, 64)
    revision: str = ""  # a branch, tag or commit on the hub; `extract` records the commit
    merged_steps: int = bounded(1, 1, 8)  # Whisper's 20 ms steps are averaged in groups of this many before its layers

    argument = "MODEL"
    found_settings = ("revision", "encoder_key")
    choices = ("layers", "frame_seconds", "merged_steps")

    def extractor(self, device: str) -> AudioExtractor:
        with needing_extra("pretrained", "transformers", "An hf: encoder"):
            from .encoders import EmbeddingExtractor

        return EmbeddingExtractor(self, device)

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"revision": ""}

    @property
    def name(self) -> str:
        merging = ["merged_steps"] if self.merged_steps > 1 else []
        return self._named_after("encoder_key", "layers", "frame_seconds", *merging)

    @property
    def shown_revision(self) -> str:
        return self.revision or self.encoder_key

    @property
    def flags(self) -> list[str]:
        return super().flags if self.place else replace(self, kind=RECOMMENDED_ENCODER).flags

    def to_read(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Take a branch or a tag for the commit at which it was extracted."""
        commit = extracted.commits.get(f"{self.kind}@{self.revision}", self.revision)
        stored = FrozenEncoder.to_read(replace(self, revision=commit), stated, extracted)
        return stored if stored.encoder_key else replace(stored, revision=self.revision)

    def pinned(self, key_cache: Path | None = None) -> Self:
        """Settle which files are meant, and download them if need be."""
        if self.encoder_key:
            return self
        if not self.place:
            log.info("No encoder is named, so this takes %s. --features hf:MODEL names another.", RECOMMENDED_ENCODER)
            return replace(self, kind=RECOMMENDED_ENCODER).pinned(key_cache)
        return self._keyed(key_cache)

    def notes(self, asked: Any, extracted: Extracted) -> dict[str, Any]:
        entries = super().notes(asked, extracted)
        if asked.revision not in ("", self.revision):  # a branch or a tag
            entries["commits"] = {**extracted.commits, f"{asked.kind}@{asked.revision}": self.revision}
        return entries

    def in_export(self, folder: Path) -> Self:
        return replace(self, kind=f"hf:{folder.resolve() / self._folder_in_export}", revision="")

    @property
    def _local_path(self) -> Path | None:
        """The folder that `kind` names, which may be gone. None for what can only be a name on the hub."""
        path = Path(expanded(self.place))
        is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.place) and not path.is_dir()
        return None if is_hub_name or not self.place else path.resolve()

    def _files(self) -> dict[str, Path]:
        return {path.name: path for path in encoder_files(self._fetched())}

    def _keyed(self, key_cache: Path | None) -> Self:
        folder = self._fetched()
        keyed = replace(self, encoder_key=key_of_encoder(encoder_files(folder), key_cache))
        return replace(keyed, kind=f"hf:{folder}") if self._local_path else replace(keyed, revision=folder.name)

    def _fetched(self) -> Path:
        folder = self._local_path
        if folder is None:
            return downloaded(self.place, self.revision)
        if not folder.is_dir():
            raise AacpipeError(
                f"There is no encoder folder {folder}. If it has moved, run `extract --features hf:FOLDER`."
            )
        if self.revision and not self.encoder_key:
            raise AacpipeError(f"revision is for names on the hub, but {self.place} is a folder.")
        return folder

    def _stored_sets(self, extracted: Extracted) -> list[Any]:
        """Keep a name on the hub at the commit that it was extracted with, unless `revision` is stated."""
        return [
            settings for settings in super()._stored_sets(extracted) if self.revision in ("", settings.shown_revision)
        ]
