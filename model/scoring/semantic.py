"""Metrics that go by meaning: the similarity of sentence embeddings, and FENSE (Zhou et al., 2022).

They take tokenised captions, as in `evaluate` of aac-metrics 0.6, which scores the DCASE challenge.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np

from ...pipeline.base.errors import AacpipeError, first_line, needing_extra
from .metric import Metric, Metrics

FENSE_SENTENCE_MODEL = "sentence-transformers/paraphrase-TinyBERT-L6-v2"
_PENALTY = 0.9  # the share of its score that a caption with a fluency error loses
_ERROR_THRESHOLD = 0.9
_ANY_ERROR = 5  # the checker's output after those for five kinds of error
_MOST_TOKENS = 64
_CAPTIONS_AT_ONCE = 32


class SentenceModel:
    """A Sentence-BERT, by its folder or its name on the Hugging Face hub."""

    def __init__(self, name: str) -> None:
        with _loading(f"the sentence model '{name}'"):
            from sentence_transformers import SentenceTransformer

            self._model = SentenceTransformer(name)

    def similarities(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
        """Return each prediction's mean cosine to its references."""
        texts = list(dict.fromkeys(chain(predictions, *references)))
        embedded = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        vectors = dict(zip(texts, embedded, strict=True))
        pairs = zip(predictions, references, strict=True)
        cosines = ([vectors[prediction] @ vectors[text] for text in group] for prediction, group in pairs)
        return np.array([np.mean(row, dtype=float) for row in cosines])


class Fense:
    """FENSE's sentence model and its error checker, which is a BERT with one linear layer on its first token."""

    def __init__(self) -> None:
        from ...pipeline.downloads.catalogue import find_checker  # which is slow to import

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
        self._sentence_model = SentenceModel(FENSE_SENTENCE_MODEL)

    def metrics(self, captions: Sequence[str], references: Sequence[Sequence[str]], spider: Metric | None) -> Metrics:
        """Return the share of captions with a fluency error, FENSE, and SPIDEr-FL if there is a SPIDEr."""
        has_error = np.concatenate(list(self._error_probabilities(captions))) > _ERROR_THRESHOLD
        kept = 1 - _PENALTY * has_error
        scores = {"fer": has_error, "fense": kept * self._sentence_model.similarities(captions, references)}
        if spider:
            scores["spider_fl"] = kept * spider.per_clip
        return {name: Metric.mean_of(per_clip) for name, per_clip in scores.items()}

    def _error_probabilities(self, captions: Sequence[str]) -> Iterator[list[float]]:
        for start in range(0, len(captions), _CAPTIONS_AT_ONCE):
            batch = [re.sub(r"[^\w\s]", "", caption).lower() for caption in captions[start : start + _CAPTIONS_AT_ONCE]]
            tokens = self._tokenizer(batch, truncation=True, padding=True, max_length=_MOST_TOKENS, return_tensors="pt")
            first_states = self._network["encoder"](**tokens).last_hidden_state[:, 0]
            yield self._network["clf"](first_states)[:, _ANY_ERROR].sigmoid().tolist()


@contextmanager
def _loading(what: str) -> Iterator[None]:
    """Load a model without progress bars, and turn any failure into one sentence."""
    with needing_extra("semantic", "sentence-transformers", "It"):
        import sentence_transformers  # noqa: F401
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
