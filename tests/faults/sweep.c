#include "tests/faults/sweep.h"

#include "base/error.h"
#include "base/macros.h"
#include "tests/faults/allocations.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#define USUAL_POINTS 4
#define UNSET        UINT32_MAX

/* What happens after the fault. */
enum sequel {
    CARRY_ON,
    REOPEN, /* The kernel may still show what a failed sync has lost. */
    LOSE_POWER,
    SEQUELS,
};

struct trials {
    const struct scenario *scenario;
    const struct fault *fault;
    unsigned kind;
    unsigned runs, errors, refusals;
};

static const struct subject *subject;

int crash(void)
{
    subject->abandon();
    site_restart(SIM_LOSE_ALL);
    return 0;
}

/* Returns whether it is an error. */
static bool check_result(const struct trials *trials, int result, const char *when)
{
    if (result && !trials->fault->is_explained(result))
        FAIL("%s, and %s gives %d: \"%s\"", trials->fault->name, when, result, tide_last_error());
    return result != 0;
}

/* Returns the step that failed, or the list's end. */
static step *const *take_steps(const struct trials *trials, step *const *next)
{
    for (; *next; next++) {
        char when[32];
        snprintf(when, sizeof when, "step %td", next - trials->scenario->during + 1);
        tp_clear_error();
        if (check_result(trials, (*next)(), when))
            break;
    }
    return next;
}

/* A fault may leave the subject refusing work until it is reopened, but it must say why. */
static void carry_on(struct trials *trials, step *const *next)
{
    tp_clear_error();
    trials->refusals +=
        check_result(trials, subject->resume(), "carrying on") || *take_steps(trials, next);
    subject->abandon();
}

/* Returns how many points the scenario passed. */
static uint64_t strike(struct trials *trials, uint64_t point, enum sequel sequel)
{
    const struct fault *fault = trials->fault;
    fault->arm(fault, point);
    step *const *next = take_steps(trials, trials->scenario->during);
    bool should_carry_on = sequel == CARRY_ON && !fault->rule.cuts_power;
    if (!should_carry_on)
        subject->abandon();
    uint64_t points = fault->disarm();
    if (*next && points <= point)
        FAIL("a step failed without a fault: %s", tide_last_error());
    trials->errors += *next != NULL;
    if (should_carry_on)
        carry_on(trials, next);

    if (sequel == REOPEN)
        site_resume();
    else
        site_restart(sequel == LOSE_POWER ? 1 + point : SIM_LOSE_ALL);
    return points;
}

static unsigned count_descriptors(void)
{
    unsigned count = 0;
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static uint64_t run(struct trials *trials, uint64_t point, enum sequel sequel)
{
    struct holdings before = allocations_held();
    unsigned descriptors = count_descriptors();
    site_open();
    subject->start();
    for (step *const *next = trials->scenario->before; next && *next; next++)
        EXPECT_OK((*next)());
    uint64_t points = strike(trials, point, sequel);

    /* The checkpoint takes the log away, so it shows whether recovery made the files durable. */
    subject->recover();
    EXPECT_OK(subject->work());
    crash();
    subject->recover();
    subject->abandon();
    site_close();

    struct holdings after = allocations_held();
    EXPECT_EQUAL(after.threads, before.threads);
    /* With real files, a thread keeps its io_uring from the first use on. */
    if (site.disk) {
        EXPECT_EQUAL(after.blocks, before.blocks);
        EXPECT_EQUAL(after.mapped_bytes, before.mapped_bytes);
        EXPECT_EQUAL(count_descriptors(), descriptors);
    }
    trials->runs++;
    return points;
}

static void try_point(struct trials *trials, uint64_t point, unsigned first, unsigned sequels)
{
    test_repeat_with("TIDEPOOL_FAULT_KIND=%u TIDEPOOL_FAULT_POINT=%" PRIu64, trials->kind, point);
    for (unsigned sequel = first; sequel < first + sequels; sequel++)
        run(trials, point, sequel % SEQUELS);
}

void sweep(const struct scenario *scenario, const struct fault *fault, unsigned kind)
{
    struct trials trials = {.scenario = scenario, .fault = fault, .kind = kind};
    subject = scenario->subject;
    if (test_count_from("TIDEPOOL_FAULT_KIND", kind) != kind)
        return;
    uint32_t only_point = test_count_from("TIDEPOOL_FAULT_POINT", UNSET);
    if (only_point != UNSET) {
        try_point(&trials, only_point, 0, SEQUELS);
        return;
    }

    struct random random = random_stream(kind);
    uint64_t points = run(&trials, NEVER_STRIKES, LOSE_POWER);
    EXPECT(points > 0);
    uint32_t wanted = test_count_from("TIDEPOOL_FAULT_POINTS", USUAL_POINTS);
    uint32_t stride = wanted ? MAX(howmany(points, wanted), 1) : 1;
    for (uint64_t point = random_below(&random, stride); point < points; point += stride)
        try_point(&trials, point, trials.runs, wanted ? 1 : SEQUELS);
    printf("# %s, %s: %" PRIu64 " points, %u runs, %u errors, %u of them lasting\n", scenario->name,
           fault->name, points, trials.runs, trials.errors, trials.refusals);
    fflush(stdout);
}
