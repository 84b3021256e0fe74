/* Overview
 *
 * A reader lists a directory and opens the names later, perhaps after a commit and perhaps through
 * another mount. A name must still open then, or the query would lose a part of its snapshot. So
 * ice_table_scan_search() looks for a name in these places, cheapest first:
 *
 * 1. The scans that the directory showed lately on this mount, if they are still in memory.
 * 2. What it shows in the last state of the table, however old.
 * 3. What it shows in a state loaded now, for a name that another mount has just listed.
 * 4. What the snapshot log says that it showed within a name's lifetime. A partition can have
 *    gone only in a commit that removed files, so only what came before those is planned. A
 *    range under changes/ is compared again, with the ends that it had.
 * 5. The rest of its recent scans, built again, which the metadata may no longer name.
 *
 * A frozen directory has no recent scans. The result is ENOENT only if every place from the third
 * on could be searched. */
#include "fs/scan_search.h"

#include "base/runtime/clock.h"
#include "fs/dir_listing.h"
#include "fs/file_content.h"
#include "iceberg/scan/name_search.h"

/* A search for a name builds at most this many old scans in each of its ways. */
#define MAX_SCANS_SEARCHED 32

struct search {
    struct ice_node *dir;
    const char *name;
    struct ice_table_state *state;
    struct ice_table_scan *found;
    size_t first_log_entry; /* from which on the snapshot log has been searched for a partition */
    struct ice_error *err;  /* ENOENT, unless a place could not be searched */
};

/* Takes over `scan`, which is NULL if it could not be had; `failure` then says why. */
static bool try_scan(struct search *search, struct ice_table_scan *scan, struct ice_error *failure)
{
    if (scan && !search->dir->ops->has_name(search->dir, scan, search->name, failure)) {
        search->found = scan;
        return true;
    }
    if (failure->code != ENOENT && search->err->code == ENOENT)
        *search->err = *failure;
    ice_release(scan);
    return false;
}

static bool try_shown(struct search *search, enum ice_state_need need)
{
    struct ice_error failure;
    struct ice_table_state *state;
    struct ice_table_scan *scan = ice_table_scan_now(search->dir, need, &state, &failure);
    if (state) {
        ice_release(search->state);
        search->state = state;
    }
    return try_scan(search, scan, &failure);
}

/* Whether a partition that `snapshot` has must still be there in its child `next`. */
static bool keeps_every_file(const struct ice_snapshot *next, const struct ice_snapshot *snapshot)
{
    if (!next || !snapshot || next->parent != snapshot)
        return false;
    int64_t before = snapshot->counts[ICE_TOTAL_DATA_FILES];
    int64_t after = next->counts[ICE_TOTAL_DATA_FILES];
    return strcmp(next->operation, "append") == 0 ||
           (before >= 0 && after >= before && next->counts[ICE_DELETED_DATA_FILES] <= 0 &&
            after - before == ICE_MAX(next->counts[ICE_ADDED_DATA_FILES], 0));
}

/* Whether try_history() has answered for a partition in that scan. */
static bool is_in_history(const struct search *search, const struct ice_scan_spec *spec)
{
    if (ice_is_served_name(search->name) || spec->snapshot_count != 1)
        return false;
    const struct ice_metadata *metadata = search->state->metadata;
    for (size_t at = metadata->log_count; at-- > search->first_log_entry;)
        if (metadata->log[at].snapshot_id == spec->snapshots->id)
            return ice_metadata_snapshot(metadata, spec->snapshots->id) != NULL;
    return false;
}

/* Tries the scans that this mount showed lately, which the metadata may no longer name: those that
 * are in memory, or those that are not. */
static bool try_recent(struct search *search, bool in_memory)
{
    struct ice_digest key = ice_recent_scans_key(search->dir);
    for (size_t rank = 0, built = 0; !search->found && built < MAX_SCANS_SEARCHED; rank++) {
        struct ice_scan_source *source = ice_table_cache_recall(search->dir->table, key, rank);
        if (!source)
            break;
        struct ice_error failure;
        /* A refusal says nothing of which table it is, and a listed name must pass `stat`. */
        if (!search->state->data_error.code &&
            ice_table_state_check_store(search->state, source->store, &failure)) {
            ice_release(source);
            continue;
        }
        struct ice_table_scan *scan = ice_table_scan_peek(source->store, source->spec);
        if (in_memory && scan) {
            try_scan(search, ice_retain(scan), &failure);
        } else if (!in_memory && !scan && !is_in_history(search, source->spec)) {
            try_scan(search, ice_table_scan_load(source->store, source->spec, &failure), &failure);
            built++;
        }
        ice_release(scan);
        ice_release(source);
    }
    return search->found != NULL;
}

/* Takes over `spec`, which may be NULL in the same way. */
static bool try_spec(struct search *search, struct ice_scan_spec *spec, struct ice_error *failure)
{
    struct ice_table_scan *scan =
        spec ? ice_table_scan_load(search->state->store, spec, failure) : NULL;
    ice_release(spec);
    return try_scan(search, scan, failure);
}

/* Whether the directory had the name while that entry of the log was the last. */
static bool try_range_at(struct search *search, const struct ice_node *root,
                         const struct ice_where *where, size_t entry)
{
    const struct ice_metadata *metadata = search->state->metadata;
    const struct ice_snapshot *head =
        ice_metadata_snapshot(metadata, metadata->log[entry].snapshot_id);
    if (!head)
        return false;
    /* All but the count, which other threads may be changing. */
    struct ice_metadata then = {0};
    size_t start = offsetof(struct ice_metadata, file_location);
    memcpy((char *)&then + start, (const char *)metadata + start, sizeof then - start);
    then.current_snapshot_id = head->id;
    then.log_count = entry + 1;
    struct ice_error failure;
    struct ice_scan_spec *spec = root->ops->scan_spec(root, &then, &failure);
    if (!spec)
        return false;
    /* The schema may have been altered since. */
    struct ice_scan_spec *specs[2] = {spec, NULL};
    if (spec->schema == metadata->schemas->current && head->schema && head->schema != spec->schema)
        specs[1] = ice_scan_spec_with_schema(metadata, spec, head->schema, &failure);
    for (size_t i = 0; i < ICE_COUNT(specs); i++) {
        spec = ice_scan_spec_where(specs[i], where, &failure);
        if (spec && !search->found)
            try_spec(search, ice_retain(spec), &failure);
        ice_release(spec);
    }
    return search->found != NULL;
}

/* The end of a range moves with commits if it is `current`, or a time that is yet to come. */
static bool try_earlier_ranges(struct search *search, const struct ice_node *root,
                               const struct ice_where *where, int64_t since_ms)
{
    const struct ice_metadata *metadata = search->state->metadata;
    for (size_t at = metadata->log_count, left = MAX_SCANS_SEARCHED; at-- > 0 && left-- > 0;) {
        if (try_range_at(search, root, where, at))
            return true;
        if (metadata->log[at].timestamp_ms < since_ms)
            break;
    }
    return false;
}

/* That of a frozen scan root, unless it is its snapshot's own. Borrowed from `metadata`. */
static const struct ice_schema *other_schema_of(const struct ice_node *root,
                                                const struct ice_metadata *metadata)
{
    struct ice_error ignored;
    struct ice_scan_spec *spec = root->ops->scan_spec(root, metadata, &ignored);
    const struct ice_schema *schema =
        spec && spec->schema != spec->snapshots->schema ? spec->schema : NULL;
    ice_release(spec);
    return schema;
}

static bool try_history(struct search *search)
{
    const struct ice_metadata *metadata = search->state->metadata;
    int64_t since_ms = ice_wall_ms() - ICE_NAME_LIFETIME_MS;
    struct ice_error failure;
    if (ice_is_served_name(search->name)) {
        size_t index;
        struct ice_where where;
        const struct ice_node *dir = ice_unfiltered_root_of(search->dir, &where);
        struct ice_store *store = search->state->store;
        const char *branch = dir->ops->branch ? dir->ops->branch(dir) : NULL;
        struct ice_scan_plan *plan =
            ice_node_is_frozen(dir)
                ? ice_search_snapshot_history(store, metadata, dir->snapshot_id,
                                              other_schema_of(dir, metadata), &where, since_ms,
                                              search->name, &index, &failure)
                : ice_search_branch_history(store, metadata, branch, &where, since_ms, search->name,
                                            &index, &failure);
        struct ice_scan_spec *spec = plan ? ice_retain((void *)plan->spec) : NULL;
        bool found =
            try_spec(search, spec, &failure) ||
            (dir->ops->compares_snapshots && try_earlier_ranges(search, dir, &where, since_ms));
        ice_buf_free(&where.partition);
        ice_release(plan);
        return found;
    }
    /* A partition's directory: each entry of the log ends the time of the one before it. */
    for (size_t at = metadata->log_count, built = 0;
         at > 1 && built < MAX_SCANS_SEARCHED && metadata->log[at - 1].timestamp_ms >= since_ms;
         at--) {
        int64_t id = metadata->log[at - 2].snapshot_id;
        search->first_log_entry = at - 2;
        if (keeps_every_file(ice_metadata_snapshot(metadata, metadata->log[at - 1].snapshot_id),
                             ice_metadata_snapshot(metadata, id)))
            continue;
        built++;
        if (try_spec(search, ice_scan_spec_snapshot(metadata, id, &failure), &failure))
            return true;
    }
    return false;
}

struct ice_table_scan *ice_table_scan_search(struct ice_node *dir, const char *name,
                                             struct ice_table_state **state, struct ice_error *err)
{
    struct search search = {.dir = dir, .name = name, .first_log_entry = SIZE_MAX, .err = err};
    *state = search.state = ice_table_cache_get(dir->table, ICE_NEED_ANY, err);
    if (!search.state)
        return NULL;
    err->code = ENOENT;
    /* What was listed comes first: a newer scan that is not built yet would wait on storage. */
    bool moves = !ice_node_is_frozen(dir);
    if (moves && try_recent(&search, true)) {
        ice_table_scan_pin(search.found);
    } else if (!try_shown(&search, ICE_NEED_ANY) && (moves || ice_is_served_name(name))) {
        /* The old state's manifests may have expired, which no longer matters. */
        err->code = ENOENT;
        if (!try_shown(&search, ICE_NEED_RELOADED) && !try_history(&search) && moves)
            try_recent(&search, false);
    }
    *state = search.state;
    if (!search.found && err->code == ENOENT)
        ice_ignore(ice_no_such_name(err));
    return search.found;
}
