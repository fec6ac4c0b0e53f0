"""The sides of PyTorch and transformers on a GPU. They import nothing of t2t."""

from typing import Any

import numpy as np
import timing
import torch
from torch_transformer import Transformer, smoothing_entropy

_PAD_ID, _EOS_ID = 0, 1


def train(batches: str, warm_up: int, rate: float, needs_gpu: bool, **sizes: Any) -> dict[str, Any]:
    """Trains on the batches that t2t's side has stored, which wait in pinned memory."""
    device = _device(needs_gpu)
    on_gpu = device == "cuda"
    torch.manual_seed(0)
    with np.load(batches) as stored:
        arrays = {name: torch.from_numpy(stored[name].astype("int32")) for name in stored.files}
    arrays = {name: one.pin_memory() if on_gpu else one for name, one in arrays.items()}
    length = max(one.shape[2] for one in arrays.values())
    model = Transformer(length=length, dtype=torch.bfloat16, **sizes).to(device)
    optimizer = torch.optim.Adam(model.parameters(), rate, (0.9, 0.997), 1e-9, fused=True)
    # A CPU only checks that the model compiles as one graph. Its C++ kernels would take minutes.
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if on_gpu else "eager")

    def run(steps: range) -> float:
        for step in steps:
            batch = {name: one[step].to(device, non_blocking=True) for name, one in arrays.items()}
            with torch.autocast(device, torch.bfloat16):
                loss = compiled(batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()  # Only here does the host wait.

    warm_up_seconds, _ = timing.timed(run, range(warm_up))
    seconds, loss = timing.timed(run, range(warm_up, len(arrays["targets"])))
    return {
        "seconds": seconds,
        "targets": int(arrays["targets"][warm_up:].count_nonzero()),
        "warm_up_seconds": warm_up_seconds,
        "loss": loss - smoothing_entropy(sizes["size"]),
        "weights": sum(one.numel() for one in model.parameters()),
        **_versions(device),
    }


def decode(
    text: str,
    repeats: int,
    needs_gpu: bool,
    size: int,
    width: int,
    filter_width: int,
    heads: int,
    layers: int,
) -> dict[str, Any]:
    """M2M100 is transformers' pre-norm Transformer with sinusoids. A batch has a single length."""
    import transformers

    device = _device(needs_gpu)
    torch.manual_seed(0)
    stack = {"layers": layers, "attention_heads": heads, "ffn_dim": filter_width}
    ids = {"pad_token_id": _PAD_ID, "eos_token_id": _EOS_ID, "decoder_start_token_id": _EOS_ID}
    config = transformers.M2M100Config(
        vocab_size=size,
        d_model=width,
        **ids,
        **{
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in stack.items()
        },
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config, attn_implementation="sdpa")
    model = model.to(device, torch.bfloat16).eval()
    model.get_output_embeddings().weight.data[_EOS_ID] = 0

    by_length: dict[int, list[list[int]]] = {}
    for line in timing.read_lines(text):
        source = [*map(int, line.split()), _EOS_ID]
        by_length.setdefault(len(source), []).append(source)

    def translate() -> int:
        tokens = 0
        for length, sources in by_length.items():
            inputs = torch.tensor(sources, device=device)
            with torch.inference_mode():
                outputs = model.generate(
                    inputs, num_beams=4, length_penalty=0.6, max_new_tokens=length, do_sample=False
                )
            tokens += sum(len(row) - 1 for row in outputs.tolist())
        return tokens

    return {
        **timing.first_and_steady(translate, repeats),
        "weights": sum(one.numel() for one in model.parameters()),
        "transformers": transformers.__version__,
        **_versions(device),
    }


def _device(needs_gpu: bool) -> str:
    if needs_gpu and not torch.cuda.is_available():
        raise SystemExit(f"PyTorch {torch.__version__} cannot use the GPU.")
    return "cuda" if torch.cuda.is_available() else "cpu"


def _versions(device: str) -> dict[str, str]:
    name = torch.cuda.get_device_name() if device == "cuda" else device
    return {"device": name, "torch": torch.__version__}


if __name__ == "__main__":
    timing.main(train, decode)
