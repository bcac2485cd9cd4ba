"""Learning a vocabulary of word pieces by byte-pair encoding (Sennrich et al., 2016)."""

import io
from collections.abc import Sequence

import sentencepiece

from .vocabulary import WORD_START, alphabet, marked_words

_WORDS_A_PIECE = 80  # of training text, when the number of pieces is left open
_FEWEST_PIECES, _MOST_PIECES = 300, 16_000


def learn_pieces(texts: Sequence[str], wanted: int) -> set[str]:
    """Every character, and about `wanted` pieces in all; with 0, as many as so much text can teach."""
    sentences = sorted(filter(None, ("".join(marked_words(text)).replace(WORD_START, " ") for text in texts)))
    words = sum(sentence.count(" ") for sentence in sentences)
    characters = alphabet(texts)
    size = wanted or min(max(words // _WORDS_A_PIECE, _FEWEST_PIECES), _MOST_PIECES)
    if size <= len(characters) + 1 or not sentences:
        return characters
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return characters | set(map(learned.id_to_piece, range(1, len(learned))))  # the first is its <unk>
