import itertools
import json
import shutil
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from t2t import registry
from t2t.bin import datagen
from t2t.data_generators.own_files import gym_spaces
from t2t.data_generators.problem import default_model_hparams
from t2t.io import example, images, tfrecord
from tests.rl import corridor

PONG = "gym_pong_deterministic-v4_random"


def generate(folder, *flags, problem="gym_rollouts", frames=220):
    named = [f"--problem={problem}", f"--data_dir={folder}", f"--tmp_dir={folder}"]
    return datagen.COMMAND.main([*named, f"--env_frames={frames}", *flags])


def records(folder, split="train"):
    paths = sorted(folder.glob(f"*-{split}-*"))
    return [example.parse(one) for path in paths for one in tfrecord.read_records(path)]


def frame_of(record):
    return images.read(record["image/encoded"][0])


def test_an_action_leads_to_the_next_frame_and_a_reward_comes_with_its_own(tmp_path):
    assert generate(tmp_path, f"--env={corridor.ID}", '--env_kwargs={"falls": true}') == 0
    train = records(tmp_path)
    assert (len(train), len(records(tmp_path, "dev"))) == (200, 20)
    ends = set()
    for before, after in itertools.pairwise(train):
        if after["frame_number"] == [0]:
            assert (before["done"], before["action"], after["reward"]) == ([1], [0], [1])
            continue
        place, reward = corridor.move(corridor.place_in(frame_of(before)), before["action"][0])
        assert np.array_equal(frame_of(after), corridor.image(place))
        assert (after["reward"], after["unclipped_reward"]) == ([reward + 1], [reward])
        is_late, has_fallen = after["frame_number"] == [10], not (place or reward)
        assert (after["done"], after["truncated"]) == ([is_late or has_fallen], [is_late])
        ends.add((is_late, has_fallen))
    assert ends >= {(True, False), (False, True)}


def test_windows_line_up_in_the_same_way(tmp_path):
    assert generate(tmp_path, f"--env={corridor.ID}", frames=66) == 0
    hparams = default_model_hparams().replace(video_num_input_frames=2, video_num_target_frames=2)
    dataset = registry.problem("gym_rollouts").dataset("train", str(tmp_path), hparams=hparams)
    windows = list(dataset.as_numpy_iterator())
    assert len(windows) == 5 * 8 + 2  # Five episodes of 11 frames, and 5 frames of another.
    for one in windows:
        places = list(map(corridor.place_in, [*one["inputs"], *one["targets"]]))
        actions, rewards = (
            np.append(one[f"input_{name}"], one[f"target_{name}"]) for name in ("action", "reward")
        )
        expected = list(map(corridor.move, places[:-1], actions))
        assert expected == list(zip(places[1:], rewards[1:] - 1, strict=True))


def test_the_seed_decides_the_rollouts(tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        assert generate(tmp_path / name, f"--env={corridor.ID}", f"--random_seed={seed}") == 0
    assert records(tmp_path / "a") == records(tmp_path / "b") != records(tmp_path / "c")
    assert records(tmp_path / "a", "dev") != records(tmp_path / "a")[:20]


def test_rewards_that_do_not_fit_their_classes_are_reported(tmp_path, capsys):
    flags = [f"--env={corridor.ID}", '--env_kwargs={"scale": 3}']
    assert generate(tmp_path, *flags, "--reward_range=-3,2") == 0
    pairs = {(one["unclipped_reward"][0], one["reward"][0]) for one in records(tmp_path)}
    assert pairs == {(-3, 0), (0, 3), (3, 5)}
    assert "from 3 to 3, were clipped" in capsys.readouterr().err


@pytest.mark.parametrize("scale", [20, 0.25, 5000])
def test_rewards_of_any_size_keep_their_own_classes(tmp_path, scale):
    assert generate(tmp_path, f"--env={corridor.ID}", f'--env_kwargs={{"scale": {scale}}}') == 0
    stored = json.loads((tmp_path / "vocab.gym_rollouts.json").read_text())
    least, greatest = stored["reward_range"]
    values = stored.get("reward_values", range(least, greatest + 1))
    pairs = {(one["unclipped_reward"][0], values[one["reward"][0]]) for one in records(tmp_path)}
    assert pairs == {(one, one) for one in (-scale, 0, scale)}


def test_continuous_rewards_get_levels_over_their_whole_range(tmp_path):
    class Noisy(corridor.Corridor):
        def step(self, action):
            frame, _, *rest = super().step(action)
            return frame, self.np_random.normal() ** 5, *rest

    gymnasium.register("Noisy-v0", Noisy, max_episode_steps=100)
    assert generate(tmp_path, "--env=Noisy-v0", frames=660) == 0
    values = json.loads((tmp_path / "vocab.gym_rollouts.json").read_text())["reward_values"]
    errors = [values[one["reward"][0]] - one["unclipped_reward"][0] for one in records(tmp_path)]
    assert len(values) <= 257 and np.abs(errors).max() < np.ptp(values) / 100


def test_an_environment_without_images_is_rendered(tmp_path, capfd):
    assert generate(tmp_path, "--env=Pendulum-v1", "--image_size=32", frames=22) == 0
    assert capfd.readouterr().out == ""
    train = records(tmp_path)
    assert frame_of(train[0]).shape == (32, 32, 3)
    assert not np.array_equal(frame_of(train[0]), frame_of(train[-1]))
    torques = [one["action"][0] for one in train]
    assert len(set(torques)) == 20 and max(map(abs, torques)) <= 2


def test_atari_has_the_layout_of_the_original_whose_folders_open(tmp_path):
    assert generate(tmp_path / "new", problem=PONG, frames=22) == 0
    [first, *_] = records(tmp_path / "new")
    assert (first["image/height"], first["image/width"]) == ([105], [80])
    assert first.keys() >= {"frame_number", "epoch", "action", "reward", "unclipped_reward", "done"}

    (tmp_path / "old").mkdir()
    for path in (tmp_path / "new").glob("*-of-*"):
        shutil.copy(path, tmp_path / "old" / f"{path.name}.-1")
    problem = registry.problem(PONG)
    sizes = problem.get_hparams(default_model_hparams().replace(data_dir=str(tmp_path / "old")))
    assert (sizes.vocab_size["input_action"], sizes.vocab_size["target_reward"]) == (6, 3)
    assert problem.frame_shape == [105, 80, 3]
    assert len(problem.data_files(str(tmp_path / "old"), "train")) == 10


@pytest.mark.parametrize(
    ("name", "skips", "stickiness"),
    [
        ("gym_space_invaders_deterministic-v0_random", {3}, 0.25),
        ("gym_up_n_down_no_frameskip-v4_random", {1}, 0),
        ("gym_pong-v4_random", {2, 3, 4}, 0),
    ],
)
def test_an_atari_name_sets_the_pace(name, skips, stickiness):
    with registry.problem(name).make_env() as env:
        env.reset(seed=0)
        numbers = [env.step(0)[4]["frame_number"] for _ in range(30)]
        assert set(np.diff(numbers)) == skips
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == stickiness


def test_each_atari_name_of_the_original_is_a_game_and_few_lines_list_them(shared):
    import ale_py

    gymnasium.register_envs(ale_py)
    original = json.loads((shared / "reference/registry.json").read_text())["problems"]
    names = {name for name in registry.list_problems() if name.startswith("gym_")}
    assert names - {"gym_rollouts"} == {name for name in original if name.startswith("gym_")}
    for name in names - {"gym_rollouts"}:
        assert registry.problem(name).env in gymnasium.registry
    assert registry.help_string().count("gym_") == 2


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Discrete(3, start=-1), 1),
        (spaces.Box(-np.inf, 2, (2, 3)), 6),
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), 5),
        (spaces.MultiBinary(4), 4),
        (spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple([spaces.Box(0, 1)]))]), 3),
    ],
)
def test_an_action_space_comes_back_from_json(space, size):
    rebuilt = gym_spaces.rebuild(json.loads(json.dumps(gym_spaces.describe(space), sort_keys=True)))
    space.seed(0)
    action = gym_spaces.checked(rebuilt, space.sample())
    encoded = gym_spaces.encode(space, action)
    assert rebuilt == space and encoded.shape == (size,)
    assert np.array_equal(gym_spaces.encode(rebuilt, action), encoded)


class Blind(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(2)


class Talking(corridor.Corridor):
    def __init__(self):
        self.action_space = spaces.Text(5)


gymnasium.register("Blind-v0", Blind)
gymnasium.register("Talking-v0", Talking)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --env"),
        (["--env=Coridor-v0"], "Did you mean: `Corridor`"),
        (["--env=Blind-v0"], "shows no images"),
        (["--env=Talking-v0"], "cannot be recorded"),
        (["--env=Corridor-v0", "--env_kwargs=falls=1"], "must be a JSON object"),
        (["--env=Corridor-v0", '--env_kwargs={"fals": 1}'], "'fals'"),
        (["--env=Corridor-v0", "--reward_range=1,-1"], "the smaller first"),
        (["--env=Corridor-v0", '--env_kwargs={"scale": NaN}'], "the reward nan"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*NaN")
def test_a_mistake_is_named_and_leaves_no_data(tmp_path, capsys, flags, message):
    assert generate(tmp_path, *flags) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("package", "extra"), [("gymnasium", "'gym'"), ("ale_py", "'atari'")])
def test_a_missing_extra_is_named(tmp_path, capsys, monkeypatch, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(gymnasium.registry, "ALE/Pong-v5", raising=False)
    assert generate(tmp_path, "--env=ALE/Pong-v5") == 2
    assert extra in capsys.readouterr().err
