"""Finds the clips in a user's folder."""

import collections
import os

from t2t.data_generators.engine import session
from t2t.data_generators.own_files import image_listing as image_folders
from t2t.errors import UserError
from t2t.io import files, videos


def find(source: str) -> list[str]:
    """Returns the files of clips and the folders of frames at `source`, at any depth."""
    if not files.exists(source):
        raise UserError(f"{source} does not exist. Give a clip, or a folder of clips.")
    if not files.is_dir(source):
        return [source]
    paths = image_folders.below(source)
    clips = [path for path in paths if path.lower().endswith(videos.EXTENSIONS)]
    frames = collections.Counter(map(os.path.dirname, filter(videos.is_frame, paths)))
    beside = collections.Counter(map(os.path.dirname, clips))
    # An image or so for each clip is its poster.
    folders = [folder for folder, count in frames.items() if count > beside[folder] + 1]
    others = len(paths) - len(clips) - sum(frames[folder] for folder in folders)
    session.report_skipped(source, "files that are no clips", others)
    if not clips and not folders:
        raise UserError(
            f"{source} holds no clips: files that end in such as .mp4, .gif or .npz, or folders "
            "of frames."
        )
    return sorted([*clips, *folders], key=videos.natural_order)
