#include "iceberg/scan/served_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/runtime/cache.h"
#include "base/runtime/parallel.h"
#include "base/text.h"
#include "iceberg/deletes/delete_loader.h"
#include "iceberg/deletes/row_reader.h"
#include "iceberg/scan/tails.h"
#include "store/cache/object.h"

#define MOST_DELETES_DESCRIBED 20

/* A stored file with all that decides its served size. Equality deletes do not, and nor does what a
 * selection excludes at `open`. */
struct measured_file {
    struct ice_ref ref;
    struct ice_pq_file *file;
    struct ice_row_mask *mask; /* the rows that are known to be left out; may be NULL */
    bool selections_are_final;
    struct ice_pq_plan *splice_plan;
};

/* One load of a task's file. Some slices of its deletes are fetched at the same time. */
struct file_load {
    struct ice_store *store;
    struct ice_scan_plan *plan;
    size_t index;
    const struct ice_manifest_entry *entry;
    const struct ice_row_selection *selections;
    struct ice_file_deletes deletes;
    int (*fetch_file)(struct file_load *load, struct ice_error *err);
    struct measured_file *measured;
    struct ice_slice_load slices[ICE_MAX_DELETE_SLICES];
    size_t uncached[ICE_MAX_DELETE_SLICES];
};

static int fetch_file_or_deletes(void *context, size_t nth, struct ice_error *err)
{
    struct file_load *load = context;
    if (nth == 0)
        return load->fetch_file(load, err);
    return ice_deletes_load(&load->slices[load->uncached[nth - 1]], err);
}

/* Calls `fetch_file`, and applies the slices from `first` to `end` to a copy of the measured file's
 * mask. `mask` stays NULL if there is no slice. Release it whatever the result. */
static int fetch_and_apply_deletes(struct file_load *load, size_t first, size_t end,
                                   struct ice_row_mask **mask, struct ice_error *err)
{
    /* Most deletes are shared and so are cached, and those are not worth a thread. */
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        load->slices[i] = (struct ice_slice_load){.loader = load->plan->deletes,
                                                  .store = load->store,
                                                  .subject = &load->deletes.subject,
                                                  .group = load->deletes.slices[i].group};
        if (!ice_deletes_peek(&load->slices[i]))
            load->uncached[count++] = i;
    }
    int rc = ice_parallel(count + 1, count + 1, fetch_file_or_deletes, load, err);
    if (!rc && first < end) {
        *mask = ice_row_mask_new(load->measured->file->rows, load->measured->mask);
        rc = *mask ? 0 : ice_fail_memory(err);
    }
    for (size_t i = first; i < end; i++) {
        if (!rc)
            rc = ice_deletes_apply(&load->slices[i], load->measured->file, *mask, err);
        ice_release(load->slices[i].loaded);
    }
    return rc;
}

static int check_servable(const struct file_load *load, struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->plan->spec;
    if (load->deletes.delete_count > 0 && load->entry->sequence == ICE_NO_SEQUENCE)
        return ice_fail(err, EIO, "it has no sequence number to tell which deletes apply");
    const char *problem =
        spec->schema->problem ? spec->schema->problem : spec->schemas->mapping_problem;
    return problem ? ice_fail(err, ENOTSUP, "%s", problem) : 0;
}

/* What `loader` makes of a task, given a struct file_load, through the cache. */
static void *get_cached(struct ice_store *store, struct ice_scan_plan *plan, size_t index,
                        const char *domain, ice_cache_loader *loader, struct ice_error *err)
{
    const struct ice_scan_task *task = &plan->tasks[index];
    struct file_load load = {.store = store,
                             .plan = plan,
                             .index = index,
                             .entry = task->entry,
                             .selections = task->selections};
    ice_scan_plan_deletes(plan, index, &load.deletes);
    void *loaded = NULL;
    if (!check_servable(&load, err))
        loaded = ice_cache_get(ice_store_key(store, domain, task->digest), loader, &load, err);
    if (!loaded)
        ice_ignore(ice_error_name_object(err, task->entry ? task->entry->location
                                                          : "the file with no rows"));
    return loaded;
}

static int fetch_footer(struct file_load *load, struct ice_error *err)
{
    /* A selection reads a small file's columns at once. */
    struct ice_tail tail = load->selections ? (struct ice_tail){ICE_USUAL_TAIL, .is_kept = true}
                                            : ice_tails_choose(load->plan, load->entry);
    struct ice_pq_file *file = ice_entry_open(load->store, load->entry, tail.enough, err);
    if (!file)
        return ice_error_code(err);
    if (!tail.is_kept)
        ice_object_close(file->source);
    load->measured->file = file;
    return 0;
}

/* Makes `*mask`, if it is NULL, as a copy of the measured file's. */
static int apply_selections(const struct file_load *load, const struct ice_target_schema *target,
                            bool at_open, struct ice_row_mask **mask, struct ice_error *err)
{
    struct measured_file *measured = load->measured;
    if (!*mask)
        *mask = ice_row_mask_new(measured->file->rows, measured->mask);
    if (!*mask)
        return ice_fail_memory(err);
    struct ice_selection_input input = {load->store, load->entry, measured->file, target};
    for (const struct ice_row_selection *each = load->selections; each; each = each->next) {
        bool is_final = at_open;
        int rc = 0;
        if (at_open)
            rc = each->ops->exclude_at_open(each, &input, *mask, err);
        else if (each->ops->exclude_at_stat)
            rc = each->ops->exclude_at_stat(each, &input, *mask, &is_final, err);
        if (rc)
            return rc;
        if (!is_final)
            measured->selections_are_final = false;
    }
    return 0;
}

static int plan_splice(struct file_load *load, struct ice_error *err)
{
    const struct ice_scan_spec *spec = load->plan->spec;
    struct measured_file *measured = load->measured;
    load->fetch_file = fetch_footer;
    if (fetch_and_apply_deletes(load, 0, load->deletes.positional_count, &measured->mask, err))
        return ice_error_code(err);
    struct ice_constant constants[ICE_MAX_PARTITION_FIELDS];
    size_t count = ice_partition_constants(load->entry->partition, spec->schema, constants);
    struct ice_target_schema target = {&spec->schema->root, spec->schemas->mapping, constants,
                                       count};
    measured->selections_are_final = true;
    if (load->selections && apply_selections(load, &target, false, &measured->mask, err))
        return ice_error_code(err);
    bool mask_may_grow = !measured->selections_are_final ||
                         load->deletes.slice_count > load->deletes.positional_count;
    measured->splice_plan =
        ice_pq_plan_new(measured->file, &target, spec->schemas, measured->mask, mask_may_grow, err);
    struct ice_pq_plan *plan = measured->splice_plan;
    if (!plan)
        return ice_error_code(err);
    bool entry_is_true = measured->file->source->size == load->entry->size &&
                         measured->file->rows == (uint64_t)load->entry->rows;
    if (!plan->as_stored && load->deletes.delete_count == 0 && !load->selections && entry_is_true)
        plan->size = ICE_MAX(plan->size, ice_padded_size(spec->schema, load->entry));
    return 0;
}

static void destroy_measured(void *object)
{
    struct measured_file *measured = object;
    ice_release(measured->splice_plan);
    ice_release(measured->mask);
    ice_release(measured->file);
}

static void *load_measured(void *context, struct ice_error *err)
{
    struct file_load *load = context;
    assert(load->entry);
    load->measured = ice_ref_new(sizeof *load->measured, destroy_measured);
    int rc = load->measured ? plan_splice(load, err) : ice_fail_memory(err);
    if (!rc)
        return load->measured;
    ice_release(load->measured);
    return NULL;
}

static struct measured_file *measure_file(struct ice_store *store, struct ice_scan_plan *plan,
                                          size_t index, struct ice_error *err)
{
    struct measured_file *measured = get_cached(store, plan, index, "measured", load_measured, err);
    if (!measured)
        return NULL;
    struct ice_scan_task *task = &plan->tasks[index];
    bool as_recorded =
        measured->splice_plan->as_stored && measured->file->source->size == task->entry->size;
    ice_size_record(&plan->sizes, task, measured->splice_plan->size, as_recorded,
                    strcasestr(ice_pq_file_created_by(measured->file), "snowflake") != NULL);
    return measured;
}

static int fetch_measured(struct file_load *load, struct ice_error *err)
{
    load->measured = measure_file(load->store, load->plan, load->index, err);
    return load->measured ? 0 : ice_error_code(err);
}

static void *load_served(void *context, struct ice_error *err)
{
    struct file_load *load = context;
    if (!load->entry)
        return ice_pq_splice_empty(&load->plan->spec->schema->root, err);
    struct ice_row_mask *mask = NULL;
    struct ice_served_file *served = NULL;
    /* Pages can outlast their file, and the next one may be made of a replaced object. */
    struct ice_digest pages = ice_digest_add_number(ice_digest_of("pages"), ice_cache_new_owner());
    load->fetch_file = fetch_measured;
    int rc = fetch_and_apply_deletes(load, load->deletes.positional_count,
                                     load->deletes.slice_count, &mask, err);
    if (!rc && !load->measured->selections_are_final)
        rc = apply_selections(load, &load->measured->splice_plan->target, true, &mask, err);
    if (!rc)
        served = ice_pq_splice(load->measured->splice_plan, mask, pages, err);
    ice_release(mask);
    ice_release(load->measured);
    return served;
}

struct ice_served_file *ice_served_open(struct ice_store *store, struct ice_scan_plan *plan,
                                        size_t index, struct ice_error *err)
{
    ice_tails_note_open(plan);
    struct ice_served_file *served = get_cached(store, plan, index, "spliced", load_served, err);
    if (!served)
        return NULL;
    /* It may have been made for another plan. */
    struct ice_scan_task *task = &plan->tasks[index];
    bool as_recorded = task->entry && served->as_stored && served->source.size == task->entry->size;
    ice_size_record(&plan->sizes, task, served->source.size, as_recorded, false);
    return served;
}

int ice_served_measure(struct ice_store *store, struct ice_scan_plan *plan, size_t index,
                       uint64_t *size, struct ice_error *err)
{
    const struct ice_scan_task *task = &plan->tasks[index];
    if (!ice_measured_size(task) && task->entry)
        ice_release(measure_file(store, plan, index, err));
    else if (!ice_measured_size(task))
        ice_release(ice_served_open(store, plan, index, err));
    *size = ice_measured_size(task);
    return *size ? 0 : ice_error_code(err);
}

int ice_served_stored_rows(struct ice_store *store, struct ice_scan_plan *plan, size_t index,
                           uint64_t *rows, struct ice_error *err)
{
    struct measured_file *measured = measure_file(store, plan, index, err);
    if (!measured)
        return ice_error_code(err);
    *rows = measured->file->rows;
    ice_release(measured);
    return 0;
}

static void describe_deletes(const struct ice_file_deletes *deletes, struct ice_buf *out)
{
    static const char *const kinds[] = {"deletion vector", "position deletes", "equality deletes"};
    if (deletes->delete_count == 0)
        ice_buf_add_text(out, "No deletes apply.\n");
    for (size_t i = 0; i < ICE_MIN(deletes->delete_count, MOST_DELETES_DESCRIBED); i++) {
        const struct ice_delete_file *deletion = ice_file_deletes_get(deletes, i);
        ice_buf_printf(out, "Applies the %s in ", kinds[deletion->kind]);
        ice_add_printable(out, deletion->file.location);
        ice_buf_add_byte(out, '\n');
    }
    if (deletes->delete_count > MOST_DELETES_DESCRIBED)
        ice_buf_printf(out, "Applies %zu more delete files.\n",
                       deletes->delete_count - MOST_DELETES_DESCRIBED);
}

static void describe_entry(const struct ice_manifest_entry *entry, struct ice_buf *out)
{
    ice_buf_add_text(out, "Stored at ");
    ice_add_printable(out, entry->location);
    ice_buf_printf(out, "\nThe manifest records %" PRId64 " rows in %" PRIu64 " bytes.\n",
                   entry->rows, entry->size);
    if (entry->partition->spec->partitioned) {
        ice_buf_add_text(out, "In the partition ");
        ice_add_partition_path(out, entry->partition);
        ice_buf_add_byte(out, '\n');
    }
}

int ice_served_describe(struct ice_store *store, struct ice_scan_plan *plan, size_t index,
                        struct ice_buf *out, struct ice_error *err)
{
    struct measured_file *measured = NULL;
    if (plan->tasks[index].entry) {
        struct ice_file_deletes deletes;
        ice_scan_plan_deletes(plan, index, &deletes);
        describe_entry(plan->tasks[index].entry, out);
        describe_deletes(&deletes, out);
        for (const struct ice_row_selection *each = plan->tasks[index].selections; each;
             each = each->next)
            each->ops->describe(each, out);
        measured = measure_file(store, plan, index, err);
        if (!measured)
            return ice_error_code(err);
    } else {
        ice_buf_add_text(out,
                         "Generated: there are no rows, so this file only carries the schema.\n");
    }
    /* Equality deletes, selections and some causes of failure, show only at this step. */
    struct ice_served_file *served = ice_served_open(store, plan, index, err);
    if (measured)
        ice_pq_plan_describe(measured->splice_plan, served ? served->mask : NULL, out);
    ice_release(measured);
    ice_release(served);
    return served ? ice_buf_check(out, err) : ice_error_code(err);
}
