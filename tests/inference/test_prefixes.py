import numpy as np
import pytest

from t2t.inference.engine import Request, Search
from t2t.inference.prefixes import PrefixEncoder, heal
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder
from t2t.text.wordpiece_encoder import WordPieceEncoder

TEXT = 'ein mann, der "hallo" sagt (oft), trägt_es 42.'
CORPUS = [TEXT, "eine frau sagt, was sie mag."] * 50
ENCODERS = {
    "subwords": lambda: SubwordTextEncoder.build_from_generator(CORPUS, 200),
    "few subwords": lambda: SubwordTextEncoder.build_from_generator(CORPUS[1:2], 50),
    "sentencepiece": lambda: SentencePieceEncoder.build_from_generator(CORPUS, 400),
    "wordpiece": lambda: WordPieceEncoder.build_from_generator(CORPUS, 200),
    "words": lambda: TokenTextEncoder(None, vocab_list=TEXT.split()),
    "bytes": ByteTextEncoder,
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_healed_prefix_lies_on_the_path_that_the_model_prefers(kind):
    encoder = ENCODERS[kind]()
    path, speller = encoder.encode(TEXT), PrefixEncoder(encoder)

    def next_log_probs(requests):
        rows = np.full((len(requests), encoder.vocab_size), -20.0)
        for row, request in zip(rows, requests, strict=True):
            if request.prefix == path[: len(request.prefix)] != path:
                row[path[len(request.prefix)]] = 0
        return rows

    prefixes = [speller.prefix(TEXT[:end], encoder.encode) for end in range(1, len(TEXT) + 1)]
    requests = [Request([], prefix.ids, 1) for prefix in prefixes]
    for search in (Search(), Search(temperature=0.5)):
        healed = heal(requests, prefixes, search, next_log_probs)
        for prefix, request in zip(prefixes, healed, strict=True):
            assert request.prefix == path[: len(request.prefix)], prefix.text
            assert prefix.continuation(encoder.decode(path)) is not None, prefix.text
