import asyncio

import pytest

from nrt_operator.agent.triggers import TIMER, Triggers
from tests.support.fake_clock import LoopClock, run_simulated


def readings(changes, seconds, lasting=lambda at: 0):
    """When each reading begins, with its causes. `changes` has a cause for each time."""

    async def run():
        clock, seen = LoopClock(), []
        triggers = Triggers(clock)

        async def loop():
            while True:
                wakeup = await triggers.next(5)
                seen.append((round(clock.now(), 3), wakeup.causes))
                await clock.sleep(lasting(clock.now()))

        task = asyncio.create_task(loop())
        for at, cause in changes.items():
            await asyncio.sleep(at - clock.now())
            triggers.mark(cause)
        await asyncio.sleep(seconds - clock.now())
        task.cancel()
        return seen

    return run_simulated(run(), start=0)


def test_with_no_change_only_the_timer_wakes():
    assert readings({}, 11) == [(5, (TIMER,)), (10, (TIMER,))]


def test_changes_that_come_together_share_a_reading_and_its_follow_ups():
    expected = [(at, ("cpu", "memory")) for at in (1.003, 1.015, 1.043, 1.203, 2.203)]
    assert readings({1: "cpu", 1.001: "memory"}, 8) == [*expected, (7.203, (TIMER,))]


def test_a_stream_of_changes_neither_holds_the_reading_off_nor_floods_the_kubelet():
    seen = readings({step / 1000: "cpu" for step in range(1000)}, 1)
    assert seen[0][0] < 0.02
    assert 20 <= len(seen) <= 50


@pytest.mark.parametrize("slow", [0.002, 0.202])
def test_a_follow_up_that_falls_due_during_a_slow_reconcile_is_made_right_after_it(slow):
    seen = readings({0: "pod deleted"}, 4, lasting=lambda at: 2 if round(at, 3) == slow else 0)
    assert [reading for reading in seen if reading[0] > slow] == [(slow + 2, ("pod deleted",))]
