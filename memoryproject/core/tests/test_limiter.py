import asyncio

from memoryproject.core.limiter import ConcurrencyLimiter


def test_limiter_admits_in_order_up_to_slot_count():
    limiter, active, admissions = ConcurrencyLimiter(2), set(), []

    async def run_task(index):
        async with limiter.hold_slot():
            active.add(index)
            admissions.append((index, len(active)))
            await asyncio.sleep(0)
            active.remove(index)

    async def run_tasks():
        await asyncio.gather(*map(run_task, range(20)))

    asyncio.run(run_tasks())

    assert [index for index, _ in admissions] == [*range(20)]
    assert max(active_count for _, active_count in admissions) == 2


def test_limiter_releases_slot_after_timeout():
    limiter = ConcurrencyLimiter(1)

    async def acquire_slot():
        async with limiter.hold_slot():
            pass

    async def hold_past_timeout():
        async with limiter.hold_slot():
            second_task = asyncio.create_task(acquire_slot())
            await asyncio.sleep(0)
            assert not second_task.done()
            await asyncio.wait_for(second_task, 30)

    asyncio.run(hold_past_timeout())
