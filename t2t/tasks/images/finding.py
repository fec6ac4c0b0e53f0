"""Finds the images that a flag names."""

from t2t.data_generators.own_files import image_listing as image_folders
from t2t.errors import UserError
from t2t.io import files, images


def is_named_as_image(path: str) -> bool:
    return path.lower().endswith(images.EXTENSIONS)


def holds_images(source: str) -> bool:
    """Whether it is an image or a folder, and so no list."""
    return is_named_as_image(source) or files.is_dir(source)


def images_at(source: str) -> list[str]:
    """Returns the image itself, or those in and below a folder, sorted."""
    if not files.is_dir(source):
        return [source]
    if found := list(filter(is_named_as_image, image_folders.below(source))):
        return found
    raise UserError(f"{source} holds no images, such as files that end in .png or .jpg.")
