#include "iceberg/scan/tails.h"

#include "base/memory.h"
#include "store/cache/object.h"

/* For schemas in the footer's keys, long bounds and page indexes. */
#define FOOTER_MARGIN 5
/* What a measured file and its deletes keep in memory, beside twice the length of its footer. */
#define MEMORY_PER_FILE (4 * ICE_KIB)
/* For the threads and transfers of the listing itself. */
#define WORKING_MEMORY (40 * ICE_MIB)
/* A longer footer comes sooner in parts, once its length is known. */
#define LONGEST_TAIL (2 * ICE_MIB)
#define LENGTH_STEP (4 * ICE_KIB)

/* The first tails are taken whatever their length. They may be all that are listed, and once they
 * have been read, their room serves to fetch ahead the files that were not kept. */
static uint64_t first_bytes(void)
{
    return ice_memory_budget() / 4;
}

static uint64_t full_length(const struct ice_scan_plan *plan,
                            const struct ice_manifest_entry *entry)
{
    /* Without split offsets, the footer's length is too rough a guess to spend bytes on. */
    uint64_t footer = entry->row_groups ? ice_size_footer_length(&plan->sizes, entry) : 0;
    uint64_t likely = ICE_MIN(footer + footer / 2, entry->size);
    return ICE_MAX(ice_object_usual_tail(entry->size), likely <= LONGEST_TAIL ? likely : 0);
}

/* Of the tails that are yet to come, the shortest save the most requests for their room. */
static void set_limits(struct ice_scan_plan *plan)
{
    uint64_t bytes_by_length[LONGEST_TAIL / LENGTH_STEP + 1] = {0}, footers = 0;
    for (const struct ice_scan_task *task = plan->tasks; task < plan->tasks + plan->count; task++) {
        if (!task->entry || ice_size_needs_no_footer(&plan->sizes, task))
            continue;
        footers += MEMORY_PER_FILE + 2 * ice_size_footer_length(&plan->sizes, task->entry);
        uint64_t length = ice_measured_size(task) ? 0 : full_length(plan, task->entry);
        bytes_by_length[(length + LENGTH_STEP - 1) / LENGTH_STEP] += length;
    }
    uint64_t budget = ice_memory_budget();
    uint64_t room = budget - ice_memory_spare_allowance() - ICE_MIN(budget / 3, WORKING_MEMORY);
    room -= ICE_MIN(footers, room);
    room -= room / 16; /* blocks are rounded up */
    size_t step = 0;
    for (uint64_t bytes = first_bytes(); bytes < room && step < ICE_COUNT(bytes_by_length) - 1;)
        bytes += bytes_by_length[++step];
    plan->tails.most_bytes = room;
    plan->tails.longest = step * LENGTH_STEP;
}

struct ice_tail ice_tails_choose(struct ice_scan_plan *plan, const struct ice_manifest_entry *entry)
{
    struct ice_tails *tails = &plan->tails;
    uint64_t length = full_length(plan, entry);
    if (tails->bytes >= first_bytes() &&
        (length > tails->longest || tails->bytes >= tails->most_bytes)) {
        uint64_t footer = ice_size_footer_length(&plan->sizes, entry);
        return (struct ice_tail){ICE_MIN(FOOTER_MARGIN * footer, length), .is_kept = false};
    }
    uint64_t before = atomic_fetch_add(&tails->bytes, length);
    if (before < first_bytes() && before + length >= first_bytes())
        set_limits(plan);
    bool is_usual = length == ice_object_usual_tail(entry->size);
    return (struct ice_tail){is_usual ? ICE_USUAL_TAIL : length, .is_kept = true};
}

void ice_tails_note_open(struct ice_scan_plan *plan)
{
    plan->tails.bytes = 0;
}
