"""The sets of `bert` at a size for tests. Its problems need a WordPiece vocabulary."""

from t2t import registry

SETS = {
    f"bert_{size}{form}": "bert"
    for size in ("tiny", "small", "base", "large")
    for form in ("", "_finetune")
}


def shrunk(set_name):
    hparams = registry.hparams(set_name).replace(
        hidden_size=16,
        filter_size=24,
        num_heads=2,
        num_hidden_layers=2,
        max_positions=40,
        max_length=39,
        batch_size=64,
    )
    return SETS[set_name], hparams
