#include "iceberg/scan/small_files.h"

#include "base/memory.h"
#include "store/cache/object.h"

/* For schemas in the footer's keys, long bounds and page indexes. */
#define FOOTER_MARGIN 5
/* What a measured file and its deletes keep in memory, beside twice the length of its footer. */
#define MEMORY_PER_FILE (4 * ICE_KIB)
/* For the threads and transfers of the listing itself. */
#define WORKING_MEMORY (40 * ICE_MIB)
#define SIZE_STEP (4 * ICE_KIB)

/* The first files come whole whatever their size. They may be all that are listed, and once they
 * have been read, their room serves to fetch ahead the files that were not kept. */
static uint64_t first_bytes(void)
{
    return ice_memory_budget() / 4;
}

/* Of the files that are yet to be measured, the smallest save the most requests for their room. */
static void choose_files(struct ice_scan_plan *plan)
{
    uint64_t bytes_by_size[ICE_SMALL_OBJECT_SIZE / SIZE_STEP + 1] = {0}, footers = 0;
    for (const struct ice_scan_task *task = plan->tasks; task < plan->tasks + plan->count; task++) {
        if (!task->entry ||
            ice_size_is_estimated(&plan->sizes, ice_size_group_of(&plan->sizes, task)))
            continue;
        uint64_t size = task->entry->size;
        footers += MEMORY_PER_FILE + 2 * ice_size_footer_length(&plan->sizes, task->entry);
        if (size <= ICE_SMALL_OBJECT_SIZE && !ice_measured_size(task))
            bytes_by_size[(size + SIZE_STEP - 1) / SIZE_STEP] += size;
    }
    uint64_t budget = ice_memory_budget();
    uint64_t room = budget - ice_memory_spare_allowance() - ICE_MIN(budget / 3, WORKING_MEMORY);
    room -= ICE_MIN(footers, room);
    room -= room / 16; /* blocks are rounded up */
    size_t step = 0;
    for (uint64_t bytes = first_bytes(); bytes < room && step < ICE_COUNT(bytes_by_size) - 1;)
        bytes += bytes_by_size[++step];
    plan->whole_files.most_bytes = room;
    plan->whole_files.largest = step * SIZE_STEP;
}

static bool is_kept(struct ice_scan_plan *plan, uint64_t size)
{
    struct ice_whole_files *files = &plan->whole_files;
    if (files->bytes >= first_bytes() &&
        (size > files->largest || files->bytes >= files->most_bytes))
        return false;
    uint64_t before = atomic_fetch_add(&files->bytes, size);
    if (before < first_bytes() && before + size >= first_bytes())
        choose_files(plan);
    return true;
}

uint64_t ice_small_files_tail(struct ice_scan_plan *plan, const struct ice_manifest_entry *entry)
{
    return entry->size > ICE_SMALL_OBJECT_SIZE || is_kept(plan, entry->size)
               ? ICE_USUAL_TAIL
               : FOOTER_MARGIN * ice_size_footer_length(&plan->sizes, entry);
}

void ice_small_files_note_open(struct ice_scan_plan *plan)
{
    plan->whole_files.bytes = 0;
}
