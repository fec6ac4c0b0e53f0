import json
import os
from unittest import mock

import pytest
import tensorflow as tf

from t2t.bin import make_tf_configs, run_flags, trainer
from t2t.errors import UserError
from t2t.training.cluster import Cluster, find_cluster
from t2t.training.devices import usable_devices
from t2t.training.options import DeviceOptions
from t2t.training.tensorflow import strategies

# As Tensor2Tensor prints them.
ASYNCHRONOUS_WORKER = (
    '\'{"cluster": {"ps": ["c:3"], "chief": ["a:1"], "worker": ["b:2"]}, "task": {"type": '
    '"worker", "index": 0}, "environment": "cloud"}\'\t--master=grpc://b:2 --ps_replicas=1 '
    "--worker_replicas=2 --worker_gpu=1 --worker_id=1 --ps_gpu=0  --schedule=train "
    "--worker_job='/job:worker'"
)


def printed(capsys, *flags):
    assert make_tf_configs.COMMAND.main(flags) == 0
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("'")]


def test_the_lines_are_the_originals(capsys):
    assert printed(capsys, "--masters=a:1,b:2", "--ps=c:3")[1] == ASYNCHRONOUS_WORKER


@pytest.mark.parametrize(
    ("flags", "tasks", "serving"),
    [
        (["--masters=a:1,b:2,[::1]:3"], ["chief0", "worker0", "worker1"], [0, 0, 0]),
        (["--masters=a:1", "--ps=b:2, c:3"], ["chief0", "ps0", "ps1"], [0, 1, 1]),
        (["--masters=a:1,b:2", "--ps=c:3"], ["chief0", "worker0", "ps0"], [0, 1, 1]),
    ],
)
def test_each_printed_line_gives_its_machine_a_role(capsys, monkeypatch, flags, tasks, serving):
    clusters = []
    for line in printed(capsys, *flags):
        config, own_flags = line.replace("'", "").split("\t")
        monkeypatch.setenv("TF_CONFIG", config)
        values = trainer.COMMAND.parse(own_flags.split())
        clusters.append(find_cluster(trainer.training_options(values).devices))
    assert ["{}{}".format(*cluster.task) for cluster in clusters] == tasks
    assert [cluster.only_serves for cluster in clusters] == serving


@pytest.mark.parametrize("number", range(3))
def test_no_machine_opens_its_port_unasked(capsys, monkeypatch, tmp_path, number):
    monkeypatch.setattr(strategies, "serve", lambda _: pytest.fail("A server was started."))
    addresses = ["--masters=127.0.0.1:1,127.0.0.1:2", "--ps=127.0.0.1:3"]
    config, own_flags = printed(capsys, *addresses)[number].replace("'", "").split("\t")
    monkeypatch.setenv("TF_CONFIG", config)
    assert trainer.COMMAND.main([*own_flags.split(), f"--output_dir={tmp_path}"]) == 2
    assert "--listen_on_all_interfaces" in capsys.readouterr().err
    line = printed(capsys, *addresses, "--listen_on_all_interfaces")[number]
    assert line.endswith(" --listen_on_all_interfaces")


def config(jobs, job="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": job, "index": index}})


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {"worker_replicas": 2}, "describes no cluster"),
        ("{}", {"master": "grpc://a:1"}, "--master needs"),
        ("{'cluster': 1}", {}, "not valid JSON"),
        ('{"cluster": {"worker": ["a:1"]}}', {}, 'a "task"'),
        (config({"worker": ["a:1", "b:2"]}), {"worker_replicas": 3}, "lists 2"),
        (config({"worker": ["a:1", "b:2"]}, index=2), {}, "worker 2"),
        (config({"worker": ["a:1", "a:1"]}), {}, "twice"),
        (config({"worker": ["a:1", "b"]}), {}, "'b' is not an address"),
        (config({"workers": ["a:1"]}), {}, "has 'workers'"),
        (config({"worker": ["a:1", "b:2"], "ps": ["c:3"]}), {"sync": True}, "one master"),
    ],
)
def test_a_mistake_in_the_cluster_is_named(monkeypatch, text, options, message):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match=message):
        find_cluster(DeviceOptions(**options))


@pytest.mark.parametrize(
    ("shown", "flags", "visible"),
    [
        ("", ["--gpu_order=2 0"], "2,0"),
        ("4,5,6", ["--gpu_order=2 0"], "6,4"),
        ("4,5", ["--worker_gpu=0"], "-1"),
        ("4,5", ["--worker_gpu=2"], "4,5"),
    ],
)
def test_flags_choose_the_gpus(monkeypatch, shown, flags, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", shown)
    run_flags.set_up(trainer.COMMAND.parse(flags))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible


@pytest.mark.parametrize(
    ("present", "wanted", "used"), [(8, 4, 4), (3, 4, 2), (4, 7, 1), (0, 2, 0), (2, 0, 0)]
)
def test_too_few_gpus_share_the_batches_equally(present, wanted, used):
    assert usable_devices(present, wanted) == used


@pytest.mark.parametrize(("gpus", "expected"), [(["GPU:0"], "NCCL"), ([], "AUTO")])
def test_workers_with_gpus_sum_over_nccl(gpus, expected, monkeypatch):
    strategy = mock.Mock(**{"return_value.num_replicas_in_sync": 2})
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", strategy)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config, "set_visible_devices", mock.Mock())
    cluster = Cluster(["127.0.0.1:1", "127.0.0.1:2"], [], False, 0)
    monkeypatch.setattr(strategies, "find_cluster", lambda _: cluster)
    strategies.choose_devices(DeviceOptions())
    assert strategy.call_args.args[1].implementation.name == expected


@pytest.mark.parametrize(
    ("workers", "is_server", "gpus"), [(2, False, {"GPU": 1}), (2, True, {"GPU": 0}), (1, True, {})]
)
def test_an_asynchronous_worker_offers_one_gpu(workers, is_server, gpus, monkeypatch):
    monkeypatch.setattr(tf.distribute, "Server", server := mock.Mock(side_effect=SystemExit))
    addresses = ["127.0.0.1:1", "127.0.0.1:2"][:workers]
    with pytest.raises(SystemExit):
        strategies.serve(Cluster(addresses, ["127.0.0.1:3"], is_server, int(not is_server)))
    assert dict(server.call_args.kwargs["config"].device_count) == gpus


def test_a_machine_without_a_tpu_says_so():
    # The address "local" makes the resolver ask nobody.
    with pytest.raises(UserError, match="cannot use the TPU at 'local'"):
        strategies.choose_devices(DeviceOptions(use_tpu=True, master="local"))
