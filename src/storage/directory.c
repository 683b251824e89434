#include "storage/directory.h"

#include "base/error.h"
#include "base/macros.h"
#include "storage/file.h"
#include "storage/layout.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define LABEL_FILE     "TIDEPOOL"
/* Present while the directory may hold writes that were never synced. It need not be durable
 * itself: after a power cut, whatever is left is on disk. */
#define UNSYNCED_FILE         "TIDEPOOL_UNSYNCED"
#define NO_FORMAT             "(none)"
#define DEFAULT_SEGMENT_BYTES (1U << 30)

#define POSTGRES_MAJOR 18
/* Where pg_control keeps the 32-bit fields that describe the directory. */
#define CONTROL_STATE            16
#define CONTROL_PAGE_SIZE        216
#define CONTROL_SEGMENT_BLOCKS   220
#define CONTROL_CHECKSUM_VERSION 252
#define STATE_SHUT_DOWN          1

static const char *const owner_names[] = {"pool", "store", "PostgreSQL"};

/* Reads the start of a file of the directory, and pads `out` with zeros. */
static int load(const tide_io *io, const char *root, const char *name, char *out, size_t size)
{
    char path[PATH_MAX];
    memset(out, 0, size);
    int error = tp_path(path, "%s/%s", root, name);
    int64_t result = error ? error : tp_file_load(io, path, out, size - 1);
    return (int)MIN(result, 0);
}

static int read_label(const tide_io *io, const char *root, tide_directory_info *out)
{
    char text[256], owner[16];
    unsigned version;
    int error = load(io, root, LABEL_FILE, text, sizeof text);
    if (error)
        return error;
    int fields =
        sscanf(text, "format %u page_size %u segment_blocks %u owner %15s page_format %31s",
               &version, &out->page_size, &out->segment_blocks, owner, out->page_format);
    if (fields >= 1 && version != FORMAT_VERSION)
        return tide_fail(-ENOTSUP, "%s has format version %u, but this library reads version %d",
                         root, version, FORMAT_VERSION);
    bool is_store = fields == 5 && strcmp(owner, owner_names[TIDE_OWNER_STORE]) == 0;
    bool is_pool = fields == 5 && strcmp(owner, owner_names[TIDE_OWNER_POOL]) == 0;
    if ((!is_store && !is_pool) || !out->page_size || !out->segment_blocks)
        return tide_fail(-EBADMSG, "%s/" LABEL_FILE " is damaged", root);
    out->owner = is_store ? TIDE_OWNER_STORE : TIDE_OWNER_POOL;
    if (strcmp(out->page_format, NO_FORMAT) == 0)
        memset(out->page_format, 0, sizeof out->page_format);
    out->is_clean = load(io, root, UNSYNCED_FILE, text, sizeof text) == -ENOENT;
    return 0;
}

static int write_label(const tide_io *io, const struct directory *directory, bool should_sync)
{
    const tide_directory_info *info = &directory->info;
    char text[256], path[PATH_MAX];
    int length = snprintf(
        text, sizeof text, "format %d\npage_size %u\nsegment_blocks %u\nowner %s\npage_format %s\n",
        FORMAT_VERSION, info->page_size, info->segment_blocks, owner_names[info->owner],
        *info->page_format ? info->page_format : NO_FORMAT);
    int error = tp_path(path, "%s/" LABEL_FILE, directory->root);
    /* First, so that a directory with a label is known to be durable, whoever made it. */
    if (!error && should_sync)
        error = tp_ancestors_sync(io, directory->root);
    return error ? error : tp_file_replace(io, path, text, (size_t)length, should_sync);
}

static uint32_t control_field(const char *control, size_t offset)
{
    uint32_t field;
    memcpy(&field, control + offset, sizeof field);
    return field;
}

static int read_postgres_files(const tide_io *io, const char *root, tide_directory_info *out)
{
    char text[512];
    int error = load(io, root, "PG_VERSION", text, sizeof text);
    if (error)
        return error;
    if (strtol(text, NULL, 10) != POSTGRES_MAJOR)
        return tide_fail(-ENOTSUP,
                         "%s belongs to PostgreSQL %.*s, but this library reads version %d", root,
                         (int)strspn(text, "0123456789."), text, POSTGRES_MAJOR);
    if ((error = load(io, root, "global/pg_control", text, sizeof text)))
        return tp_fail_within(error == -ENOENT ? -EBADMSG : error,
                              "%s has PG_VERSION, but is not a whole data directory", root);
    out->owner = TIDE_OWNER_POSTGRES;
    out->page_size = control_field(text, CONTROL_PAGE_SIZE);
    out->segment_blocks = control_field(text, CONTROL_SEGMENT_BLOCKS);
    out->is_clean = control_field(text, CONTROL_STATE) == STATE_SHUT_DOWN;
    snprintf(out->page_format, sizeof out->page_format, "slotted%s",
             control_field(text, CONTROL_CHECKSUM_VERSION) ? "" : "-unchecked");
    if (!out->page_size || !powerof2(out->page_size) || !out->segment_blocks)
        return tide_fail(-EBADMSG, "%s/global/pg_control is damaged", root);
    return 0;
}

static int inspect(const tide_io *io, const char *root, tide_directory_info *out)
{
    *out = (tide_directory_info){0};
    int error = read_label(io, root, out);
    if (error == -ENOENT)
        error = read_postgres_files(io, root, out);
    if (error != -ENOENT)
        return error;
    return tide_fail(error, "%s is neither a Tidepool nor a PostgreSQL data directory", root);
}

int tide_directory_inspect(const char *dir, const tide_io *io, tide_directory_info *out)
{
    char root[PATH_MAX];
    tide_io *system = NULL;
    int error = tp_absolute_path(root, dir);
    if (!error && !io)
        error = tide_io_open(TIDE_IO_PLAIN, &system);
    if (!error)
        error = inspect(io ? io : system, root, out);
    tide_io_close(system);
    return error;
}

/* A server works in its data directory, which tells it from a stranger with a reused process id,
 * and from the server of a directory that this one was copied from. */
static bool is_server_of(const char *root, pid_t process)
{
    char link[64];
    struct stat theirs, ours;
    if (process <= 0 || process == getpid() || (kill(process, 0) != 0 && errno == ESRCH))
        return false;
    snprintf(link, sizeof link, "/proc/%d/cwd", process);
    if (stat(link, &theirs) != 0)
        return errno != ENOENT || kill(process, 0) != 0; /* Hidden from us, unless a zombie. */
    return stat(root, &ours) != 0 || (ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

static int refuse_running_server(const tide_io *io, const char *root)
{
    char text[32];
    int error = load(io, root, "postmaster.pid", text, sizeof text);
    if (error)
        return error == -ENOENT ? 0 : error;
    pid_t process = (pid_t)labs(strtol(text, NULL, 10)); /* Negative in single-user mode. */
    if (!is_server_of(root, process))
        return 0;
    return tide_fail(-EBUSY, "a PostgreSQL server (process %d) is running in %s; stop it first",
                     process, root);
}

static int describe_wanted(const tide_pool_options *options, tide_directory_info *out)
{
    const char *format = options->format && options->format->name ? options->format->name : "";
    size_t length =
        strspn(format, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (format[length] || length >= sizeof out->page_format)
        return tide_fail(
            -EINVAL, "the page format's name \"%s\" is not up to %zu letters, digits, '-' or '_'",
            format, sizeof out->page_format - 1);
    if (options->owner > TIDE_OWNER_POSTGRES)
        return tide_fail(-EINVAL, "%u is not an owner", options->owner);
    *out = (tide_directory_info){options->owner, options->page_size, options->segment_blocks, "",
                                 true};
    memcpy(out->page_format, format, length);
    return 0;
}

static int check_match(const struct directory *directory, const tide_directory_info *wanted)
{
    const tide_directory_info *found = &directory->info;
    const char *root = directory->root;
    if (wanted->owner != TIDE_OWNER_POOL && wanted->owner != found->owner)
        return tide_fail(-EINVAL, "%s is a %s directory, not a %s directory", root,
                         owner_names[found->owner], owner_names[wanted->owner]);
    if (wanted->page_size != found->page_size)
        return tide_fail(-EINVAL, "%s has a page size of %u, not %u", root, found->page_size,
                         wanted->page_size);
    if (wanted->segment_blocks && wanted->segment_blocks != found->segment_blocks)
        return tide_fail(-EINVAL, "%s has segments of %u blocks, not %u", root,
                         found->segment_blocks, wanted->segment_blocks);
    if (!directory->is_read_only && found->owner != TIDE_OWNER_POSTGRES &&
        strcmp(wanted->page_format, found->page_format) != 0)
        return tide_fail(-EINVAL, "%s has the page format \"%s\", not \"%s\"", root,
                         found->page_format, wanted->page_format);
    return 0;
}

/* Relation files with no label are taken to be as the options say. */
static int settle_label(struct directory *directory, const tide_io *io,
                        const tide_directory_info *wanted, bool should_sync)
{
    int error = inspect(io, directory->root, &directory->info);
    if (!error) {
        directory->is_read_only |= directory->info.owner != wanted->owner;
        return check_match(directory, wanted);
    }
    if (error != -ENOENT || wanted->owner == TIDE_OWNER_POSTGRES)
        return error;
    directory->info = *wanted;
    if (!wanted->segment_blocks)
        directory->info.segment_blocks = DEFAULT_SEGMENT_BYTES / wanted->page_size;
    return directory->is_read_only ? 0 : write_label(io, directory, should_sync);
}

static int note_unsynced(struct directory *directory, const tide_io *io)
{
    char path[PATH_MAX];
    int error = tp_path(path, "%s/" UNSYNCED_FILE, directory->root);
    int file = error ? error : tp_file_open(io, path, O_WRONLY | O_CREAT | O_EXCL);
    directory->may_be_unsynced = file == -EEXIST;
    if (file >= 0)
        io->close(io->context, file);
    return file == -EEXIST ? 0 : MIN(file, 0);
}

static int claim(struct directory *directory, const tide_io *io, const tide_directory_info *wanted,
                 bool should_sync)
{
    int error = io->lock(io->context, directory->locked_file, !directory->is_read_only);
    if (error == -EAGAIN)
        return tide_fail(-EBUSY, "%s is in use by another pool", directory->root);
    if (error)
        return tp_fail_errno(error, "cannot lock %s", directory->root);
    if ((error = settle_label(directory, io, wanted, should_sync)))
        return error;
    if (directory->info.owner != TIDE_OWNER_POSTGRES)
        return directory->is_read_only ? 0 : note_unsynced(directory, io);
    directory->may_be_unsynced = !directory->is_read_only;
    return refuse_running_server(io, directory->root);
}

int tp_directory_open(struct directory *directory, const tide_io *io, const char *path,
                      const tide_pool_options *options)
{
    tide_directory_info wanted, found;
    int error = describe_wanted(options, &wanted);
    if (error || (error = tp_absolute_path(directory->root, path)))
        return error;
    if (strlen(directory->root) >= PATH_MAX - LAYOUT_PATH_BYTES)
        return tp_fail_errno(-ENAMETOOLONG, "cannot use %.200s...", directory->root);

    /* This first look only chooses the kind of lock; settle_label() looks again under it. */
    bool is_foreign = inspect(io, directory->root, &found) == 0 && found.owner != wanted.owner;
    directory->is_read_only = options->read_only || is_foreign;
    if (!directory->is_read_only && wanted.owner != TIDE_OWNER_POSTGRES &&
        (error = tp_directory_make(io, directory->root, false)))
        return error;

    directory->locked_file = tp_file_open(io, directory->root, O_RDONLY | O_DIRECTORY);
    if (directory->locked_file < 0)
        return directory->locked_file;
    if ((error = claim(directory, io, &wanted, !options->no_sync)))
        io->close(io->context, directory->locked_file);
    return error;
}

void tp_directory_close(struct directory *directory, const tide_io *io, bool is_synced)
{
    char path[PATH_MAX];
    if (is_synced && !directory->is_read_only && directory->info.owner != TIDE_OWNER_POSTGRES &&
        tp_path(path, "%s/" UNSYNCED_FILE, directory->root) == 0)
        io->unlink(io->context, path); /* If it stays, the next opener only syncs needlessly. */
    io->close(io->context, directory->locked_file);
}
