/* Every change, the free space and the checksum against PostgreSQL's own routines. */
#include "bench/harness/postgres.h"
#include "tests/page/model.h"

#define QUESTIONS 9000

/* PostgreSQL's routines keep a page's items in arrays of these sizes. */
static const struct page_limits heap_page = {TIDE_HEAP_MAX_SLOTS, false};
static const struct page_limits index_page = {408, true};

static void ask(struct random *random, enum change_kind kind, struct question *question)
{
    bool is_index = kind == CHANGE_DELETE || (kind == CHANGE_ADD && random_below(random, 2));
    random_page(random, is_index ? index_page : heap_page, &question->page);
    random_change(random, kind, &question->page, &question->change);
    question->block = (uint32_t)random_next(random);
}

static void check_answer(const struct question *question, const struct question *answer)
{
    struct page page = question->page;
    EXPECT_EQUAL(tide_page_checksum(&page, question->block), answer->checksum);
    EXPECT_EQUAL(tide_page_free_space(&page, 0), answer->exact_space);
    EXPECT_EQUAL(tide_page_free_space(&page, 1), answer->space);
    EXPECT_EQUAL(tide_page_heap_free_space(&page), answer->heap_space);
    EXPECT_EQUAL(apply_change(&page, &question->change) < 0, answer->is_refused);
    if (!answer->is_refused)
        expect_same_page(&page, &answer->page);
}

POSTGRES_TEST(changes_match_postgres)
{
    struct random random = random_stream(0);
    struct question *questions = allocate(QUESTIONS, sizeof *questions);
    for (size_t i = 0; i < QUESTIONS; i++)
        ask(&random, i % CHANGE_KINDS, &questions[i]);
    const char *questions_path = pg_shared_file("questions");
    const char *answers_path = pg_shared_file("answers");
    write_file(questions_path, questions, QUESTIONS * sizeof *questions);

    struct pg_session *session =
        pg_single(pg_create(pg_find(postgres_bindir()), scratch_file("data"), NULL));
    pg_load_extension(session, source_path("tests/page/oracle_extension.c"),
                      WORDS("answer_questions(text, text) returns int"));
    EXPECT_EQUAL(pg_number(session, "select answer_questions(%s, %s)", quote_text(questions_path),
                           quote_text(answers_path)),
                 QUESTIONS);
    pg_disconnect(session);

    struct question *answers = (struct question *)read_file(answers_path, NULL);
    FOR_EACH_ISA(isa)
    {
        for (size_t i = 0; i < QUESTIONS; i++)
            check_answer(&questions[i], &answers[i]);
    }
    free(answers);
    free(questions);
}
