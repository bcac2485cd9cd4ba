"""The embeddings of a frozen Hugging Face encoder, which is known by the content of its files."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..base.errors import AacpipeError, needing_extra
from ..base.paths import expanded
from ..base.settings import as_flags, bounded
from .encoder_files import RECOMMENDED_ENCODER, downloaded, encoder_files, key_of_encoder
from .kind import AudioExtractor, Embeddings, Extracted

log = logging.getLogger(__name__)

_FRAMING = ("layers", "frame_seconds", "merged_steps")


@dataclass(frozen=True)
class Pretrained(Embeddings):
    """hf:MODEL names a folder or a model on the hub. Plain hf is whichever embeddings were extracted last."""

    kind: str = "hf"
    revision: str = ""  # a branch, tag or commit on the hub; `extract` records the commit
    merged_steps: int = bounded(1, 1, 8)  # Whisper's 20 ms steps are averaged in groups of this many before its layers

    argument = "MODEL"
    found_settings = ("revision", "encoder_key")
    card_note = "`encoders/` holds unchanged copies of pretrained encoders, to which their own licences apply."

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
    def provenance(self) -> str:
        return f" through {self.place}"

    @property
    def shown_revision(self) -> str:
        return self.revision or self.encoder_key

    @property
    def flags(self) -> list[str]:
        kind = self.kind if self.place else RECOMMENDED_ENCODER
        return ["--features", kind, *as_flags(self, besides=["kind", "encoder_key"])]

    def to_read(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Take what is not stated from the latest set that agrees with the rest."""
        if self.encoder_key:
            return self.relocated(extracted)
        commit = extracted.commits.get(f"{self.kind}@{self.revision}", self.revision)
        stored = replace(self, revision=commit)._stored_sets(extracted)
        framing = {key: getattr(self, key) for key in _FRAMING if key in stated}
        stored = [settings for settings in stored if framing.keys() <= vars(settings).keys()]
        agreeing = [settings for settings in stored if replace(settings, **framing) == settings]
        return replace([*agreeing, *stored, self][0], **framing)

    def to_extract(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Keep a name on the hub at the commit that it was extracted with, unless `revision` is stated."""
        if self.encoder_key or not self.place:
            return self.to_read(stated, extracted)
        return replace([*self._stored_sets(extracted), self][0], **{key: getattr(self, key) for key in _FRAMING})

    def pinned(self, key_cache: Path | None = None) -> Self:
        """Settle which files are meant, and download them if need be."""
        if self.encoder_key:
            return self
        if not self.place:
            log.info("No encoder is named, so this takes %s. --features hf:MODEL names another.", RECOMMENDED_ENCODER)
            return replace(self, kind=RECOMMENDED_ENCODER).pinned(key_cache)
        folder = self._fetched()
        keyed = replace(self, encoder_key=key_of_encoder(folder, key_cache))
        return replace(keyed, kind=f"hf:{folder}") if self._local_folder else replace(keyed, revision=folder.name)

    def relocated(self, extracted: Extracted) -> Self:
        is_gone = self._local_folder and not self._local_folder.is_dir()
        return extracted.sets.get(self.name, self) if is_gone else self

    def to_record(self, extracted: Extracted) -> Self:
        """Keep the place that the set has on record while that is intact, so that a copy doesn't displace it."""
        recorded = extracted.sets.get(self.name, self)
        if recorded != self and self._local_folder:
            with suppress(AacpipeError):
                if not recorded._local_folder or replace(recorded, encoder_key="").pinned() == recorded:
                    return recorded
        return self

    def notes(self, asked: Any, extracted: Extracted) -> dict[str, Any]:
        entries = super().notes(asked, extracted)
        if asked.revision not in ("", self.revision):  # a branch or a tag
            entries["commits"] = {**extracted.commits, f"{asked.kind}@{asked.revision}": self.revision}
        return entries

    def without_paths(self) -> Self:
        return replace(self, kind=f"hf:{self._local_folder.name}") if self._local_folder else self

    def files_to_export(self) -> dict[Path, Path]:
        return {self._folder_in_export / path.name: path for path in encoder_files(self.verified_folder())}

    def in_export(self, folder: Path) -> Self:
        return replace(self, kind=f"hf:{folder.resolve() / self._folder_in_export}", revision="")

    def verified_folder(self) -> Path:
        """Return the folder that holds the very files that `encoder_key` stands for."""
        folder = self._fetched()
        if key_of_encoder(folder, None) != self.encoder_key:
            raise AacpipeError(
                f"The encoder in {folder} has changed since these features were first extracted. Put the old files "
                f"back, or extract anew with --features {self.kind} and train a new run."
            )
        return folder

    @property
    def _folder_in_export(self) -> Path:
        return Path("encoders", self.encoder_key[:16])

    @property
    def _local_folder(self) -> Path | None:
        """The folder that `kind` names, which may be gone. None for what can only be a name on the hub."""
        path = Path(expanded(self.place))
        is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.place) and not path.is_dir()
        return None if is_hub_name or not self.place else path.resolve()

    def _fetched(self) -> Path:
        folder = self._local_folder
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
        """Return the settings of this encoder's stored sets, from the last extracted on."""
        folder = self._local_folder
        stored = list(extracted.sets.values())
        if folder and folder.is_dir():  # its files may have changed, or have been extracted from another place
            here = self.pinned(extracted.key_cache)
            same = (settings for settings in stored if settings.encoder_key == here.encoder_key)
            return [replace(settings, kind=here.kind, revision="") for settings in same]
        if self.place:
            stored = [settings for settings in stored if settings.kind == f"hf:{folder or self.place}"]
        return [settings for settings in stored if self.revision in ("", settings.shown_revision)]
