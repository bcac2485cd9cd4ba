"""What every kind of features has in common.

A kind is a frozen dataclass whose fields are its settings. Training imports all kinds, so each loads its audio or image
packages only when its extractor is made.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from ..base.errors import InputError
from ..base.settings import as_flags, bounded, fingerprint
from ..base.tasks import CAPTIONING, Task
from ..corpora.audio_files import find_audio
from ..corpora.corpus import ClipId, Corpus

if TYPE_CHECKING:
    from ..audio.decoding import Audio
    from ..base.workers import Outcome

OWN_FILES = "files"
EXTRACTOR_VERSION = 1  # raise it when the same settings would give other values
# The set of a kind without settings is named as if it had these.
_WITHOUT_SETTINGS = {"sample_rate": 22_050, "n_fft": 4096, "hop_length": 2048, "n_mels": 64}


class Extractor(ABC):
    """Computes time-major float32 frames, (frames, channels, width). It is sent to workers, so it must pickle small."""

    @abstractmethod
    def from_file(self, path: Path) -> np.ndarray: ...

    def from_array(self, array: np.ndarray, origin: object) -> np.ndarray:
        raise InputError(origin, "this model takes no embeddings")

    def outcomes(self, sources: Collection[Any], jobs: int | None, **options: Any) -> Iterator["Outcome"]:
        """Yield the features of each source, or why it has none. The `options` are those of `for_each_file`."""
        from ..base.workers import for_each_file

        return for_each_file(self.from_file, list(sources), jobs, **options)

    def announce(self, sources: Sequence[Any]) -> None:  # noqa: B027
        """Tell the user how long these sources will take, if the extractor is slow."""


class AudioExtractor(Extractor):
    """Computes frames from sound, and so takes stretches of recordings and arrays of samples too."""

    highest_hertz: float = 11_025  # a recording with nothing below this counts as silent

    @abstractmethod
    def from_audio(self, audio: "Audio") -> np.ndarray: ...

    def from_file(self, path: Path) -> np.ndarray:
        from ..audio.decoding import open_audio

        with open_audio(path) as audio:
            return self.from_audio(audio)

    def outcomes(self, sources: Collection[Any], jobs: int | None, **options: Any) -> Iterator["Outcome"]:
        from ..audio.stretches import for_each_recording

        return for_each_recording(self.from_audio, sources, jobs, **options)


def require_finite(frames: np.ndarray, audio: "Audio") -> np.ndarray:
    if not np.isfinite(frames).all():
        raise InputError(audio.origin, "its samples are too large to be sound")
    return frames


class Inaudible(dict):
    """The features of a recording in which there is nothing to hear. A model would name some sound even so."""


class Extracted(NamedTuple):
    """What an artifacts folder knows of earlier extractions of embeddings."""

    sets: Mapping[str, Any]  # the settings of each set by its name, from the last extracted on
    commits: Mapping[str, str]  # of the hub, by KIND@BRANCH
    key_cache: Path | None


@dataclass(frozen=True)
class FeatureKind(ABC):
    """A kind of features with its settings. A subclass needs a default for `kind`, and an `extractor`."""

    kind: str  # as --features takes it

    task: ClassVar[Task] = CAPTIONING
    argument: ClassVar[str] = ""  # what follows a colon in `kind`, such as FOLDER
    in_decibels: ClassVar[bool] = False  # the frames are a spectrogram, which gain and filters can augment
    has_hpss: ClassVar[bool] = False  # its channels are a mixture, its harmonic and its percussive part
    usual_jobs: ClassVar[int | None] = None  # processes that extract; None is one for each core
    found_settings: ClassVar[tuple[str, ...]] = ()  # that `extract` finds out, rather than the user choosing them
    where_inputs_go: ClassVar[str] = "Put the audio beside the tables, or say where it is with --audio-dir."
    card_note: ClassVar[str] = ""  # for the limits in a model card

    @classmethod
    def usage(cls) -> str:
        """Return how --features names this kind, as in npy:FOLDER."""
        return f"{vars(cls)['kind']}:{cls.argument}".rstrip(":")

    @abstractmethod
    def extractor(self, device: str) -> Extractor: ...

    @property
    def seconds_a_frame(self) -> float:
        """The length of a frame, or 0 for what is not sound. Only sound is standardised for training."""
        return 0

    # Identity

    @property
    def family(self) -> str:
        """The `kind` without what follows its colon."""
        return self.kind.partition(":")[0]

    @property
    def identity(self) -> dict[str, Any]:
        """The settings, without those that only say where files lie."""
        return asdict(self) | {"kind": self.family}

    @property
    def name(self) -> str:
        """The name of the feature set. Other settings get another."""
        return self._named_after(*self.identity)

    @property
    def shape(self) -> str:
        """What other features must share with these for a model of one to be fine-tuned on the other."""
        return self.name

    def _named_after(self, *keys: str) -> str:
        settings = {key: self.identity[key] for key in keys} | ({} if fields(self)[1:] else _WITHOUT_SETTINGS)
        return f"{self.family}-{fingerprint([EXTRACTOR_VERSION, settings])[:8]}"

    # Inputs

    @property
    def input_folder(self) -> Path | None:
        """The folder of files that stand in for a dataset's own, if the features are made from such."""
        return None

    @property
    def input_name(self) -> str:
        """The name of the inputs' keys in a dataset's history."""
        return self.name if self.input_folder else OWN_FILES

    def input_files(self, corpus: Corpus, datasets: Collection[Path]) -> dict[ClipId, Path]:
        """Return each clip's file in the `input_folder`, which other `datasets` may share."""
        return {}

    def find_files(self, folder: Path) -> list[Path]:
        """Return the files in a folder that a model of these features can take."""
        return find_audio(folder)

    # Words for the user

    @property
    def file_noun(self) -> str:
        return self.task.medium

    @property
    def inputs_noun(self) -> str:
        return self.task.inputs

    @property
    def provenance(self) -> str:
        """Words that follow a count of clips, as in "20 clips through whisper"."""
        return ""

    @property
    def shown_revision(self) -> str:
        return ""

    @property
    def flags(self) -> list[str]:
        """The options that make `extract` compute these features."""
        return ["--features", self.kind, *as_flags(self, besides=["kind", *self.found_settings])]

    # Only a kind that rests on files of its own, such as an encoder's, overrides the rest.

    def to_read(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Fill in what the `stated` settings leave open, for a command that reads stored features."""
        return self

    def to_extract(self, stated: Mapping[str, Any], extracted: Extracted) -> Self:
        """Fill in what the `stated` settings leave open, for `extract`."""
        return self.to_read(stated, extracted)

    def pinned(self, key_cache: Path | None = None) -> Self:
        """Settle and check the files that the settings name, just before extracting."""
        return self

    def relocated(self, extracted: Extracted) -> Self:
        """Return the settings with the place where their files were last found, if they are gone from their own."""
        return self

    def to_record(self, extracted: Extracted) -> Self:
        """Return the settings that a dataset's index is to record."""
        return self

    def notes(self, asked: Any, extracted: Extracted) -> dict[str, Any]:
        """Return the entries of aacpipe.json from which later commands get their `Extracted`."""
        return {}

    def without_paths(self) -> Self:
        """Return the settings as an export shows them."""
        return self

    def files_to_export(self) -> dict[Path, Path]:
        """Return the files that an export needs, by their paths in it."""
        return {}

    def in_export(self, folder: Path) -> Self:
        """Return the settings with an export's copy of those files in place of the originals."""
        return self


@dataclass(frozen=True)
class Embeddings(FeatureKind, ABC):
    """The states of some layers of an encoder, as (frames, layers, width)."""

    encoder_key: str = ""  # says which encoder it is, wherever its files lie
    frame_seconds: float = bounded(0.32, 0.02, 5)

    usual_jobs = 1  # an encoder uses all cores by itself, and arrays are read faster than a worker sends them

    @property
    def place(self) -> str:
        """The folder or the name that follows the colon in `kind`."""
        return self.kind.partition(":")[2]

    @property
    def seconds_a_frame(self) -> float:
        return self.frame_seconds

    def notes(self, asked: Any, extracted: Extracted) -> dict[str, Any]:
        return {"embeddings": list(dict.fromkeys([self.name, *extracted.sets]))}
