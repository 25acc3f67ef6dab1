import asyncio

from reconciler.fleet.runtime.throttle import Throttle


async def test_a_short_line_does_not_wait_behind_a_long_one_and_all_get_through():
    throttle, order = Throttle(), []

    async def work(line):
        await throttle.admit(line)
        order.append(line)

    tasks = [asyncio.create_task(work(line)) for line in ["long"] * 600 + ["short"] * 3]
    await asyncio.sleep(0)
    started_at_once = len(order)
    tasks.pop(500).cancel()
    await asyncio.gather(*tasks)

    assert 0 < started_at_once < 300
    assert order[started_at_once:][:6] == ["long", "short"] * 3
    assert len(order) == 602


async def test_work_that_can_wait_gives_way_and_never_starves():
    throttle, order = Throttle(), []

    async def work(urgent):
        await throttle.admit("line", urgent=urgent)
        order.append(urgent)

    tasks = [asyncio.create_task(work(urgent)) for urgent in [False] * 300 + [True] * 200]
    await asyncio.sleep(0)
    assert throttle.saturated
    order.clear()
    await asyncio.gather(*tasks)

    assert 0 < order[:200].count(False) < 20
    assert order[-50:] == [False] * 50 and not throttle.saturated
