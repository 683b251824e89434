/* Loads the library, uses a pool on a thread, and unloads the library before that thread exits and
 * before the process forks. Run by install_test.sh. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tidepool/pool.h>
#include <unistd.h>

#define CALL(library, name, ...) ((__typeof__(&(name)))dlsym(library, #name))(__VA_ARGS__)

static void *load_use_and_unload(void *path)
{
    void *library = dlopen(path, RTLD_NOW);
    tide_pool *pool;
    tide_rel *rel;
    if (!library || CALL(library, tide_pool_open, "data", NULL, &pool) ||
        CALL(library, tide_rel_create, pool, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, 1}, &rel) ||
        CALL(library, tide_rel_drop, &rel, 1) || CALL(library, tide_pool_close, pool) ||
        dlclose(library))
        abort();
    return NULL;
}

int main(int argc, char **argv)
{
    for (int round = 0; round < 3 && argc == 2; round++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, load_use_and_unload, argv[1]) ||
            pthread_join(thread, NULL))
            return 1;
        int status = 0;
        if (fork() == 0)
            _exit(0);
        if (wait(&status) < 0 || status)
            return 1;
    }
    return argc != 2;
}
