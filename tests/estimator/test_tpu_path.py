"""TPUEstimator's own TPU code, with stand-ins for the hardware. Nothing here opens a connection."""

import concurrent.futures
import json
import threading

import numpy as np
import pytest

from t2t.bin import decoder
from t2t.bin import eval as evaluator

pytest.importorskip("tensorflow_estimator", reason="needs TensorFlow 2.15: make test-estimator")

import tensorflow as tf
from tensorflow.python.tpu import tpu, tpu_system_metadata
from tensorflow.python.tpu.ops import tpu_ops

ONE_CORE = ["--use_tpu", "--tpu_num_shards=1"]


@pytest.fixture
def one_core(monkeypatch):
    """Runs a core's loop on the CPU, with queues for its infeed and its outfeed."""

    def channel(name, types):
        with tf.init_scope():
            return tf.queue.FIFOQueue(-1, types, shared_name=name)

    for side in ("infeed", "outfeed"):

        def enqueue(inputs, *_, side=side, **__):
            assert all(one.shape.is_fully_defined() for one in inputs)
            return channel(side, [one.dtype for one in inputs]).enqueue(inputs)

        def dequeue(dtypes, shapes, side=side, **_):
            values = tf.nest.flatten(channel(side, dtypes).dequeue())
            return [tf.ensure_shape(*pair) for pair in zip(values, shapes, strict=True)]

        monkeypatch.setattr(tpu_ops, f"{side}_enqueue_tuple", enqueue)
        monkeypatch.setattr(tpu_ops, f"{side}_dequeue_tuple", dequeue)

    def run_here(computation, inputs, **_):
        return tf.no_op(), tf.nest.flatten(computation(tf.constant(0)))

    monkeypatch.setattr(tpu, "split_compile_and_shard", run_here)
    monkeypatch.setattr(tf.compat.v1.tpu, "core", lambda _: "/device:CPU:0")
    for name in ("initialize_system", "shutdown_system"):
        monkeypatch.setattr(tf.compat.v1.tpu, name, lambda **_: tf.no_op())


class GraphIsBuilt(Exception):
    pass


@pytest.fixture
def pod(monkeypatch):
    """Describes two hosts with two cores each, and ends a call before it would connect to them."""

    def stop(creator):
        creator._scaffold.finalize()
        raise GraphIsBuilt(tf.compat.v1.get_default_graph().as_graph_def())

    metadata = tf.tpu.experimental.TPUSystemMetadata(4, 2, 2, None, [])
    monkeypatch.setattr(
        tpu_system_metadata, "_query_tpu_system_metadata", lambda *_, **__: metadata
    )
    monkeypatch.setattr(tf.compat.v1.train.ChiefSessionCreator, "create_session", stop)
    return ["--use_tpu", "--master=grpc://127.0.0.1:1,grpc://127.0.0.1:2"]


def test_loops_on_a_core_equal_ordinary_steps(one_core, runs, six_ordinary_steps, tmp_path, capsys):
    # Loops of 3, 1 and 2 steps, with an evaluation between two calls of `train`.
    flags = ["--schedule=train_and_evaluate", "--local_eval_frequency=4", "--iterations_per_loop=3"]
    flags += ["--gin_param=training.metrics = ['accuracy']"]
    assert runs.estimator(tmp_path, 6, *ONE_CORE, *flags) == 0
    assert json.loads(capsys.readouterr().out)["step"] == 6
    runs.assert_same(tmp_path, six_ordinary_steps)


def test_a_core_evaluates_and_predicts(one_core, learned, capsys):
    def scores(*more):
        flags = ["--hparams=batch_size=7,use_fixed_batch_size=True", *more]
        assert evaluator.COMMAND.main([f"--output_dir={learned}", *flags]) == 0
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    assert scores("--use_tpu_estimator", *ONE_CORE) == pytest.approx(scores(), rel=1e-4, abs=1e-6)


def test_the_graph_for_a_pod(pod, runs, tmp_path):
    with pytest.raises(GraphIsBuilt) as stopped:
        runs.estimator(tmp_path, 6, *pod, "--tpu_num_shards=4")
    [graph] = stopped.value.args
    nodes = [*graph.node, *(node for one in graph.library.function for node in one.node_def)]
    kinds = {node.op for node in nodes}
    assert {"TPUReplicateMetadata", "CrossReplicaSum", "OutfeedEnqueueTuple"} <= kinds
    # A remote host runs no Python, reads none of our files and does not know this machine.
    assert not [kind for kind in kinds if "PyFunc" in kind or "TFRecord" in kind]
    assert not [node.name for node in nodes if "localhost" in node.device]
    hosts = [node.device for node in graph.node if node.op == "QueueEnqueueManyV2"]
    assert hosts == [f"/job:worker/task:{task}/device:CPU:0" for task in range(2)]


def test_a_wrong_number_of_cores(pod, learned, capsys):
    assert evaluator.COMMAND.main([f"--output_dir={learned}", "--use_tpu_estimator", *pod]) == 2
    assert "the 8 cores of --tpu_num_shards" in capsys.readouterr().err


def test_a_machine_without_a_tpu(learned, tmp_path, capsys):
    (tmp_path / "source").write_text("red dog\n")
    flags = [f"--output_dir={learned}", f"--decode_from_file={tmp_path / 'source'}"]
    assert decoder.COMMAND.main([*flags, "--use_tpu_estimator", "--use_tpu"]) == 2
    assert "Cannot find any TPU cores" in capsys.readouterr().err


def test_each_host_gets_the_batches_of_its_cores():
    from t2t.compat.estimator.feed import Feed

    class Context:
        num_of_replicas_per_host = 2

    batches = [{"number": np.int32([number])} for number in range(8)]
    feed = Feed(batches[0])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        datasets = [feed.input_fn({"context": Context()}).batch(4) for _ in range(2)]
        feed.put(session, batches)
        iterators = [tf.compat.v1.data.make_initializable_iterator(one) for one in datasets]
        session.run([one.initializer for one in iterators])
        found = session.run([one.get_next()["number"][:, 0] for one in iterators])
    np.testing.assert_array_equal(found, [[0, 1, 4, 5], [2, 3, 6, 7]])


def test_two_cores_equal_one_device_on_both_batches(learned, monkeypatch):
    from t2t.checkpoints.restore import restored_model
    from t2t.checkpoints.run_folder import Names
    from t2t.compat.estimator.target import Target
    from t2t.compat.estimator.train_step import EstimatorStep
    from t2t.loading import find_member
    from t2t.training.optimizers import build_optimizer
    from t2t.training.train_step import TrainStep, one_device

    member = find_member(str(learned), Names(hparams="optimizer=sgd"))
    rng = np.random.default_rng(0)
    batches = [
        {side: rng.integers(2, 9, (3, 4), "int32") for side in ("inputs", "targets")}
        for _ in range(2)
    ]
    batches[1]["targets"][:, 2:] = 0  # So the mean of the cores' means would be wrong.
    spec = {side: tf.TensorSpec([3, 4], tf.int32) for side in batches[0]}

    def make(kind, *more):
        model = restored_model(*member)
        optimizer, devices = build_optimizer(model.hparams), one_device(batches_per_replica=2)
        return kind(*more, model, optimizer, spec, devices=devices, eagerly=True)

    barrier, offered = threading.Barrier(2, timeout=120), {}

    def cross_replica_sum(value, groups):
        assert groups == [[0, 1]]
        offered[threading.get_ident()] = value
        barrier.wait()
        total = tf.add_n(list(offered.values()))
        barrier.wait()
        return total

    monkeypatch.setattr(tf.compat.v1.tpu, "cross_replica_sum", cross_replica_sum)
    cores = [make(EstimatorStep, Target(True, 2)) for _ in range(2)]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        inputs = tf.nest.map_structure(tf.constant, cores[0].core_inputs(batches, 5, 0.1))
        outputs = list(pool.map(EstimatorStep.core_fn, cores, inputs))
    ordinary = make(TrainStep)
    report = ordinary(batches, 5, 0.1)
    for core, output in zip(cores, outputs, strict=True):
        assert core.parse_reports([output["report"]]) == [pytest.approx(report)]
        for name, weight in ordinary.state.weights.items():
            found = core.state.weights[name].numpy()
            np.testing.assert_allclose(found, weight.numpy(), atol=1e-6, err_msg=name)
