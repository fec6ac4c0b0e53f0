"""Image files to what a classifier's signatures take."""

from typing import Any

from t2t.data_generators.image_utils import image_record
from t2t.io import files, images
from t2t.io.example import to_example
from t2t.serving.client.transport import ImageFile
from t2t.text.image_encoder import ImageEncoder

_READ_BY_EXPORTS = (b"\x89PNG", b"\xff\xd8\xff")


def as_file(image: images.Source) -> ImageFile:
    """For the signature `image`. What is neither a PNG nor a JPEG is converted."""
    source = image if isinstance(image, bytes) else files.user_path(image)
    images.shape_of(source)  # Or any file at all would be sent.
    content = source if isinstance(source, bytes) else files.read_bytes(source)
    if content.startswith(_READ_BY_EXPORTS):
        return ImageFile(content)
    # Only the export knows the range of the data, so 16 bits and floats reach it unscaled.
    if (values := images.deep_values(source)) is not None:
        return ImageFile(images.to_deep_png(values))
    return ImageFile(images.to_png(images.read(source)))


def as_example(path: str, encoder: ImageEncoder) -> Any:
    """For the default signature. Tensor2Tensor's demands the stored size, and a label."""
    return to_example(image_record(encoder.encode(files.user_path(path)), 0))
