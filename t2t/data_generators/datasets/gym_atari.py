"""Rollouts of Atari games, under Tensor2Tensor's names: `gym_pong_deterministic-v4_random`."""

import contextlib
import itertools
from typing import Any

from t2t import registry
from t2t.data_generators.engine import manifest
from t2t.data_generators.image_utils import ENCODED
from t2t.data_generators.own_files import gym_recorder
from t2t.data_generators.own_files.gym_rollouts import Description, GymRollouts
from t2t.io import example, images, tfrecord

# A name for each choice of words. tools/update_registry_index.py reads this.
PROBLEM_PATTERN = (
    "gym_{GAME}{MODE}_random",
    {
        "GAME": """air_raid alien amidar assault asterix asteroids atlantis bank_heist battle_zone
            beam_rider berzerk bowling boxing breakout carnival centipede chopper_command
            crazy_climber demon_attack double_dunk elevator_action enduro fishing_derby freeway
            frostbite gopher gravitar hero ice_hockey jamesbond journey_escape kangaroo krull
            kung_fu_master montezuma_revenge ms_pacman name_this_game phoenix pitfall pong pooyan
            private_eye qbert riverraid road_runner robotank seaquest skiing solaris space_invaders
            star_gunner tennis time_pilot tutankham up_n_down venture video_pinball wizard_of_wor
            yars_revenge zaxxon""",
        "MODE": "-v0 -v4 _deterministic-v0 _deterministic-v4 _no_frameskip-v0 _no_frameskip-v4",
    },
)


class AtariRollouts(GymRollouts):
    """The modes are those of the gym of 2020, of which ale-py has since dropped or changed some."""

    datagen_options = ("env_frames", "image_size", "reward_range")
    reward_range: str | None = "-1,1"  # Part of these problems, as in Tensor2Tensor.
    env: str
    mode: str

    def make_env(self) -> Any:
        pace, _, version = self.mode.partition("-")
        is_sticky = version == "v0"
        skip = 3 if self.env == "ALE/SpaceInvaders-v5" else 4  # At 4 its lasers cannot be seen.
        frameskip, max_steps = {
            "": ((2, 5), 10_000 if is_sticky else 100_000),
            "_deterministic": (skip, 100_000),
            "_no_frameskip": (1, skip * 100_000),
        }[pace]
        arguments = {
            "frameskip": frameskip,
            "repeat_action_probability": 0.25 if is_sticky else 0.0,
            "max_episode_steps": max_steps,
            "max_num_frames_per_episode": None,
        }
        return gym_recorder.make(self.env, arguments)

    def default_size(self, height: int, width: int) -> tuple[int, int]:
        return height // 2, width // 2

    def _infer_description(self, data_dir: str) -> Description:
        """Tensor2Tensor's folders have only shards."""
        paths = manifest.find_shards(self.filepattern(data_dir, "train")) if data_dir else []
        for record in itertools.chain.from_iterable(map(tfrecord.read_records, paths)):
            shape = images.shape_of(example.parse(record)[ENCODED][0])
            with contextlib.closing(self.make_env()) as env:
                return Description.of(env, shape, [-1, 1])
        return super()._infer_description(data_dir)


def _register_games() -> None:
    pattern, words = PROBLEM_PATTERN
    for game, mode in itertools.product(words["GAME"].split(), words["MODE"].split()):
        name = pattern.format(GAME=game, MODE=mode)
        env = f"ALE/{game.title().replace('_', '')}-v5"
        fields = {"env": env, "mode": mode, "__module__": __name__}
        registry.register_problem(name)(type(name, (AtariRollouts,), fields))


_register_games()
