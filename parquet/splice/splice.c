/* Overview
 *
 * A data file may hold deleted rows, dropped columns, old names and old types. The splicer serves a
 * new Parquet file in its place (parquet-format's README.md, "File format"), without writing it:
 *
 *     PAR1 | column chunks | bloom filters, page indexes | zeros | new footer
 *
 * A chunk that needs no change is kept, and is read from the stored file. Any other is made when it
 * is read. But `stat` wants the file's size, and the footer each chunk's length, before any chunk
 * exists. So a made chunk gets a reserved length that it cannot outgrow, and is padded to fill it.
 *
 * At `stat`, from the stored footer (plan.c):
 *   ../project/       matches the stored columns to the table's. If nothing differs and no row is
 *                     deleted, the file is served as stored (passthrough.c).
 *   layout.c          decides which chunks are kept, and gives every part of the file its offset.
 *   chunk_bound.c     reserves the length of a made chunk.
 *   page_map.c        does so page by page, where an offset index lets untouched pages be kept.
 *   footer_writer.c   adds room for the longest footer that the layout can have.
 *
 * At `open` (here), the projection and the layout are worked out again, and then:
 *   value_counts.c    counts the values that are left in lists and maps, by reading their levels.
 *   statistics.c      decides what the footer says of each chunk's values. For those that
 *                     a delete puts in doubt, measurement_plan.c may read page indexes and pages.
 *   column_index.c    writes the column index of a chunk that has a page map.
 *   footer_writer.c   writes the footer, which ends where the planned size does.
 *
 * At `read` (here), a range is cut into the layout's parts, with zeros between them. A kept chunk's
 * offset index is given new offsets (offset_index.c). A chunk with a page map comes from
 * mapped_chunk.c. Any other made chunk comes from chunk_writer.c, which takes
 * one page after another from one of
 *   page_rewrite.c        a stored page, less what row_filter.c and dictionary.c leave out;
 *   constant_page.c       a column that the file lacks: null, a default or a partition value;
 *   unshredded_page.c     a shredded variant, put together by ../variant/;
 * and has page_writer.c put a header before it, and the padding after the last.
 *
 * The served bytes depend on nothing but the stored bytes, the target schema and the row mask: not
 * on the machine, the order of reads, or what is cached. That is what lets a served name stand for
 * its content, and any page be dropped and made again. docs/splicing.md has the user's side. */
#include "parquet/splice/splice.h"

#include "base/kernel_page.h"
#include "base/sort.h"
#include "parquet/project/schema_walk.h"
#include "parquet/splice/chunk_writer.h"
#include "parquet/splice/footer_writer.h"
#include "parquet/splice/mapped_chunk.h"
#include "parquet/splice/offset_index.h"
#include "parquet/splice/passthrough.h"
#include "parquet/splice/value_counts.h"

struct spliced_file {
    struct ice_served_file served;
    struct ice_pq_plan *plan;    /* NULL for a file with no rows */
    struct ice_pq_layout layout; /* holds a reference to its mask */
    struct ice_bytes *footer;
    struct ice_digest key;
    struct {
        struct ice_lock lock;
        struct ice_pq_chunk_progress *progress; /* for each chunk */
    } locked;
};

static void destroy_spliced_file(void *object)
{
    struct spliced_file *file = object;
    for (size_t i = 0; file->locked.progress && i < file->layout.chunk_count; i++)
        ice_pq_chunk_progress_free(&file->locked.progress[i]);
    ice_free(file->locked.progress);
    ice_lock_destroy(&file->locked.lock);
    ice_release(file->footer);
    ice_release(file->layout.mask);
    ice_pq_layout_free(&file->layout);
    ice_release(file->plan);
}

static uint64_t end_of(const struct ice_served_chunk *part)
{
    return part->offset + part->length;
}

static int compare_with_part_end(const void *offset, const void *part)
{
    return *(const uint64_t *)offset >= end_of(part) ? 1 : -1;
}

/* The first part that ends after `offset`. */
static const struct ice_served_chunk *find_part(const struct ice_pq_layout *layout, uint64_t offset)
{
    return layout->parts + ice_lower_bound(&offset, layout->parts, layout->part_count - 1,
                                           sizeof *layout->parts, compare_with_part_end);
}

static int read_made_chunk(struct spliced_file *file, size_t index, uint64_t within, size_t length,
                           struct ice_slices *out, struct ice_error *err)
{
    struct ice_pq_chunk_writer writer = {
        .spec = ice_pq_layout_chunk_spec(&file->layout, index),
        .reservation = file->layout.details[index].reservation,
        .values = file->layout.details[index].values,
        .key = ice_digest_add_number(file->key, index),
        .lock = &file->locked.lock,
        .progress = &file->locked.progress[index],
    };
    if (ice_pq_chunk_writer_read(&writer, within, length, out, err))
        return ice_pq_path_context(writer.spec.column->path, err);
    return 0;
}

static int read_mapped_chunk(const struct spliced_file *file, size_t index, uint64_t within,
                             size_t length, struct ice_slices *out, struct ice_error *err)
{
    struct ice_pq_mapped_chunk chunk = {ice_pq_layout_chunk_spec(&file->layout, index),
                                        file->layout.details[index].pages,
                                        ice_digest_add_number(file->key, index)};
    if (ice_pq_mapped_chunk_read(&chunk, within, length, out, err))
        return ice_pq_path_context(chunk.spec.column->path, err);
    return 0;
}

/* Zeros fill what it leaves of its part. It may be NULL. */
static int read_column_index(struct ice_bytes *index, uint64_t within, size_t length,
                             struct ice_slices *out, struct ice_error *err)
{
    size_t written = index && within < index->length ? ICE_MIN(length, index->length - within) : 0;
    if (written && ice_slices_add(out, index, index->data + within, written, err))
        return ice_error_code(err);
    return ice_slices_add_zeros(out, length - written, err);
}

static int read_part(struct spliced_file *file, const struct ice_served_chunk *part,
                     uint64_t within, size_t length, struct ice_slices *out, struct ice_error *err)
{
    static const uint8_t magic[ICE_PQ_MAGIC_LENGTH + ICE_BYTES_SLACK] = ICE_PQ_MAGIC;
    const struct ice_pq_layout *layout = &file->layout;
    if (part->verbatim)
        return ice_source_read(file->served.stored, part->stored_offset + within, length, out, err);
    if (part == layout->parts)
        return ice_slices_add(out, NULL, magic + within, length, err);
    if (part == &layout->parts[layout->part_count - 1])
        return ice_slices_add(out, file->footer, file->footer->data + within, length, err);
    size_t chunk = part->row_group * layout->projection.column_count + part->column;
    const struct ice_pq_page_map *map = layout->details[chunk].pages;
    if (part == &layout->chunks[chunk] && map)
        return read_mapped_chunk(file, chunk, within, length, out, err);
    if (part == &layout->chunks[chunk])
        return read_made_chunk(file, chunk, within, length, out, err);
    if (part == &layout->parts[layout->details[chunk].index_parts[ICE_PQ_COLUMN_INDEX]])
        return read_column_index(layout->details[chunk].column_index, within, length, out, err);
    return ice_pq_offset_index_read(file->served.stored, part, &layout->chunks[chunk], map,
                                    (struct ice_pq_range){within, length}, out, err);
}

static const struct ice_pq_page_map *page_map_of_part(const struct ice_pq_layout *layout,
                                                      const struct ice_served_chunk *part)
{
    bool is_chunk = part >= layout->chunks && part < layout->chunks + layout->chunk_count;
    return is_chunk ? layout->details[part - layout->chunks].pages : NULL;
}

/* Without a page map, a made part's stored bytes are expected only where the range takes in its
 * start; after that its page reader asks for what it needs. Neighbours go as one range, and so one
 * request. */
static void expect_spliced(struct ice_source *source, uint64_t offset, uint64_t length)
{
    const struct spliced_file *file = (struct spliced_file *)source;
    const struct ice_served_chunk *footer = &file->layout.parts[file->layout.part_count - 1];
    uint64_t end = offset + length;
    /* Between the page indexes of two row groups may lie those of dropped columns. */
    struct ice_expectation pending = {file->served.stored, .largest_gap = ICE_MIN_KERNEL_PAGE};
    for (const struct ice_served_chunk *part = find_part(&file->layout, offset);
         part < footer && part->offset < end; part++) {
        uint64_t skipped = ICE_MAX(offset, part->offset) - part->offset;
        uint64_t wanted = ICE_MIN(end, end_of(part)) - part->offset - skipped;
        const struct ice_pq_page_map *map = page_map_of_part(&file->layout, part);
        if (part->verbatim)
            ice_expectation_add(&pending, part->stored_offset + skipped, wanted);
        else if (map && wanted)
            ice_pq_mapped_chunk_expect(map, skipped, wanted, &pending);
        else if (!map && !skipped)
            ice_expectation_add(&pending, part->stored_offset, part->stored_length);
    }
    ice_expectation_flush(&pending);
}

static int read_spliced(struct ice_source *source, uint64_t offset, size_t length,
                        struct ice_slices *out, struct ice_error *err)
{
    struct spliced_file *file = (struct spliced_file *)source;
    uint64_t end = offset + length;
    const struct ice_served_chunk *part = find_part(&file->layout, offset);
    if (end_of(part) < end)
        expect_spliced(source, offset, length);
    for (; offset < end; part++) {
        uint64_t first = ICE_MIN(ICE_MAX(offset, part->offset), end);
        uint64_t last = ICE_MIN(end_of(part), end);
        if (ice_slices_add_zeros(out, first - offset, err))
            return ice_error_code(err);
        if (first < last && read_part(file, part, first - part->offset, last - first, out, err))
            return ice_error_code(err);
        offset = last;
    }
    return 0;
}

static int build_spliced_file(struct spliced_file *file, const struct ice_target_schema *target,
                              struct ice_error *err)
{
    struct ice_pq_layout *layout = &file->layout;
    struct ice_pq_projection_input input = {.file = layout->file, .target = target};
    if (ice_pq_project(&input, &layout->projection, err) || ice_pq_layout_build(layout, err) ||
        ice_pq_layout_count_values(layout, err) || ice_pq_footer_write(layout, &file->footer, err))
        return ice_error_code(err);
    file->locked.progress = ice_calloc(layout->chunk_count, sizeof *file->locked.progress);
    if (!file->locked.progress)
        return ice_fail_memory(err);

    struct ice_served_file *served = &file->served;
    uint64_t footer_length = file->footer->length, needed = layout->data_end + footer_length;
    served->source.size = file->plan ? file->plan->size : needed;
    if (needed > served->source.size)
        return ice_fail(err, EIO, "the spliced file does not fit the size that was stated for it");
    layout->parts[layout->part_count - 1] = (struct ice_served_chunk){
        .offset = served->source.size - footer_length, .length = footer_length};
    served->source.read = read_spliced;
    served->source.expect = expect_spliced;
    served->chunks = layout->chunks;
    served->chunk_count = layout->chunk_count;
    served->column_count = (uint32_t)layout->projection.column_count;
    return 0;
}

static struct ice_served_file *new_spliced_file(struct ice_pq_plan *plan,
                                                const struct ice_target_schema *target,
                                                const struct ice_row_mask *mask,
                                                struct ice_digest key, struct ice_error *err)
{
    struct spliced_file *file = ice_ref_new(sizeof *file, destroy_spliced_file);
    if (!file) {
        ice_fail_memory(err);
        return NULL;
    }
    ice_lock_init(&file->locked.lock, ICE_LOCK_OBJECT);
    file->plan = ice_retain(plan);
    file->key = ice_digest_add_text(key, "produced pages");
    if (plan) {
        file->layout.file = plan->file;
        file->layout.has_grown_mask = plan->mask_may_grow;
        file->layout.page_maps = ice_retain(plan->page_maps);
    }
    file->served.mask = file->layout.mask = ice_retain(mask);
    file->served.stored = plan ? plan->file->source : NULL;
    file->served.source.name = plan ? plan->file->source->name : "a file with no rows";
    if (!build_spliced_file(file, target, err))
        return &file->served;
    ice_release(file);
    return NULL;
}

struct ice_served_file *ice_pq_splice(struct ice_pq_plan *plan,
                                      const struct ice_row_mask *final_mask, struct ice_digest key,
                                      struct ice_error *err)
{
    if (plan->as_stored)
        return ice_pq_passthrough_new(plan->file->source, plan->file, err);
    if (ice_pq_mask_check(plan->file, final_mask, err))
        return NULL;
    return new_spliced_file(plan, &plan->target, final_mask ? final_mask : plan->mask, key, err);
}

struct ice_served_file *ice_pq_splice_empty(const struct ice_field *root, struct ice_error *err)
{
    return new_spliced_file(NULL, &(struct ice_target_schema){.root = root}, NULL,
                            (struct ice_digest){0}, err);
}
