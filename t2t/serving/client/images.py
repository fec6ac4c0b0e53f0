from t2t.serving.client.codec import image_file as as_file  # noqa: F401
