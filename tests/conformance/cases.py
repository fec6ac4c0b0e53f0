"""For each registered model: a problem, an hparams set, and the hparams that make it tiny."""

import dataclasses
import re

import numpy as np

from t2t.bin import datagen
from t2t.io import images

WORDS = "red green blue dog cat bird runs sits".split()
SIDE = 32


@dataclasses.dataclass(frozen=True)
class Case:
    problem: str
    hparams_set: str
    hparams: str
    vocab_type: str = ""

    @property
    def data_name(self):
        return self.problem.removesuffix("_rev") + f"_{self.vocab_type}" * bool(self.vocab_type)

    def but(self, changes):
        """Returns its hparams for the flag, which takes each key once."""
        pairs = re.findall(r"(\w+)=(\[.*?]|[^,]*)", f"{self.hparams},{changes}")
        return ",".join(f"{key}={value}" for key, value in dict(pairs).items())

    def generate(self, data_dir, scratch):
        problem = self.problem.removesuffix("_rev")
        flags = [f"--problem={problem}", f"--data_dir={data_dir}", *_sources(problem, scratch)]
        flags += [f"--vocab_type={self.vocab_type}"] * bool(self.vocab_type)
        assert datagen.COMMAND.main(flags) == 0


_TEXT = "hidden_size=8,filter_size=12,num_heads=2,num_hidden_layers=1,batch_size=64"
_UNIVERSAL = "hidden_size=8,filter_size=12,num_heads=2,batch_size=64"
_LSTM = "hidden_size=8,num_hidden_layers=1,batch_size=64"
_LSTM_ATTENTION = f"{_LSTM},attention_layer_size=6"
_PIXELS = "hidden_size=8,filter_size=8,num_heads=2,batch_size=2"
_BLOCKS = f"{_PIXELS},num_decoder_layers=1,img_len=8,query_shape=[3,9],memory_flange=[2,4]"
_FLOW = "batch_size=2,n_levels=2,depth=1,coupling_width=4,init_batch_size=4"
_FRAMES = (
    "batch_size=2,video_num_target_frames=2,hidden_size=8,num_hidden_layers=1,"
    "num_compress_steps=2,filter_double_steps=1"
)
# The warm-ups are over at once, so that the first step reaches every weight.
_BITS = (
    f"{_FRAMES},recurrent_state_size=2,posterior_filters=2,latent_predictor_state_size=4,"
    "discretize_warmup_steps=0,latent_rnn_warmup_steps=0,latent_use_max_probability=1.0"
)

CASES = {
    "bart": Case("parallel_text", "bart_base", f"{_TEXT},max_positions=40,max_length=39"),
    "basic_fc_relu": Case("image_folder", "basic_fc_small", "hidden_size=16,batch_size=2"),
    "bert": Case(
        "labeled_text", "bert_tiny", f"{_TEXT},max_positions=40,max_length=39", "wordpiece"
    ),
    "cycle_gan": Case("parallel_text", "cycle_gan_cipher", "hidden_size=8,batch_size=64"),
    "evolved_transformer": Case(
        "parallel_text",
        "evolved_transformer_base",
        "hidden_size=8,num_heads=2,num_encoder_layers=1,num_decoder_layers=1,batch_size=64",
    ),
    "glow": Case("image_folder_rev", "glow_tiny", _FLOW),
    "gpt2": Case("plain_text", "gpt2_small", f"{_TEXT},max_positions=40,max_length=40"),
    "imagetransformer": Case(
        "image_folder_rev", "imagetransformer_minutes", f"{_PIXELS},num_decoder_layers=1"
    ),
    "imagetransformer_moe": Case(
        "image_folder_rev",
        "imagetransformer_moe_tiny",
        f"{_PIXELS},num_hidden_layers=2,moe_hidden_sizes=6,moe_num_experts=3,block_length=16",
    ),
    "imagetransformer2d": Case("image_folder_rev", "imagetransformer2d_tiny", _BLOCKS),
    "img2img_transformer": Case(
        "img2img_folder", "img2img_transformer2d_tiny", f"{_BLOCKS},num_encoder_layers=1"
    ),
    "lstm_encoder": Case("labeled_text", "lstm_seq2seq", _LSTM),
    "lstm_seq2seq": Case("parallel_text", "lstm_seq2seq", _LSTM),
    "lstm_seq2seq_attention": Case("parallel_text", "lstm_attention", _LSTM_ATTENTION),
    "lstm_seq2seq_attention_bidirectional_encoder": Case(
        "parallel_text", "lstm_luong_attention_multi", _LSTM_ATTENTION
    ),
    "lstm_seq2seq_bidirectional_encoder": Case("parallel_text", "lstm_seq2seq", _LSTM),
    "next_frame_basic_deterministic": Case(
        "video_folder", "next_frame_basic_deterministic_tiny", _FRAMES
    ),
    "next_frame_basic_recurrent": Case(
        "video_folder", "next_frame_basic_recurrent_tiny", f"{_BITS},num_lstm_filters=4"
    ),
    "next_frame_basic_stochastic": Case(
        "video_folder", "next_frame_basic_stochastic_tiny", f"{_FRAMES},num_iterations_1st_stage=0"
    ),
    "next_frame_basic_stochastic_discrete": Case(
        "video_folder", "next_frame_basic_stochastic_discrete_tiny", _BITS
    ),
    "next_frame_epva": Case(
        "video_folder",
        "next_frame_epva_tiny",
        "batch_size=2,video_num_target_frames=2,hidden_size=4,enc_size=8,enc_filters=[4,4],"
        "enc_layers=[1,1],van_filters=4",
    ),
    "next_frame_glow": Case(
        "video_folder", "next_frame_glow_tiny", f"{_FLOW},latent_encoder_width=4"
    ),
    "resnet": Case(
        "image_folder", "resnet_cifar_15", "layer_sizes=[1,1,1],filter_sizes=[4,4,6,8],batch_size=2"
    ),
    "revnet": Case(
        "image_folder",
        "revnet_38_cifar",
        "num_channels_init_block=8,num_channels=[4,7],num_layers_per_block=[1,1],batch_size=2",
    ),
    "shake_shake": Case(
        "image_folder", "shakeshake_small", "hidden_size=16,num_hidden_layers=8,batch_size=2"
    ),
    "t5": Case("parallel_text", "t5_small", _TEXT),
    "text_cnn": Case("labeled_text", "text_cnn_base", "hidden_size=8,num_filters=4,batch_size=64"),
    "transformer": Case("parallel_text", "transformer_tiny", _TEXT),
    "transformer_encoder": Case("labeled_text", "transformer_labels", _TEXT),
    "transformer_parser": Case(
        "parsing_icepahc", "transformer_parser_small", f"{_TEXT},num_encoder_layers=1"
    ),
    "transformer_regressor": Case("scored_text", "transformer_labels", _TEXT),
    "transformer_revnet": Case("parallel_text", "transformer_revnet_multi30k", _TEXT),
    "universal_transformer": Case(
        "parallel_text", "adaptive_universal_transformer_tiny", f"{_UNIVERSAL},act_max_steps=2"
    ),
    "universal_transformer_encoder": Case(
        "labeled_text", "universal_transformer_tiny", f"{_UNIVERSAL},num_rec_steps=2"
    ),
    "xception": Case(
        "image_folder", "xception_tiny", "hidden_size=8,num_hidden_layers=1,dropout=0,batch_size=2"
    ),
}
# These have no network of their own. What t2t-distill trains is an ordinary run of its student, and
# the scorer is `transformer`. tests/tasks/test_text_kinds.py checks its outputs and its export.
NOT_A_NETWORK = {"distillation", "transformer_scorer"}
# These use the back end's own generator, so a seed gives each back end other numbers.
DRAW_RANDOM_NUMBERS = {
    "cycle_gan",
    "glow",
    "next_frame_basic_recurrent",
    "next_frame_basic_stochastic",
    "next_frame_basic_stochastic_discrete",
    "next_frame_glow",
}


def _sources(problem, folder):
    """Writes files for a problem, and returns the flags that name them."""
    random, source = np.random.default_rng(0), folder / "source"
    texts = [" ".join(random.permutation(WORDS)[:3]) for _ in range(60)]
    if problem == "parallel_text":
        source.write_text("".join(f"{text}\t{text[::-1]}\n" for text in texts))
        return [f"--pairs={source.rename(source.with_suffix('.tsv'))}", "--columns=1,2"]
    if problem == "parsing_icepahc":
        trees = ("( (S (NP (D {}) (N {})) (V {})))\n".format(*text.split()) for text in texts)
        source.with_suffix(".psd").write_text("".join(trees))
        return [f"--tmp_dir={folder}"]
    if problem == "plain_text":
        source.write_text("".join(f"{text}\n" for text in texts))
        return [f"--source={source}"]
    if problem == "labeled_text":
        source.write_text("text,label\n" + "".join(f"{one},{'dog' in one}\n" for one in texts))
        return [f"--source={source.rename(source.with_suffix('.csv'))}"]
    if problem == "scored_text":
        source.write_text("text,score\n" + "".join(f"{one},{len(one) / 10}\n" for one in texts))
        return [f"--source={source.rename(source.with_suffix('.csv'))}"]
    if problem == "video_folder":
        blocks = random.integers(256, size=(12, 6, 4, 4, 3), dtype="uint8")
        np.savez(source, videos=blocks.repeat(SIDE // 4, 2).repeat(SIDE // 4, 3))
        return [f"--source={source}.npz"]
    for number, pixels in enumerate(random.integers(256, size=(24, 8, 8, 3))):
        images.write_png(source / WORDS[number % 2] / f"{number}.png", pixels)
    return [f"--source={source}"]
