/* Overview
 *
 * The size that `stat` gives, and the rule that a name never opens with more bytes than that.
 *
 * Spark cuts its tasks from the sizes on the driver's mount, and skips row groups that lie past
 * them. Its workers open the names on mounts of their own. So the mount that opens a name must
 * know, from the name and the table alone, the least that any mount can have said. `stat` says one
 * of three things:
 *
 * - The *measured* size, from the footer and the deletes. It is exact.
 * - A *ceiling*, far above the recorded size, while the footer cannot be fetched.
 * - An *estimate*, from the manifest entry, so that a large table needs few footers. A file that
 *   has deletes, or whose metrics show other types, never gets one.
 *
 * The estimate is the recorded size, unless the file is known to be in an earlier schema from which
 * it only gains, loses or renames columns. Then it is the *padded* size, which adds an allowance
 * for the new footer. That is exact too: every spliced file without deletes is filled up to its
 * padded size with a hole, whether or not it was estimated, since a name has the same bytes always.
 *
 * Estimates go by *group*. The main group has the files that, by the metadata, are served as
 * stored, and the altered group those that are padded. The others may be in an old schema, be
 * imported or hold row lineage, and are likely to be alike only if one commit added them, so each
 * such commit is a group of its own. A large group is estimated once all of its *sample* has proved
 * to match its estimates. The sample is the group's oldest files and those with the lowest digests.
 * So every mount takes the same one, and a file that is in it was also in it whenever the group was
 * smaller. What else a mount learns only ever ends estimates.
 *
 * A file has two names. The first opens with more than its estimate only where it can be shown
 * that no mount estimated it: see was_never_estimated(). That is the usual case with files that
 * need splicing. Otherwise it fails, and the mount goes on to list the second name, which is never
 * given an estimate and which opens on any mount. Neither opens above its own ceiling.
 *
 * size_estimator.c keeps the groups and the measured sizes. This file takes the samples and
 * applies the rule. */
#include "iceberg/scan/sizes.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/runtime/cancel.h"
#include "base/runtime/parallel.h"
#include "iceberg/scan/served_file.h"

/* How many files their digests choose, on average. */
#define SAMPLE_SIZE 64
/* A sample of fewer files says nothing about the habits of a table's writer. */
#define FEWEST_FOR_A_HABIT 8
#define RESAMPLE_AFTER_MS 5000
#define RECHECK_AFTER_MS 10000
#define RECHECKED_AT_ONCE 256
#define SAMPLE_WIDTH 128

/* Of footers that are read at once, and that one `stat` waits for beside its own. */
static uint64_t batch_bytes(void)
{
    return ICE_MIN(16 * ICE_MIB, ice_memory_budget() / 16);
}

/* Whether the file's digest puts it in the sample of a group of up to `count` files. */
static bool is_chosen_by_digest(const struct ice_scan_task *task, uint64_t count)
{
    return count <= SAMPLE_SIZE ||
           (uint32_t)task->digest.low < ((uint64_t)SAMPLE_SIZE << 32) / count;
}

static bool is_in_sample(const struct ice_scan_plan *plan, const struct ice_size_group *group,
                         size_t nth)
{
    const struct ice_scan_task *task = &plan->tasks[group->members[nth]];
    return !(task->size_state & ICE_SIZE_NEVER_ESTIMATED) &&
           (nth < group->oldest_count || is_chosen_by_digest(task, group->eligible));
}

struct batch {
    struct ice_store *store;
    struct ice_scan_plan *plan;
    uint32_t tasks[RECHECKED_AT_ONCE];
};

static int measure_in_batch(void *context, size_t nth, struct ice_error *err)
{
    const struct batch *batch = context;
    uint64_t size;
    return ice_served_measure(batch->store, batch->plan, batch->tasks[nth], &size, err);
}

/* A file that cannot be read would otherwise end every recheck before it came to the others. */
static int recheck_in_batch(void *context, size_t nth, struct ice_error *err)
{
    int rc = measure_in_batch(context, nth, err);
    return rc && (rc == EINTR || err->is_outage) ? rc : 0;
}

/* Takes unmeasured members from before `*left`, the newest first, up to a limit on their footers'
 * bytes. Returns how many, and adds up those bytes in `*spent`. */
static size_t fill_batch(struct batch *batch, const struct ice_size_group *group, bool sample,
                         size_t *left, uint64_t *spent)
{
    const struct ice_scan_plan *plan = batch->plan;
    uint64_t limit = *spent + batch_bytes();
    size_t count = 0;
    while (*left > 0 && count < ICE_COUNT(batch->tasks) && *spent < limit) {
        uint32_t index = group->members[--*left];
        if (plan->tasks[index].size_state & (ICE_SIZE_NEVER_ESTIMATED | ICE_SIZE_MASK) ||
            (sample && !is_in_sample(plan, group, *left)))
            continue;
        batch->tasks[count++] = index;
        *spent += ice_size_footer_length(&plan->sizes, plan->tasks[index].entry);
    }
    return count;
}

/* Measures the sample, or else one batch of the other files. EAGAIN if it stopped after
 * `most_bytes` of footers, with more to do. */
static int measure_group(struct ice_store *store, struct ice_scan_plan *plan,
                         const struct ice_size_group *group, bool sample, uint64_t most_bytes)
{
    struct batch batch = {.store = store, .plan = plan};
    struct ice_error err;
    size_t left = group->count;
    for (uint64_t spent = 0; left > 0;) {
        if (spent >= most_bytes)
            return EAGAIN;
        size_t count = fill_batch(&batch, group, sample, &left, &spent);
        int rc = ice_parallel(count, SAMPLE_WIDTH, sample ? measure_in_batch : recheck_in_batch,
                              &batch, &err);
        if (rc || !sample)
            return rc;
    }
    return 0;
}

/* Goes on with it for up to `most_bytes`. If another thread is doing so, waits for that first. */
static void take_sample(struct ice_store *store, struct ice_scan_plan *plan,
                        struct ice_size_group *group, uint64_t most_bytes)
{
    struct ice_size_estimator *sizes = &plan->sizes;
    if (group->sampled)
        return;
    struct ice_error err;
    ice_lock(&sizes->lock);
    for (int rc = 0; group->locked.sampling && !rc;)
        rc = ice_wait(&sizes->sample_ended, &sizes->lock, ICE_NEVER, &err);
    bool is_due = !group->locked.sampling && ice_now_ms() >= group->locked.next_sample_ms;
    group->locked.sampling |= is_due;
    ice_unlock(&sizes->lock);
    if (!is_due)
        return;

    int rc = measure_group(store, plan, group, true, most_bytes);
    if (!sizes->table->next_recheck_ms)
        sizes->table->next_recheck_ms = ice_now_ms() + RECHECK_AFTER_MS;
    ice_lock(&sizes->lock);
    group->sampled = !rc;
    group->locked.sampling = false;
    if (rc != EINTR && rc != EAGAIN)
        group->locked.next_sample_ms = rc ? ice_now_ms() + RESAMPLE_AFTER_MS : ICE_NEVER;
    pthread_cond_broadcast(&sizes->sample_ended);
    ice_unlock(&sizes->lock);
}

/* A driver's mount opens no file, and would go on listing a name that its workers refuse. So for as
 * long as it is asked for sizes, it works through those that it has only estimated, unless its
 * readers do so as fast. */
static void recheck_estimates(struct ice_store *store, struct ice_scan_plan *plan,
                              const struct ice_size_group *group)
{
    struct ice_table_estimate_state *table = plan->sizes.table;
    _Atomic int64_t *next_ms = &table->next_recheck_ms;
    int64_t due_ms = *next_ms;
    if (ice_now_ms() < due_ms || !atomic_compare_exchange_strong(next_ms, &due_ms, ICE_NEVER))
        return;
    if (table->checked_count < RECHECKED_AT_ONCE)
        measure_group(store, plan, group, false, batch_bytes());
    table->checked_count = 0;
    *next_ms = ice_now_ms() + RECHECK_AFTER_MS;
}

void ice_served_sample(struct ice_store *store, struct ice_scan_plan *plan, size_t index)
{
    struct ice_size_group *group = ice_size_group_of(&plan->sizes, &plan->tasks[index]);
    if (ice_measured_size(&plan->tasks[index]) || !ice_size_may_estimate(&plan->sizes, group))
        return;
    take_sample(store, plan, group, batch_bytes());
    if (ice_size_is_estimated(&plan->sizes, group))
        recheck_estimates(store, plan, group);
}

/* What the commits since a file's own say of the groups that it has been in. */
struct past {
    uint64_t most_files; /* that a snapshot has had */
    uint64_t removed;
};

static uint64_t summary_count(const struct ice_snapshot *snapshot, enum ice_summary_count which)
{
    return (uint64_t)ICE_MIN(ICE_MAX(snapshot->counts[which], 0), UINT32_MAX);
}

/* A file has been in the altered group only since the schema was altered. */
static struct past past_of(const struct ice_scan_plan *plan, const struct ice_scan_task *task,
                           const struct ice_metadata *metadata)
{
    struct past past = {plan->count, 0};
    for (size_t i = metadata->snapshot_count; i-- > 0;) {
        const struct ice_snapshot *snapshot = &metadata->snapshots[i];
        past.most_files = ICE_MAX(past.most_files, summary_count(snapshot, ICE_TOTAL_DATA_FILES));
        if (snapshot->id == task->entry->snapshot_id ||
            (task->size_state & ICE_SIZE_PADDED && snapshot->sequence <= plan->spec->altered_after))
            break;
        past.removed += summary_count(snapshot, ICE_DELETED_DATA_FILES);
    }
    return past;
}

/* The most files that the task's group can have had; 0 if it was always among the oldest. */
static uint64_t largest_group(const struct ice_scan_plan *plan, const struct ice_scan_task *task,
                              const struct ice_metadata *metadata)
{
    const struct ice_manifest_entry *entry = task->entry;
    const struct ice_size_group *group = ice_size_group_of(&plan->sizes, task);
    if (task->size_state & ICE_SIZE_BY_COMMIT) {
        const struct ice_snapshot *added = ice_metadata_snapshot(metadata, entry->snapshot_id);
        bool was_in_main_group = added && ice_schemas_match(added->schema, plan->spec->schema) &&
                                 entry->sequence > added->mixed_through &&
                                 !plan->spec->schemas->mapping;
        if (was_in_main_group)
            return past_of(plan, task, metadata).most_files;
        return ICE_MAX(group ? group->count : 0,
                       added ? summary_count(added, ICE_ADDED_DATA_FILES) : 0);
    }
    assert(group);
    struct past past = past_of(plan, task, metadata);
    size_t no_newer = 0, limit = ice_size_oldest_limit(group);
    while (no_newer < ICE_MIN(group->count, limit) &&
           plan->tasks[group->members[no_newer]].entry->sequence <= entry->sequence)
        no_newer++;
    if (no_newer + past.removed < limit)
        return 0;
    return ICE_MIN(past.most_files, group->count + past.removed);
}

/* A compaction may give its files an older sequence number than its own. */
static bool was_committed_no_later(const struct ice_manifest_entry *other,
                                   const struct ice_manifest_entry *entry,
                                   const struct ice_metadata *metadata)
{
    if (other->snapshot_id == entry->snapshot_id)
        return true;
    const struct ice_snapshot *added = ice_metadata_snapshot(metadata, other->snapshot_id);
    int64_t sequence = added ? added->sequence : other->sequence;
    return sequence < entry->sequence;
}

/* Whether the sample has an unusual file that was also in every earlier sample for `entry`, of up
 * to `count` files; or has nothing else, as where being unusual is the writer's habit. */
static bool sample_has_always_failed(const struct ice_scan_plan *plan,
                                     const struct ice_size_group *group,
                                     const struct ice_manifest_entry *entry, uint64_t count,
                                     const struct ice_metadata *metadata)
{
    size_t sampled = 0, unusual = 0;
    for (size_t nth = 0; nth < group->count; nth++) {
        const struct ice_scan_task *other = &plan->tasks[group->members[nth]];
        if (!is_in_sample(plan, group, nth))
            continue;
        sampled++;
        if (!(other->size_state & ICE_SIZE_UNUSUAL))
            continue;
        unusual++;
        /* No name in this schema is older than the schema. */
        bool is_older = other->entry->file_sequence <= plan->spec->altered_after ||
                        was_committed_no_later(other->entry, entry, metadata);
        if (is_chosen_by_digest(other, count) && is_older)
            return true;
    }
    return unusual == sampled && sampled >= FEWEST_FOR_A_HABIT;
}

/* For an unusual file. The mount that gave its size may have shown another snapshot than this. */
static bool was_never_estimated(struct ice_store *store, struct ice_scan_plan *plan,
                                const struct ice_scan_task *task,
                                const struct ice_metadata *metadata)
{
    uint64_t count = largest_group(plan, task, metadata);
    /* Twice as many, since that mount may be some commits ahead. */
    if (count < ICE_FEWEST_ESTIMATED || is_chosen_by_digest(task, 2 * count))
        return true;
    struct ice_size_group *group = ice_size_group_of(&plan->sizes, task);
    if (!group)
        return false;
    take_sample(store, plan, group, UINT64_MAX);
    return sample_has_always_failed(plan, group, task->entry, 2 * count, metadata);
}

static bool may_exceed_an_estimate(const struct ice_scan_plan *plan,
                                   const struct ice_scan_task *task)
{
    return !(task->size_state & (ICE_SIZE_NEVER_ESTIMATED | ICE_SIZE_CLEARED)) &&
           ice_measured_size(task) > task->entry->size &&
           ice_measured_size(task) > ice_size_estimate(&plan->sizes, task);
}

uint64_t ice_served_ceiling(const struct ice_scan_plan *plan, size_t index, const char *name)
{
    return ice_size_ceiling(&plan->sizes, &plan->tasks[index],
                            ice_scan_plan_is_second_name(plan, index, name));
}

uint64_t ice_served_known_size(const struct ice_scan_plan *plan, size_t index)
{
    const struct ice_scan_task *task = &plan->tasks[index];
    uint64_t measured = ice_measured_size(task);
    return !measured && ice_size_needs_no_footer(&plan->sizes, task)
               ? ice_size_estimate(&plan->sizes, task)
               : measured;
}

uint64_t ice_served_size_of_name(const struct ice_scan_plan *plan, size_t index, const char *name)
{
    const struct ice_scan_task *task = &plan->tasks[index];
    if (ice_scan_plan_is_second_name(plan, index, name))
        return ice_measured_size(task);
    return may_exceed_an_estimate(plan, task) ? 0 : ice_served_known_size(plan, index);
}

int ice_served_check_name(struct ice_store *store, struct ice_scan_plan *plan, size_t index,
                          const char *name, const struct ice_metadata *metadata,
                          struct ice_error *err)
{
    struct ice_scan_task *task = &plan->tasks[index];
    bool second = ice_scan_plan_is_second_name(plan, index, name);
    uint64_t size = ice_measured_size(task), least = ice_size_ceiling(&plan->sizes, task, second);
    if (!second && may_exceed_an_estimate(plan, task)) {
        if (was_never_estimated(store, plan, task, metadata)) {
            task->size_state |= ICE_SIZE_CLEARED;
        } else if (ice_cancel_check(err)) {
            return ice_error_code(err);
        } else {
            ice_size_use_second_names(&plan->sizes);
            least = ice_size_estimate(&plan->sizes, task);
        }
    }
    if (size <= least)
        return 0;
    return ice_fail(err, second ? EFBIG : EIO,
                    "%s is served with %" PRIu64 " bytes, and a listing may have given %" PRIu64
                    "%s",
                    task->entry ? task->entry->location : name, size, least,
                    second ? ", which is the limit"
                           : "; list the directory again, for a new name. If another mount does "
                             "the listing, first open this name there");
}
