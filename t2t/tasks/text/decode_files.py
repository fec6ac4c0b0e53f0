from t2t.tasks.text.decoding import decode_file  # noqa: F401
