#include "base/memory.h"

#include "base/error.h"
#include "base/macros.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *checked(void *memory, size_t count, size_t size)
{
    if (!memory)
        (void)tide_fail(-ENOMEM, "out of memory for %.0f bytes", (double)count * (double)size);
    return memory;
}

void *tp_allocate(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), size), count, size);
}

void *tp_allocate_aligned(size_t alignment, size_t bytes)
{
    return checked(aligned_alloc(alignment, roundup(bytes, alignment)), bytes, 1);
}

void *tp_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t larger = MAX(needed, *capacity * 2 + 4);
    items = checked(reallocarray(items, larger, size), larger, size);
    if (items)
        *capacity = larger;
    return items;
}

void *tp_map(size_t bytes)
{
    size_t length = roundup(bytes, (size_t)getpagesize());
    char *raw = mmap(NULL, length + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw == MAP_FAILED)
        return checked(NULL, bytes, 1);

    size_t lead = -(uintptr_t)raw % HUGE_PAGE_BYTES;
    char *memory = raw + lead;
    if (lead)
        munmap(raw, lead);
    munmap(memory + length, HUGE_PAGE_BYTES - lead);
    madvise(memory, length, MADV_HUGEPAGE);
    madvise(memory, length, MADV_WIPEONFORK);
    return memory;
}

void tp_unmap(void *memory, size_t bytes)
{
    if (memory)
        munmap(memory, bytes);
}

/* The number after `label` at the start of some line of a kernel file, or else `absent`. */
static uint64_t read_figure(const char *folder, const char *name, const char *label,
                            uint64_t absent)
{
    char text[PATH_MAX + NAME_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return absent;
    uint64_t figure = absent;
    while (fgets(text, sizeof text, file))
        if (strncmp(text, label, strlen(label)) == 0 &&
            sscanf(text + strlen(label), "%" SCNu64, &figure) == 1)
            break;
    fclose(file);
    return figure;
}

struct cgroup_files {
    const char *marker; /* Precedes the group's path in /proc/self/cgroup. */
    const char *root, *limit, *usage, *active_cache, *inactive_cache;
};

static const struct cgroup_files cgroup_versions[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "active_file ", "inactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "total_active_file ", "total_inactive_file "},
};

/* The least room in a group and its ancestors. Cached files can be freed, so they count. */
static uint64_t cgroup_room(const struct cgroup_files *files, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", files->root, (int)strcspn(group, "\n"), group);
    uint64_t room = UINT64_MAX;
    for (; strlen(folder) >= strlen(files->root); *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_figure(folder, files->limit, "", UINT64_MAX);
        if (limit >= (uint64_t)1 << 62)
            continue;
        uint64_t usage = read_figure(folder, files->usage, "", 0);
        uint64_t cache = read_figure(folder, "memory.stat", files->active_cache, 0) +
                         read_figure(folder, "memory.stat", files->inactive_cache, 0);
        uint64_t taken = usage - MIN(usage, cache);
        room = MIN(room, limit - MIN(limit, taken));
    }
    return room;
}

uint64_t tide_memory_available(void)
{
    uint64_t installed_kib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / 1024;
    uint64_t available = read_figure("/proc", "meminfo", "MemAvailable:", installed_kib) * 1024;

    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return available;
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, groups);) {
        for (size_t i = 0; i < LENGTH_OF(cgroup_versions); i++) {
            const struct cgroup_files *files = &cgroup_versions[i];
            const char *marker = strstr(line, files->marker);
            uint64_t room = marker ? cgroup_room(files, marker + strlen(files->marker)) : available;
            available = MIN(available, room);
        }
    }
    fclose(groups);
    return available;
}
