"""Metrics that go by meaning: the similarity of sentence embeddings, and FENSE (Zhou et al., 2022).

They take captions as they are written, and follow aac-metrics 0.6.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain

import numpy as np

from ...pipeline.base.errors import AacpipeError, first_line
from ...pipeline.downloads.scorers import find_checker

FENSE_SENTENCE_MODEL = "sentence-transformers/paraphrase-TinyBERT-L6-v2"
_PENALTY = 0.9  # the share of its score that a caption with a fluency error loses
_ERROR_THRESHOLD = 0.9
_ANY_ERROR = 5  # the checker's output after those for five kinds of error
_MOST_TOKENS = 64
_CAPTIONS_AT_ONCE = 32


class SentenceModel:
    def __init__(self, name: str) -> None:
        """`name` is one on the Hugging Face hub, or a folder."""
        with _loading(f"the sentence model '{name}'"):
            from sentence_transformers import SentenceTransformer

            self._model = SentenceTransformer(name)

    def similarities(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
        """Each prediction's mean cosine to its references."""
        texts = list(dict.fromkeys(chain(predictions, *references)))
        embedded = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        vectors = dict(zip(texts, embedded, strict=True))
        pairs = zip(predictions, references, strict=True)
        return np.array([np.mean([vectors[said] @ vectors[each] for each in own], dtype=float) for said, own in pairs])


class ErrorChecker:
    """A BERT with one linear layer on its first token."""

    def __init__(self) -> None:
        path = find_checker()
        with _loading("its error checker"):
            import torch
            from transformers import AutoConfig, AutoModel, AutoTokenizer

            stored = torch.load(path, map_location="cpu", weights_only=True)
            self._tokenizer = AutoTokenizer.from_pretrained(stored["model_type"])
            encoder = AutoModel.from_config(AutoConfig.from_pretrained(stored["model_type"]))
            output = torch.nn.Linear(encoder.config.hidden_size, stored["num_classes"])
            self._network = torch.nn.ModuleDict({"encoder": encoder, "clf": output}).eval().requires_grad_(False)
            stored["state_dict"].pop("encoder.embeddings.position_ids", None)  # Transformers no longer stores it
            self._network.load_state_dict(stored["state_dict"])

    def errors(self, captions: Sequence[str]) -> np.ndarray:
        """1 for each caption with a fluency error, and else 0."""
        plain, chances = [re.sub(r"[^\w\s]", "", caption).lower() for caption in captions], []
        for start in range(0, len(plain), _CAPTIONS_AT_ONCE):
            some = plain[start : start + _CAPTIONS_AT_ONCE]
            tokens = self._tokenizer(some, truncation=True, padding=True, max_length=_MOST_TOKENS, return_tensors="pt")
            first = self._network["encoder"](**tokens).last_hidden_state[:, 0]
            chances += self._network["clf"](first)[:, _ANY_ERROR].sigmoid().tolist()
        return (np.array(chances) > _ERROR_THRESHOLD).astype(float)


def penalised(scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return scores * (1 - _PENALTY * errors)


@contextmanager
def _loading(what: str) -> Iterator[None]:
    if not find_spec("sentence_transformers"):
        raise AacpipeError("It needs the extra semantic. Run `pip install sentence-transformers`.")
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # the hub's client also lets through those of whichever HTTP library it uses
        raise AacpipeError(f"Cannot load {what} ({first_line(error)}).") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
