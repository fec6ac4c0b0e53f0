import json

import pytest

from t2t import registry
from t2t.bin import trainer
from t2t.io import files

PROBLEM = """
    import tensorflow as tf
    from absl import flags
    from tensor2tensor.data_generators import text_problems
    from tensor2tensor.utils import registry

    tf.flags.DEFINE_integer("copies", 3, "How many.")
    FLAGS = tf.app.flags.FLAGS

    @registry.register_problem
    class Counting(text_problems.Text2TextProblem):
        vocab_type = text_problems.VocabType.CHARACTER
        is_generate_per_split = True
        dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            print(FLAGS.problem, FLAGS.copies, flags.FLAGS.copies)
            return [{"inputs": str(n), "targets": str(n)} for n in range(FLAGS.copies)]
"""
DATAGEN = ["--t2t_usr_dir=my_usr_dir", "--problem=counting", "--data_dir=data", "--tmp_dir=."]
# Replaces the trainer's work by a report of the flags that it got.
REPORT = """
        from t2t.bin import trainer
        object.__setattr__(trainer.COMMAND, "action", lambda values: print(json.dumps(
            {flag.name: values[flag.name].value for flag in trainer.COMMAND.flags})))
"""


def test_a_module_runs_as_a_program_and_a_usr_dirs_flags_are_read(write_usr_dir, python):
    write_usr_dir(PROBLEM)
    result = python("-m", "tensor2tensor.bin.t2t_datagen", *DATAGEN, "--copies=4")
    assert "counting 4 4" in result.stdout
    failed = python("-m", "tensor2tensor.bin.t2t_trainer", "--training_steps=9", status=2)
    assert "--train_steps" in failed.stderr and "Traceback" not in failed.stderr


def test_a_script_merges_repeated_hparams_and_reads_the_default_tmp_dir(python):
    script = f"""
        import json
        from absl import app
        from tensor2tensor.bin import t2t_trainer
        {REPORT}
        app.run(lambda argv: print(t2t_trainer.FLAGS.tmp_dir) or t2t_trainer.main(argv))
    """
    flags = ["--hparams=a=1,b=2", "--hparams=b=3", "--train_steps=1", "--train_steps=2"]
    tmp_dir, report = python("script.py", *flags, script=script).stdout.splitlines()
    assert tmp_dir == files.cache_dir("datagen")
    assert (json.loads(report)["hparams"], json.loads(report)["train_steps"]) == ("a=1,b=3", 2)


def test_an_unchanged_script_with_tf_app_run(write_usr_dir, python, tmp_path):
    write_usr_dir(PROBLEM)
    script = """
        import tensorflow as tf
        from tensor2tensor.bin import t2t_datagen
        import my_usr_dir

        def main(argv):
            t2t_datagen.main(argv)

        if __name__ == "__main__":
            tf.logging.set_verbosity(tf.logging.INFO)
            tf.app.run()
    """
    result = python("-m", "t2t.compat", "script.py", *DATAGEN, "--copies=5", script=script)
    assert "counting 5 5" in result.stdout
    assert (tmp_path / "data/counting-dev-00000-of-00001").exists()
    failed = python("-m", "t2t.compat", "script.py", "--problme=x", status=1)
    assert "Did you mean --problem" in failed.stderr


def test_flags_set_in_code_and_in_argv_with_all_commands_imported(python):
    script = f"""
        import json
        from absl import flags
        flags.DEFINE_string("model", "the_scripts_default", "Defined before t2t defines it.")
        from tensor2tensor.bin import t2t_datagen, t2t_trainer, t2t_decoder, t2t_eval, t2t_bleu
        from tensor2tensor.bin import t2t_avg_all, t2t_translate_all
        from tensor2tensor.serving import export, query
        flags.DEFINE_string("vocab_size", "32k", "The script's own, defined after t2t's.")
        {REPORT}
        t2t_trainer.FLAGS.problem = "set_in_code"
        flags.FLAGS.hparams = "a=1"
        t2t_trainer.main(None)
        t2t_trainer.main(["program", "--hp_c=3", "--hp_d", "4"])
    """
    output = python("script.py", "--train-steps=7", "--hp_b=2", "-f", "kernel", script=script)
    first, second = map(json.loads, output.stdout.splitlines())
    defaults = {flag.name: flag.default for flag in trainer.COMMAND.flags}
    defaults |= {"model": "the_scripts_default", "problem": "set_in_code", "train_steps": 7}
    assert first == defaults | {"hparams": "a=1,b=2"}
    assert second == defaults | {"hparams": "a=1,c=3,d=4"}


@pytest.mark.full
def test_a_script_on_the_real_compat_v1_trains_and_decodes(write_usr_dir, python, tmp_path):
    write_usr_dir(PROBLEM)
    (tmp_path / "in.txt").write_text("1\n2\n")
    script = """
        import tensorflow.compat.v1 as tf
        from tensor2tensor.bin import t2t_decoder, t2t_trainer
        tf.disable_v2_behavior()

        def main(argv):
            t2t_trainer.main(argv)
            tf.flags.FLAGS.decode_from_file = "in.txt"
            tf.flags.FLAGS.decode_to_file = "out.txt"
            t2t_decoder.main(None)

        tf.app.run()
    """
    python(
        *("script.py", *DATAGEN, "--generate_data", "--output_dir=run", "--train_steps=2"),
        *("--model=transformer", "--hparams_set=transformer_test", "--hp_batch_size", "64"),
        script=script,
    )
    assert json.loads((tmp_path / "run/hparams.json").read_text())["batch_size"] == 64
    assert (tmp_path / "out.txt").read_bytes().count(b"\n") == 2


def test_create_hparams(tmp_path):
    from tensor2tensor.utils import decoding, hparams_lib, trainer_lib

    saved = tmp_path / "hparams.json"
    saved.write_text(json.dumps({"hidden_size": 32, "num_heads": 2, "top": {"a": 1}, "gone": 1}))
    hparams = trainer_lib.create_hparams(
        "transformer_tiny", "num_heads=8", "data", "algorithmic_identity_binary40", str(saved)
    )
    assert (hparams.hidden_size, hparams.num_heads, hparams.data_dir) == (32, 8, "data")
    assert hparams.top == {} and "gone" not in hparams
    assert hparams.problem_hparams is hparams.problem.get_hparams()
    assert hparams_lib.copy_hparams(hparams).problem is hparams.problem
    plain = trainer_lib.create_hparams("transformer_tiny")
    assert registry.hparams("transformer_tiny").values().items() <= plain.values().items()
    assert decoding.decode_hparams("beam_size=2").beam_size == 2
