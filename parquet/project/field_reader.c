#include "parquet/project/field_reader.h"

#include <inttypes.h>

#include "base/runtime/cancel.h"
#include "parquet/project/field_statistics.h"
#include "parquet/project/schema_walk.h"

#define BATCH 1024
/* Row groups are fetched many at once, so that they do not cost a round trip each: those of this
 * much of the file, but no fewer and no more than these. */
#define SPAN_AHEAD (16 * ICE_MIB)
#define FEWEST_AHEAD 32
#define MOST_AHEAD 256

struct ice_pq_field_reader {
    const struct ice_pq_file *file;
    struct ice_pq_projection projection; /* with one column */
    uint64_t rows_left;
    size_t next_row_group;
    size_t chunks_opened;
    const bool *wanted;                 /* for each row group; NULL for all */
    struct ice_pq_entry_reader entries; /* on the last entry that was used */
    struct ice_value values[BATCH];
};

int ice_pq_field_project(const struct ice_pq_file *file, const struct ice_target_schema *target,
                         int32_t field_id, struct ice_pq_projection *out, struct ice_error *err)
{
    const struct ice_field *field = ice_pq_field_find(target->root, field_id);
    if (!field || ice_pq_type_of(field).physical == ICE_PQ_GROUP)
        return ice_fail(err, EIO, "field %" PRId32 " is not a primitive outside lists and maps",
                        field_id);
    struct ice_pq_projection_input input = {file, target, field, NULL};
    return ice_pq_project(&input, out, err);
}

struct ice_pq_field_reader *ice_pq_field_reader_open(struct ice_pq_file *file,
                                                     const struct ice_target_schema *target,
                                                     int32_t field_id, struct ice_error *err)
{
    struct ice_pq_field_reader *reader = ice_calloc(1, sizeof *reader);
    if (!reader) {
        ice_fail_memory(err);
        return NULL;
    }
    if (ice_pq_field_project(file, target, field_id, &reader->projection, err)) {
        ice_pq_field_reader_close(reader);
        return NULL;
    }
    reader->file = file;
    reader->rows_left = file->rows;
    reader->entries.at_end = true;
    reader->entries.skips_values = !ice_pq_field_reader_is_stored(reader);
    return reader;
}

bool ice_pq_field_reader_is_stored(const struct ice_pq_field_reader *reader)
{
    return reader->projection.columns->kind == ICE_PQ_STORED;
}

void ice_pq_field_reader_close(struct ice_pq_field_reader *reader)
{
    if (!reader)
        return;
    ice_pq_entry_reader_close(&reader->entries);
    ice_pq_projection_free(&reader->projection);
    ice_free(reader);
}

bool ice_pq_field_reader_bounds(const struct ice_pq_field_reader *reader, size_t row_group,
                                struct ice_value *min, struct ice_value *max)
{
    struct ice_pq_field_summary summary = ice_pq_summarize_row_group(
        reader->file, &reader->file->row_groups[row_group], reader->projection.columns);
    *min = summary.min;
    *max = summary.max;
    return summary.min.present;
}

void ice_pq_field_reader_select(struct ice_pq_field_reader *reader, const bool *wanted)
{
    assert(reader->next_row_group == 0 && !reader->wanted);
    reader->wanted = wanted;
    for (size_t i = 0; i < reader->file->row_group_count; i++)
        if (!wanted[i])
            reader->rows_left -= reader->file->row_groups[i].rows;
}

/* The first row group from that one on that is read, or their count. */
static size_t wanted_from(const struct ice_pq_field_reader *reader, size_t row_group)
{
    while (reader->wanted && row_group < reader->file->row_group_count &&
           !reader->wanted[row_group])
        row_group++;
    return row_group;
}

/* The end of what is expected moves in steps, so that small chunks share a request. */
static void expect_chunks(struct ice_pq_field_reader *reader, const struct ice_pq_node *leaf)
{
    const struct ice_pq_file *file = reader->file;
    struct ice_expectation pending = {file->source, .largest_gap = ICE_PQ_CHUNK_GAP};
    uint64_t ahead = SPAN_AHEAD * file->row_group_count / file->source->size;
    ahead = ICE_MIN(ICE_MAX(ahead, FEWEST_AHEAD), MOST_AHEAD);
    size_t left = ahead - reader->chunks_opened++ % (ahead / 2);
    for (size_t i = reader->next_row_group; i < file->row_group_count && left > 0;
         i = wanted_from(reader, i + 1), left--) {
        struct ice_pq_range range = ice_pq_chunk_of(file, &file->row_groups[i], leaf->column).range;
        ice_expectation_add(&pending, range.offset, range.length);
    }
    ice_expectation_flush(&pending);
}

static int open_next_chunk(struct ice_pq_field_reader *reader, struct ice_error *err)
{
    const struct ice_pq_file *file = reader->file;
    const struct ice_pq_node *leaf = reader->projection.columns->stored;
    reader->next_row_group = wanted_from(reader, reader->next_row_group);
    if (reader->next_row_group == file->row_group_count)
        return ice_fail(err, EIO, "it has fewer rows than the file");
    expect_chunks(reader, leaf);
    ice_pq_entry_reader_close(&reader->entries);
    return ice_pq_entry_reader_open(&reader->entries, file,
                                    &file->row_groups[reader->next_row_group++], leaf,
                                    (struct ice_pq_entry_position){0}, err);
}

/* Values point into their page, so a batch ends with it. May give no rows. */
static int read_field_batch(struct ice_pq_field_reader *reader, size_t *count,
                            struct ice_error *err)
{
    const struct ice_pq_projected_column *column = reader->projection.columns;
    struct ice_pq_entry_reader *entries = &reader->entries;
    if (ice_pq_field_is_constant(column)) {
        for (; *count < ICE_MIN(reader->rows_left, BATCH); ++*count)
            reader->values[*count] = column->value;
        return 0;
    }
    do {
        if ((!entries->at_end && ice_pq_entry_reader_advance(entries, err)) ||
            (entries->at_end && open_next_chunk(reader, err)))
            return ice_error_code(err);
        /* A level source may be repeated, and only the entries that begin a row count. */
        if (entries->repetition)
            continue;
        if (ice_pq_field_value(column, entries, &reader->values[(*count)++], err))
            return ice_error_code(err);
    } while (*count < BATCH && !ice_pq_entry_reader_ends_page(entries));
    return 0;
}

int ice_pq_field_reader_next(struct ice_pq_field_reader *reader, const struct ice_value **values,
                             size_t *count, struct ice_error *err)
{
    *values = reader->values;
    for (*count = 0; !*count && reader->rows_left;) {
        if (ice_cancel_check(err) || read_field_batch(reader, count, err))
            return ice_pq_path_context(reader->projection.columns->path, err);
    }
    *count = ICE_MIN(*count, reader->rows_left);
    reader->rows_left -= *count;
    return 0;
}
