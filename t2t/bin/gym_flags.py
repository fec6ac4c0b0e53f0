"""The flags of the problems that record an environment."""

from t2t.bin import flag

FLAGS = [
    flag.string("env", "For gym_rollouts: a Gymnasium id, such as CartPole-v1 or ALE/Pong-v5."),
    flag.string("env_kwargs", 'For rollouts: its arguments as JSON, {"is_slippery": false}.'),
    flag.integer("env_frames", "For rollouts: how many frames. Default: 10,000.", minimum=1),
    flag.string("reward_range", "For rollouts: clip and round rewards to a range, such as -1,1."),
]
