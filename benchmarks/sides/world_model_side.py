"""Plays the actions of held-out episodes in a learned environment."""

import statistics
from typing import Any

import numpy as np
import timing

from t2t import registry
from t2t.checkpoints import run_folder
from t2t.io import example, images, tfrecord
from t2t.rl import WorldModelEnv


def replay(run: str) -> dict[str, Any]:
    """Each episode starts from its first frames, and sees no real one after those.

    A step is right if, of all the different frames in the data, the true one is the nearest.
    """
    env = WorldModelEnv(run)
    seen = env.context_length
    episodes = [one for one in _episodes(run, "eval") if len(one[0]) > seen]
    known = np.concatenate([frames for frames, _ in episodes + _episodes(run, "train")])
    known = np.unique(known, axis=0).astype(np.float32)
    seconds, right = [], {False: 0, True: 0}
    shuffled = iter(np.random.default_rng(0).permutation(np.hstack([a for _, a in episodes])))
    for is_shuffled in right:
        for frames, actions in episodes:
            env.reset(seed=0, options={"frames": frames[:seen], "actions": actions[: seen - 1]})
            for truth, action in zip(frames[seen:], actions[seen - 1 :], strict=True):
                took, (frame, *_) = timing.timed(
                    env.step, next(shuffled) if is_shuffled else action
                )
                nearest = known[np.square(known - frame).sum((1, 2, 3)).argmin()]
                right[is_shuffled] += np.array_equal(nearest, truth)
                seconds.append(took)
    counts = {"right": right[False], "right_if_shuffled": right[True], "steps": len(seconds) // 2}
    return {"seconds": statistics.median(seconds), "episodes": len(episodes), **counts}


def _episodes(run: str, split: str) -> list[tuple[list[np.ndarray], list[int]]]:
    """Returns each episode's frames, and the actions between them."""
    names, episodes = run_folder.read(run).names, []
    for path in registry.problem(names.problem).data_files(names.data_dir, split):
        for record in map(example.parse, tfrecord.read_records(path)):
            if record["frame_number"] == [0]:
                episodes.append(([], []))
            episodes[-1][0].append(images.read(record["image/encoded"][0]))
            episodes[-1][1].extend(record["action"])
    return [(frames, actions[:-1]) for frames, actions in episodes]


if __name__ == "__main__":
    timing.main(replay)
