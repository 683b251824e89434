/* Each call's edges and errors, and the checksum. */
#include "tests/page/model.h"

#include <string.h>

/* A page whose slots hold "a", "bb", "ccc" and so on. */
static struct page page_of_letters(unsigned count)
{
    struct page page;
    EXPECT_OK(tide_page_init(&page, 0));
    for (unsigned slot = 1; slot <= count; slot++) {
        tide_item item;
        EXPECT_OK(tide_page_reserve(&page, TIDE_ANY_SLOT, slot, 0, &item));
        EXPECT_EQUAL(item.slot, slot);
        memset(item.data, (int)('a' + slot - 1), slot);
    }
    return page;
}

TEST(a_new_page_has_its_header_and_special_area)
{
    struct page page = {0};
    EXPECT(tide_page_is_new(&page));
    EXPECT_EQUAL(tide_page_slot_count(&page), 0);
    EXPECT_ERROR(tide_page_add(&page, 0, "a", 1, 0, NULL), -EBADMSG, "lower 0, upper 0");
    EXPECT_ERROR(tide_page_init(&page, 8169), -EINVAL, "8169 bytes");

    EXPECT_OK(tide_page_init(&page, 12));
    EXPECT(!tide_page_is_new(&page));
    EXPECT(tide_page_special(&page, 12) == page.bytes + 8176);
    EXPECT(!tide_page_special(&page, 8) && !tide_page_special(&page, SIZE_MAX));
    EXPECT_EQUAL(tide_page_free_space(&page, 0), 8152);
    EXPECT_EQUAL(tide_page_free_space(&page, 3), 8140);
    tide_page_set_lsn(&page, 0x0102030405060708);
    EXPECT(memcmp(page.bytes, "\4\3\2\1\10\7\6\5", 8) == 0);
    EXPECT_EQUAL(tide_page_lsn(&page), 0x0102030405060708);
}

TEST(only_a_slot_with_a_sound_item_gives_one)
{
    struct page page = page_of_letters(6);
    tide_page_set_unused(&page, 1);
    tide_page_set_dead(&page, 2);
    tide_page_set_redirect(&page, 3, 4);
    tide_page_mark_dead(&page, 4);
    *tide_page_lp(&page, 5) = tide_lp_make(TIDE_LP_NORMAL, 8184, 9);
    for (unsigned slot = 0; slot <= 7; slot++)
        EXPECT_EQUAL(tide_page_get(&page, slot, NULL) != NULL, slot == 4 || slot == 6);
    size_t bytes;
    EXPECT(memcmp(tide_page_get(&page, 4, &bytes), "dddd\0\0\0", 8) == 0);
    EXPECT_EQUAL(bytes, 4);
    EXPECT_EQUAL(tide_lp_get_state(*tide_page_lp(&page, 4)), TIDE_LP_DEAD);
    EXPECT(!tide_page_lp_item(&page, *tide_page_lp(&page, 4), 5));
}

TEST(bad_arguments_are_refused_with_their_cause)
{
    struct page page = page_of_letters(5);
    tide_page_set_dead(&page, 3);
    struct page before = page;
    EXPECT_ERROR(tide_page_add(&page, 7, "a", 1, 0, NULL), -ERANGE, "no slot 7 on a page of 5");
    EXPECT_ERROR(tide_page_add(&page, 3, "a", 1, TIDE_ADD_REUSE, NULL), -EEXIST, "slot 3");
    EXPECT_ERROR(tide_page_add(&page, 0, "", 0, 0, NULL), -EINVAL, "one byte");
    EXPECT_ERROR(tide_page_add(&page, 0, "", SIZE_MAX, 0, NULL), -ENOSPC, "room for 8104");
    EXPECT_ERROR(tide_page_overwrite(&page, 1, "", SIZE_MAX), -ENOSPC, "room for 8112");
    EXPECT_ERROR(tide_page_overwrite(&page, 1, "", 0), -EINVAL, "one byte");
    EXPECT_ERROR(tide_page_overwrite(&page, 3, "a", 1), -ENOENT, "slot 3 has no item");
    EXPECT_ERROR(tide_page_overwrite(&page, 0, "a", 1), -ERANGE, "no slot 0");
    EXPECT_ERROR(tide_page_delete(&page, (uint16_t[]){2, 2}, 2), -EINVAL, "2 follows 2");
    EXPECT_ERROR(tide_page_delete(&page, (uint16_t[]){0, 1}, 2), -ERANGE, "no slot 0");
    EXPECT_ERROR(tide_page_delete(&page, (uint16_t[]){1, 2, 6}, 3), -ERANGE, "no slot 6");
    EXPECT_ERROR(tide_page_delete(&page, (uint16_t[]){1, 2, 3}, 3), -ENOENT, "slot 3");
    EXPECT_ERROR(tide_page_delete_keeping_slots(&page, (uint16_t[]){3}, 1), -ENOENT, "slot 3");
    EXPECT_OK(tide_page_delete(&page, NULL, 0));
    EXPECT(memcmp(&page, &before, sizeof page) == 0);
}

/* The two rounds take the core's scalar and vector passes. */
TEST_ROUNDS(an_impossible_line_pointer_stops_every_cleanup, 2)
{
    struct page sound = page_of_letters(test_round ? 70 : 7);
    unsigned upper = tide_page_head(&sound)->upper;
    const tide_lp bad[] = {
        tide_lp_make(TIDE_LP_NORMAL, upper - 8, 8), tide_lp_make(TIDE_LP_NORMAL, upper + 4, 4),
        tide_lp_make(TIDE_LP_DEAD, 8184, 9),        tide_lp_make(TIDE_LP_NORMAL, 32760, 32767),
        tide_lp_make(TIDE_LP_NORMAL, 8192, 1),
    };
    const uint16_t slots[] = {1, 2, 3};
    FOR_EACH_ISA(isa)
    {
        for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
            struct page page = sound;
            *tide_page_lp(&page, 6) = bad[i];
            EXPECT_ERROR(tide_page_compact(&page), -EBADMSG, "line pointer in slot 6");
            for (size_t count = 1; count <= 3; count++) {
                EXPECT_ERROR(tide_page_delete(&page, slots, count), -EBADMSG, "slot 6");
                EXPECT_ERROR(tide_page_delete_keeping_slots(&page, slots, count), -EBADMSG,
                             "slot 6");
            }
            EXPECT_ERROR(tide_page_overwrite(&page, 1, "longer than 8", 13), -EBADMSG, "slot 6");
            EXPECT_ERROR(tide_page_verify(&page, 0, TIDE_VERIFY_ITEMS), -EBADMSG, "slot 6");
        }
        struct page page = sound;
        *tide_page_lp(&page, 2) = tide_lp_make(TIDE_LP_NORMAL, 8176, 16);
        EXPECT_ERROR(tide_page_compact(&page), -EBADMSG, "overlap");
        EXPECT_ERROR(tide_page_delete(&page, slots, 2), -EBADMSG, "overlap");
        EXPECT_ERROR(tide_page_verify(&page, 0, TIDE_VERIFY_ITEMS), -EBADMSG, "overlap");
    }
}

TEST(a_heap_page_runs_out_of_slots_before_room)
{
    struct page page = page_of_letters(0);
    unsigned slot = 0;
    while (tide_page_heap_free_space(&page) > 0)
        EXPECT_OK(tide_page_add(&page, TIDE_ANY_SLOT, "a", 1, TIDE_ADD_HEAP, &slot));
    EXPECT_EQUAL(slot, TIDE_HEAP_MAX_SLOTS);
    EXPECT_ERROR(tide_page_add(&page, 0, "a", 1, TIDE_ADD_HEAP, NULL), -ENOSPC, "291 slots");
    tide_page_set_unused(&page, 200);
    EXPECT_OK(tide_page_compact(&page));
    EXPECT_EQUAL(tide_page_heap_free_space(&page), tide_page_free_space(&page, 1));
    EXPECT_OK(tide_page_add(&page, TIDE_ANY_SLOT, "a", 1, TIDE_ADD_HEAP, &slot));
    EXPECT_EQUAL(slot, 200);
}

TEST(verify_names_what_is_wrong)
{
    struct page page = {0};
    tide_page_seal(&page, 7);
    EXPECT_OK(tide_page_verify(&page, 7, TIDE_VERIFY_CHECKSUM | TIDE_VERIFY_ITEMS));
    page.bytes[8191] = 1;
    EXPECT_ERROR(tide_page_verify(&page, 7, 0), -EBADMSG, "not all zeros");

    page = page_of_letters(3);
    tide_page_set_redirect(&page, 1, 4);
    EXPECT_OK(tide_page_verify(&page, 7, 0));
    EXPECT_ERROR(tide_page_verify(&page, 7, TIDE_VERIFY_ITEMS), -EBADMSG, "redirect, position 4");
    const tide_lp impossible[] = {
        tide_lp_make(TIDE_LP_REDIRECT, 0, 0), tide_lp_make(TIDE_LP_REDIRECT, 8184, 1),
        tide_lp_make(TIDE_LP_NORMAL, 8184, 0), tide_lp_make(TIDE_LP_UNUSED, 8184, 1)};
    for (size_t i = 0; i < sizeof impossible / sizeof *impossible; i++) {
        *tide_page_lp(&page, 1) = impossible[i];
        EXPECT_ERROR(tide_page_verify(&page, 7, TIDE_VERIFY_ITEMS), -EBADMSG, "in slot 1");
    }
    *tide_page_lp(&page, 1) = *tide_page_lp(&page, 3);
    EXPECT_ERROR(tide_page_verify(&page, 7, TIDE_VERIFY_ITEMS), -EBADMSG, "items overlap");
    tide_page_head(&page)->size_version++;
    EXPECT_ERROR(tide_page_verify(&page, 7, 0), -EBADMSG, "version 2005");
    tide_page_head(&page)->flags = 8;
    EXPECT_ERROR(tide_page_verify(&page, 7, 0), -EBADMSG, "flags 0008");
    tide_page_head(&page)->special = 8200;
    EXPECT_ERROR(tide_page_verify(&page, 7, 0), -EBADMSG, "special 8200");
}

TEST(the_checksum_covers_every_byte_and_the_block)
{
    struct page page = page_of_letters(3);
    FOR_EACH_ISA(isa)
    {
        tide_page_seal(&page, 7);
        EXPECT_EQUAL(tide_page_head(&page)->checksum, 0xb2ba);
        EXPECT_OK(tide_page_verify(&page, 7, TIDE_VERIFY_CHECKSUM));
        EXPECT_ERROR(tide_page_verify(&page, 8, TIDE_VERIFY_CHECKSUM), -EBADMSG, "wrong checksum");
        unsigned missed = 0;
        for (size_t at = 0; at < TIDE_PAGE_BYTES; at++) {
            page.bytes[at] ^= 1;
            missed += tide_page_verify(&page, 7, TIDE_VERIFY_CHECKSUM) == 0;
            page.bytes[at] ^= 1;
        }
        EXPECT(missed <= 1); /* Sixteen bits miss one change in 65,535. */
    }
}
