import gc

from vllm_guided_plugin.deadline import Deadline


def test_each_piece_of_work_between_steps_is_excused_one_collection():
    deadline = Deadline(seconds=0)
    for _ in range(3):
        deadline.begin_work()
        gc.collect()
        assert not deadline.has_passed()
    gc.collect()
    assert deadline.has_passed()
