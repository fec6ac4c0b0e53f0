import itertools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import t2t
from t2t.errors import UserError
from t2t.rl import WorldModelEnv, train_world_model
from tests.rl import corridor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corridor")
    train_world_model(
        folder / "run",
        folder / "data",
        env=corridor.ID,
        env_frames=440,
        epochs=1,
        steps_per_epoch=200,
        hparams=f"{corridor.SMALL},video_num_target_frames=1,batch_size=16,"
        "learning_rate_constant=0.04",
        random_seed=1,
    )
    return folder / "run"


@pytest.fixture(scope="module")
def env(run):
    return WorldModelEnv(run, horizon=4)


@pytest.mark.jax
def test_it_follows_the_action_taken(env):
    for seed, actions in enumerate(itertools.product((0, 1), repeat=4)):
        place = corridor.place_in(env.reset(seed=seed)[0])
        for count, action in enumerate(actions, 1):
            place, reward = corridor.move(place, action)
            frame, *rest, _ = env.step(action)
            assert (corridor.place_in(frame), *rest) == (place, reward, False, count == 4)


def test_it_passes_the_checker_without_a_warning(run, recwarn):
    check_env(
        gymnasium.make(
            "t2t.rl.learned_env:t2t/WorldModel-v0", run=run, render_mode="rgb_array"
        ).unwrapped
    )
    assert not [one.message for one in recwarn if "gymnasium" in one.filename]


def test_the_seed_chooses_the_start(env):
    places = [[corridor.place_in(env.reset(seed=seed)[0]) for seed in range(20)] for _ in "ab"]
    assert places[0] == places[1] and len(set(places[0])) > 1


@pytest.mark.jax
def test_from_given_frames_it_steps_as_the_model_predicts(env, run):
    frames, actions = [corridor.image(place) for place in (0, 1, 2)], [1, 1, 0, 0, 1]
    env.reset(options={"frames": frames, "actions": actions[:2], "rewards": [0, 1, 1]})
    stepped = [env.step(action)[0] for action in actions[2:]]
    predicted = t2t.load(run).predict(frames, 3, actions=actions, rewards=[1, 2, 2])
    np.testing.assert_allclose(stepped, predicted.astype(int), atol=1)


def test_mistakes_are_named(env):
    env.reset(seed=0)
    for action in (2, -1, 0.5, "left", None, [0, 1]):
        with pytest.raises(UserError, match=r"is not one of Discrete\(2\)"):
            env.step(action)
    for options, message in [
        ({"frames": [corridor.image(0)]}, "at least 2 frames"),
        ({"frames": np.zeros((2, 4, 4, 3), np.uint8), "actions": [0]}, "Each frame must be"),
        ({"frame": 0}, "not 'frame'"),
    ]:
        with pytest.raises(UserError, match=message):
            env.reset(options=options)


def test_a_model_that_predicts_no_rewards_is_refused(run, monkeypatch):
    loaded = t2t.load(run)
    loaded.model.predicts_rewards = False
    monkeypatch.setattr("t2t.rl.learned_env.load", lambda *_, **__: loaded)
    with pytest.raises(UserError, match="rewards=False"):
        WorldModelEnv(run)
    env = WorldModelEnv(run, rewards=False)
    env.reset(seed=0)
    assert env.step(1)[1] == 0


WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None
import numpy as np, t2t
model = t2t.load(sys.argv[1], backend="jax")
frames = np.zeros((2, *model.frame_shape), "uint8")
assert model.predict(frames, 2, actions=[0, 1, 0], rewards=[1, 1]).shape == frames.shape
"""


@pytest.mark.jax_only
def test_on_jax_a_run_predicts_without_tensorflow(run):
    subprocess.run([sys.executable, "-c", WITHOUT_TENSORFLOW, run], check=True)
