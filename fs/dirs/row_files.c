#include "fs/dirs/row_files.h"

#include "base/log.h"
#include "base/runtime/cancel.h"
#include "fs/file_content.h"
#include "fs/scan_search.h"
#include "iceberg/scan/overwritten_files.h"
#include "iceberg/scan/served_file.h"
#include "iceberg/scan/sizes.h"
#include "store/cache/object.h"

/* After this the kernel asks again, and the node learns of a newer scan that has the file. */
#define VALIDITY_MS 10000
/* For a file whose snapshot has expired: fixed, so that rsync sees no change. 2000-01-01. */
#define UNKNOWN_MTIME_MS INT64_C(946684800000)

struct row_listing {
    struct ice_dir_listing listing;
    struct ice_node *dir;
    struct ice_table_scan *scan;
    struct ice_metadata *metadata;
    struct ice_partition_tree *partitions;
    const struct ice_partition_dir *leaf;
};

static const struct ice_node_ops row_file_ops;

/* A file's two names open by different rules, so they are two nodes. */
static struct ice_digest node_version(const struct ice_scan_plan *plan, size_t index,
                                      const char *name)
{
    struct ice_digest digest = ice_scan_plan_file(plan, index).digest;
    return ice_scan_plan_is_second_name(plan, index, name) ? ice_digest_add_text(digest, name)
                                                           : digest;
}

/* With a `size` of 0, the name's ceiling stands in, and the kernel is told not to keep it. */
static int row_file_entry(struct ice_node *dir, struct ice_table_scan *scan,
                          const struct ice_metadata *metadata, size_t index, const char *name,
                          uint64_t size, struct ice_dir_entry *out, struct ice_error *err)
{
    struct ice_scan_plan_file file = ice_scan_plan_file(scan->plan, index);
    const struct ice_snapshot *added = ice_metadata_snapshot(metadata, file.added_snapshot_id);
    struct ice_node_spec spec = {
        .ops = &row_file_ops,
        .name = name,
        .version = node_version(scan->plan, index, name),
        .is_shared = true,
        .size = size ? size : ice_served_ceiling(scan->plan, index, name),
        .mtime_ms = added ? added->timestamp_ms : UNKNOWN_MTIME_MS,
        .state = scan->source,
    };
    return ice_node_entry(dir, &spec, size ? ice_now_ms() + VALIDITY_MS : 0, out, err);
}

static int measure_for_stat(struct ice_table_scan *scan, const struct ice_metadata *metadata,
                            size_t index, const char *name, uint64_t *size, struct ice_error *err)
{
    struct ice_store *store = scan->source->store;
    bool needs_footer = !ice_served_known_size(scan->plan, index);
    if (needs_footer)
        ice_prefetcher_note_stat(scan->prefetcher, index);
    int rc = ice_served_measure(store, scan->plan, index, size, err);
    /* A mount that only lists must learn too that the name will not open. */
    if (!rc && ice_served_check_name(store, scan->plan, index, name, metadata, err) == EINTR)
        rc = EINTR;
    if (needs_footer)
        ice_prefetcher_detach(scan->prefetcher);
    return rc;
}

/* Leaves `*size` 0 if the file cannot be read: `stat` works all the same, and `open` says why. */
static int size_for_stat(struct ice_table_scan *scan, const struct ice_metadata *metadata,
                         size_t index, const char *name, uint64_t *size, struct ice_error *err)
{
    int64_t start_ms = ice_now_ms();
    bool is_reachable = start_ms >= scan->unreachable_until_ms;
    /* A sample is of the whole plan, and would cost more than the footers of one small partition.
     */
    if (is_reachable &&
        (ice_served_known_size(scan->plan, index) ||
         !ice_prefetcher_is_among_few(scan->prefetcher, index, ICE_FEWEST_ESTIMATED)))
        ice_served_sample(scan->source->store, scan->plan, index);
    *size = ice_served_size_of_name(scan->plan, index, name);
    if (*size || !is_reachable || !measure_for_stat(scan, metadata, index, name, size, err))
        return 0;
    *size = 0;
    if (err->code == EINTR)
        return EINTR;
    ice_log(ICE_LOG_INFO, "overstating a size: %s", err->text);
    int64_t now = ice_now_ms();
    if (err->is_outage)
        scan->unreachable_until_ms = now + (now - start_ms);
    return 0;
}

int ice_lookup_row_file(struct ice_node *dir, const char *name, struct ice_dir_entry *out,
                        struct ice_error *err)
{
    if (!ice_is_served_name(name))
        return ice_no_such_name(err);
    struct ice_table_state *state;
    struct ice_table_scan *scan = ice_table_scan_search(dir, name, &state, err);
    size_t index = 0;
    uint64_t size = 0;
    int rc = scan ? 0 : ice_error_code(err);
    if (!rc && !ice_scan_plan_find(scan->plan, name, &index))
        rc = ice_no_such_name(err);
    if (!rc)
        rc = size_for_stat(scan, state->metadata, index, name, &size, err);
    if (!rc)
        rc = row_file_entry(dir, scan, state->metadata, index, name, size, out, err);
    ice_release(scan);
    ice_release(state);
    return rc;
}

static void row_listing_item(struct ice_dir_listing *listing, size_t position, bool with_entry,
                             struct ice_readdir_entry *out)
{
    const struct row_listing *self = (const struct row_listing *)listing;
    struct ice_table_scan *scan = self->scan;
    size_t index = self->leaf ? self->leaf->files[position] : position;
    ice_scan_plan_name(scan->plan, index, out->name);
    out->type = S_IFREG;
    out->inode_number = ice_inode_number(node_version(scan->plan, index, out->name));
    out->entry = (struct ice_dir_entry){0};

    /* The kernel asks for attributes on a plain `ls` too, so no footer is read for them here. */
    uint64_t size = with_entry ? ice_served_size_of_name(scan->plan, index, out->name) : 0;
    struct ice_error ignored;
    if (size)
        ice_ignore(row_file_entry(self->dir, scan, self->metadata, index, out->name, size,
                                  &out->entry, &ignored));
}

static void destroy_row_listing(void *object)
{
    struct row_listing *self = object;
    ice_release(self->partitions);
    ice_release(self->metadata);
    ice_release(self->scan);
    ice_release(self->dir);
}

struct ice_dir_listing *ice_list_row_files(struct ice_node *dir, struct ice_table_scan *scan,
                                           struct ice_metadata *metadata,
                                           struct ice_partition_tree *partitions,
                                           const struct ice_partition_dir *leaf,
                                           struct ice_error *err)
{
    struct row_listing *self = ice_ref_new(sizeof *self, destroy_row_listing);
    if (!self) {
        ice_fail_memory(err);
        return NULL;
    }
    self->listing.count = leaf ? leaf->file_count : scan->plan->count;
    self->listing.item = row_listing_item;
    self->dir = ice_retain(dir);
    self->scan = ice_retain(scan);
    self->metadata = ice_retain(metadata);
    self->partitions = ice_retain(partitions);
    self->leaf = leaf;
    ice_prefetcher_note_listing(scan->prefetcher, partitions, leaf);
    return &self->listing;
}

/* A file in the scan that it was last looked up in. */
struct located {
    struct ice_table_state *state;
    struct ice_table_scan *scan;
    size_t index;
};

/* Fails unless the catalog still lets the file be read. Release `out` whatever the result. */
static int locate_file(struct ice_node *file, struct located *out, struct ice_error *err)
{
    *out = (struct located){.state = ice_table_cache_get(file->table, ICE_NEED_DATA, err)};
    if (!out->state)
        return ice_error_code(err);
    struct ice_scan_source *source = ice_node_state(file);
    if (!ice_table_state_check_store(out->state, source->store, err))
        out->scan = ice_table_scan_load(source->store, source->spec, err);
    ice_release(source);
    if (!out->scan && err->code != ENOENT)
        return ice_error_code(err);
    if (!out->scan || !ice_scan_plan_find(out->scan->plan, file->name, &out->index))
        return ice_fail(err, ESTALE, "the snapshot that listed the file has expired");
    return 0;
}

/* A delete file may be replaced as well as the data file, and then shows in the mask. */
static uint64_t stored_version_of(const struct ice_served_file *served)
{
    const struct ice_row_mask *mask = served->mask;
    uint64_t stored = served->stored ? ice_object_opened_version(served->stored) : 0;
    if (!mask)
        return stored;
    size_t length = (mask->rows + 63) / 64 * sizeof *mask->words;
    return ice_digest_add((struct ice_digest){.low = stored}, mask->words, length).low;
}

/* Refuses a name that would open with more bytes than `stat` gave it, on any mount. */
static int check_name(struct ice_node *file, const struct located *at, struct ice_error *err)
{
    return ice_served_check_name(at->scan->source->store, at->scan->plan, at->index, file->name,
                                 at->state->metadata, err);
}

static int check_stored(struct ice_node *file, const struct located *at, struct ice_source *stored,
                        struct ice_error *err)
{
    struct ice_store *store = at->scan->source->store;
    int rc = ice_object_confirm_access(stored, ice_stale_before_ms(file), err);
    if (!rc && at->state->store == store)
        rc = ice_check_not_overwritten(store, at->state->metadata, at->scan->plan, at->index,
                                       stored->size, err);
    return rc ? ice_storage_failure(err) : 0;
}

static int open_served(struct ice_node *file, const struct located *at,
                       struct ice_file_content *out, struct ice_error *err)
{
    struct ice_table_scan *scan = at->scan;
    struct ice_served_file *served =
        ice_served_open(scan->source->store, scan->plan, at->index, err);
    if (!served)
        return ice_storage_failure(err);
    int rc = served->stored ? check_stored(file, at, served->stored, err) : 0;
    if (!rc)
        rc = check_name(file, at, err);
    if (!rc && served->source.size != file->size) {
        scan->unreachable_until_ms = 0;
        rc = ice_stale_size(err);
    }
    if (!rc) {
        out->stored_version = stored_version_of(served);
        out->open_file = ice_open_file_new(scan->prefetcher, at->index, served);
        rc = out->open_file ? 0 : ice_fail_memory(err);
    }
    ice_release(served);
    return rc;
}

static int open_row_file_once(struct ice_node *file, struct ice_file_content *out,
                              struct ice_error *err)
{
    struct located at;
    int rc = locate_file(file, &at, err);
    if (!rc) {
        ice_prefetcher_note_open(at.scan->prefetcher, at.index);
        rc = open_served(file, &at, out, err);
        ice_prefetcher_detach(at.scan->prefetcher);
    }
    ice_release(at.scan);
    ice_release(at.state);
    return rc;
}

static int open_row_file(struct ice_node *file, struct ice_file_content *out, struct ice_error *err)
{
    struct ice_scan_source *source = ice_node_state(file);
    int rc = ice_open_retry_replaced(source->store, open_row_file_once, file, out, err);
    ice_release(source);
    return rc;
}

static int explain_row_file(struct ice_node *file, struct ice_buf *out, struct ice_error *err)
{
    struct located at;
    int rc = locate_file(file, &at, err);
    if (!rc && (ice_served_describe(at.scan->source->store, at.scan->plan, at.index, out, err) ||
                check_name(file, &at, err)))
        rc = ice_storage_failure(err);
    ice_release(at.scan);
    ice_release(at.state);
    return rc;
}

static const struct ice_node_ops row_file_ops = {
    .description = "a Parquet file with exactly its share of the table's rows",
    .type = S_IFREG,
    .open = open_row_file,
    .explain = explain_row_file,
    .is_immutable_file = true,
};
