/* Waiting for a latch, and changing the latch on a pinned page. */
#include "pool/latch.h"

#include "pool/pool.h"

int tp_await_turn(struct frame *frame, uint64_t state, tide_latch latch, uint64_t own_pin)
{
    const struct mode *mode = mode_of(latch);
    uint64_t blockers = (state - own_pin) & mode->blockers;
    if (!blockers)
        return can_take(state - own_pin, mode) ? 0 : -EOVERFLOW;
    /* A write's copy is no holder, and is over at once. */
    if ((latch & TIDE_LATCH_NO_WAIT) && blockers != COPYING)
        return -EAGAIN;
    tp_frame_await(frame, state, mode->blockers);
    return 0;
}

const char *tp_latch_problem(int error)
{
    return error == -EAGAIN      ? "is held by another"
           : error == -EOVERFLOW ? "has too many holders"
           : error == -ESTALE    ? "was truncated or dropped"
                                 : "already has a pin's holder waiting for its cleanup latch";
}

static int keep_only_pin(tide_buf *buf)
{
    struct frame *frame = buf->frame_;
    while (buf->latch_ != TIDE_LATCH_PIN) {
        uint64_t state = frame_state(frame);
        if ((state & PINS) == PINS)
            return -EOVERFLOW;
        if (!frame_swap(frame, state, state - buf->hold_ + ONE_PIN))
            continue;
        if (state & SLEEPERS)
            tp_frame_wake(frame);
        buf->latch_ = TIDE_LATCH_PIN;
        buf->hold_ = ONE_PIN;
    }
    return 0;
}

static ALWAYS_INLINE bool try_exchange(tide_buf *buf, uint64_t state, tide_latch latch)
{
    uint64_t hold = try_take(buf->frame_, state, mode_of(latch), buf->hold_);
    if (hold) {
        buf->latch_ = latch & LATCH_MODE;
        buf->hold_ = hold;
    }
    return hold;
}

static int latch_pinned(tide_buf *buf, tide_latch latch)
{
    struct frame *frame = buf->frame_;
    bool is_cleanup_waiter = false;
    int error = 0;
    while (!error) {
        uint64_t state = frame_state(frame);
        if (try_exchange(buf, state, latch))
            break;
        if (!(state & LIVE)) {
            error = -ESTALE;
        } else if (latch == TIDE_LATCH_CLEANUP && !is_cleanup_waiter) {
            /* Two that wait with a pin each would wait for each other. */
            is_cleanup_waiter = !(atomic_fetch_or(&frame->state, AWAITS_CLEANUP) & AWAITS_CLEANUP);
            error = is_cleanup_waiter ? 0 : -EDEADLK;
        } else {
            error = tp_await_turn(frame, state, latch, ONE_PIN);
        }
    }
    if (is_cleanup_waiter)
        atomic_fetch_and(&frame->state, ~AWAITS_CLEANUP);
    return error;
}

static bool can_ask(const tide_buf *buf, tide_latch latch)
{
    return buf->page && !(latch & ~(LATCH_MODE | TIDE_LATCH_NO_WAIT));
}

static NEVER_INLINE int relatch_slowly(tide_buf *buf, tide_latch latch)
{
    if (!can_ask(buf, latch))
        return tide_fail(-EINVAL,
                         "relatching takes a held page, a mode, and perhaps TIDE_LATCH_NO_WAIT");
    if (frame_state(buf->frame_) & UNFILLED)
        return tide_fail(-EINVAL, "block %u must be marked dirty before it is relatched",
                         buf->block);
    int error = check_process(buf->pool_);
    if (error)
        return error;
    if (!(error = keep_only_pin(buf))) {
        if ((latch & TIDE_LATCH_EXCLUSIVE) && tide_pool_is_read_only(buf->pool_))
            return tp_storage_check_writable(&buf->pool_->storage);
        error = latch_pinned(buf, latch);
    }
    /* The relation may be gone, so its file has no name. */
    return error ? tide_fail(error, "block %u %s", buf->block, tp_latch_problem(error)) : 0;
}

int tide_buf_relatch(tide_buf *buf, tide_latch latch)
{
    /* With no sleeper to let in between, one step does it. A child's frames are wiped, not live. */
    if (LIKELY(can_ask(buf, latch) && !buf->pool_->storage.directory.is_read_only)) {
        uint64_t state = frame_state(buf->frame_);
        if ((state & (LIVE | UNFILLED | SLEEPERS)) == LIVE && try_exchange(buf, state, latch))
            return 0;
    }
    return relatch_slowly(buf, latch);
}
