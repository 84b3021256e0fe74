/* What is known of the sizes of a plan's files, and which may be estimated from the manifests.
 * Reads nothing; sizes.c does, and has the overview. Thread-safe once initialised. */
#pragma once

#include "base/lock.h"
#include "iceberg/scan/scan_task.h"

/* The footers of fewer files are read ahead about as soon as a sample of them is waited for. */
#define ICE_FEWEST_ESTIMATED 256

/* A task's `size_state` is its measured size, or 0, under ICE_SIZE_NEVER_ESTIMATED and these. */
#define ICE_SIZE_BY_COMMIT (UINT64_C(1) << 62) /* in its commit's group */
#define ICE_SIZE_CLEARED (UINT64_C(1) << 61)   /* no mount can have estimated it */
#define ICE_SIZE_UNUSUAL (UINT64_C(1) << 60)   /* measured, and fails any sample that it is in */
#define ICE_SIZE_PADDED (UINT64_C(1) << 59)    /* its estimate is its padded size */
#define ICE_SIZE_MASK (ICE_SIZE_PADDED - 1)

/* In place of a snapshot's id, for the two groups that span commits. */
#define ICE_MAIN_GROUP ICE_NO_SNAPSHOT
#define ICE_ALTERED_GROUP (ICE_NO_SNAPSHOT + 1)

/* What this mount has learnt of a table. All its plans share it. */
struct ice_table_estimate_state {
    struct ice_ref ref;
    atomic_bool disabled;          /* its metadata has given a wrong size, with no warning sign */
    atomic_bool uses_second_names; /* a first name cannot be opened; implies `disabled` */
    _Atomic int64_t next_recheck_ms;
    atomic_size_t checked_count; /* estimated files that were measured since the last recheck */
};

struct ice_size_group {
    int64_t snapshot_id;     /* or one of those two */
    const uint32_t *members; /* indexes of tasks, by sequence number */
    size_t count;
    size_t eligible;     /* how many may be estimated */
    size_t oldest_count; /* the files of the first commits, as long as they are few */
    atomic_bool sampled;
    atomic_bool refuted;
    struct {
        bool sampling;
        int64_t next_sample_ms;
    } locked;
};

/* Starts zeroed. */
struct ice_size_estimator {
    struct ice_table_estimate_state *table;
    const struct ice_schema *schema;
    struct ice_expected_metrics expected;
    struct ice_size_group *groups; /* by snapshot id */
    size_t group_count;
    uint32_t *members;
    struct ice_lock lock; /* guards each group's `locked` */
    pthread_cond_t sample_ended;
};

/* Sets each task's `size_state`, and groups them. Free `sizes` whatever the result. */
ICE_MUST_CHECK int ice_size_estimator_init(struct ice_size_estimator *sizes,
                                           const struct ice_scan_spec *spec,
                                           struct ice_scan_task *tasks, size_t count,
                                           struct ice_error *err);
void ice_size_estimator_free(struct ice_size_estimator *sizes);

/* NULL if the file is never estimated, or is of a small commit that would have its own. */
struct ice_size_group *ice_size_group_of(const struct ice_size_estimator *sizes,
                                         const struct ice_scan_task *task);
/* Whether the group, which may be NULL, is estimated once it is sampled; and whether it is now. */
bool ice_size_may_estimate(const struct ice_size_estimator *sizes,
                           const struct ice_size_group *group);
bool ice_size_is_estimated(const struct ice_size_estimator *sizes,
                           const struct ice_size_group *group);

static inline bool ice_size_needs_no_footer(const struct ice_size_estimator *sizes,
                                            const struct ice_scan_task *task)
{
    return ice_size_is_estimated(sizes, ice_size_group_of(sizes, task));
}

/* The least size of a spliced file that has no deletes: the recorded one and an allowance. It
 * depends only on what is in the file's digest. */
uint64_t ice_padded_size(const struct ice_schema *schema, const struct ice_manifest_entry *entry);
/* Roughly, of the stored footer. With no split offsets it assumes the worse. */
uint64_t ice_size_footer_length(const struct ice_size_estimator *sizes,
                                const struct ice_manifest_entry *entry);
/* The size that the task has if it is like the rest of its group. */
uint64_t ice_size_estimate(const struct ice_size_estimator *sizes,
                           const struct ice_scan_task *task);

/* The sample has the files of the first commits as long as they are fewer than this. The main group
 * grows, so there it is all that it had before it was large. */
static inline size_t ice_size_oldest_limit(const struct ice_size_group *group)
{
    return group->snapshot_id == ICE_ALTERED_GROUP ? 32 : ICE_FEWEST_ESTIMATED;
}

/* The true size if it was ever measured, else 0. */
static inline uint64_t ice_measured_size(const struct ice_scan_task *task)
{
    return task->size_state & ICE_SIZE_MASK;
}

/* Records a true size. `as_recorded` says that the file is served as stored, at the recorded size,
 * and `by_snowflake` that the next file may well differ. */
void ice_size_record(struct ice_size_estimator *sizes, struct ice_scan_task *task, uint64_t size,
                     bool as_recorded, bool by_snowflake);
uint64_t ice_size_ceiling(const struct ice_size_estimator *sizes, const struct ice_scan_task *task,
                          bool for_second_name);
/* From now on, every file that could have been estimated is listed under its second name. */
void ice_size_use_second_names(const struct ice_size_estimator *sizes);
bool ice_size_needs_second_name(const struct ice_size_estimator *sizes,
                                const struct ice_scan_task *task);
