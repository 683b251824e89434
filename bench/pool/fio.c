#include "bench/pool/fio.h"

#include <json.h>

bool fio_is_installed(void)
{
    return *RUN("sh", "-c", "command -v fio || true");
}

/* Relative to the pool's directory, so that none has the colon that separates them. */
static const char *list_segments(struct side *side, uint32_t blocks)
{
    const char *list = NULL;
    for (uint64_t first = 0; first < blocks; first += SEGMENT_BLOCKS) {
        char name[PATH_MAX];
        tide_page_id id = {tide_rel_id(our_relation(side, 0)), TIDE_FORK_MAIN, (uint32_t)first};
        tide_pool_block_path(our_pool(side), &id, name, sizeof name);
        list = list ? format_text("%s:%s", list, name) : format_text("%s", name);
    }
    return list;
}

static const char *best_engine(struct fio_job job)
{
    tide_io *ring;
    if (job.depth == 1)
        return "psync";
    if (tide_io_open(TIDE_IO_URING, &ring) != 0)
        return "libaio";
    tide_io_close(ring);
    return "io_uring";
}

double fio_read_us(struct fio_job job, struct side *side, uint32_t blocks, uint64_t pages,
                   uint64_t seed)
{
    uint64_t requests = MAX(pages / job.request_pages, 1),
             request_bytes = job.request_pages * PAGE_BYTES;
    const char *report = process_run((struct program){
        .arguments = WORDS(
            "fio", "--name=limit", "--output-format=json", "--readonly", "--direct=1",
            "--norandommap", "--gtod_reduce=1", "--invalidate=0",
            job.is_in_order ? "--rw=read" : "--rw=randread",
            job.is_in_order ? "--file_service_type=sequential" : "--file_service_type=random",
            format_text("--filename=%s", list_segments(side, blocks)),
            format_text("--ioengine=%s", best_engine(job)), format_text("--iodepth=%u", job.depth),
            "--iodepth_batch_submit=0", /* All that are ready, in one call. */
            format_text("--iodepth_batch_complete_max=%u", job.depth),
            format_text("--bs=%" PRIu64, request_bytes),
            format_text("--io_size=%" PRIu64, requests * request_bytes),
            format_text("--randseed=%u", (unsigned)seed)),
        .directory = our_directory(side)});

    json_object *root = json_tokener_parse(report), *rate;
    if (!root || json_pointer_get(root, "/jobs/0/read/iops", &rate) != 0 ||
        !(json_object_get_double(rate) > 0))
        die("fio reported no reads: %s", last_lines(report));
    double us = 1e6 * (double)pages / job.request_pages / json_object_get_double(rate);
    json_object_put(root);
    return us;
}
