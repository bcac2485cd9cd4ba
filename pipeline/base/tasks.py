"""The four things that a model can learn, and what differs between them by default. This module is light."""

from dataclasses import dataclass
from typing import Literal

from .settings import bounded
from .wording import counted

TEXT_VERSION = 1  # raise it when the same text would give other tables

Tokens = Literal["words", "spaces", "subwords", "characters"]  # only the captioners' "words" lose case and punctuation


@dataclass(frozen=True)
class TextSettings:
    min_word_count: int = bounded(5, 1)  # the paper says "more than five", but its 2144 words need "at least"
    min_keyword_count: int = bounded(11, 1)  # clips
    tokens: Tokens = "words"
    subwords: int = bounded(0, 0, 1_000_000)  # at most this many; 0 goes by the amount of text


@dataclass(frozen=True)
class Task:
    name: str
    medium: Literal["audio", "text", "image"]  # of the input; the output is always text
    item: str  # what messages call an input
    label: str  # and its text
    features: str  # the kind that `extract` computes unless told otherwise
    text: TextSettings  # the same for `build-vocab`
    preset: str  # the one to suggest
    metric: str  # the one that sums a model up

    @property
    def inputs(self) -> str:
        """The medium as a mass noun or plural: "the images changed"."""
        return "images" if self.medium == "image" else self.medium

    @property
    def texts(self) -> str:
        return "captions or keywords" if self.label == "caption" else f"{self.label}s"

    def unusable(self, count: int, noun: str) -> str:
        """Return a heading for the inputs that failed. For audio, `noun` says what holds it."""
        if self.medium == "audio":
            return f"Unusable audio in {counted(count, noun)}"
        return counted(count, f"unusable {self.item}")


_SUBWORDS = TextSettings(tokens="subwords", min_word_count=1)
_SPACES = TextSettings(tokens="spaces", min_word_count=1)

CAPTIONING = Task("captioning", "audio", "clip", "caption", "logmel-hpss", TextSettings(), "compact", "cider_d")
SPEECH = Task("speech", "audio", "clip", "transcript", "speech-mel", _SUBWORDS, "cfe-speech", "wer")
TRANSLATION = Task("translation", "text", "sentence", "translation", "text", _SUBWORDS, "cfe-translation", "bleu")
LATEX = Task("latex", "image", "image", "formula", "image", _SPACES, "cfe-latex", "bleu")

TASKS = {task.name: task for task in (CAPTIONING, SPEECH, TRANSLATION, LATEX)}
