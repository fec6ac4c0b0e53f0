"""The weights of `glow` and `next_frame_glow` in Tensor2Tensor, and in t2t."""

import collections
import re

import numpy as np

from t2t.data_generators.task import Task

MARK = "body/codec/revnet_"

# Applied one after the other. The top level had scopes of its own.
_REWRITES = {
    r"^body/codec/revnet_(\d+)/revnet_step_": r"flow/level_\1/step_",
    r"^body/codec/split_(\d+)/prior_on_z2/level_prior/": r"flow/level_\1/",
    r"^body/(?:top_prior|unconditional)/top_learn_prior/": "flow/level_{top}/",
    r"^body/codec/split_(\d+)/prior_on_z2/(?:latent_prior/|latent_stack/)?": r"dynamics_\1/",
    r"^body/top/(?:conditional/|conv3d/)?": "dynamics_{top}/",
    r"/(?:state_to_dist/|single_conv/)?conv2d/": "/gaussian/",
    r"/(?:glow_nn_zeros|glow_res_final|res_final)/": "/gaussian/",
    r"/dil_latent_3d_res_(\d+)/dil_": r"/stage_\1_branch_",
    r"/latent_3d_res_(\d+)": r"/stage_\1_branch_0",
    r"/actnorm/actnorm_\d+/actnorm_(\d+)_(center|scale)/(\w+)": r"/actnorm/actnorm_\2/\3@\1",
    r"/(?:actnorm/actnorm_center/)?b\b": "/norm/bias",
    r"/(?:actnorm/actnorm_scale/)?logs\b": "/norm/log_scale",
    r"/latent_resnet_": "/stage_",
    r"/conv_lstm/": "/lstm/gates/",
}
_WORDS = {
    "1_1": "first",
    "1_2": "second",
    "1_sigm": "gate",
    "1_tanh": "second",
    "L": "lower",
    "P": "permutation",
    "U": "upper",
    "biases": "bias",
    "conv_block": "hidden",
    "invertible": "mixing",
    "latent_multiplier": "multiplier",
    "log_S": "log_diagonal",
    "log_scale_latent": "log_scale",
    "nn": "network",
    "sign_S": "signs",
    "zeros": "output",
}
_PAIRED_OUTPUTS = re.compile("/gaussian/|/affine/network/output/")


def convert(tensors: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    top = max(int(found[1]) for name in tensors if (found := re.match(MARK + r"(\d+)", name)))
    result: dict[str, np.ndarray] = {}
    by_frame: dict[str, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for old, value in tensors.items():
        name, _, frame = _name(old, top).partition("@")
        if frame:
            by_frame[name][int(frame)] = value.reshape(1, 1, -1)
        else:
            result |= _converted(name, value)
    result.pop(f"flow/level_{top}/gaussian/kernel", None)  # It read only zeros.
    for name, parts in by_frame.items():
        result[name] = np.stack([parts[frame] for frame in sorted(parts)])
    # A mean and its scale lay in neighbouring channels. t2t has all means first.
    return {
        name: np.concatenate([one[..., ::2], one[..., 1::2]], -1)
        if _PAIRED_OUTPUTS.search(name)
        else one
        for name, one in result.items()
    }


def _name(name: str, top: int) -> str:
    for pattern, template in _REWRITES.items():
        name = re.sub(pattern, template.format(top=top), name)
    name = re.sub(r"/glow_nn_(\d+)", lambda found: f"/stage_{int(found[1]) - 1}", name)
    return "/".join(_WORDS.get(word, word) for word in name.split("/"))


def _converted(name: str, value: np.ndarray) -> dict[str, np.ndarray]:
    if name.endswith("/merge_std"):  # Zeros that were never trained.
        return {}
    if "/norm/" in name:
        return {name: value.ravel()}
    if re.fullmatch(r"dynamics_\d+/(multiplier|log_scale)", name):
        return {name: value.mean(axis=0)}  # Each row of the batch had its own.
    if name.endswith("/W"):
        return _kernels(name.removesuffix("W"), value)
    return {name: value}


def _kernels(scope: str, kernel: np.ndarray) -> dict[str, np.ndarray]:
    """A channel that marked the padding came last in two dimensions, and first in three."""
    if kernel.ndim < 4:  # One of Adafactor's factored slots, which cannot be taken apart.
        return {}
    if kernel.ndim == 4:
        kernel = np.roll(kernel, int(kernel.shape[0] > 1), axis=2)[None]
    kernel = kernel.transpose(1, 2, 0, 3, 4)  # [row, column, frame, input, output]
    size, *_, outputs = kernel.shape
    parts = {"kernel": kernel}
    if size > 1:
        parts = {"edge": kernel[..., :1, :], "kernel": kernel[..., 1:, :]}
    return {scope + name: one.reshape(size, size, -1, outputs) for name, one in parts.items()}
