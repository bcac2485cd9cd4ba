"""What the frozen encoders have in common: each is known by the content of its files, wherever those lie."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ..base.errors import AacpipeError
from ..base.settings import as_flags
from .encoder_files import key_of_encoder
from .kind import Embeddings, Extracted


@dataclass(frozen=True)
class FrozenEncoder(Embeddings, ABC):
    """Embeddings that are computed from audio, by an encoder that an export takes along."""

    choices: ClassVar[tuple[str, ...]]  # the settings that tell one encoder's sets apart

    card_note = "`encoders/` holds unchanged copies of pretrained encoders, to which their own licences apply."

    @property
    @abstractmethod
    def _local_path(self) -> Path | None:
        """The file or folder that `kind` names, which may be gone. None for what is not on this machine."""

    @abstractmethod
    def _files(self) -> dict[str, Path]:
        """Check the encoder's files, and return them by their names in an export."""

    @abstractmethod
    def _keyed(self, key_cache: Path | None) -> Self:
        """Return the settings with the key and the exact place of the files as they are now."""

    @property
    def provenance(self) -> str:
        return f" through {self.place}"

    @property
    def shown_revision(self) -> str:
        return self.encoder_key

    @property
    def flags(self) -> list[str]:
        return ["--features", self.kind, *as_flags(self, besides=["kind", "encoder_key"])]

    def to_read(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Take what is not stated from the latest set that agrees with the rest."""
        if self.encoder_key:
            return self.relocated(extracted)
        chosen = {key: getattr(self, key) for key in self.choices if key in stated}
        stored = [settings for settings in self._stored_sets(extracted) if chosen.keys() <= vars(settings).keys()]
        agreeing = [settings for settings in stored if replace(settings, **chosen) == settings]
        return replace([*agreeing, *stored, self][0], **chosen)

    def to_extract(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Keep what an earlier extraction found out about the encoder, unless that is stated."""
        if self.encoder_key or not self.place:
            return self.to_read(stated, extracted)
        chosen = {key: getattr(self, key) for key in self.choices if key in stated or key not in self.found_settings}
        return replace([*self._stored_sets(extracted), self][0], **chosen)

    def relocated(self, extracted: Extracted) -> Self:
        is_gone = self._local_path and not self._local_path.exists()
        return extracted.sets.get(self.name, self) if is_gone else self

    def to_record(self, extracted: Extracted) -> Self:
        """Keep the place that the set has on record while that is intact, so that a copy doesn't displace it."""
        recorded = extracted.sets.get(self.name, self)
        if recorded != self and self._local_path:
            with suppress(AacpipeError):
                if not recorded._local_path or recorded._keyed(None) == recorded:
                    return recorded
        return self

    def without_paths(self) -> Self:
        return replace(self, kind=f"{self.family}:{self._local_path.name}") if self._local_path else self

    def files_to_export(self) -> dict[Path, Path]:
        return {self._folder_in_export / name: path for name, path in self.verified_files().items()}

    def verified_files(self) -> dict[str, Path]:
        """Return the very files that `encoder_key` stands for, by their names in an export."""
        files = self._files()
        if key_of_encoder(files.values(), None) != self.encoder_key:
            raise AacpipeError(
                f"The encoder in {next(iter(files.values())).parent} has changed since these features were first "
                f"extracted. Put the old files back, or extract anew with --features {self.kind} and train a new run."
            )
        return files

    @property
    def _folder_in_export(self) -> Path:
        return Path("encoders", self.encoder_key[:16])

    def _stored_sets(self, extracted: Extracted) -> list[Any]:
        """Return the settings of this encoder's stored sets, from the last extracted on."""
        path, stored = self._local_path, extracted.sets.values()
        if path and path.exists():  # its files may have changed, or have been extracted from another place
            here = self._keyed(extracted.key_cache)
            same = (settings for settings in stored if settings.encoder_key == here.encoder_key)
            return [replace(here, **{key: getattr(settings, key) for key in self.choices}) for settings in same]
        kind = f"{self.family}:{path or self.place}"
        return [settings for settings in stored if settings.kind == kind or not self.place]
