from t2t.serving.protocol import RequestError as Refusal  # noqa: F401
