#include "cli/command.h"
#include "tests/support/harness.h"

TEST(sizes_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {
        {"8G", 8 * GIB},      {"8GB", 8 * GIB},      {"8gb", 8 * GIB},   {"8GiB", 8 * GIB},
        {" 8 GB\r", 8 * GIB}, {"1.5GB", 1536 * MIB}, {"64kB", 64 * KIB}, {"2tb", 2048 * GIB},
        {"4096", 4096},       {"4096B", 4096},
    };
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        uint64_t bytes = 0;
        EXPECT(!parse_size(sizes[i].text, &bytes));
        EXPECT_EQUAL(bytes, sizes[i].bytes);
    }
}

TEST(what_is_not_a_size_is_refused)
{
    uint64_t bytes;
    for (const char *const *text = WORDS("", "GB", "-1GB", "8XB", "8GBs", "8Gi", "1e3MB", "0x10MB",
                                         "nan", "inf", "1.2.3MB", "99999999999TB", "8 GB 2");
         *text; text++)
        if (!parse_size(*text, &bytes))
            FAIL("\"%s\" passed for a size", *text);
}

TEST(what_is_not_a_count_is_refused)
{
    uint64_t count;
    for (const char *const *text =
             WORDS("", "0", "-1", "1.5", "1,000", "3x", "2147483648", "18446744073709551617");
         *text; text++)
        if (!parse_count(*text, &count))
            FAIL("\"%s\" passed for a count", *text);
}

TEST(a_list_replaces_its_default_and_has_each_value_once)
{
    struct number_list list = NUMBERS(1, 2, 3);
    EXPECT(!parse_sizes("128MB, 1gb,1024MB", &list));
    EXPECT_EQUAL(list.count, 2);
    EXPECT_EQUAL(list.items[1], GIB);
    EXPECT(parse_sizes("128MB,,1GB", &list));
}

TEST(a_thousands_separator_does_not_make_a_list)
{
    struct number_list list;
    ck_assert_str_eq(parse_counts("16,384", &list),
                     "that could be one number or two; write 16384, or '16, 384'");
    EXPECT(strstr(parse_counts("1,000", &list), "without them"));
    EXPECT(strstr(parse_counts("1,048,576", &list), "without them"));
    for (const char *const *text = WORDS("16, 384", "1000,384", "16,3840", "1,2"); *text; text++) {
        EXPECT(!parse_counts(*text, &list));
        EXPECT_EQUAL(list.count, 2);
    }
}

TEST(numbers_and_text_are_formatted)
{
    ck_assert_str_eq(format_count(1002003), "1,002,003");
    ck_assert_str_eq(format_size(1536 * MIB), "1.5 GB");
    ck_assert_str_eq(format_size(100 * GIB), "100 GB");
    ck_assert_str_eq(quote_text("it's"), "'it''s'");
}
