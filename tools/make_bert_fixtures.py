"""Writes tests/bert/fixtures: tiny random models of `transformers`, and what it computes with them.

Run it with a Python that has torch and transformers, which t2t itself does not need.
"""

import string
from pathlib import Path

import numpy as np
import torch
import transformers

FIXTURES = Path(__file__).resolve().parents[1] / "tests/bert/fixtures"
# Laid out like Google's, with the special pieces among others.
PIECES = [
    *"[PAD] [unused0] the [UNK] [CLS] [SEP] [MASK] . , ? dog cat run ##ning cafe 狗".split(),
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
PAIRS = [("The dog [MASK] running.", "A Café, 狗 € dogs?"), ("cat", "the [MASK]")]
SIZES = {
    "vocab_size": len(PIECES),
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 40,
}


def write(name: str, model: transformers.PreTrainedModel) -> None:
    folder = FIXTURES / name
    for key, weight in model.eval().named_parameters():  # Biases and norms too.
        weight.normal_(mean=float(key.endswith("LayerNorm.weight")), std=0.3)
    model.save_pretrained(folder)
    tokenizer = transformers.BertTokenizer({piece: id_ for id_, piece in enumerate(PIECES)})
    tokenizer.save_pretrained(folder)

    batch = tokenizer(PAIRS, padding=True, return_tensors="pt")
    trunk, heads = model.base_model(**batch), model(**batch)
    np.savez(
        FIXTURES / f"{name}.npz",
        texts=["\t".join(pair) for pair in PAIRS],
        pieces=[tokenizer.convert_ids_to_tokens(row) for row in batch["input_ids"]],
        **{key: value.numpy() for key, value in {**trunk, **heads}.items()},
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        write("bert", transformers.BertForPreTraining(transformers.BertConfig(**SIZES)))
        config = transformers.ElectraConfig(**SIZES, embedding_size=8)
        write("electra", transformers.ElectraForPreTraining(config))
