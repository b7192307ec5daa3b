import asyncio

from mcpolly.events.memory_budget import (
    BODY_RESERVATION,
    MIB,
    Pool,
    Reservation,
    Share,
    WorkingMemory,
    wait_for_task,
)


async def start_contention():
    """The first reservation holds the overflow lock, and the task waits for it for the second."""
    memory = WorkingMemory()
    first, second = Reservation(memory), Reservation(memory)
    await first.reserve(100 * MIB)
    waiter = asyncio.create_task(second.reserve(100 * MIB))
    await memory.has_waiters.wait()
    return memory, first, second, waiter


def test_pool_filled_by_large_shares_admits_a_smaller_one():
    pool = Pool(100)

    assert [Share(pool).try_grow(size) for size in (30, 30, 30, 10)] == [True, True, False, True]


async def test_oversized_reservations_take_turns_while_small_ones_proceed():
    memory, first, _, waiter = await start_contention()

    await Reservation(memory).reserve(MIB)
    assert not waiter.done()
    first.release()
    await waiter


async def test_closed_reservation_holds_nothing_for_a_task_that_outlives_its_request():
    memory, first, second, waiter = await start_contention()

    second.close()
    first.release()
    await waiter
    await second.reserve_for_text(40 * MIB)

    assert not memory.overflow_lock.locked()


async def test_wait_for_task_ends_when_another_request_needs_the_memory():
    memory = WorkingMemory()
    BODY_RESERVATION.set(holder := Reservation(memory))
    await holder.reserve(100 * MIB)
    waiter = asyncio.create_task(Reservation(memory).reserve(100 * MIB))

    assert not await wait_for_task(waiter, timeout_seconds=86_400)
    holder.release()
    assert await wait_for_task(waiter, timeout_seconds=86_400)
