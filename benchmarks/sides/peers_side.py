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


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


if __name__ == "__main__":
    timing.main(vocabulary, encode, step, sgemm, bert_states)
