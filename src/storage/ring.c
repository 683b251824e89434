#include "storage/ring.h"

#include <liburing.h>
#include <sched.h>
#include <stdlib.h>

#define RING_DEPTH       128
#define FIRST_SUBMISSION 4U

struct ring {
    struct io_uring queues;
    struct ring *next;
};

static int borrow_ring(struct ring_shelf *shelf, struct ring **out)
{
    lock_acquire(&shelf->lock);
    struct ring *ring = shelf->idle;
    if (ring)
        shelf->idle = ring->next;
    lock_release(&shelf->lock);

    if (!ring) {
        ring = malloc(sizeof *ring);
        int error = ring ? io_uring_queue_init(RING_DEPTH, &ring->queues, 0) : -ENOMEM;
        if (error) {
            free(ring);
            return error;
        }
    }
    *out = ring;
    return 0;
}

static void return_ring(struct ring_shelf *shelf, struct ring *ring)
{
    lock_acquire(&shelf->lock);
    ring->next = shelf->idle;
    shelf->idle = ring;
    lock_release(&shelf->lock);
}

static void destroy_ring(struct ring *ring)
{
    io_uring_queue_exit(&ring->queues);
    free(ring);
}

static void enqueue(struct io_uring *queues, enum io_operation operation, tide_io_request *request)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(queues);
    unsigned vector_count = (unsigned)request->vector_count;
    if (operation == IO_READ)
        io_uring_prep_readv(entry, request->file, request->vectors, vector_count, request->offset);
    else if (operation == IO_WRITE)
        io_uring_prep_writev(entry, request->file, request->vectors, vector_count, request->offset);
    else
        io_uring_prep_fsync(entry, request->file, IORING_FSYNC_DATASYNC);
    io_uring_sqe_set_data(entry, request);
}

static unsigned reap(struct io_uring *queues)
{
    struct io_uring_cqe *completions[RING_DEPTH];
    unsigned count = io_uring_peek_batch_cqe(queues, completions, RING_DEPTH);
    for (unsigned i = 0; i < count; i++) {
        tide_io_request *request = io_uring_cqe_get_data(completions[i]);
        request->result = completions[i]->res;
    }
    io_uring_cq_advance(queues, count);
    return count;
}

static int run_batch(struct io_uring *queues, enum io_operation operation,
                     tide_io_request *requests, size_t count)
{
    size_t queued = 0;
    unsigned unfinished = 0;
    while (queued < count || unfinished) {
        /* The kernel holds a submission back until it has prepared all of it. With small ones
         * first, the device works meanwhile. */
        size_t end = requests->is_direct ? MIN(count, MAX(4 * queued, FIRST_SUBMISSION)) : count;
        for (; queued < end && unfinished < RING_DEPTH; unfinished++)
            enqueue(queues, operation, &requests[queued++]);
        unsigned awaited = queued == count ? unfinished : unfinished == RING_DEPTH;
        int result = io_uring_submit_and_wait(queues, awaited);
        unfinished -= reap(queues);
        if (result >= 0 || result == -EINTR)
            continue;
        /* The caller's buffers are the kernel's until all that it took has finished. */
        if (unfinished == io_uring_sq_ready(queues))
            return result;
        sched_yield();
    }
    return 0;
}

int tp_ring_run(struct ring_shelf *shelf, enum io_operation operation, tide_io_request *requests,
                size_t count)
{
    struct ring *ring;
    int error = borrow_ring(shelf, &ring);
    if (error)
        return error;
    error = run_batch(&ring->queues, operation, requests, count);
    if (error)
        destroy_ring(ring); /* It still holds entries that must never be submitted. */
    else
        return_ring(shelf, ring);
    return error;
}

void tp_ring_shelf_clear(struct ring_shelf *shelf)
{
    while (shelf->idle) {
        struct ring *ring = shelf->idle;
        shelf->idle = ring->next;
        destroy_ring(ring);
    }
}
