/* The files of one row directory, sorted by name. Counted, cached and thread-safe. */
#pragma once

#include "iceberg/scan/size_estimator.h"

struct ice_scan_plan {
    struct ice_ref ref;
    struct ice_cache_key key;
    const struct ice_scan_spec *spec;
    struct ice_manifest_set manifests;
    struct ice_scan_task *tasks;
    size_t count; /* at least 1: a plan with no data file has the zero-row file */
    struct ice_size_estimator sizes;
    struct ice_delete_loader *deletes;
    /* For tails.c: those that were fetched since a file was last opened, and their limits. */
    struct ice_tails {
        _Atomic uint64_t bytes, most_bytes, longest;
    } tails;
    struct ice_arena arena; /* has the tasks' selections */
};

/* Reads the manifests in parallel, or takes them from the cache; reads no data or delete file. Hold
 * no lock. ENOENT if the manifest list or a manifest is no longer in storage. */
ICE_MUST_CHECK struct ice_scan_plan *ice_scan_plan_load(struct ice_store *store,
                                                        const struct ice_scan_spec *spec,
                                                        struct ice_error *err);

struct ice_scan_plan_file {
    struct ice_digest digest;  /* of everything that decides the bytes; the name holds part of it */
    const char *location;      /* borrowed; NULL for the zero-row file */
    uint64_t recorded_size;    /* never 0 */
    int64_t added_snapshot_id; /* or ICE_NO_SNAPSHOT */
};

struct ice_scan_plan_file ice_scan_plan_file(const struct ice_scan_plan *plan, size_t index);
void ice_scan_plan_deletes(const struct ice_scan_plan *plan, size_t index,
                           struct ice_file_deletes *out);
/* The one of its two names under which this mount now lists the file. */
void ice_scan_plan_name(const struct ice_scan_plan *plan, size_t index, char name[ICE_NAME_SIZE]);
/* By either name. */
bool ice_scan_plan_find(const struct ice_scan_plan *plan, const char *name, size_t *index);
/* `name` is one of that file's. */
bool ice_scan_plan_is_second_name(const struct ice_scan_plan *plan, size_t index, const char *name);
