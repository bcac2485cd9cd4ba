"""SBERT and FENSE, with a tiny random BERT in place of each published model."""

import hashlib
import importlib
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from factories import cli, cli_json, score_captions

import aacpipe
from aacpipe.model.scoring import semantic
from aacpipe.model.scoring.java import official_jar
from aacpipe.model.scoring.metric import Metric
from aacpipe.model.scoring.official import OfficialOptions, OfficialScorer
from aacpipe.model.scoring.ptb import tokenize_captions
from aacpipe.pipeline.base.records import read_record, write_record
from aacpipe.pipeline.downloads import catalogue

pytestmark = pytest.mark.slow

WORDS = ["a", "dog", "barks", "bell", "rings", "rain", "is", "falling", "in", "the", "distance", "and", "then", "dogs"]
RANDOM = np.random.default_rng(0)
SAID = [f"{' '.join(RANDOM.choice(WORDS, length)).capitalize()}, dog's." for length in [*range(1, 40), 90]]
WANTED = [[f"A {' '.join(RANDOM.choice(WORDS, 5))}." for _ in range(1 + clip % 3)] for clip in range(len(SAID))]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    pytest.importorskip("sentence_transformers", reason="needs the extra semantic")
    from transformers import BertConfig, BertModel, BertTokenizer

    folder, tokens = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", ".", *WORDS]
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(tokens), initializer_range=0.5, **sizes)).save_pretrained(folder)
    BertTokenizer({token: place for place, token in enumerate(tokens)}, do_lower_case=False).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def install(bert, tmp_path, monkeypatch):
    """Put a checkpoint where the real checker would be."""

    def save(content):
        (path := tmp_path / "fense" / catalogue.CHECKER).parent.mkdir()
        torch.save(content, path)
        monkeypatch.setattr(catalogue, "CHECKER_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())

    monkeypatch.setattr(catalogue, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(semantic, "FENSE_SENTENCE_MODEL", bert)
    return save


def test_the_scores_are_those_of_the_challenge_s_evaluate(bert, install, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "msclap", MagicMock())  # only another of its metrics needs that
    aac_metrics = pytest.importorskip("aac_metrics")
    pytest.importorskip("pycocoevalcap", reason="needs the extra java-metrics")
    if not shutil.which("java"):
        pytest.skip("the official tokeniser needs Java")
    (cache := tmp_path / "aac-metrics/stanford_nlp").mkdir(parents=True)
    shutil.copy(official_jar("tokenizer/stanford-corenlp-3.4.1.jar"), cache)
    monkeypatch.setattr("aac_metrics.utils.tokenization.check_java_path", bool)  # it is SPICE that needs an old Java
    theirs = {name: importlib.import_module(f"aac_metrics.functional.{name}") for name in ("fer", "fense", "spider_fl")}
    torch.manual_seed(1)
    checker = theirs["fer"].BERTFlatClassifier(bert, 6).eval()
    checker.clf.weight.data *= 10
    checker.clf.bias.data[5] = 0
    stored = checker.state_dict() | {"encoder.embeddings.position_ids": torch.arange(512)}
    install({"model_type": bert, "num_classes": 6, "state_dict": stored})

    fense = partial(theirs["fense"].fense, sbert_model=bert, echecker=checker, device="cpu")
    corpus, clips = aac_metrics.evaluate(SAID, WANTED, metrics=[fense], cache_path=tmp_path, tmp_path=tmp_path)
    assert abs(corpus["sbert_sim"] - fense(SAID, WANTED)[0]["sbert_sim"]) > 1e-3  # so tokenising does matter here
    assert 0.1 < corpus["fer"] < 0.9
    scorer = OfficialScorer(OfficialOptions(sbert=bert, fense=True))
    scores = score_captions(dict(enumerate(SAID)), dict(enumerate(WANTED)), official=scorer)
    for metric in ("sbert_sim", "fer", "fense"):
        assert scores.per_clip[metric] == pytest.approx(clips[metric].tolist(), abs=1e-5)
        assert scores.intervals[metric][0] < float(corpus[metric]) < scores.intervals[metric][1]
    assert "spider_fl" not in scores.corpus

    spider = torch.linspace(0, 1, len(SAID))
    expected = theirs["spider_fl"]._spider_fl_from_outputs(({}, {"spider": spider}), (corpus, clips))[0]["spider_fl"]
    ours = scorer.by_meaning(tokenize_captions(SAID), WANTED, {"spider": Metric.mean_of(spider)})["spider_fl"]
    assert ours.corpus == pytest.approx(float(expected))


def test_without_its_own_checker_there_is_no_fense(bert, install, caplog):
    result = aacpipe.score(SAID, WANTED, sbert=bert, fense=True)
    assert ({"fense", "fer"} & result.keys(), list(result["unavailable"])) == (set(), ["fense", "fer"])
    assert "aacpipe download fense" in caplog.text
    assert "Cannot load" in aacpipe.score(SAID, WANTED, sbert=Path(bert, "nowhere"))["unavailable"]["sbert_sim"]


def test_without_the_extra_the_advice_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "the extra semantic" in aacpipe.score(SAID, WANTED, sbert="any")["unavailable"]["sbert_sim"]


def test_a_checkpoint_s_code_is_never_run(install, tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    install({"model_type": Touching()})
    assert "Cannot load" in aacpipe.score(SAID, WANTED, fense=True)["unavailable"]["fense"]
    assert not (tmp_path / "ran").exists()


def test_the_sentence_model_is_named_wherever_its_score_is(bert, trained):
    (trained / "minibert").symlink_to(bert)
    assert cli_json("evaluate", "--run=tiny", "--sbert=minibert")["sbert_model"] == "minibert"
    assert "sbert_sim" not in cli_json("evaluate", "--run=tiny")  # which keeps the saved one all the same
    cli("export", "--run=tiny")
    cli("report", "--audio=none")
    table = "artifacts/runs/tiny/evaluations/evaluation.csv"
    commands = ["results"], ["compare", "tiny", table, "--sbert=minibert"], ["score", table, "data", "--sbert=minibert"]
    files = "artifacts/report.html", "artifacts/exports/tiny/README.md"
    for text in [*(cli(*each).stdout for each in commands), *(Path(each).read_text() for each in files)]:
        assert "SBERT (minibert)" in text
    assert cli_json("results", f"--sbert={bert}")["systems"][0]["sbert_model"] == bert
    cli("export", "--run=tiny")
    cli("report", "--audio=none")
    for text in (Path(each).read_text() for each in (*files, "artifacts/exports/tiny/config.json")):
        assert Path(bert).name in text
        assert bert not in text


def test_a_saved_similarity_of_untokenised_captions_is_never_shown_beside_newer_ones(bert, trained):
    similarity = cli_json("evaluate", "--run=tiny", f"--sbert={bert}")["sbert_sim"]
    saved = Path("artifacts/runs/tiny/evaluations/evaluation.json")
    earlier = read_record(saved)
    del earlier["is_tokenised"]
    earlier["summary"]["sbert_sim"] = 9.0

    write_record(saved, earlier, checksum=True)
    assert "not tokenised" in cli("status").stdout
    [system] = cli_json("results", f"--sbert={bert}")["systems"]
    assert system["scores"]["sbert_sim"]["mean"] == pytest.approx(similarity)

    write_record(saved, earlier, checksum=True)
    cli("evaluate", "--run=tiny")
    assert "sbert_sim" not in read_record(saved)["summary"]
