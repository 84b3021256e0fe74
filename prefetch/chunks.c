#include "prefetch/chunks.h"

#include "base/numbers.h"
#include "base/sort.h"
#include "parquet/read/page_reader.h"
#include "prefetch/kernel_reads.h"
#include "store/cache/object.h"
#include "store/cache/ranges.h"

struct range {
    uint64_t start;
    uint64_t end;
};

static int compare_with_chunk_end(const void *offset, const void *chunk)
{
    return *(const uint64_t *)offset < ice_chunk_end(chunk) ? -1 : 1;
}

size_t ice_chunk_after(const struct ice_served_file *file, uint64_t offset)
{
    return ice_lower_bound(&offset, file->chunks, file->chunk_count, sizeof *file->chunks,
                           compare_with_chunk_end);
}

size_t ice_row_group_end(const struct ice_served_file *file, size_t at)
{
    size_t end = at;
    while (end < file->chunk_count && file->chunks[end].row_group == file->chunks[at].row_group)
        end++;
    return end;
}

uint32_t ice_row_group_count(const struct ice_served_file *file)
{
    return (uint32_t)ICE_MAX(file->chunk_count / ICE_MAX(file->column_count, 1), 1);
}

uint64_t ice_part_size(uint64_t window)
{
    uint64_t part = ICE_KERNEL_LEAD;
    while (part < ICE_MAX_PART_SIZE && part * 8 <= window)
        part *= 2;
    return part;
}

/* For a rewritten chunk this is an estimate: by proportion, but a short one is made all at once. */
static struct range stored_part(const struct ice_served_chunk *chunk, uint64_t offset,
                                uint64_t length)
{
    uint64_t start = ICE_MAX(offset, chunk->offset) - chunk->offset;
    uint64_t end = ICE_MIN(offset + length, ice_chunk_end(chunk)) - chunk->offset;
    if (!chunk->is_seekable && chunk->stored_length <= ICE_KERNEL_LEAD) {
        start = 0;
        end = chunk->stored_length;
    } else if (!chunk->verbatim && chunk->length > 0) {
        start = (uint64_t)((ice_int128)start * chunk->stored_length / chunk->length);
        end = (uint64_t)((ice_int128)end * chunk->stored_length / chunk->length);
    }
    return (struct range){chunk->stored_offset + start, chunk->stored_offset + end};
}

struct ice_fetch ice_fetch_of(const struct ice_served_file *file, struct ice_guesses *guesses)
{
    /* Any gap is fetched in a file that is not worth two requests. */
    uint64_t gap =
        file->stored->size <= ICE_ROUND_TRIP_BYTES ? file->stored->size : ICE_PQ_CHUNK_GAP;
    return (struct ice_fetch){file, guesses, .pending = {file->stored, .largest_gap = gap}};
}

bool ice_fetch_flush(struct ice_fetch *fetch)
{
    struct ice_expectation *pending = &fetch->pending;
    if (!fetch->guesses)
        ice_expectation_flush(pending);
    else if (pending->end && !fetch->is_refused)
        fetch->is_refused = !ice_object_guess(pending->source, fetch->guesses, pending->start,
                                              pending->end - pending->start);
    pending->start = pending->end = 0;
    return !fetch->is_refused;
}

static void add_stored_range(struct ice_fetch *fetch, struct range next)
{
    uint64_t length = next.end - ICE_MIN(next.start, next.end);
    if (ice_expectation_is_apart(&fetch->pending, next.start, length))
        ice_fetch_flush(fetch);
    ice_expectation_add(&fetch->pending, next.start, length);
}

/* `part` counts the chunk's stored bytes as if they were in one piece. */
static void add_stored_part(struct ice_fetch *fetch, const struct ice_served_chunk *chunk,
                            struct range part)
{
    if (!chunk->stored_runs) {
        add_stored_range(fetch, part);
        return;
    }
    uint64_t at = chunk->stored_offset;
    for (const struct ice_pq_range *run = chunk->stored_runs; run->length && at < part.end; run++) {
        uint64_t start = ICE_MAX(part.start, at) - at, end = ICE_MIN(part.end - at, run->length);
        add_stored_range(fetch, (struct range){run->offset + start, run->offset + end});
        at += run->length;
    }
}

void ice_fetch_add(struct ice_fetch *fetch, uint64_t offset, uint64_t length)
{
    const struct ice_served_file *file = fetch->file;
    if (file->as_stored) {
        add_stored_range(fetch,
                         (struct range){offset, ICE_MIN(offset + length, file->source.size)});
        return;
    }
    for (size_t at = ice_chunk_after(file, offset);
         at < file->chunk_count && file->chunks[at].offset < offset + length; at++)
        add_stored_part(fetch, &file->chunks[at], stored_part(&file->chunks[at], offset, length));
}

void ice_fetch_add_file(struct ice_fetch *fetch)
{
    add_stored_range(fetch, (struct range){0, fetch->file->stored->size});
}

void ice_discard_served(const struct ice_served_file *file, uint64_t offset, uint64_t length)
{
    if (file->as_stored) {
        ice_object_discard(file->stored, offset, length);
        return;
    }
    for (size_t at = ice_chunk_after(file, offset);
         at < file->chunk_count && file->chunks[at].offset < offset + length; at++) {
        struct range part = stored_part(&file->chunks[at], offset, length);
        if (file->chunks[at].verbatim)
            ice_object_discard(file->stored, part.start, part.end - part.start);
    }
}
