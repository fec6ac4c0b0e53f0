"""The sides of SentencePiece, PyTorch and transformers, in an environment of their own."""

import os
from typing import Any

import numpy as np
import timing


def vocabulary(text: str, size: int, target: str) -> dict[str, Any]:
    import sentencepiece

    def build() -> None:
        sentencepiece.SentencePieceTrainer.train(
            input=text,
            model_prefix=target,
            model_type="bpe",
            vocab_size=size,
            num_threads=_cores(),
            minloglevel=2,
        )

    return {"seconds": timing.timed(build)[0]}


def encode(text: str, vocabulary: str) -> dict[str, Any]:
    from sentencepiece import SentencePieceProcessor

    def work(lines: list[str]) -> None:
        SentencePieceProcessor(model_file=vocabulary).encode(lines, num_threads=_cores())

    return {"seconds": timing.timed(work, timing.read_lines(text))[0]}


def step(rows: int, length: int, size: int, repeats: int, **sizes: int) -> dict[str, Any]:
    import torch
    from torch_transformer import Transformer

    torch.set_num_threads(_cores())
    model = Transformer(size, length, **sizes)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, (0.9, 0.997), 1e-9, fused=True)
    arrays = timing.random_batch(rows, length, size)
    batch = {name: torch.from_numpy(ids) for name, ids in arrays.items()}

    def update() -> None:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()

    weights = sum(one.numel() for one in model.parameters())
    return {"seconds": timing.median_seconds(update, repeats), "weights": weights}


def sgemm(size: int) -> dict[str, Any]:
    """A product of square matrices, in the faster of NumPy's and PyTorch's libraries."""
    import torch

    torch.set_num_threads(_cores())
    array = np.random.default_rng(0).random((size, size), "float32")
    tensor = torch.from_numpy(array)
    products = (lambda: tensor @ tensor, lambda: array @ array)
    return {"seconds": min(timing.median_seconds(product, 7) for product in products)}


def bert_states(model: str, pairs: str, states: str) -> dict[str, Any]:
    """Stores the last layer's vectors of all positions that are not padding."""
    import torch
    import transformers

    torch.set_num_threads(_cores())
    texts = [tuple(line.split("\t")) for line in timing.read_lines(pairs)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    bert = transformers.BertModel.from_pretrained(model, use_safetensors=True)
    with torch.no_grad():
        bert(**batch)
        seconds, output = timing.timed(lambda: bert(**batch))
    np.savez(states, states=output.last_hidden_state[batch["attention_mask"] > 0].numpy())
    return {"seconds": seconds}


def generate(
    model: str, lines: list[str], beam_size: int, extra_length: int, batch_size: int
) -> dict[str, Any]:
    """Batches lines of similar length. Only the search's own settings apply, as in t2t."""
    import torch
    import transformers

    torch.set_num_threads(_cores())
    has_inputs = transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_inputs else transformers.AutoModelForCausalLM
    network = kind.from_pretrained(model, use_safetensors=True)
    network.generation_config.update(min_length=0, no_repeat_ngram_size=0, forced_eos_token_id=None)
    side = "right" if has_inputs else "left"
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def decode(texts: list[str]) -> list[str]:
        order = sorted(set(texts), key=lambda text: len(tokenizer(text)["input_ids"]))
        outputs = {}
        for start in range(0, len(order), batch_size):
            batch = tokenizer(
                part := order[start : start + batch_size], padding=True, return_tensors="pt"
            )
            width = batch["input_ids"].shape[1]
            limit = extra_length + width * has_inputs
            ids = network.generate(**batch, num_beams=beam_size, max_new_tokens=limit)
            # As in t2t, a line's limit follows its own length, and not that of its batch.
            limits = extra_length + batch["attention_mask"].sum(1) * has_inputs
            new = [
                row[1 if has_inputs else width :][:n] for row, n in zip(ids, limits, strict=True)
            ]
            found = tokenizer.batch_decode(new, skip_special_tokens=True)
            outputs.update(zip(part, found, strict=True))
        return [outputs[text] for text in texts]

    decode(lines[:1])
    seconds, outputs = timing.timed(decode, lines)
    return {"seconds": seconds, "outputs": outputs}


def t5_step(model: str, rows: int, length: int, repeats: int) -> dict[str, Any]:
    """With the fused AdamW and the clipping that the library's Trainer has by default."""
    import torch
    import transformers

    torch.set_num_threads(_cores())
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(model).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0.0, fused=True)
    batch = timing.random_batch(rows, length, network.config.vocab_size)
    inputs, labels = (torch.from_numpy(ids).long() for ids in batch.values())

    def update() -> None:
        network(input_ids=inputs, labels=labels, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return {"seconds": timing.median_seconds(update, repeats)}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if __name__ == "__main__":
    timing.main(vocabulary, encode, step, sgemm, bert_states, generate, t5_step)
