from t2t.tasks.text.decoding import decode_split  # noqa: F401
