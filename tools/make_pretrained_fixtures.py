"""Writes tests/pretrained/fixtures: tiny random models, and what `transformers` computes with them.

Run it with a Python that has torch, transformers and sentencepiece.
"""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers

FIXTURES = Path(__file__).resolve().parents[1] / "tests/pretrained/fixtures"
ENGLISH = ["The dog runs in the park.", "A cat sits, and a bird sings!", "Two red dogs run home."]
GERMAN = ["Der Hund rennt im Park.", "Eine Katze sitzt, und ein Vogel singt!", "Zwei Hunde laufen."]
# The last pair reaches past T5's farthest bucket.
PAIRS = [(ENGLISH[0], GERMAN[0]), ("A dög", "Hund"), (" ".join(ENGLISH)[:-1], " ".join(GERMAN))]
NEW_TOKENS = 8

T5 = {"d_model": 16, "d_ff": 24, "num_heads": 2, "num_layers": 2, "decoder_start_token_id": 0}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 16}
GATED = T5 | {"num_decoder_layers": 1, "feed_forward_proj": "gated-gelu"}
GATED |= {"num_heads": 3, "d_kv": 6}  # As in flan-t5-small, the heads do not divide the width.
BART = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "max_position_embeddings": 80}
BART |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
BART |= {f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")}


def learn_pieces(path: Path, texts: list[str], **options) -> list[tuple[str, float]]:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=48, hard_vocab_limit=False,
        normalization_rule_name="identity", minloglevel=2, **options,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    found = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(found.id_to_piece(n), found.get_score(n)) for n in range(found.get_piece_size())]


def t5_tokenizer(folder: Path, keeps_json: bool):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    pieces = learn_pieces(folder / "spiece.model", ENGLISH + GERMAN, **ids)
    sentinels = [(f"<extra_id_{n}>", 0.0) for n in (1, 0)]
    tokenizer = transformers.T5Tokenizer(vocab=pieces + sentinels, extra_ids=2)
    tokenizer.save_pretrained(folder)
    (folder / ("spiece.model" if keeps_json else "tokenizer.json")).unlink()
    return tokenizer


def byte_pairs(special: list[str]) -> dict:
    learned = tokenizers.ByteLevelBPETokenizer()
    learned.train_from_iterator(ENGLISH + GERMAN, 290, 1, False, special)
    model = json.loads(learned.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def write_vocab(folder: Path, pieces: list[str]) -> str:
    ids = {piece: n for n, piece in enumerate(dict.fromkeys(pieces))}
    (folder / "vocab.json").write_text(json.dumps(ids))
    return str(folder / "vocab.json")


def t5(folder):
    tokenizer = t5_tokenizer(folder, True)
    return tokenizer, transformers.T5Config(vocab_size=len(tokenizer) + 3, d_kv=8, **T5)


def flan_t5(folder):
    tokenizer = t5_tokenizer(folder, True)
    config = transformers.T5Config(vocab_size=len(tokenizer), tie_word_embeddings=False, **GATED)
    return tokenizer, config


def mt5(folder):
    tokenizer = t5_tokenizer(folder, False)
    return tokenizer, transformers.MT5Config(vocab_size=len(tokenizer), **GATED)


def byt5(folder):
    tokenizer = transformers.ByT5Tokenizer(extra_ids=2)
    tokenizer.save_pretrained(folder)
    return tokenizer, transformers.T5Config(vocab_size=261, tie_word_embeddings=False, **GATED)


def bart(folder):
    tokenizer = transformers.BartTokenizer(**byte_pairs("<s> <pad> </s> <unk> <mask>".split()))
    tokenizer.save_pretrained(folder)
    return tokenizer, transformers.BartConfig(vocab_size=len(tokenizer), **BART)


def marian(folder):
    paths = [folder / "source.spm", folder / "target.spm"]
    sides = zip(paths, (ENGLISH, GERMAN), strict=True)
    pieces = [piece for side in sides for piece, _ in learn_pieces(*side)[3:]]
    vocab = write_vocab(folder, ["</s>", "<unk>", ">>deu<<", *pieces, "<pad>"])
    tokenizer = transformers.MarianTokenizer(*map(str, paths), vocab)
    tokenizer.save_pretrained(folder)
    last = len(tokenizer) - 1
    return tokenizer, transformers.MarianConfig(
        vocab_size=last + 1, pad_token_id=last, decoder_start_token_id=last,
        activation_function="swish", scale_embedding=True, **BART,
    )  # fmt: skip


def m2m_100(folder):
    path = folder / "sentencepiece.bpe.model"
    pieces = [piece for piece, _ in learn_pieces(path, ENGLISH + GERMAN, model_type="bpe")[3:]]
    vocab = write_vocab(folder, ["<s>", "<pad>", "</s>", "<unk>", *reversed(pieces)])
    tokenizer = transformers.M2M100Tokenizer(vocab, str(path), "en", "de")
    tokenizer.save_pretrained(folder)
    return tokenizer, transformers.M2M100Config(vocab_size=len(pieces) + 4 + 108, **BART)


def nllb(folder):
    letters = sorted(set("▁".join(ENGLISH + GERMAN)) - {" "})
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *letters, "un", "▁s"]
    tokenizer = transformers.NllbTokenizer(
        {piece: n for n, piece in enumerate(pieces)}, [("u", "n"), ("▁", "s")],
        src_lang="eng_Latn", tgt_lang="deu_Latn",
        extra_special_tokens=["deu_Latn", "eng_Latn", "fra_Latn"],
    )  # fmt: skip
    tokenizer.save_pretrained(folder)
    return tokenizer, transformers.M2M100Config(vocab_size=len(tokenizer), **BART)


def gpt2(folder):
    pairs = byte_pairs([])
    end = pairs["vocab"].setdefault("<|endoftext|>", len(pairs["vocab"]))
    tokenizer = transformers.GPT2Tokenizer(**pairs)
    tokenizer.save_pretrained(folder)
    sizes = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 80}
    ids = {"vocab_size": end + 1, "bos_token_id": end, "eos_token_id": end}
    return tokenizer, transformers.GPT2Config(**sizes, **ids)


def random_model(config, is_untied: bool):
    is_pair = config.is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_pair else transformers.AutoModelForCausalLM
    model = kind.from_config(config).eval()
    if is_untied:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for name, weight in model.named_parameters():
        if weight.requires_grad:  # So that no bias is 0, and no scale is 1.
            is_scale = weight.ndim == 1 and name.endswith("weight")
            weight.copy_(float(is_scale) + 0.3 * torch.randn_like(weight))
    if config.model_type == "marian":
        model.final_logits_bias.normal_(std=0.3)
    return model


def record(make) -> dict[str, np.ndarray]:
    name = make.__name__
    (folder := FIXTURES / name).mkdir(parents=True)
    torch.manual_seed(1)
    tokenizer, config = make(folder)
    model = random_model(config, is_untied=name in ("flan_t5", "mt5", "byt5"))
    forced = int(name in ("bart", "m2m_100", "nllb"))  # The labels start with <s> or a language.
    model.generation_config.forced_eos_token_id = None
    if name == "bart":
        model.generation_config.forced_bos_token_id = tokenizer.bos_token_id
    model.save_pretrained(folder)

    recorded = {}
    for n, (source, target) in enumerate(PAIRS):
        if config.is_encoder_decoder:
            batch = tokenizer(source, text_target=target, return_tensors="pt")
            inputs, labels = batch["input_ids"], batch["labels"]
            logits = model(input_ids=inputs, labels=labels).logits[0, forced:]
            first = {"forced_bos_token_id": int(labels[0, 0])} if forced else {}
            found = model.generate(inputs, max_new_tokens=NEW_TOKENS + forced, **first)
            inputs, labels, found = inputs[0, forced:], labels[0, forced:], found[0, 1 + forced :]
        else:
            inputs = tokenizer(source, return_tensors="pt")["input_ids"][0]
            labels = torch.tensor([*inputs, config.eos_token_id])
            from_nothing = model(torch.tensor([[config.bos_token_id]])).logits[0]
            logits = torch.cat([from_nothing, model(inputs[None]).logits[0]])
            found = model.generate(inputs[None], max_new_tokens=NEW_TOKENS)[0, len(inputs) :]
        values = {"inputs": inputs, "targets": labels, "greedy": found, "logits": logits[-12:]}
        values["log_prob"] = logits.log_softmax(-1).gather(1, labels[:, None]).sum()
        values["text"] = tokenizer.decode(labels, skip_special_tokens=True)
        recorded |= {f"{name}/{n}/{key}": np.asarray(value) for key, value in values.items()}
    return recorded


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    expected = {"pairs": np.array(PAIRS)}
    for make in (t5, flan_t5, mt5, byt5, bart, marian, m2m_100, nllb, gpt2):
        expected |= record(make)
    buckets = transformers.models.t5.modeling_t5.T5Attention._relative_position_bucket
    for is_causal in (False, True):
        expected[f"buckets/{is_causal}"] = buckets(torch.arange(-128, 129), not is_causal).numpy()
    np.savez_compressed(FIXTURES / "expected.npz", **expected)
    for path in FIXTURES.glob("*/*.json"):  # One line each, and none of the recorder's paths.
        stored = json.loads(path.read_text())
        kept = {key: value for key, value in stored.items() if str(FIXTURES) not in str(value)}
        path.write_text(json.dumps(kept, ensure_ascii=False) + "\n")
