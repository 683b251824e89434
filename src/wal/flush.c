/* Group commit: one thread flushes for all who wait.
 *
 * The threads that a flush served tend to be back within microseconds. If the next began at once
 * they would miss it, and two halves would take turns for ever. So it first waits for them, for a
 * part of the time that a flush takes, and only while they do come. */
#include "wal/writer.h"

#include <sched.h>

#define MAX_GATHER_NS          200000
#define FLUSHES_BETWEEN_TRIALS 32

static void gather(struct wal_writer *writer)
{
    struct wal_group *group = &writer->group;
    uint32_t early_arrivals = atomic_load(&writer->arrivals);
    if (group->flushes_without_waiting) {
        group->flushes_without_waiting--;
        return;
    }
    if (early_arrivals >= group->expected_arrivals || tp_now_ns() >= group->deadline_ns)
        return;
    do
        sched_yield();
    while (atomic_load(&writer->arrivals) < group->expected_arrivals &&
           tp_now_ns() < group->deadline_ns);
    if (atomic_load(&writer->arrivals) == early_arrivals)
        group->flushes_without_waiting = FLUSHES_BETWEEN_TRIALS;
}

static int lead_flush(struct wal_writer *writer)
{
    gather(writer);
    uint32_t served = atomic_exchange(&writer->arrivals, 0);
    uint64_t start_ns = tp_now_ns();
    int error = tp_wal_write_and_sync(writer);
    uint64_t end_ns = tp_now_ns();
    writer->group.expected_arrivals = served + atomic_load(&writer->arrivals);
    writer->group.deadline_ns = end_ns + MIN((end_ns - start_ns) * 3 / 4, MAX_GATHER_NS);
    atomic_fetch_add(&writer->flushes, !error);
    return error;
}

/* Takes the turn, or else returns false once another thread's turn has ended. */
static bool take_turn(struct wal_writer *writer, uint32_t turns)
{
    if (turns % 2 == 0)
        return atomic_compare_exchange_strong(&writer->turns, &turns, turns + 1);
    RACE_POINT("flush wait");
    atomic_fetch_add(&writer->waiters, 1);
    tp_futex_wait(&writer->turns, turns);
    atomic_fetch_sub(&writer->waiters, 1);
    return false;
}

static void end_turn(struct wal_writer *writer)
{
    atomic_fetch_add(&writer->turns, 1);
    if (atomic_load(&writer->waiters))
        tp_futex_wake(&writer->turns, INT_MAX);
}

int tp_wal_flush(struct wal_writer *writer, tide_lsn lsn)
{
    tide_lsn end_lsn = atomic_load(&writer->end_lsn);
    if (lsn > end_lsn && !atomic_load(&writer->is_sound))
        return tp_wal_writer_failure(writer);
    lsn = MIN(lsn, end_lsn);
    if (atomic_load(&writer->durable_lsn) >= lsn)
        return 0;

    atomic_fetch_add(&writer->arrivals, 1);
    for (;;) {
        uint32_t turns = atomic_load(&writer->turns);
        if (atomic_load(&writer->durable_lsn) >= lsn)
            return 0;
        if (take_turn(writer, turns))
            break;
    }
    int error = lead_flush(writer);
    end_turn(writer);
    return error;
}
