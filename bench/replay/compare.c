#include "bench/replay/compare.h"

#include "cli/support.h"

#include <dirent.h>
#include <sys/stat.h>
#include <tidepool/page.h>

#define SEGMENT_BLOCKS (GIB / TIDE_PAGE_BYTES)

enum {
    EXPECTED,
    ACTUAL,
    SIDES
};

struct walk {
    const char *roots[SIDES];
    enum likeness likeness;
    struct comparison result;
};

enum content {
    STATUS_BITS, /* pg_xact */
    MAP_BITS,
    SLOTTED,
};

struct page {
    _Alignas(8) char bytes[TIDE_PAGE_BYTES];
};

/* `name` is relative to the roots. */
static const char *path_on(const struct walk *walk, int side, const char *name)
{
    return format_text("%s/%s", walk->roots[side], name);
}

static mode_t file_type(const struct walk *walk, int side, const char *name)
{
    struct stat info;
    return stat(path_on(walk, side, name), &info) == 0 ? info.st_mode & S_IFMT : 0;
}

/* ---- Pages ---- */

/* Keeps only the bytes that count. */
static struct page canonical(const struct page *page, enum content content, enum likeness likeness)
{
    struct page result = *page;
    tide_page_header *header = tide_page_head(&result);
    header->checksum = 0;
    if (content == MAP_BITS || tide_page_is_new(page) || tide_page_verify(page, 0, 0) < 0)
        return result;
    memset(result.bytes + header->lower, 0, (size_t)(header->upper - header->lower));
    if (header->special != TIDE_PAGE_BYTES || tide_page_verify(page, 0, TIDE_VERIFY_ITEMS) < 0)
        return result;

    unsigned packed = TIDE_PAGE_BYTES;
    if (likeness == SAME_ITEMS)
        memset(result.bytes + header->upper, 0, TIDE_PAGE_BYTES - header->upper);
    for (unsigned slot = 1; slot <= tide_page_slot_count(page); slot++) {
        size_t bytes;
        const void *item = tide_page_get(page, slot, &bytes);
        tide_lp *lp = tide_page_lp(&result, slot);
        if (!item)
            continue;
        packed -= (unsigned)TIDE_PAGE_ALIGN(bytes);
        if (likeness == SAME_ITEMS)
            *lp = tide_lp_make(tide_lp_get_state(*lp), packed, bytes);
        char *place = result.bytes + tide_lp_position(*lp);
        memset(mempcpy(place, item, bytes), 0, TIDE_PAGE_ALIGN(bytes) - bytes);
    }
    return result;
}

static bool has_right_checksum(const struct page *page, uint32_t block)
{
    return tide_page_head(page)->checksum == tide_page_checksum(page, block);
}

static const char *page_difference(const struct walk *walk, struct page pages[SIDES],
                                   enum content content, uint32_t block)
{
    if (memcmp(&pages[EXPECTED], &pages[ACTUAL], TIDE_PAGE_BYTES) == 0)
        return NULL;
    if (content != STATUS_BITS) {
        if (has_right_checksum(&pages[EXPECTED], block) &&
            !has_right_checksum(&pages[ACTUAL], block))
            return "has a wrong checksum";
        for (int side = 0; side < SIDES; side++)
            pages[side] = canonical(&pages[side], content, walk->likeness);
    }
    for (size_t i = 0; i < TIDE_PAGE_BYTES; i++) {
        if (pages[EXPECTED].bytes[i] != pages[ACTUAL].bytes[i])
            return format_text("differs at byte %zu", i);
    }
    return NULL;
}

/* ---- Files ---- */

/* An absent file reads as an empty one. */
static void compare_contents(struct walk *walk, const char *name, enum content content,
                             uint32_t block)
{
    FILE *files[SIDES];
    for (int side = 0; side < SIDES; side++) {
        const char *path = path_on(walk, side, name);
        files[side] = fopen(path, "rbe");
        if (!files[side] && errno != ENOENT)
            die("cannot read %s: %m", path);
    }
    for (; !walk->result.difference; block++) {
        struct page pages[SIDES] = {0};
        size_t bytes[SIDES];
        for (int side = 0; side < SIDES; side++)
            bytes[side] = files[side] ? fread(&pages[side], 1, TIDE_PAGE_BYTES, files[side]) : 0;
        if (!bytes[EXPECTED] && !bytes[ACTUAL])
            break;
        walk->result.pages++;
        const char *fault = bytes[EXPECTED] == bytes[ACTUAL] || content == MAP_BITS
                                ? page_difference(walk, pages, content, block)
                            : bytes[EXPECTED] > bytes[ACTUAL] ? "is missing"
                                                              : "should not exist";
        if (fault)
            walk->result.difference = format_text("block %u of %s %s", block, name, fault);
    }
    for (int side = 0; side < SIDES; side++) {
        if (files[side])
            fclose(files[side]);
    }
}

static void compare_presence(struct walk *walk, const char *name)
{
    bool is_expected = file_type(walk, EXPECTED, name);
    if (is_expected != (file_type(walk, ACTUAL, name) != 0))
        walk->result.difference =
            format_text("%s %s", name, is_expected ? "is missing" : "should not exist");
}

/* `suffix` is what follows the relation's number in `name`: a fork, then a segment. */
static void compare_relation_file(struct walk *walk, const char *name, const char *suffix)
{
    const char *main_fork = format_text("%.*s", (int)(suffix - name), name);
    const char *init_fork = format_text("%.*s_init", (int)(suffix - name), name);
    if (strcmp(name, init_fork) != 0 && file_type(walk, EXPECTED, init_fork))
        return;

    const char *dot = strchr(suffix, '.');
    bool is_vm = strncmp(suffix, "_vm", 3) == 0, is_fsm = strncmp(suffix, "_fsm", 4) == 0;
    if (is_vm || is_fsm ? !file_type(walk, EXPECTED, main_fork) : !dot)
        compare_presence(walk, name);
    if (!is_fsm)
        compare_contents(walk, name, is_vm ? MAP_BITS : SLOTTED,
                         dot ? (uint32_t)(strtoul(dot + 1, NULL, 10) * SEGMENT_BLOCKS) : 0);
}

/* ---- Folders ---- */

static void compare_folder(struct walk *walk, const char *folder);

static void compare_entry(struct walk *walk, const char *folder, const char *entry, bool is_folder)
{
    const char *name = format_text("%s/%s", folder, entry);
    size_t digits = strspn(entry, "0123456789");
    if (is_folder) {
        if (digits)
            compare_presence(walk, name);
        compare_folder(walk, name);
    } else if (strcmp(folder, "pg_xact") == 0) {
        compare_contents(walk, name, STATUS_BITS, 0);
    } else if (digits && strchr("_.", entry[digits])) {
        compare_relation_file(walk, name, name + strlen(folder) + 1 + digits);
    }
}

/* Visits what the expected side has, and then what only the actual side has. */
static void compare_folder(struct walk *walk, const char *folder)
{
    for (int side = 0; side < SIDES; side++) {
        DIR *listing = opendir(path_on(walk, side, folder));
        if (!listing && errno != ENOENT)
            die("cannot list %s/%s: %m", walk->roots[side], folder);
        for (struct dirent *entry;
             listing && !walk->result.difference && (entry = readdir(listing));) {
            const char *name = format_text("%s/%s", folder, entry->d_name);
            if (entry->d_name[0] != '.' && (side == EXPECTED || !file_type(walk, EXPECTED, name)))
                compare_entry(walk, folder, entry->d_name, S_ISDIR(file_type(walk, side, name)));
        }
        if (listing)
            closedir(listing);
    }
}

struct comparison compare_clusters(const char *expected, const char *actual, enum likeness likeness)
{
    static const char *const folders[] = {"global", "base", "pg_tblspc", "pg_xact"};
    struct walk walk = {.roots = {expected, actual}, .likeness = likeness};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        compare_folder(&walk, folders[i]);
    if (!walk.result.pages && !walk.result.difference)
        walk.result.difference = format_text("%s has no pages to compare", expected);
    return walk.result;
}
