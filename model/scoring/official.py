"""The metrics that are only computed on request, since they need Java or a model. Their absence is never an error."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ...pipeline.base.errors import AacpipeError
from ...pipeline.downloads.scorers import find_corenlp
from . import semantic
from .java import find_java, major_version, official_folder
from .meteor import meteor
from .metric import Metric, title
from .spice import require_javascript, spice

log = logging.getLogger(__name__)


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
        self._sentence_models: dict[str, semantic.SentenceModel] = {}  # by metric
        java = partial(find_java, self.options.java)
        needs: dict[str, list[Callable[[], object]]] = {
            "meteor": [lambda: official_folder("meteor"), lambda: major_version(java())],
            "spice": [lambda: official_folder("spice"), lambda: require_javascript(java()), find_corenlp],
            "sbert_sim": [self._load_sbert],
            "fense": [self._load_fense],
        }
        self._failures = {name: reason for name in self.options.metrics if (reason := _complaints(needs[name]))}
        for name, reason in self._failures.items():
            log.warning("%s will be left out. %s", title(name), reason)

    @classmethod
    def of(cls, official: "Official") -> "OfficialScorer":
        return official if isinstance(official, OfficialScorer) else cls(official)

    @property
    def available(self) -> list[str]:
        return [name for name in self.options.metrics if name not in self._failures]

    @property
    def unavailable(self) -> dict[str, str]:
        needs = {"spider": ["spice"], "fer": ["fense"]}
        needs |= {"spider_fl": ["spice", "fense"]} if self.options.spice and self.options.fense else {}
        lacking = {name: [title(each) for each in own if each in self._failures] for name, own in needs.items()}
        return self._failures | {name: f"It needs {' and '.join(own)}." for name, own in lacking.items() if own}

    def in_java(
        self, predictions: Sequence[str], references: Sequence[Sequence[str]], cider: Metric
    ) -> dict[str, Metric]:
        """Score tokenised captions."""
        metrics = {}
        for name, measure in (("meteor", meteor), ("spice", spice)):
            if name in self.available:
                log.info("Computing %s in Java", title(name))
                try:
                    metrics[name] = measure(predictions, references, find_java(self.options.java))
                except AacpipeError as error:
                    self._failures[name] = str(error)
                    log.warning("%s failed and is left out. %s", title(name), error)
        if "spice" in metrics:
            metrics["spider"] = Metric.mean_of((cider.per_clip + metrics["spice"].per_clip) / 2)
        return metrics

    def by_meaning(
        self, predictions: Sequence[str], references: Sequence[Sequence[str]], others: Mapping[str, Metric]
    ) -> dict[str, Metric]:
        """Score captions as they are written."""
        scores = {name: model.similarities(predictions, references) for name, model in self._sentence_models.items()}
        if "fense" in scores:
            scores["fer"] = errors = self._checker.errors(predictions)
            scores["fense"] = semantic.penalised(scores.pop("fense"), errors)
            if "spider" in others:
                scores["spider_fl"] = semantic.penalised(others["spider"].per_clip, errors)
        return {name: Metric.mean_of(each) for name, each in scores.items()}

    def _load_sbert(self) -> None:
        self._sentence_models["sbert_sim"] = semantic.SentenceModel(str(self.options.sbert))

    def _load_fense(self) -> None:
        self._checker = semantic.ErrorChecker()
        self._sentence_models["fense"] = semantic.SentenceModel(semantic.FENSE_SENTENCE_MODEL)


Official = OfficialOptions | OfficialScorer | None  # a scorer that was made early has already said what it lacks


def _complaints(checks: Sequence[Callable[[], object]]) -> str:
    complaints = []
    for check in checks:
        try:
            check()
        except AacpipeError as error:
            complaints.append(str(error))
    return " ".join(complaints)
