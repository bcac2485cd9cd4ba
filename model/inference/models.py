"""Model and resume files. They hold only tensors and plain values, and are read by a loader that can't run code."""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...pipeline.base.errors import AacpipeError, DamagedArtifact, explaining_memory
from ...pipeline.base.records import FORMAT_VERSION, check_version
from ...pipeline.features.image import unpacked_image
from ...pipeline.features.kind import EXTRACTOR_VERSION
from ...pipeline.features.text import unpacked_text
from ...pipeline.store import upgrade
from ...pipeline.text.vocabulary import EOS, Vocabulary
from ..config.settings import Config
from ..decoding.fluency import Grammar
from ..decoding.guidance import Guide
from ..nets.network import Network, Sizes
from ..runs.record import stored_config
from ..runs.run import is_intact_checkpoint
from .architectures import ARCHITECTURES, Architecture
from .confidence import Calibration
from .detector import Detector
from .examples import Example, phrases_in

CPU = torch.device("cpu")


def input_reader(config: Config, source_words: Sequence[str]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that makes a network's input of stored frames: audio's own, an image, or tokens with EOS."""
    medium = config.task.medium
    if medium == "text":
        vocabulary = Vocabulary(source_words, config.text.tokens)
        return lambda frames: np.array([*vocabulary.encode(vocabulary.split(unpacked_text(frames))), EOS], np.int64)
    return unpacked_image if medium == "image" else np.asarray


def as_checkpoint(content: Mapping[str, Any]) -> memoryview:
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
    return buffer.getbuffer()


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a model or resume file onto the CPU, whichever device wrote it."""
    buffer = io.BytesIO(path.read_bytes())
    try:
        if not is_intact_checkpoint(buffer):
            raise ValueError("a checksum is wrong")
        buffer.seek(0)
        content = torch.load(buffer, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise DamagedArtifact(f"{path} holds more than weights and could run code, so it was not loaded.") from error
    except (RuntimeError, EOFError, ValueError, OSError) as error:
        raise DamagedArtifact(
            f"{path} is damaged, or is not an aacpipe checkpoint. `train --name RUN` restores a run's model.pt "
            "from its resume.pt; without an intact resume.pt it needs --restart."
        ) from error
    check_version(path, content.get("format_version") if isinstance(content, dict) else None)
    return upgrade.checkpoint(content)


@dataclass(frozen=True)
class TrainedModel:
    """A network with all that it takes to use it."""

    config: Config
    words: list[str]
    keywords: list[str]
    network: Network
    clip_seconds: float | None = None  # the median length of its training clips
    source_words: Sequence[str] = ()  # of the language that it translates from
    calibration: Calibration | None = None  # only captioners have this, a guide and a grammar
    guide: Guide | None = None
    grammar: Grammar | None = None
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the phrases of each, in the network's order
    detector: Detector | None = None  # if it has learned when its labels are heard
    examples: Sequence[Example] = ()  # that it was corrected with

    @classmethod
    def untrained(
        cls,
        config: Config,
        words: list[str],
        keywords: list[str],
        shape: tuple[int, ...],
        source_words: Sequence[str],
        labels: Mapping[str, Sequence[str]],
    ) -> "TrainedModel":
        """Make a model with random weights for frames of this `shape`."""
        sizes = Sizes(shape, len(words), len(keywords), len(source_words), len(labels))
        network = ARCHITECTURES[config.network.architecture].network(config, sizes)
        return cls(config, words, keywords, network, source_words=source_words, labels=labels)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.config.network.architecture]

    @classmethod
    def read(cls, path: Path, device: torch.device = CPU) -> "TrainedModel":
        return cls.from_content(read_checkpoint(path), path, device)

    @classmethod
    def from_content(cls, content: Mapping[str, Any], path: Path, device: torch.device) -> "TrainedModel":
        """Make a model from a `description` with its `weights`. Errors name `path`."""
        if (version := content["extractor_version"]) != EXTRACTOR_VERSION:
            raise AacpipeError(
                f"{path} has learned from features of extractor version {version}, but this aacpipe computes those "
                f"of version {EXTRACTOR_VERSION}. Use the aacpipe that trained it."
            )
        try:
            config, weights = stored_config(content["config"], path), content["weights"]
            shape, source_words = weights["feature_mean"].shape, content["source_words"]
            words, keywords, labels = content["words"], content["keywords"], content["labels"]
            # Initialising weights must not disturb the caller's generator.
            with torch.random.fork_rng(devices=[]), explaining_memory("Free some."):
                model = cls.untrained(config, words, keywords, shape, source_words, labels)
            model.network.load_state_dict(weights)
            calibration = Calibration(**content["calibration"]) if content["calibration"] else None
            guide = Guide(**content["guide"]) if content["guide"] else None
            grammar = Grammar(**content["grammar"]) if content["grammar"] else None
            model = replace(model, examples=[Example(**example) for example in content["examples"]])
            detector = (
                Detector.of_state(config.features, state, len(labels)) if (state := content["detector"]) else None
            )
        except (KeyError, RuntimeError, TypeError, AttributeError) as error:
            raise DamagedArtifact(f"{path} is not a model file. Name a run, or its model.pt.") from error
        with explaining_memory("Free some, or choose another --device."):
            model.network.to(device).eval()
            model = replace(model, detector=detector and detector.to(device))
        return replace(
            model, clip_seconds=content["clip_seconds"], calibration=calibration, guide=guide, grammar=grammar
        )

    def description(self) -> dict[str, Any]:
        """Return what a model file holds besides the weights."""
        return {
            "config": asdict(self.config),
            "extractor_version": EXTRACTOR_VERSION,
            "words": self.words,
            "keywords": self.keywords,
            "clip_seconds": self.clip_seconds,
            "source_words": list(self.source_words),
            "labels": {label: list(phrases) for label, phrases in self.labels.items()},
            "calibration": self.calibration and self.calibration._asdict(),
            "guide": self.guide and self.guide._asdict(),
            "grammar": self.grammar and asdict(self.grammar),
            "detector": self.detector and {name: tensor.cpu() for name, tensor in self.detector.state_dict().items()},
            "examples": [example._asdict() for example in self.examples],
        }

    def with_words(self, words: list[str]) -> "TrainedModel":
        """Renumber the tokens, in place, to follow another order of the same words."""
        position = {word: token for token, word in enumerate(self.words)}
        order = [position[word] for word in words]
        for parameter in self.network.word_parameters():
            parameter.data = parameter.data[order]
        if calibration := self.calibration:
            tokens, keywords = calibration.naming.T
            calibration = calibration._replace(naming=torch.stack([torch.tensor(order).argsort()[tokens], keywords], 1))
        guide = self.guide and Guide(*(column[order] for column in self.guide))
        grammar = self.grammar and self.grammar.reordered(torch.tensor(order))
        return replace(self, words=words, calibration=calibration, guide=guide, grammar=grammar)


def phrases_of(models: Sequence[TrainedModel]) -> dict[str, list[str]]:
    """Return the phrases of each label that any of the models has. The first one that has it decides."""
    sources = [*(model.labels for model in models), *(phrases_in(model.examples) for model in models)]
    return {label: list(phrases) for source in sources[::-1] for label, phrases in source.items()}
