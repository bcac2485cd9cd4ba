"""What defines a set of features. This module is light, so training can import it."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

from ..base.settings import as_flags, bounded, fingerprint
from ..base.tasks import CAPTIONING, LATEX, SPEECH, TRANSLATION, Task

EXTRACTOR_VERSION = 1  # raise it when the same settings would give other values
CHANNELS = 3  # the mixture, its harmonic part, its percussive part

SPEECH_FRAME_SECONDS = 0.01

LOG_MEL = CAPTIONING.features
SPEECH_MEL = SPEECH.features
ANY_ENCODER = "hf"  # as a kind: whichever encoder's embeddings were extracted last
ARRAYS = "npy"
RECOMMENDED_ENCODER = "hf:MIT/ast-finetuned-audioset-10-10-0.4593"


_OF_LOG_MEL = ("sample_rate", "n_fft", "hop_length", "n_mels")
_OF_ENCODERS = ("revision", "encoder_key", "layers", "frame_seconds", "merged_steps")
_OF_ARRAYS = ("encoder_key", "layers", "width", "frame_seconds")


class Kind(NamedTuple):
    task: Task
    extractor: str  # in this package, and imported only when it is wanted: one needs numba, another Transformers
    settings: tuple[str, ...] = ()
    in_decibels: bool = False
    seconds_a_frame: float = 0  # of audio, unless the settings decide it


KINDS = {
    LOG_MEL: Kind(CAPTIONING, "logmel:LogMelExtractor", _OF_LOG_MEL, in_decibels=True),
    SPEECH_MEL: Kind(SPEECH, "speech:SpeechExtractor", in_decibels=True, seconds_a_frame=SPEECH_FRAME_SECONDS),
    "speech-spectrogram": Kind(SPEECH, "speech:SpeechExtractor", seconds_a_frame=SPEECH_FRAME_SECONDS),
    "text": Kind(TRANSLATION, ""),  # sentences are stored as they are
    "image": Kind(LATEX, "image:ImageExtractor"),
    ANY_ENCODER: Kind(CAPTIONING, "pretrained.embeddings:EmbeddingExtractor", _OF_ENCODERS),
    ARRAYS: Kind(CAPTIONING, "arrays:ArrayExtractor", _OF_ARRAYS),
}


@dataclass(frozen=True)
class FeatureSettings:
    """The defaults are those of section 2.1 of the NTT paper."""

    kind: str = LOG_MEL  # or hf:MODEL, with a name on the Hugging Face hub or a folder; or npy:FOLDER

    sample_rate: int = bounded(22_050, 1_000, 384_000)  # Hz
    n_fft: int = bounded(4096, 32, 65_536)  # samples
    hop_length: int = bounded(2048, 16, 65_536)  # samples
    n_mels: int = bounded(64, 8, 512)

    revision: str = ""  # a branch, tag or commit on the hub; `extract` records the commit
    encoder_key: str = ""  # of the encoder's files, or the name of the arrays' folder; `extract` records it
    layers: int = bounded(4, 1, 64)  # evenly spaced, up to the last
    frame_seconds: float = bounded(0.32, 0.02, 5)
    merged_steps: int = bounded(1, 1, 8)  # Whisper's 20 ms steps are averaged in groups of this many before its layers
    width: int = bounded(0, 0)  # of your own arrays; `extract` records it, and their layers

    def __post_init__(self) -> None:
        family, _, place = self.kind.partition(":")
        if not (family in (ANY_ENCODER, ARRAYS) if place else self.kind in KINDS.keys() - {ARRAYS}):
            raise ValueError(
                f"kind cannot be {self.kind!r}. It is {', '.join(list(KINDS)[:-2])}, npy:FOLDER for your own arrays, "
                f"or hf:MODEL for a pretrained encoder, such as {RECOMMENDED_ENCODER}."
            )
        for spec in fields(self)[1:]:
            if spec.name not in self.traits.settings and getattr(self, spec.name) != spec.default:
                raise ValueError(f"{spec.name} is no setting of the features {self.kind}.")
        if self.hop_length > self.n_fft:
            raise ValueError(f"hop_length ({self.hop_length}) above n_fft ({self.n_fft}) would skip samples.")

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind.partition(":")[0]]

    @property
    def is_log_mel(self) -> bool:
        return self.kind == LOG_MEL

    @property
    def is_pretrained(self) -> bool:
        return self.traits is KINDS[ANY_ENCODER]

    @property
    def array_folder(self) -> Path | None:
        """Where the user's own arrays are, if these are such."""
        return Path(self.kind.partition(":")[2]) if self.traits is KINDS[ARRAYS] else None

    @property
    def are_embeddings(self) -> bool:
        return self.is_pretrained or bool(self.array_folder)

    @property
    def shown_revision(self) -> str:
        return (self.revision or self.encoder_key) if self.is_pretrained else ""

    @property
    def file_noun(self) -> str:
        return ".npy" if self.array_folder else self.task.medium

    @property
    def in_decibels(self) -> bool:
        return self.traits.in_decibels

    @property
    def has_statistics(self) -> bool:
        """Sound is standardised. Sentences and images are taken as they are."""
        return bool(self.seconds_a_frame)

    @property
    def task(self) -> Task:
        return self.traits.task

    @property
    def encoder(self) -> str:
        """The hub name or the folder in `kind`."""
        return self.kind.partition(":")[2] if self.is_pretrained else ""

    @property
    def seconds_a_frame(self) -> float:
        if self.is_log_mel:
            return self.hop_length / self.sample_rate
        return self.frame_seconds if self.are_embeddings else self.traits.seconds_a_frame

    @property
    def name(self) -> str:
        """The folder of the feature set. Other settings get another one; where an encoder came from doesn't count."""
        of_embeddings = _OF_ARRAYS if self.array_folder else ("encoder_key", "layers", "frame_seconds")
        defining = of_embeddings if self.are_embeddings else ("kind", *_OF_LOG_MEL)
        later = {"merged_steps": self.merged_steps} if self.merged_steps > 1 else {}  # earlier sets keep their names
        digest = fingerprint([EXTRACTOR_VERSION, {key: getattr(self, key) for key in defining} | later])
        return f"{self.kind.partition(':')[0]}-{digest[:8]}"

    @property
    def flags(self) -> list[str]:
        """The options that make `extract` compute these features."""
        if self.is_log_mel:
            return as_flags(self)
        others = as_flags(
            replace(self, encoder_key=""), besides=["kind", *(["layers", "width"] if self.array_folder else [])]
        )
        return ["--features", RECOMMENDED_ENCODER if self.kind == ANY_ENCODER else self.kind, *others]
