/* The facts about this machine that a reader of its figures needs. */
#include "bench/harness/results.h"

#include <mntent.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The text between `before` and `end` in one of the kernel's files. */
static const char *read_fact(const char *path, const char *before, const char *end)
{
    if (access(path, R_OK) != 0)
        return "unknown";
    char *text = read_file(path, NULL);
    const char *fact = strstr(text, before);
    if (fact) {
        fact += strlen(before);
        fact += strspn(fact, "\t: ");
        fact = format_text("%.*s", (int)strcspn(fact, end), fact);
    }
    free(text);
    return fact ? fact : "unknown";
}

static const char *file_system_of(const char *path)
{
    const char *type = "unknown";
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    size_t longest = 0;
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        size_t length = strlen(mount->mnt_dir);
        if (length >= longest && strncmp(path, mount->mnt_dir, length) == 0 &&
            (length == 1 || path[length] == '/')) {
            longest = length;
            type = format_text("%s", mount->mnt_type);
        }
    }
    if (mounts)
        endmntent(mounts);
    return type;
}

json_object *describe_machine(void)
{
    struct utsname system;
    uname(&system);
    const char *const facts[][2] = {
        {"cpu", read_fact("/proc/cpuinfo", "model name", "\n")},
        {"kernel", format_text("%s %s %s", system.sysname, system.release, system.machine)},
        {"huge_pages", read_fact("/sys/kernel/mm/transparent_hugepage/enabled", "[", "]")},
        {"file_system", file_system_of(scratch_file("."))},
    };

    json_object *machine = json_object_new_object();
    for (size_t i = 0; i < LENGTH_OF(facts); i++)
        add_text(machine, facts[i][0], facts[i][1]);
    add_figure(machine, "cpus", usable_cores());
    json_object_object_add(machine, "memory_bytes",
                           json_object_new_int64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
    return machine;
}
