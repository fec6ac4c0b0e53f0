"""The encoders of `t2t.text` again, as core TensorFlow operations that an export can hold."""
