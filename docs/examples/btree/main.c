/* The B+tree from the command line. */
#include "btree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: kv DIR TREE put KEY VALUE\n"
                            "       kv DIR TREE get KEY\n"
                            "       kv DIR TREE delete KEY\n"
                            "       kv DIR TREE scan [FROM [TO]]\n"
                            "       kv DIR TREE drop\n"
                            "TREE is a number from 1.\n";

static struct bytes text(const char *word)
{
    return (struct bytes){word, word ? strlen(word) : 0};
}

static int put(struct btree *tree, char **words)
{
    return btree_put(tree, text(words[0]), text(words[1]), 0);
}

static int get(struct btree *tree, char **words)
{
    char value[BTREE_MAX_VALUE_BYTES];
    size_t size;
    int error = btree_get(tree, text(words[0]), value, &size);
    if (!error)
        printf("%.*s\n", (int)size, value);
    return error;
}

static int delete_key(struct btree *tree, char **words)
{
    return btree_delete(tree, text(words[0]), 0);
}

static int print_entry(void *unused, struct bytes key, struct bytes value)
{
    (void)unused;
    printf("%.*s\t%.*s\n", (int)key.size, (const char *)key.data, (int)value.size,
           (const char *)value.data);
    return 0;
}

static int scan(struct btree *tree, char **words)
{
    return btree_scan(tree, text(words[0]), text(words[0] ? words[1] : NULL), print_entry, NULL);
}

static int drop(struct btree *tree, char **words)
{
    (void)words;
    return btree_drop(tree);
}

static const struct command {
    const char *name;
    int least_words, most_words;
    int (*run)(struct btree *tree, char **words);
} commands[] = {
    {"put", 2, 2, put},   {"get", 1, 1, get},   {"delete", 1, 1, delete_key},
    {"scan", 0, 2, scan}, {"drop", 0, 0, drop}, {0},
};

static int report(int error)
{
    if (error)
        fprintf(stderr, "kv: %s\n", tide_last_error());
    return error != 0;
}

int main(int argc, char **argv)
{
    const struct command *command = commands;
    while (argc > 3 && command->name && strcmp(command->name, argv[3]) != 0)
        command++;
    char *end = NULL;
    unsigned long number = argc > 3 ? strtoul(argv[2], &end, 10) : 0;
    if (!number || number > UINT32_MAX || *end || !command->name ||
        argc - 4 < command->least_words || argc - 4 > command->most_words) {
        fputs(usage, stderr);
        return 2;
    }

    tide_store *store;
    if (report(tide_store_open(argv[1], NULL, &store)))
        return 1;
    struct btree tree;
    int error =
        btree_open(store, (tide_relid){TIDE_DEFAULT_TABLESPACE, 1, (uint32_t)number}, &tree);
    int status = report(error ? error : command->run(&tree, argv + 4));
    btree_close(&tree);
    return report(tide_store_close(store)) || status;
}
