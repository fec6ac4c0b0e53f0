"""A tiny deterministic environment, whose frames tell its state."""

import gymnasium
import numpy as np
from gymnasium import spaces

PLACES, SIDE = 4, 8
ID = "Corridor-v0"
SMALL = "hidden_size=12,num_compress_steps=1,filter_double_steps=1,num_hidden_layers=1"


def image(place):
    frame = np.zeros((SIDE, SIDE, 3), np.uint8)
    frame[:, 2 * place : 2 * place + 2] = 250, 200, 100
    return frame


def place_in(frame):
    return int(np.asarray(frame, float).reshape(SIDE, PLACES, -1).sum((0, 2)).argmax())


def move(place, action):
    """Returns the next place, and the reward: 1 for a step to the right, -1 to the left."""
    following = min(max(place + (1 if action else -1), 0), PLACES - 1)
    return following, float(following - place)


class Corridor(gymnasium.Env):
    """Action 0 goes left and 1 right. With `falls`, the left wall ends the episode."""

    observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)

    def __init__(self, falls=False, scale=1):
        self.action_space = spaces.Discrete(2)
        self.falls, self.scale = falls, scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(PLACES))
        return image(self.place), {}

    def step(self, action):
        self.place, reward = move(self.place, action)
        has_fallen = self.falls and not (self.place or reward)
        return image(self.place), reward * self.scale, has_fallen, False, {}


if ID not in gymnasium.registry:
    gymnasium.register(ID, Corridor, max_episode_steps=10)
