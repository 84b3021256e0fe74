#include "prefetch/pattern.h"

#include "base/kernel_page.h"
#include "base/memory.h"
#include "prefetch/kernel_reads.h"
#include "store/cache/object.h"

/* Each row group leaves the earlier ones this much of their weight. */
#define DECAY 0.875F
/* A chunk of so many times the average length, or most of its row group, is unlikely to be a key or
 * a filter's. */
#define WIDE_CHUNK 3
/* Of a longer chunk, the rest is fetched as the reader goes. */
#define SCANNED_HEAD (16 * ICE_MIB)

void ice_pattern_clear(struct ice_read_pattern *pattern)
{
    ice_free(pattern->columns);
    *pattern = (struct ice_read_pattern){0};
}

void ice_pattern_note_row_group(struct ice_read_pattern *pattern,
                                const struct ice_served_file *file, double position, bool continues)
{
    ice_pace_add(&pattern->row_groups, 1);
    pattern->files_read += 1.0 / ice_row_group_count(file);
    pattern->is_joined = false;
    pattern->is_glance &= pattern->row_groups.done == 1;
    pattern->is_scan = !pattern->is_glance && 2 * pattern->files_read > position;
    pattern->streak = continues ? pattern->streak + 1 : pattern->streak / 2;
    pattern->weight = pattern->weight * DECAY + 1;
    for (uint32_t column = 0; column < pattern->column_count; column++)
        pattern->columns[column].weight *= DECAY;
}

void ice_pattern_note_skip(struct ice_read_pattern *pattern)
{
    pattern->files_read = 0;
    pattern->streak = 0;
    pattern->is_scan = false;
}

bool ice_pattern_expects(const struct ice_read_pattern *pattern, uint32_t column)
{
    /* Other threads are still on their way through the last few row groups. */
    float least = ICE_MAX(pattern->weight - 2, 0.0F) / 3;
    return column < pattern->column_count && pattern->columns[column].weight > least;
}

void ice_pattern_note_chunk(struct ice_read_pattern *pattern, const struct ice_served_file *file,
                            const struct ice_served_chunk *chunk)
{
    if (!pattern->columns) {
        pattern->columns = ice_calloc(file->column_count, sizeof *pattern->columns);
        pattern->column_count = pattern->columns ? file->column_count : 0;
    }
    if (chunk->column >= pattern->column_count)
        return;
    bool was_expected = ice_pattern_expects(pattern, chunk->column);
    pattern->columns[chunk->column].weight += 1;
    if (!was_expected && ice_pattern_expects(pattern, chunk->column))
        pattern->changes++;
}

/* Too much costs a few bytes, and too little a request, for which the reader may have to wait. */
static uint64_t expected_overshoot(const struct ice_read_pattern *pattern,
                                   const struct ice_served_chunk *chunk)
{
    if (pattern->reads_at_once && chunk->length > ICE_KERNEL_LEAD)
        return ICE_KERNEL_LEAD;
    uint64_t length =
        chunk->column < pattern->column_count ? pattern->columns[chunk->column].overshoot : 0;
    if (length == 0)
        length = ICE_MIN(chunk->length, ICE_KERNEL_WINDOW);
    /* The same reads take a page more or less as the chunks' alignment drifts. */
    return ICE_MIN(length + ICE_MIN(length / 4, 2 * ICE_MIN_KERNEL_PAGE), ICE_KERNEL_LEAD);
}

void ice_pattern_note_overshoot(struct ice_read_pattern *pattern,
                                const struct ice_served_chunk *chunk, uint64_t length)
{
    if (chunk->column >= pattern->column_count)
        return;
    length = ICE_MIN(length, ICE_KERNEL_LEAD);
    if (length > 2 * expected_overshoot(pattern, chunk))
        pattern->changes++;
    uint32_t *overshoot = &pattern->columns[chunk->column].overshoot;
    *overshoot = ICE_MAX(*overshoot, (uint32_t)length);
}

uint64_t ice_pattern_ahead(const struct ice_read_pattern *pattern)
{
    const struct ice_pace *pace = &pattern->row_groups;
    /* A narrow range may straddle two row groups, and should bring no third. */
    if (!pattern->is_scan)
        return ICE_MIN(pattern->streak - ICE_MIN(pattern->streak, 1), ice_pace_ahead(pace, 1));
    return ICE_MAX(ice_pace_ahead(pace, 2 * pace->done), 1);
}

/* A reader that skips row groups may skip pages too. */
static uint64_t longest_head(const struct ice_read_pattern *pattern)
{
    return pattern->is_scan || pattern->is_joined || pattern->streak > 1 ? SCANNED_HEAD
                                                                         : ICE_ROUND_TRIP_BYTES;
}

uint64_t ice_pattern_bytes(const struct ice_read_pattern *pattern,
                           const struct ice_served_file *file, size_t first)
{
    uint64_t bytes = 0, overshoot = 0;
    for (size_t at = first, end = ice_row_group_end(file, first); at < end; at++) {
        const struct ice_served_chunk *chunk = &file->chunks[at];
        bool is_expected = ice_pattern_expects(pattern, chunk->column);
        bytes += ICE_MIN(chunk->stored_length, is_expected ? longest_head(pattern) : overshoot);
        /* Those of neighbours overlap. */
        overshoot -= ICE_MIN(overshoot, chunk->length);
        if (is_expected)
            overshoot = ICE_MAX(overshoot, expected_overshoot(pattern, chunk));
    }
    return bytes + overshoot;
}

void ice_pattern_fetch_part(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                            size_t at, uint64_t offset, uint64_t length)
{
    const struct ice_served_chunk *chunk = &fetch->file->chunks[at];
    uint64_t overshoot = length == chunk->length ? expected_overshoot(pattern, chunk) : 0;
    uint64_t end = chunk->offset + length + overshoot, skipped = offset - chunk->offset;
    /* The overshoot grows as it is learnt, and a little more of it is not worth a request. More
     * than the kernel adds to a short read may be a column that the reader would wait for. */
    uint64_t enough =
        ICE_MAX(overshoot / 4, overshoot - ICE_MIN(overshoot, 2 * ICE_KERNEL_READ_AHEAD));
    if (offset >= end || (chunk->verbatim && skipped < length &&
                          ice_object_has(fetch->file->stored, chunk->stored_offset + skipped,
                                         length - skipped + enough)))
        return;
    if (skipped == 0 && pattern->is_mapped)
        offset -= ICE_MIN(offset, ICE_AROUND_FAULT);
    /* The pages of a spliced file are not those of the stored one, to which the cache rounds. */
    const uint64_t page = ICE_MIN_KERNEL_PAGE;
    offset -= offset % page;
    ice_fetch_add(fetch, offset, (end + page - 1) / page * page - offset);
}

void ice_pattern_fetch_chunk(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                             size_t at, uint64_t offset)
{
    const struct ice_served_chunk *chunk = &fetch->file->chunks[at];
    uint64_t heads = chunk->stored_length / longest_head(pattern);
    if (fetch->file->stored->size <= ICE_ROUND_TRIP_BYTES && ice_pattern_is_new(pattern))
        ice_fetch_add_file(fetch);
    else
        ice_pattern_fetch_part(pattern, fetch, at, offset, chunk->length / ICE_MAX(heads, 1));
}

static bool is_narrow(const struct ice_served_file *file, size_t at)
{
    uint64_t group_length = file->stored->size / ice_row_group_count(file);
    return file->chunks[at].stored_length <=
           ICE_MIN(WIDE_CHUNK * group_length / file->column_count, group_length * 2 / 3);
}

void ice_pattern_fetch(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                       size_t first, uint64_t count, const bool *is_taken)
{
    const struct ice_served_file *file = fetch->file;
    for (size_t at = first; count > 0 && at < file->chunk_count && !fetch->is_refused; count--)
        for (size_t end = ice_row_group_end(file, at); at < end; at++) {
            /* The cache drops what the kernel has, so bridging it would fetch it again. */
            if (is_taken && is_taken[at])
                ice_fetch_flush(fetch);
            else if (pattern->is_joined ? is_narrow(file, at)
                                        : ice_pattern_expects(pattern, file->chunks[at].column))
                ice_pattern_fetch_chunk(pattern, fetch, at, file->chunks[at].offset);
        }
    ice_fetch_flush(fetch);
}
