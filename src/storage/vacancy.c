#include "storage/vacancy.h"

#include "base/macros.h"

#define FIRST_WALK 16 /* Then at each power of two, until a walk finishes. */
/* Listing this many files costs about as much as looking for the forks of one relation. */
#define FILES_PER_QUESTION 64

#define TOO_MANY_FILES 1

struct survey {
    uint64_t files_left;
    uint32_t highest;
};

static int note_file(void *argument, const char *path, const struct segment_name *name)
{
    (void)path;
    struct survey *survey = argument;
    if (name)
        survey->highest = MAX(survey->highest, name->rel.number);
    return --survey->files_left ? 0 : TOO_MANY_FILES;
}

bool tp_is_vacant(struct vacancy *vacancy, const tide_io *io, const char *root, uint32_t number)
{
    uint64_t questions = ++vacancy->questions;
    if (!vacancy->first_vacant && questions >= FIRST_WALK && powerof2(questions)) {
        struct survey survey = {questions * FILES_PER_QUESTION, 0};
        /* A folder that cannot be listed may have nothing to do with this relation. */
        if (tp_layout_walk(io, root, note_file, &survey) == 0)
            vacancy->first_vacant = (uint64_t)survey.highest + 1;
    }
    uint64_t first_vacant = vacancy->first_vacant;
    return first_vacant && number >= first_vacant;
}
