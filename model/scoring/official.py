"""The metrics that are only computed on request, since they need Java or a model. Their absence is never an error."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...pipeline.base.errors import AacpipeError
from . import java, semantic
from .metric import Metric, Metrics, title

log = logging.getLogger(__name__)

_DERIVED_FROM = {"spider": ["spice"], "fer": ["fense"], "spider_fl": ["spice", "fense"]}


@dataclass(frozen=True)
class OfficialOptions:
    """Which metrics to add."""

    meteor: bool = False
    spice: bool = False  # brings SPIDEr with it
    java: str | None = None  # a program or a Java home
    sbert: str | None = None  # a sentence model
    fense: bool = False  # brings the fluency error rate with it, and beside SPICE also SPIDEr-FL

    @property
    def metrics(self) -> list[str]:
        wanted = {"meteor": self.meteor, "spice": self.spice, "sbert_sim": self.sbert, "fense": self.fense}
        return [name for name, is_wanted in wanted.items() if is_wanted]


class OfficialScorer:
    """Measures one system after another. It warns at once of all that is lacking, and gives up on what has failed."""

    def __init__(self, options: OfficialOptions | None) -> None:
        self.options = options or OfficialOptions()
        find_java = partial(java.find_java, self.options.java)
        find_spice_java = partial(find_java, with_javascript=True)  # or the jar would fail only after all its work
        loaders: dict[str, list[Callable[[], Any]]] = {
            "meteor": [partial(java.official_jar, "meteor/meteor-1.5.jar"), find_java],
            "spice": [partial(java.official_jar, "spice/spice-1.0.jar"), find_spice_java, java.corenlp_class_path],
            "sbert_sim": [partial(semantic.SentenceModel, str(self.options.sbert))],
            "fense": [semantic.Fense],
        }
        self._tools: dict[str, list[Any]] = {}  # what the loaders gave, for each available metric
        self._failures: dict[str, str] = {}
        for name in self.options.metrics:
            tools, reasons = [], []
            for load in loaders[name]:
                try:
                    tools.append(load())
                except AacpipeError as error:
                    reasons.append(str(error))
            if reasons:
                self._failures[name] = " ".join(reasons)
                log.warning("%s will be left out. %s", title(name), self._failures[name])
            else:
                self._tools[name] = tools

    @classmethod
    def of(cls, official: "Official") -> "OfficialScorer":
        return official if isinstance(official, OfficialScorer) else cls(official)

    @property
    def available(self) -> list[str]:
        return list(self._tools)

    @property
    def unavailable(self) -> dict[str, str]:
        """The reason for each metric that was asked for in vain."""
        reasons = dict(self._failures)
        for name, parts in _DERIVED_FROM.items():
            failed = [title(part) for part in parts if part in self._failures]
            if failed and set(parts) <= set(self.options.metrics):
                reasons[name] = f"It needs {' and '.join(failed)}."
        return reasons

    def in_java(self, predictions: Sequence[str], references: Sequence[Sequence[str]], cider: Metric) -> Metrics:
        """Score tokenised captions by METEOR, SPICE and SPIDEr, as far as they are available."""
        metrics = {}
        measures: dict[str, Callable[..., Metric]] = {"meteor": java.meteor, "spice": java.spice}
        for name, measure in measures.items():
            if name in self._tools:
                log.info("Computing %s in Java", title(name))
                try:
                    metrics[name] = measure(predictions, references, *self._tools[name])
                except AacpipeError as error:
                    del self._tools[name]
                    self._failures[name] = str(error)
                    log.warning("%s failed and is left out. %s", title(name), error)
        if "spice" in metrics:
            metrics["spider"] = Metric.mean_of((cider.per_clip + metrics["spice"].per_clip) / 2)
        return metrics

    def by_meaning(self, predictions: Sequence[str], references: Sequence[Sequence[str]], others: Metrics) -> Metrics:
        """Score tokenised captions by SBERT, FENSE and SPIDEr-FL, as far as they are available."""
        metrics = {}
        for model in self._tools.get("sbert_sim", []):
            metrics["sbert_sim"] = Metric.mean_of(model.similarities(predictions, references))
        for fense in self._tools.get("fense", []):
            metrics |= fense.metrics(predictions, references, others.get("spider"))
        return metrics


Official = OfficialOptions | OfficialScorer | None  # a scorer that was made early has already said what it lacks
