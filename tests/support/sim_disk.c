#include "base/macros.h"
#include "tests/support/sim_disk_state.h"

#include <fnmatch.h>
#include <stdlib.h>

struct sim_watch {
    struct sim_watch *next;
    struct sim_disk *disk;
    struct sim_rule rule; /* Owns its path. */
    uint64_t matches, hits;
    bool is_removed;
};

static void open_door(struct sim_door *door, struct sim_disk *disk, bool has_rules)
{
    *door = (struct sim_door){sim_calls, disk, has_rules};
    door->io.context = door;
}

struct sim_disk *sim_disk_create(void)
{
    struct sim_disk *disk = sim_allocate(sizeof *disk);
    open_door(&disk->front, disk, true);
    open_door(&disk->back, disk, false);
    pthread_mutex_init(&disk->mutex, NULL);
    pthread_cond_init(&disk->changed, NULL);
    disk->root = sim_node_create(true);
    disk->has_power = true;
    return disk;
}

void sim_disk_destroy(struct sim_disk *disk)
{
    for (int file = 0; file < disk->file_limit; file++)
        if (disk->files[file].node)
            sim_calls.close(&disk->back, file);
    for (struct sim_watch *watch = disk->watches, *next; watch; watch = next) {
        next = watch->next;
        free((char *)watch->rule.path);
        free(watch);
    }
    sim_node_release(disk->root);
    pthread_cond_destroy(&disk->changed);
    pthread_mutex_destroy(&disk->mutex);
    free(disk);
}

const tide_io *sim_disk_io(struct sim_disk *disk)
{
    return &disk->front.io;
}

const tide_io *sim_disk_backdoor(struct sim_disk *disk)
{
    return &disk->back.io;
}

struct sim_watch *sim_disk_add_rule(struct sim_disk *disk, const struct sim_rule *rule)
{
    struct sim_watch *watch = sim_allocate(sizeof *watch);
    pthread_mutex_lock(&disk->mutex);
    *watch = (struct sim_watch){.next = disk->watches, .disk = disk, .rule = *rule};
    watch->rule.path = sim_copy_text(rule->path);
    disk->watches = watch;
    pthread_mutex_unlock(&disk->mutex);
    return watch;
}

uint64_t sim_watch_hits(struct sim_watch *watch)
{
    pthread_mutex_lock(&watch->disk->mutex);
    uint64_t hits = watch->hits;
    pthread_mutex_unlock(&watch->disk->mutex);
    return hits;
}

void sim_watch_await(struct sim_watch *watch, uint64_t hits)
{
    pthread_mutex_lock(&watch->disk->mutex);
    while (watch->hits < hits)
        pthread_cond_wait(&watch->disk->changed, &watch->disk->mutex);
    pthread_mutex_unlock(&watch->disk->mutex);
}

void sim_watch_remove(struct sim_watch *watch)
{
    pthread_mutex_lock(&watch->disk->mutex);
    watch->is_removed = true;
    pthread_cond_broadcast(&watch->disk->changed);
    pthread_mutex_unlock(&watch->disk->mutex);
}

static bool takes_call(struct sim_watch *watch, const struct sim_event *event)
{
    const struct sim_rule *rule = &watch->rule;
    if (watch->is_removed || (watch->hits && !rule->is_lasting) ||
        (rule->calls && !(rule->calls & event->call)) ||
        (rule->path && fnmatch(rule->path, event->path, 0) != 0))
        return false;
    return watch->matches++ >= rule->skip;
}

struct sim_verdict sim_judge(struct sim_door *door, const struct sim_event *event)
{
    struct sim_disk *disk = door->disk;
    struct sim_verdict verdict = {.max_bytes = UINT64_MAX};
    if (!door->has_rules)
        return verdict;
    disk->counts[__builtin_ctz(event->call)]++;

    for (struct sim_watch *watch = disk->watches; watch && disk->has_power; watch = watch->next) {
        const struct sim_rule *rule = &watch->rule;
        if (!takes_call(watch, event))
            continue;
        watch->hits++;
        pthread_cond_broadcast(&disk->changed);
        if (rule->observe)
            rule->observe(rule->argument, event);
        while (rule->pauses && !watch->is_removed)
            pthread_cond_wait(&disk->changed, &disk->mutex);
        if (rule->cuts_power)
            disk->has_power = false;
        if (rule->error)
            verdict.error = rule->error;
        if (rule->max_bytes)
            verdict.max_bytes = MIN(verdict.max_bytes, rule->max_bytes);
        verdict.size_error += rule->size_error;
    }
    if (!disk->has_power)
        verdict.error = -EIO;
    return verdict;
}

uint64_t sim_disk_count(struct sim_disk *disk, unsigned calls)
{
    uint64_t count = 0;
    pthread_mutex_lock(&disk->mutex);
    for (int kind = 0; kind < SIM_CALL_KINDS; kind++)
        if (calls >> kind & 1)
            count += disk->counts[kind];
    pthread_mutex_unlock(&disk->mutex);
    return count;
}

struct sim_usage sim_disk_usage(struct sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    struct sim_usage usage = disk->usage;
    pthread_mutex_unlock(&disk->mutex);
    return usage;
}

int64_t sim_disk_file_bytes(struct sim_disk *disk, const char *path)
{
    tide_file_info info;
    int error = sim_calls.stat(&disk->back, path, &info);
    return error ? error : (int64_t)info.bytes;
}

void sim_disk_cut_power(struct sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    disk->has_power = false;
    pthread_mutex_unlock(&disk->mutex);
}

bool sim_disk_has_power(struct sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    bool has_power = disk->has_power;
    pthread_mutex_unlock(&disk->mutex);
    return has_power;
}

static void start_afresh(struct sim_disk *disk)
{
    for (struct sim_watch *watch = disk->watches; watch; watch = watch->next)
        watch->is_removed = true;
    pthread_cond_broadcast(&disk->changed);
    for (int file = 0; file < disk->file_limit; file++) {
        disk->files[file].is_stale = true;
        disk->files[file].is_locked = false;
    }
    disk->has_power = true;
}

void sim_disk_restart(struct sim_disk *disk, uint64_t seed)
{
    struct random random = random_stream(seed);
    pthread_mutex_lock(&disk->mutex);
    sim_node_lose_power(disk->root, seed == SIM_LOSE_ALL ? NULL : &random);
    start_afresh(disk);
    pthread_mutex_unlock(&disk->mutex);
}

void sim_disk_resume(struct sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    start_afresh(disk);
    pthread_mutex_unlock(&disk->mutex);
}
