#include "iceberg/scan/manifest_set.h"

#include <inttypes.h>

#include "base/runtime/parallel.h"
#include "iceberg/scan/manifest_pruning.h"
#include "iceberg/scan/snapshot_range.h"
#include "iceberg/scan/summary_totals.h"

#define MAX_MANIFEST_WIDTH 128
#define MIN_MANIFEST_WIDTH 4
/* Of manifests, which take less than a round trip to parse. */
#define FEW_BYTES (512 * ICE_KIB)

struct missing_manifest {
    const struct ice_manifest_file *file;
    struct ice_manifest **out;
};

struct set_load {
    struct ice_store *store;
    const struct ice_scan_spec *spec;
    const struct ice_comparison_result *comparison; /* may be NULL */
    struct ice_manifest_list **lists;    /* for each snapshot, the manifests that it contributes */
    struct ice_manifest_list **unpruned; /* the same with those that the filter skips, or NULLs */
    struct missing_manifest *missing;    /* from the cache */
    size_t missing_count;
    atomic_bool *is_wide;                   /* may be NULL */
    struct ice_bounded_columns key_columns; /* of the equality deletes that are known */
};

static int load_list(void *context, size_t index, struct ice_error *err)
{
    const struct set_load *load = context;
    const struct ice_snapshot *snapshot = &load->spec->snapshots[index];
    struct ice_manifest_list *list =
        load->comparison
            ? ice_comparison_manifests(load->comparison, load->store, load->spec, index, err)
            : ice_manifest_list_load(load->store, snapshot, err);
    if (list && load->spec->only_added) {
        /* The whole lists of a long range would not fit in memory together. */
        load->lists[index] = ice_manifest_list_added_by(list, snapshot->id, err);
        ice_release(list);
    } else {
        load->lists[index] = list;
    }
    if (load->lists[index] && load->spec->filter.count > 0) {
        load->unpruned[index] = load->lists[index];
        load->lists[index] = ice_prune_manifests(load->spec, load->unpruned[index], err);
    }
    return load->lists[index] ? 0 : ice_error_code(err);
}

static struct ice_bounded_columns columns_for(const struct set_load *load,
                                              const struct ice_manifest_file *file)
{
    if (file->holds_deletes)
        return (struct ice_bounded_columns){0};
    struct ice_bounded_columns columns = load->key_columns;
    if (load->spec->filter.count > 0)
        ice_add_filtered_columns(load->spec, file, &columns);
    return columns;
}

static int load_manifest(void *context, size_t index, struct ice_error *err)
{
    const struct set_load *load = context;
    const struct missing_manifest *missing = &load->missing[index];
    struct ice_bounded_columns columns = columns_for(load, missing->file);
    *missing->out =
        ice_manifest_load(load->store, missing->file, load->spec->schemas, &columns, err);
    return *missing->out ? 0 : ice_error_code(err);
}

/* As many at once as fit in a part of the memory budget. */
static size_t manifest_width(const struct set_load *load)
{
    size_t bytes = 1;
    for (size_t i = 0; i < load->missing_count; i++)
        bytes += ICE_MIN((uint64_t)load->missing[i].file->length, ICE_MAX_AVRO_FILE_SIZE);
    size_t width = ice_memory_budget() / 4 / (bytes / ICE_MAX(load->missing_count, 1) + 1);
    return ICE_MAX(MIN_MANIFEST_WIDTH, ICE_MIN(width, MAX_MANIFEST_WIDTH));
}

enum { DATA_MANIFESTS = 1, DELETE_MANIFESTS = 2 };

/* Loads the set's manifests of those kinds, in place of any that it has. */
static int load_kinds(struct set_load *load, unsigned kinds, struct ice_manifest_set *out,
                      struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->spec;
    struct ice_manifest **manifest = out->manifests;
    load->missing_count = 0;
    for (size_t i = 0; i < spec->snapshot_count; i++) {
        for (size_t k = 0; k < load->lists[i]->count; k++, manifest++) {
            const struct ice_manifest_file *file = &load->lists[i]->manifests[k];
            if (!(kinds & (file->holds_deletes ? DELETE_MANIFESTS : DATA_MANIFESTS)))
                continue;
            ice_release(*manifest);
            struct ice_bounded_columns columns = columns_for(load, file);
            *manifest = ice_manifest_peek(load->store, file, spec->schemas, &columns);
            if (!*manifest)
                load->missing[load->missing_count++] = (struct missing_manifest){file, manifest};
        }
    }
    bool takes_turn = load->is_wide && load->missing_count > MIN_MANIFEST_WIDTH &&
                      !atomic_exchange(load->is_wide, true);
    size_t width = takes_turn || !load->is_wide ? manifest_width(load) : MIN_MANIFEST_WIDTH;
    int rc = ice_parallel(load->missing_count, width, load_manifest, load, err);
    if (takes_turn)
        *load->is_wide = false;
    return rc;
}

static void find_key_columns(struct set_load *load, const struct ice_manifest_set *set)
{
    const struct ice_manifest_list *list = load->lists[0];
    size_t seen = 0;
    for (size_t i = 0; i < list->count && seen <= ICE_MAX_DELETE_FILES; i++) {
        const struct ice_manifest *manifest = set->manifests[i];
        for (size_t k = 0; list->manifests[i].holds_deletes && k < manifest->delete_count;
             k++, seen++)
            ice_bounded_columns_add(&load->key_columns, manifest->deletes[k].equality_ids,
                                    manifest->deletes[k].equality_id_count);
    }
}

static bool has_few_bytes(const struct ice_manifest_list *list)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < list->count && bytes <= FEW_BYTES; i++)
        bytes += ICE_MIN((uint64_t)list->manifests[i].length, FEW_BYTES + 1);
    return bytes <= FEW_BYTES;
}

/* Beyond a filter's columns, bounds are kept only for the keys of equality deletes, so those must
 * be known before a data manifest is parsed. That costs a round trip. So if the summary says that
 * there are none, or the manifests are small, all are fetched at once, and parsed again if there
 * are some. */
static int load_manifests(struct set_load *load, struct ice_manifest_set *out,
                          struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->spec;
    size_t total = 0;
    for (size_t i = 0; i < spec->snapshot_count; i++)
        total += load->lists[i]->count;
    out->manifests = ice_calloc(total, sizeof *out->manifests);
    out->only_added_by = ice_calloc(total, sizeof *out->only_added_by);
    load->missing = ice_calloc(total, sizeof *load->missing);
    if (!out->manifests || !out->only_added_by || !load->missing)
        return ice_fail_memory(err);
    for (size_t i = 0; i < spec->snapshot_count; i++)
        for (size_t k = 0; k < load->lists[i]->count; k++)
            out->only_added_by[out->count++] =
                spec->only_added ? spec->snapshots[i].id : ICE_NO_SNAPSHOT;
    if (spec->only_added || spec->is_change || spec->snapshot_count == 0)
        return load_kinds(load, DATA_MANIFESTS | DELETE_MANIFESTS, out, err);

    assert(spec->snapshot_count == 1);
    int64_t stated = spec->snapshots->counts[ICE_TOTAL_EQUALITY_DELETES];
    bool deletes_first = stated != 0 && !has_few_bytes(load->lists[0]);
    load->key_columns.may_vary = stated != 0 && !deletes_first;
    if (load_kinds(load, DELETE_MANIFESTS | (deletes_first ? 0 : DATA_MANIFESTS), out, err))
        return ice_error_code(err);
    find_key_columns(load, out);
    if (deletes_first || load->key_columns.count > 0)
        return load_kinds(load, DATA_MANIFESTS, out, err);
    return 0;
}

/* Before any pass over the entries: a small list can name one large manifest many times. */
static int count_files(struct ice_manifest_set *set, struct ice_error *err)
{
    for (size_t i = 0; i < set->count; i++) {
        set->data_count += set->manifests[i]->data_count;
        set->delete_count += set->manifests[i]->delete_count;
    }
    return ice_check_file_counts(set->data_count, set->delete_count, err);
}

/* Some writers, such as RisingWave, call a commit of upserts an append. */
static int check_appends_delete_nothing(const struct ice_manifest_set *set, struct ice_error *err)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct ice_manifest *manifest = set->manifests[i];
        for (size_t k = 0; k < manifest->delete_count; k++)
            if (ice_manifest_set_includes(set, i, &manifest->deletes[k].file))
                return ice_fail(err, EINVAL,
                                "snapshot %" PRId64 " adds delete files though its operation is "
                                "\"append\", " ICE_NOT_APPENDS,
                                set->only_added_by[i]);
    }
    return 0;
}

/* A skipped manifest's files are taken from its list, and lists misstate them. So it takes all the
 * manifests to prove that some are missing. */
static int check_totals(const struct set_load *load, const struct ice_manifest_set *set,
                        struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->spec;
    int rc = 0;
    for (size_t i = 0, first = 0; !rc && i < spec->snapshot_count;
         first += load->lists[i++]->count) {
        struct ice_loaded_manifests loaded = {&spec->snapshots[i], spec->only_added, load->lists[i],
                                              load->unpruned[i], set->manifests + first};
        rc = ice_totals_check(load->store, &loaded, err);
    }
    if (rc != EIO || set->skipped_count == 0)
        return rc;
    struct ice_manifest_set whole = {0};
    rc = ice_manifest_set_load(load->store, spec->unfiltered, load->is_wide, &whole, err);
    ice_manifest_set_free(&whole);
    return rc;
}

static int fill_set(struct set_load *load, struct ice_manifest_set *set, struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->spec;
    if (spec->is_change) {
        load->comparison = set->comparison = ice_comparison_load(load->store, spec, err);
        if (!set->comparison)
            return ice_error_code(err);
    }
    if (ice_parallel(spec->snapshot_count, ICE_FETCH_WIDTH, load_list, load, err) ||
        load_manifests(load, set, err) || count_files(set, err) ||
        (spec->only_added && check_appends_delete_nothing(set, err)))
        return ice_error_code(err);
    for (size_t i = 0; i < spec->snapshot_count && load->unpruned[i]; i++)
        set->skipped_count += load->unpruned[i]->count - load->lists[i]->count;
    /* A comparison has checked the totals, and its masks cover the deletes. */
    if (!spec->is_change && check_totals(load, set, err))
        return ice_error_code(err);
    set->deletes = ice_delete_index_new(set->manifests, spec->is_change ? 0 : set->count,
                                        spec->schemas, &load->key_columns, err);
    return set->deletes ? 0 : ice_error_code(err);
}

int ice_manifest_set_load(struct ice_store *store, const struct ice_scan_spec *spec,
                          atomic_bool *is_wide, struct ice_manifest_set *out, struct ice_error *err)
{
    struct set_load load = {.store = store, .spec = spec, .is_wide = is_wide};
    load.lists = ice_calloc(2 * spec->snapshot_count, sizeof *load.lists);
    if (!load.lists)
        return ice_fail_memory(err);
    load.unpruned = load.lists + spec->snapshot_count;
    int rc = fill_set(&load, out, err);
    for (size_t i = 0; i < 2 * spec->snapshot_count; i++)
        ice_release(load.lists[i]);
    ice_free(load.lists);
    ice_free(load.missing);
    return rc;
}

void ice_manifest_set_free(struct ice_manifest_set *set)
{
    ice_delete_index_free(set->deletes);
    for (size_t i = 0; i < set->count; i++)
        ice_release(set->manifests[i]);
    ice_free(set->manifests);
    ice_free(set->only_added_by);
    ice_release(set->comparison);
}
