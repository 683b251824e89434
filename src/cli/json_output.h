/* Building and printing the commands' JSON. */
#ifndef TIDEPOOL_CLI_JSON_OUTPUT_H
#define TIDEPOOL_CLI_JSON_OUTPUT_H

#include <json.h>
#include <stdbool.h>
#include <stdio.h>

static inline void add_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_object_new_string(text));
}

static inline void add_count(json_object *object, const char *key, uint64_t count)
{
    json_object_object_add(object, key, json_object_new_uint64(count));
}

static inline void add_flag(json_object *object, const char *key, bool is_set)
{
    json_object_object_add(object, key, json_object_new_boolean(is_set));
}

/* Returns the new, empty list. */
static inline json_object *add_list(json_object *object, const char *key)
{
    json_object *list = json_object_new_array();
    json_object_object_add(object, key, list);
    return list;
}

static inline void print_object(json_object *object)
{
    puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                    JSON_C_TO_STRING_NOSLASHESCAPE));
}

#endif
