"""Finds the pictures that a flag names."""

from collections.abc import Sequence

from t2t.data_generators.own_files import image_listing as picture_folders
from t2t.errors import UserError
from t2t.io import files, images


def is_named_as_picture(path: str) -> bool:
    return path.lower().endswith(images.EXTENSIONS)


def holds_pictures(source: str) -> bool:
    """Whether it is a picture or a folder, and so no list."""
    return is_named_as_picture(source) or files.is_dir(source)


def pictures_at(source: str) -> list[str]:
    """Returns the picture itself, or those in and below a folder, sorted."""
    if not files.is_dir(source):
        return [source]
    if found := list(filter(is_named_as_picture, picture_folders.below(source))):
        return found
    raise UserError(f"{source} holds no pictures, such as files that end in .png or .jpg.")


def refuse_skipped(faults: Sequence[str]) -> None:
    """Ends a command, after it has written its other results, if some inputs got none."""
    if faults:
        raise UserError(
            f"{len(faults):,} of the inputs got no result; the others were written. {faults[0]}"
        )
