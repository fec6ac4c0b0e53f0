import contextlib
import itertools

import pytest

from t2t.errors import UserError
from t2t.rl import Restarter


class Crash(Exception):
    pass


def save(folder, step):
    (folder / f"model.ckpt-{step}.safetensors").touch()


def two_stages(folder, log, tick):
    """Three turns of each stage, on one global step. It saves after every step."""
    for turn, (stage, steps) in itertools.product((1, 2, 3), [("model", 3), ("agent", 2)]):
        restarter = Restarter(stage, folder, turn * steps)
        tick()
        if restarter.should_skip:
            continue
        with restarter.training_loop():
            end = restarter.target_global_step
            for step in range(end - restarter.steps_to_go + 1, end + 1):
                tick()
                save(folder, step)
                log.append((stage, step))
            tick()


def test_stages_take_their_own_steps_wherever_the_loop_crashes(tmp_path):
    expected = list(zip((["model"] * 3 + ["agent"] * 2) * 3, range(1, 16), strict=True))
    for moment in range(27):
        folder, log, crashes = tmp_path / str(moment), [], 0
        for fatal in (moment, moment, None):  # The second crash comes at a later point, or never.
            ticks = itertools.count()

            def tick(ticks=ticks, fatal=fatal):
                if next(ticks) == fatal:
                    raise Crash

            try:
                two_stages(folder, log, tick)
            except Crash:
                crashes += 1
        assert crashes and log == expected


def test_it_goes_on_from_the_files_of_tensor2tensor(tmp_path):
    (tmp_path / "model.ckpt-130.index").touch()
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-130"\n')
    (tmp_path / "policy_step_counter").write_text("50 120")
    restarter = Restarter("policy", str(tmp_path), target_local_step=100)
    assert (restarter.should_skip, restarter.restarting) == (False, True)
    assert (restarter.steps_to_go, restarter.target_global_step) == (40, 170)
    with restarter.training_loop():
        pass
    assert (tmp_path / "policy_step_counter").read_text() == "100 -1"


def test_entering_a_finished_turn_leaves_a_later_one_alone(tmp_path):
    with Restarter("model", tmp_path, 5).training_loop():
        save(tmp_path, 5)
    with contextlib.suppress(Crash), Restarter("model", tmp_path, 10).training_loop():
        save(tmp_path, 7)
        raise Crash
    finished = Restarter("model", tmp_path, 5)
    assert finished.should_skip and finished.target_global_step is None
    with finished.training_loop():
        pass
    assert Restarter("model", tmp_path, 10).steps_to_go == 3


@pytest.mark.parametrize("text", [b"", b"5", b"a b", b"\xff"])
def test_a_damaged_counter_is_named(tmp_path, text):
    (tmp_path / "model_step_counter").write_bytes(text)
    with pytest.raises(UserError, match="model_step_counter is damaged"):
        Restarter("model", tmp_path, 5)


def test_old_code_finds_it():
    from tensor2tensor.rl import restarter

    assert restarter.Restarter is Restarter
