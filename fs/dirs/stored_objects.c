/* metadata/ and details/<id>/stored/: objects exactly as they are stored. */
#include "base/sort.h"
#include "fs/dirs/kinds.h"
#include "fs/file_content.h"
#include "fs/table_scan.h"
#include "iceberg/scan/stored_files.h"
#include "parquet/splice/passthrough.h"
#include "store/cache/object.h"

struct objects {
    struct ice_table_state *state;
    struct ice_stored_files *files;
};

static struct ice_digest commit_of(const struct ice_node *node)
{
    return ice_digest_add_number(ice_digest_of("as stored"), (uint64_t)node->snapshot_id);
}

static int open_object(struct ice_node *file, struct ice_file_content *out, struct ice_error *err)
{
    struct ice_source *object = ice_object_open(ice_node_fixed_state(file), file->detail,
                                                commit_of(file), file->size, ICE_USUAL_TAIL, err);
    if (!object)
        return ice_storage_failure(err);
    int rc =
        ice_object_confirm(object, ice_stale_before_ms(file), err) ? ice_storage_failure(err) : 0;
    if (!rc && object->size != file->size)
        rc = ice_stale_size(err);
    if (!rc) {
        struct ice_served_file *served = ice_pq_passthrough_new(object, NULL, err);
        out->open_file = served ? ice_open_file_new(NULL, 0, served) : NULL;
        rc = out->open_file ? 0 : ice_fail_memory(err);
        ice_release(served);
    }
    out->stored_version = ice_object_opened_version(object);
    ice_release(object);
    return rc;
}

static int open_stored(struct ice_node *file, struct ice_file_content *out, struct ice_error *err)
{
    struct ice_table_state *state = ice_table_cache_get(file->table, ICE_NEED_DATA, err);
    if (!state)
        return ice_error_code(err);
    struct ice_store *store = ice_node_fixed_state(file);
    int rc = ice_table_state_check_store(state, store, err);
    ice_release(state);
    return rc ? rc : ice_open_retry_replaced(store, open_object, file, out, err);
}

static int explain_stored(struct ice_node *file, struct ice_buf *out, struct ice_error *err)
{
    (void)err;
    ice_add_fact(out, "location", file->detail);
    return 0;
}

static const struct ice_node_ops stored_ops = {
    .description = "an object exactly as it is stored",
    .type = S_IFREG,
    .open = open_stored,
    .explain = explain_stored,
};

static int object_entry_at(struct ice_node *dir, const void *context, size_t index,
                           struct ice_dir_entry *out, struct ice_error *err)
{
    const struct objects *objects = context;
    const struct ice_stored_file *file = &objects->files->files[index];
    struct ice_store *store = objects->state->store;
    uint64_t true_size = ice_object_known_size(store, file->location, commit_of(dir));
    uint64_t size = true_size ? true_size : ICE_MIN(file->size, (uint64_t)INT64_MAX);
    struct ice_digest object = ice_digest_add_text(ice_store_identity(store), file->location);
    struct ice_node_spec spec = {
        .ops = &stored_ops,
        .name = file->name,
        .detail = file->location,
        .version = ice_digest_add_number(object, size),
        .is_linked = ice_node_is_frozen(dir),
        .size = size,
        .mtime_ms = dir->mtime_ms,
        .state = store,
    };
    return ice_node_entry(dir, &spec, ice_table_cache_valid_until(dir->table, objects->state), out,
                          err);
}

/* A snapshot's data and delete files in a directory that is frozen at one, and else the table's
 * metadata files. Release `out` whatever the result. */
static int load_objects(struct ice_node *dir, enum ice_state_need need, struct objects *out,
                        struct ice_error *err)
{
    *out = (struct objects){.state = ice_table_cache_get(dir->table, need, err)};
    if (!out->state)
        return ice_error_code(err);
    if (!ice_node_is_frozen(dir)) {
        out->files = ice_stored_metadata_files(out->state->store, out->state->metadata, err);
        return out->files ? 0 : ice_storage_failure(err);
    }
    struct ice_table_scan *scan = ice_table_scan_of(dir, out->state, err);
    out->files = scan ? ice_stored_plan_files(scan->plan, err) : NULL;
    ice_release(scan);
    return out->files ? 0 : ice_error_code(err);
}

static void release_objects(struct objects *objects)
{
    ice_release(objects->files);
    ice_release(objects->state);
}

static int lookup_stored_as_of(enum ice_state_need need, struct ice_node *dir, const char *name,
                               struct ice_dir_entry *out, struct ice_error *err)
{
    struct objects objects;
    int rc = load_objects(dir, need, &objects, err);
    if (!rc) {
        const struct ice_stored_files *all = objects.files;
        const struct ice_stored_file *file =
            ice_search(&name, all->files, all->count, sizeof *file, ice_by_text);
        rc = file ? object_entry_at(dir, &objects, (size_t)(file - all->files), out, err)
                  : ice_no_such_name(err);
    }
    release_objects(&objects);
    return rc;
}

static int lookup_stored(struct ice_node *dir, const char *name, struct ice_dir_entry *out,
                         struct ice_error *err)
{
    int rc = lookup_stored_as_of(ICE_NEED_ANY, dir, name, out, err);
    return rc == ENOENT ? lookup_stored_as_of(ICE_NEED_FRESH, dir, name, out, err) : rc;
}

static struct ice_dir_listing *list_stored(struct ice_node *dir, struct ice_error *err)
{
    struct objects objects;
    struct ice_dir_listing *listing =
        load_objects(dir, ICE_NEED_DATA, &objects, err)
            ? NULL
            : ice_dir_listing_new(dir, objects.files->count, object_entry_at, &objects, err);
    release_objects(&objects);
    return listing;
}

const struct ice_node_ops ice_metadata_dir_ops = {
    .description = "the table's metadata files, manifest lists and manifests, as stored",
    .type = S_IFDIR,
    .lookup = lookup_stored,
    .list = list_stored,
};

const struct ice_node_ops ice_stored_dir_ops = {
    .description = "a snapshot's data and delete files, as stored: these are not its rows",
    .type = S_IFDIR,
    .lookup = lookup_stored,
    .list = list_stored,
};
