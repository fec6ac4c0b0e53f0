"""Maps Tensor2Tensor's names to t2t's. The prefixes `tensor2tensor.` and `t2t.` are left out."""

# Each old module, and the modules that are searched for its attributes, in order. A data set's
# module needs no row if t2t has its namesake. Nor do built-in problem classes and hparams
# functions, which are found by their registered names.
SOURCES = {
    "data_generators.audio_encoder": ["data_generators.speech_recognition"],
    "data_generators.cleaner_en_xx": ["data_generators.cleaning"],
    "data_generators.generator_utils": ["data_generators.generator_utils"],
    "data_generators.image_utils": ["data_generators.image_utils"],
    "data_generators.problem": ["data_generators.problem"],
    "data_generators.speech_recognition": ["data_generators.speech_recognition"],
    "data_generators.text_encoder": [
        "text.text_encoder",
        "text.byte_encoder",
        "text.token_encoder",
        "text.class_label_encoder",
        "text.image_encoder",
        "text.real_encoder",
        "text.subword_encoder",
    ],
    "data_generators.text_problems": ["data_generators.text_problems"],
    "data_generators.tokenizer": ["text.tokenizer"],
    "data_generators.translate": ["data_generators.translate"],
    "data_generators.video_utils": ["data_generators.video_utils"],
    "data_generators.wikisum.html": [],
    "data_generators.wikisum.utils": ["data_generators.datasets.wikisum.paragraphs"],
    "data_generators.wikisum.wikisum": [
        "data_generators.datasets.wikisum.problems",
        "data_generators.datasets.wikisum.examples",
        "data_generators.datasets.wikisum.paragraphs",
    ],
    "layers.common_attention": [],
    "layers.common_hparams": ["models.common_hparams", "hparams"],
    "layers.common_layers": ["compat.common_layers"],
    "layers.modalities": ["data_generators.modality_type", "compat.modalities"],
    "models.distillation": ["models.distillation_hparams"],
    "models.evolved_transformer": ["models.evolved_transformer.hparams"],
    "models.image_transformer": [
        "models.image_transformer.hparams",
        "models.image_transformer.hparams_categorical",
        "models.image_transformer.hparams_mixture",
        "models.image_transformer.hparams_tpu",
    ],
    "models.image_transformer_2d": [
        "models.image_transformer_2d.hparams",
        "models.img2img_transformer.hparams",
    ],
    "models.lstm": ["models.lstm.hparams"],
    "models.research.universal_transformer": ["models.universal_transformer.hparams"],
    "models.resnet": ["models.resnet.hparams"],
    "models.revnet": ["models.revnet.hparams"],
    "models.shake_shake": ["models.shake_shake.hparams"],
    "models.transformer": [
        "models.transformer.hparams",
        "models.transformer.hparams_ablations",
        "models.transformer.hparams_multi_task",
        "models.transformer.hparams_speech",
        "models.transformer.hparams_tpu",
    ],
    "problems": [],
    "rl.restarter": ["rl.restarter"],
    "serving.serving_utils": ["serving.serving_utils"],
    "utils.bleu_hook": ["metrics.bleu", "metrics.bleu_files"],
    "utils.contrib": ["compat.tf1.contrib"],
    "utils.decoding": ["compat.scripts.decoding"],
    "utils.hparam": ["hparams"],
    "utils.hparams_lib": ["compat.trainer_lib"],
    "utils.metrics": ["metrics.names"],
    "utils.misc_utils": [],
    "utils.mlperf_log": [],
    "utils.registry": ["registry"],
    "utils.t2t_model": [],
    "utils.trainer_lib": ["compat.trainer_lib"],
    "utils.usr_dir": ["compat.usr_dir"],
    "visualization.attention": [],
    "visualization.visualization": [],
}

# Attributes that have another name, or stand alone, in t2t.
RENAMED = {
    "data_generators.generator_utils.random_deinterleave": (
        "data_generators.datasets.wiki_text:random_deinterleave"
    ),
    "data_generators.text_encoder._ESCAPE_CHARS": "text.escaping:ESCAPE_CHARACTERS",
    "data_generators.text_encoder._escape_token": "text.escaping:escape_token",
    "data_generators.text_encoder._unescape_token": "text.escaping:unescape_token",
    "data_generators.text_encoder.is_unicode": "compat.helpers:is_unicode",
    "data_generators.text_encoder.native_to_unicode": "text.text_encoder:as_text",
    "data_generators.text_encoder.to_unicode": "compat.helpers:to_unicode",
    "data_generators.text_encoder.to_unicode_ignore_errors": "text.text_encoder:as_text",
    "data_generators.text_encoder.to_unicode_utf8": "compat.helpers:to_unicode",
    "data_generators.text_encoder.unicode_to_native": "text.text_encoder:as_text",
    "data_generators.tokenizer._ALPHANUMERIC_CHAR_SET": "compat.helpers:ALPHANUMERIC_SET",
    "data_generators.wikisum.html.get_text_from_html": "io.pages:text_from_html",
    "data_generators.wikisum.utils.wet_records": "io.warc:read_pages",
    "data_generators.wikisum.wikisum._encode_wiki_sections": (
        "data_generators.datasets.wikisum.examples:encode_sections"
    ),
    "data_generators.wikisum.wikisum._normalize_text": (
        "data_generators.datasets.wikisum.paragraphs:normalize_text"
    ),
    "models.model": "registry:model",
    "problems.available": "registry:list_problems",
    "problems.problem": "registry:problem",
    "utils.hparam.parse_values": "compat.helpers:parse_values",
    "utils.metrics.create_eager_metrics": "compat.scripts.eager:create_eager_metrics",
    "utils.misc_utils.camelcase_to_snakecase": "registry:snake_case",
    "utils.misc_utils.pprint_hparams": "compat.helpers:pprint_hparams",
    "utils.misc_utils.snakecase_to_camelcase": "compat.helpers:snakecase_to_camelcase",
    "utils.mlperf_log.transformer_print": "compat.helpers:skip_mlperf_log",
    "utils.registry.base_problem": "registry:Registries.problems.__getitem__",
    "utils.registry.list_base_problems": "registry:list_problems",
    "utils.registry.register_base_problem": "registry:register_problem",
    "visualization.attention.show": "compat.visualization:show",
    "visualization.visualization.AttentionVisualizer": "compat.visualization:AttentionVisualizer",
    "visualization.visualization.EOS_ID": "text.text_encoder:EOS_ID",
}

# The model classes that old code derives from, each with its old module and t2t's class.
MODELS = {
    "T2TModel": ("utils.t2t_model", "models.model:Model"),
    "Transformer": ("models.transformer", "models.transformer.model:Transformer"),
    "TransformerEncoder": ("models.transformer", "models.transformer.encoder:TransformerEncoder"),
    "TransformerRegressor": (
        "models.transformer",
        "models.transformer.regressor:TransformerRegressor",
    ),
    "TransformerScorer": (
        "models.transformer",
        "models.transformer_scorer.model:TransformerScorer",
    ),
}

# The modules of Tensor2Tensor's commands, each with the full name of the module of t2t's.
COMMANDS = {
    f"bin.t2t_{name}": f"t2t.bin.{name}"
    for name in ("datagen", "trainer", "decoder", "eval", "bleu", "avg_all", "translate_all")
} | {"serving.export": "t2t.bin.exporter", "serving.query": "t2t.bin.query_server"}

# Any attribute of these is a module.
PACKAGES = (
    "bin",
    "data_generators",
    "data_generators.wikisum",
    "layers",
    "models",
    "models.research",
    "models.video",
    "rl",
    "serving",
    "utils",
    "visualization",
)

# Libraries that the old modules imported, by the names that they gave them.
LIBRARIES = {"collections": "collections", "np": "numpy", "os": "os", "re": "re", "six": "six"}

_LOAD = "t2t.load(run_folder) gives a model that decodes and scores."
_KERAS = "Models are built from Keras layers now."
_ADVICE = {
    "bin.t2t_decoder": _LOAD,
    "layers": _KERAS,
    "models": _KERAS,
    "utils.decoding": _LOAD,
    "utils.trainer_lib": f"Training goes through t2t_trainer.main, and {_LOAD}",
    "visualization": "t2t.visualization.visualize(model, text) gives the attention view.",
}


def advice(old_module: str) -> str:
    """What to tell someone who uses an attribute of this module that t2t lacks."""
    return _ADVICE.get(old_module) or _ADVICE.get(old_module.partition(".")[0], "")
