import asyncio
import threading

from t2t.serving.protocol import RequestError
from t2t.serving.server.batcher import Batcher
from t2t.serving.server.options import Limits
from t2t.serving.server.servable import Instance

BAD = 13


def run_requests(requests, workers=1, **limits):
    """Requests are lists of instances or lengths. All come while the workers are busy."""
    batches, gate = [], threading.Event()

    def run(batch):
        assert gate.wait(60)
        lengths = [one.length for one in batch]
        batches.append(lengths)
        if BAD in lengths:
            raise RequestError("Unlucky.")
        return [{"length": length} for length in lengths]

    async def main():
        batcher = Batcher(run, workers, Limits(**limits), lambda size: None)
        tasks = [
            asyncio.create_task(
                batcher.submit([Instance("s", {}, n) if type(n) is int else n for n in request])
            )
            for request in [*[[0]] * workers, *requests]
        ]
        await asyncio.sleep(0)
        gate.set()
        answers = await asyncio.gather(*tasks, return_exceptions=True)
        await batcher.close()
        return answers[workers:]

    return asyncio.run(main()), [batch for batch in batches if batch != [0]]


def test_similar_lengths_share_a_batch_and_answers_keep_their_order():
    answers, batches = run_requests([[20, 40, 21], [39], [22, 38]], max_batch_size=3)
    assert batches == [[40, 39, 38], [21, 22, 20]]
    assert [[row["length"] for row in rows] for rows in answers] == [[20, 40, 21], [39], [22, 38]]


def test_a_long_input_does_not_hold_up_short_ones_nor_fill_the_memory():
    _, batches = run_requests([[5], [1000] * 4, [6]])
    assert batches == [[5, 6], [1000] * 3, [1000]]


def test_requests_take_turns():
    _, batches = run_requests([[1000] * 64, [900] * 64, [5]])
    assert [5] in batches[:3]


def test_a_small_request_joins_the_next_batch_of_large_ones():
    _, batches = run_requests([[20] * 640, [21] * 640, [9]])
    assert 9 in batches[0]


def test_signatures_and_groups_stay_apart():
    instances = [Instance("s", {}, 1), Instance("t", {}, 2), Instance("s", {}, 3, group=9)]
    _, batches = run_requests([[one] for one in instances * 2])
    assert batches == [[1, 1], [2, 2], [3, 3]]


def test_a_bad_request_fails_alone_after_few_tries():
    requests = [[1, 2]] * 9 + [[3, BAD]] + [[4]] * 6
    answers, batches = run_requests(requests)
    assert [isinstance(one, RequestError) for one in answers] == [n == 9 for n in range(16)]
    assert len(batches) == 9


def test_the_workers_share_what_waits():
    _, batches = run_requests([[5] * 30], workers=2)
    assert 1 < len(batches) <= 4 and 15 <= max(map(len, batches)) <= 16


def test_callers_that_were_just_answered_are_waited_for():
    sizes = []

    async def main():
        loop = asyncio.get_running_loop()
        clock, started = loop.time, 0

        def run(batch):
            nonlocal started
            started += 1000  # Each batch seems to take long, so no machine is too slow for this.
            return [{}] * len(batch)

        loop.time = lambda: clock() + started
        batcher = Batcher(run, 1, Limits(batch_timeout_micros=10**9), sizes.append)
        await batcher.submit([Instance("s", {})] * 3)

        async def come_back(turns):
            for _ in range(turns):
                await asyncio.sleep(0)
            await batcher.submit([Instance("s", {})])

        await asyncio.gather(come_back(0), come_back(5), come_back(10))
        await batcher.close()

    asyncio.run(main())
    assert sizes == [3, 3]


def test_nobody_is_waited_for_once_all_callers_are_back():
    sizes, gate = [], threading.Event()

    async def main():
        loop = asyncio.get_running_loop()
        clock, skipped = loop.time, 0

        def run(batch):
            nonlocal skipped
            if batch[0].signature == "slow":
                assert gate.wait(60)
            else:
                skipped += 1000
            return [{}] * len(batch)

        loop.time = lambda: clock() + skipped
        batcher = Batcher(run, 2, Limits(batch_timeout_micros=10**9), sizes.append)
        slow = asyncio.create_task(batcher.submit([Instance("slow", {})] * 2 + [Instance("s", {})]))
        await asyncio.sleep(0)
        while len(batcher._running) > 1:
            await asyncio.sleep(0.001)
        back = asyncio.create_task(batcher.submit([Instance("s", {})]))  # Under half of the three.
        await asyncio.sleep(0)
        started = list(sizes)
        gate.set()
        await asyncio.gather(slow, back)
        await batcher.close()
        return started

    assert asyncio.run(main()) == [2, 1, 1]
