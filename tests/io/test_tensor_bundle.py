import numpy as np
import pytest
import tensorflow as tf

from t2t.io import tensor_bundle

DTYPES = "float32 float64 float16 bfloat16 int8 uint8 int16 uint16 int32 uint32 int64 bool".split()


def save(prefix, names, tensors, slices=None):
    specs = slices or [""] * len(names)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=tensors
    )
    return str(prefix)


def assert_reads_as_tensorflow_does(prefix):
    found, reader = tensor_bundle.read(prefix), tf.train.load_checkpoint(prefix)
    assert list(found) == sorted(reader.get_variable_to_shape_map())
    for name, value in found.items():
        expected = np.asarray(reader.get_tensor(name), object if value.dtype.hasobject else None)
        np.testing.assert_array_equal(value, expected, name, strict=True)
    return found


def test_each_type_and_shape(tmp_path):
    values = np.random.default_rng(0).uniform(0, 100, (3, 1, 5))
    tensors = {f"über/{dtype}": tf.cast(values, dtype) for dtype in DTYPES}
    tensors |= {"scalar": tf.constant(7), "empty": tf.zeros((0, 3))}
    tensors |= {"strings": tf.constant([["a", ""], ["b" * 300, "\0"]]), "string": tf.constant("x")}
    found = assert_reads_as_tensorflow_does(save(tmp_path / "a", [*tensors], [*tensors.values()]))
    assert len(found) == len(tensors)


def test_merged_shards_with_an_index_of_several_blocks(tmp_path):
    parts = []
    for shard in range(3):
        names = [f"layer_{n}/{shard}/{'long' * 100}" for n in range(400)]
        parts.append(save(tmp_path / str(shard), names, [[n, shard] for n in range(400)]))
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=f"{tmp_path}/all")
    assert (tmp_path / "all.index").stat().st_size > 2**18
    assert len(assert_reads_as_tensorflow_does(f"{tmp_path}/all")) == 1200


def test_a_partitioned_variable_is_joined(tmp_path):
    whole = np.arange(18_000.0).reshape(9000, 2)
    ends = [(0, 63), (63, 64), (64, 8192), (8192, 9000)]
    slices = [f"9000 2 {start},{end - start}:-" for start, end in ends]
    parts = [whole[start:end] for start, end in ends]
    found = assert_reads_as_tensorflow_does(save(tmp_path / "a", ["w"] * 4, parts, slices))
    np.testing.assert_array_equal(found["w"], whole)
    with pytest.raises(tensor_bundle.DamagedBundle, match="a slice of w is missing"):
        tensor_bundle.read(save(tmp_path / "b", ["w"] * 3, parts[:3], slices[:3]))


@pytest.mark.parametrize("ending", [".index", ".data-00000-of-00001"])
def test_no_changed_byte_and_no_cut_gives_other_values(ending, tmp_path):
    prefix = save(tmp_path / "a", ["b", "s", "w"], [[1, 2], ["text", ""], [[0.5, 2.0]]])
    expected, path = tensor_bundle.read(prefix), tmp_path / f"a{ending}"
    content, refused = path.read_bytes(), 0
    for at, byte in enumerate(content):
        for damaged in (content[:at], content[:at] + bytes([byte ^ 0x81]) + content[at + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_equal(tensor_bundle.read(prefix), expected)
            except tensor_bundle.DamagedBundle:
                refused += 1
    assert refused > 1.5 * len(content)  # The rest is padding, which nothing reads.
