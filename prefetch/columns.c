#include "prefetch/columns.h"

#include "base/kernel_page.h"
#include "base/memory.h"
#include "parquet/read/page_reader.h"
#include "prefetch/joins.h"
#include "store/cache/object.h"
#include "store/cache/ranges.h"

/* Within a row group, a guess is this many times as long as what has been read. */
#define GROWTH 4
/* While a query's columns are unknown, small chunks are fetched in case they are among them: up to
 * this fraction of the table, and this many bytes. */
#define EXPLORED_FRACTION 32
#define MOST_EXPLORED (8 * ICE_MIB)
#define FEW_CHANGES 32
#define NO_CHUNK SIZE_MAX

struct chunk_state {
    uint64_t bytes_served;
    uint64_t read_to;    /* from the chunk's start, and with its overshoot */
    uint64_t bytes_read; /* since the last skip */
    /* The columns of its row group that were read in a row up to it. */
    uint64_t run_bytes;
    uint32_t run_columns;
    bool is_read;     /* a reader has come for it */
    bool is_explored; /* for a row group's first chunk */
    uint32_t scan;    /* for a row group's first chunk: the last scan that came to the row group */
};

struct ice_column_prefetcher {
    struct ice_file_prefetcher *prefetcher;
    size_t index;
    const struct ice_served_file *served;
    struct ice_bound_table bound;
    bool has_read_data;
    uint64_t next_fetch_group; /* the count of the query's row groups at which to fetch further */
    uint32_t changes;          /* of the pattern, when this file was last fetched by it */
    bool *is_taken;            /* for each chunk: it is read, or the kernel has all of it */
    struct chunk_state chunks[];
};

/* One read of row groups. It may take in many chunks, and nothing is fetched until all of them have
 * been noted, so that they share requests. */
struct data_read {
    struct ice_column_prefetcher *columns;
    struct ice_query *query;
    uint64_t start, end;
    struct ice_fetch needed;
    size_t arrived_at; /* the last chunk that it is the first read of, or NO_CHUNK */
    bool is_new_group;
    bool is_new_column;
    bool has_missed; /* a chunk that it came to had not been fetched */
};

struct ice_column_prefetcher *ice_column_prefetcher_new(struct ice_file_prefetcher *prefetcher,
                                                        size_t index,
                                                        const struct ice_served_file *served)
{
    struct ice_column_prefetcher *self =
        ice_calloc(1, sizeof *self + served->chunk_count * (sizeof *self->chunks + sizeof(bool)));
    if (!self)
        return NULL;
    self->prefetcher = prefetcher;
    self->index = index;
    self->served = served;
    self->bound = (struct ice_bound_table){prefetcher, index, .served = served};
    self->is_taken = (bool *)(self->chunks + served->chunk_count);
    return self;
}

void ice_column_prefetcher_free(struct ice_column_prefetcher *self)
{
    if (self)
        ice_join_remove(&self->bound);
    ice_free(self);
}

static size_t row_group_start(const struct ice_served_file *served, size_t at)
{
    while (at > 0 && served->chunks[at - 1].row_group == served->chunks[at].row_group)
        at--;
    return at;
}

static bool is_unread_and_short(const struct ice_column_prefetcher *self, size_t at,
                                uint64_t longest)
{
    return !self->is_taken[at] && self->served->chunks[at].stored_length <= longest;
}

/* In bytes. A gap is fetched too, or else takes a request, which is worth the largest. */
static uint64_t cost_of_short_chunks(const struct ice_column_prefetcher *self, size_t first,
                                     size_t end, uint64_t longest)
{
    uint64_t bytes = 0, gap = 0;
    for (size_t at = first; at < end; at++) {
        gap += self->served->chunks[at].stored_length;
        if (!is_unread_and_short(self, at, longest))
            continue;
        uint64_t length = self->served->chunks[at].stored_length;
        bytes += bytes ? ICE_MIN(gap, ICE_PQ_CHUNK_GAP + length) : length;
        gap = 0;
    }
    return bytes;
}

/* A reader asks for a row group's columns one after another, which is a round trip for each. So the
 * smallest chunks are fetched at once, for a share of the table and `extra` bytes. */
static void explore_row_group(const struct ice_column_prefetcher *self, struct ice_query *query,
                              size_t first, uint64_t extra)
{
    const struct ice_served_file *served = self->served;
    uint64_t budget = ICE_MIN(query->table_size / EXPLORED_FRACTION + extra, MOST_EXPLORED);
    size_t end =
        served->stored->size <= 2 * budget ? served->chunk_count : ice_row_group_end(served, first);
    uint64_t longest = budget;
    while (cost_of_short_chunks(self, first, end, longest) > budget)
        longest -= longest / 4 + 1;
    struct ice_fetch fetch = ice_fetch_of(served, query->guesses);
    for (size_t at = first; at < end; at++) {
        if (is_unread_and_short(self, at, longest))
            ice_pattern_fetch_chunk(&query->pattern, &fetch, at, served->chunks[at].offset);
        /* The reader is about to wait for some of them, and one connection would be slow. */
        if (fetch.pending.end - fetch.pending.start >= ICE_ROUND_TRIP_BYTES)
            ice_fetch_flush(&fetch);
    }
    ice_fetch_flush(&fetch);
}

/* Chunks between two that were read may have passed for overshoot, so they end no run. */
static void join_run(struct ice_column_prefetcher *self, size_t first, size_t at)
{
    const struct ice_served_chunk *chunks = self->served->chunks;
    struct chunk_state *state = &self->chunks[at];
    state->run_bytes = state->run_columns = 0;
    for (size_t before = at; before-- > first;) {
        uint64_t distance = chunks[at].offset - chunks[before].offset;
        if (self->chunks[before].is_read) {
            state->run_bytes = self->chunks[before].run_bytes + distance;
            state->run_columns = self->chunks[before].run_columns + 1;
            return;
        }
        if (distance > (self->is_taken[before] ? ICE_KERNEL_LEAD : ICE_KERNEL_READ_AHEAD))
            return;
    }
}

/* A reader that has taken several columns in a row may well want the rest of the row group too. */
static void guess_next_columns(const struct ice_column_prefetcher *self, struct ice_query *query,
                               size_t at)
{
    const struct ice_served_chunk *chunks = self->served->chunks;
    const struct chunk_state *state = &self->chunks[at];
    if (state->run_columns < 2 || state->run_bytes <= ICE_KERNEL_LEAD)
        return;
    uint64_t from = ice_chunk_end(&chunks[at]);
    uint64_t end =
        ice_chunk_end(&chunks[ice_row_group_end(self->served, at) - 1]) + ICE_KERNEL_LEAD;
    uint64_t window = ICE_MIN(GROWTH * state->run_bytes, ice_read_ahead_share());
    uint64_t step = ice_part_size(window);
    uint64_t length = ICE_MIN((from + window) / step * step + step, end) - from;
    struct ice_fetch fetch = ice_fetch_of(self->served, query->guesses);
    ice_fetch_add(&fetch, from, length);
    if (ice_fetch_flush(&fetch))
        return;
    /* With no room for guesses, the reader should still not wait for each of its reads. */
    fetch = ice_fetch_of(self->served, NULL);
    ice_fetch_add(&fetch, from,
                  ICE_MIN(length, 2 * ICE_ROUND_TRIP_BYTES - from % ICE_ROUND_TRIP_BYTES));
    ice_fetch_flush(&fetch);
}

/* Fetches what is expected of the row group at `first`, of later ones, and of later files. */
static void fetch_row_groups(struct ice_column_prefetcher *self, struct ice_query *query,
                             size_t first)
{
    const struct ice_served_file *served = self->served;
    const struct ice_read_pattern *pattern = &query->pattern;
    uint64_t bytes = ICE_MAX(ice_pattern_bytes(pattern, served, first), ICE_KERNEL_WINDOW / 2);
    uint64_t ahead = ICE_MIN(ice_pattern_ahead(pattern), ice_read_ahead_share() / bytes + 1);
    /* In batches, so that small row groups share requests. */
    if (self->changes != pattern->changes || pattern->row_groups.done >= self->next_fetch_group)
        self->next_fetch_group =
            pattern->row_groups.done +
            ICE_MAX(ahead / 8, ICE_MIN(ahead / 2, ICE_ROUND_TRIP_BYTES / bytes));
    else
        ahead = 0;
    self->changes = pattern->changes;
    struct ice_fetch fetch = ice_fetch_of(served, query->guesses);
    ice_pattern_fetch(pattern, &fetch, first, 1 + ahead, self->is_taken);

    uint64_t groups = ice_row_group_count(served);
    uint64_t reach = served->chunks[first].row_group + 1 + ahead;
    if (ahead > 0 && reach > groups && !fetch.is_refused)
        ice_prefetch_next_files_locked(self->prefetcher, self->index,
                                       (reach - groups) * (served->stored->size / groups));
}

/* False if the row group at `first` had been come to already. */
static bool enter_row_group(struct ice_column_prefetcher *self, struct ice_query *query,
                            size_t first)
{
    if (self->chunks[first].scan == query->scan)
        return false;
    self->chunks[first].scan = query->scan;
    bool continues =
        first > 0 && self->chunks[row_group_start(self->served, first - 1)].scan == query->scan;
    ice_prefetcher_note_row_group_locked(self->prefetcher, self->index, self->served,
                                         self->served->chunks[first].row_group, continues);
    return true;
}

/* The read belongs to the chunk at `at`, or to its overshoot. */
static void note_reach(const struct data_read *data, size_t at)
{
    struct ice_read_pattern *pattern = &data->query->pattern;
    const struct ice_served_chunk *chunk = &data->columns->served->chunks[at];
    struct chunk_state *state = &data->columns->chunks[at];
    uint64_t end = data->end - chunk->offset;
    state->read_to = ICE_MAX(state->read_to, end);
    /* Unless the last read was cut to the chunk, in another row group it may only just begin in it.
     */
    if (end >= chunk->length + ice_kernel_page_size())
        ice_pattern_note_overshoot(pattern, chunk, ICE_MIN(chunk->length, data->end - data->start));
    if (end >= chunk->length)
        ice_pattern_note_overshoot(pattern, chunk, ICE_MAX(end - chunk->length, 1));
}

/* The read shows that a reader has come for the chunk at `at`. */
static void arrive_at_chunk(struct data_read *data, size_t at)
{
    struct ice_column_prefetcher *self = data->columns;
    const struct ice_served_file *served = self->served;
    const struct ice_served_chunk *chunk = &served->chunks[at];
    size_t first = row_group_start(served, at);
    self->is_taken[at] = self->chunks[at].is_read = true;
    join_run(self, first, at);

    struct ice_read_pattern *pattern = &data->query->pattern;
    bool is_expected = ice_pattern_expects(pattern, chunk->column);
    if (!is_expected && first == 0)
        ice_prefetcher_note_return_locked(self->prefetcher);
    data->arrived_at = at;
    data->is_new_group |= enter_row_group(self, data->query, first);
    data->is_new_column |= !is_expected;
    data->has_missed |= !ice_object_has(served->stored, chunk->stored_offset,
                                        ICE_MIN(chunk->stored_length, ICE_ROUND_TRIP_BYTES));
    ice_pattern_note_chunk(pattern, served, chunk);
    note_reach(data, at);
    ice_pattern_fetch_chunk(pattern, &data->needed, at, ICE_MAX(chunk->offset, data->start));
}

/* What follows from the chunks that the read came to. */
static void guess_after_arrival(const struct data_read *data)
{
    struct ice_column_prefetcher *self = data->columns;
    struct ice_query *query = data->query;
    struct ice_read_pattern *pattern = &query->pattern;
    size_t first = row_group_start(self->served, data->arrived_at);
    /* One row group is enough: its reader shows the columns for those of the others. */
    if (data->has_missed && data->is_new_column && pattern->is_scan &&
        ice_pattern_is_new(pattern) &&
        (!pattern->has_explored || self->chunks[first].is_explored)) {
        pattern->has_explored = self->chunks[first].is_explored = true;
        explore_row_group(self, query, first,
                          GROWTH * ice_pattern_bytes(pattern, self->served, first));
    }
    if ((data->is_new_column || data->has_missed) && !pattern->is_glance)
        guess_next_columns(self, query, data->arrived_at);
    /* Beyond a few, a request for each new column in each row group would be many and small. */
    uint32_t changes = pattern->changes - self->changes;
    bool is_behind = data->has_missed && !data->is_new_column;
    if (data->is_new_group ||
        changes >= (is_behind || self->changes < FEW_CHANGES ? 1 : FEW_CHANGES))
        fetch_row_groups(self, query, first);
}

/* The read took from `start` to `end` within the chunk. */
static void keep_ahead_in_chunk(struct data_read *data, size_t at, uint64_t start, uint64_t end)
{
    const struct ice_read_pattern *pattern = &data->query->pattern;
    const struct ice_served_chunk *chunk = &data->columns->served->chunks[at];
    uint64_t window = (pattern->is_glance ? 1 : GROWTH) * data->columns->chunks[at].bytes_read;
    uint64_t step = ice_part_size(window);
    if (!chunk->is_seekable || (start / step == end / step && window > ICE_ROUND_TRIP_BYTES))
        return;
    uint64_t goal = (end + window) / step * step;
    ice_pattern_fetch_part(pattern, &data->needed, at, chunk->offset + start,
                           goal + step >= chunk->length ? chunk->length : ICE_MAX(goal, end));
}

/* Whether to put down to the kernel a read of a chunk that it could have come to by itself. */
static bool passes_for_overshoot(const struct data_read *data, size_t at)
{
    const struct ice_column_prefetcher *self = data->columns;
    const struct ice_read_pattern *pattern = &data->query->pattern;
    const struct ice_served_chunk *chunk = &self->served->chunks[at];
    if (self->chunks[at].is_read)
        return false;
    /* Most rewritten chunks are made for any read. A short one may be all within the overshoot. */
    bool is_cheap = chunk->verbatim || (chunk->is_seekable && chunk->length > ICE_KERNEL_LEAD);
    if (is_cheap &&
        (data->end < ice_chunk_end(chunk) || !ice_pattern_expects(pattern, chunk->column)))
        return true;
    /* To enter a row group is to fetch all its columns, which only a scan is likely to want. */
    return !pattern->is_scan &&
           self->chunks[row_group_start(self->served, at)].scan != data->query->scan;
}

static void note_read_of_chunk(struct data_read *data, size_t at)
{
    struct ice_column_prefetcher *self = data->columns;
    const struct ice_served_chunk *chunk = &self->served->chunks[at];
    struct chunk_state *state = &self->chunks[at];
    uint64_t start = ICE_MAX(data->start, chunk->offset) - chunk->offset;
    uint64_t end = ICE_MIN(data->end, ice_chunk_end(chunk)) - chunk->offset;
    /* A reader of a mapped file may go through all page headers first, and then the pages. */
    if (start > state->read_to + ICE_ROUND_TRIP_BYTES &&
        data->end - data->start != ICE_KERNEL_READ_AHEAD) {
        ice_pattern_note_skip(&data->query->pattern);
        self->is_taken[at] = state->is_read = true;
        state->bytes_read = 0;
    }
    state->bytes_read += end - start;
    if (self->chunks[at].is_read) {
        note_reach(data, at);
        keep_ahead_in_chunk(data, at, start, end);
    } else {
        arrive_at_chunk(data, at);
    }
}

/* The read has run on from the chunk at `at`. */
static void note_overshoot(struct data_read *data, size_t at)
{
    const struct ice_served_file *served = data->columns->served;
    uint64_t end = data->end;
    size_t last = ice_chunk_after(served, end - 1);
    /* By itself the kernel goes no further than its lead. */
    while (end > ice_chunk_end(&served->chunks[at]) + ICE_KERNEL_LEAD &&
           at + 1 < served->chunk_count && served->chunks[at + 1].offset < end)
        arrive_at_chunk(data, ++at);
    note_reach(data, at);
    if (last == at || last == served->chunk_count || served->chunks[last].offset >= end)
        return;
    /* It may prove to be a reader's, and the reads that will show that should not each wait. */
    const struct ice_served_chunk *chunk = &served->chunks[last];
    uint64_t from = ice_chunk_end(&served->chunks[at]);
    if (!ice_object_has(served->stored, chunk->stored_offset + (end - 1 - chunk->offset), 1))
        ice_fetch_add(&data->needed, data->start,
                      from + ICE_MIN(GROWTH * (end - from), ICE_KERNEL_LEAD) - data->start);
}

/* The first chunk that starts in the page at `offset`, or NO_CHUNK. */
static size_t chunk_starting_at(const struct ice_served_file *served, uint64_t offset)
{
    size_t at = ice_chunk_after(served, offset);
    if (at < served->chunk_count && served->chunks[at].offset < offset)
        at++;
    bool starts =
        at < served->chunk_count && served->chunks[at].offset < offset + ice_kernel_page_size();
    return starts ? at : NO_CHUNK;
}

/* The reader's chunk from which the read carries on, or NO_CHUNK. */
static size_t chunk_continued_by(const struct ice_column_prefetcher *self,
                                 const struct ice_kernel_read *read)
{
    const struct ice_served_file *served = self->served;
    size_t at = ICE_MIN(ice_chunk_after(served, read->offset) + 1, served->chunk_count);
    while (at-- > 0 && ice_chunk_end(&served->chunks[at]) + ICE_KERNEL_LEAD >= read->offset) {
        const struct ice_served_chunk *chunk = &served->chunks[at];
        uint64_t read_to = self->chunks[at].read_to;
        if (!self->chunks[at].is_read || chunk->offset > read->offset)
            continue;
        /* The read before may not have come yet. But the kernel does not read ahead by a single
         * page, and it is a reader that goes from the end of one chunk to the start of another. */
        bool is_jump =
            read->length <= ice_kernel_page_size() ||
            (read_to >= chunk->length && chunk_starting_at(served, read->offset) != NO_CHUNK);
        uint64_t disorder = is_jump ? 0 : ICE_MIN(2 * read->length, ICE_KERNEL_WINDOW);
        return chunk->offset + read_to + disorder >= read->offset ? at : NO_CHUNK;
    }
    return NO_CHUNK;
}

/* The chunk that a reader has moved to, if a read that continues no other is there. */
static size_t chunk_sought_by(const struct ice_served_file *served, struct ice_query *query,
                              const struct ice_kernel_read *read)
{
    size_t at = read->length == ICE_KERNEL_READ_AHEAD
                    ? chunk_starting_at(served, read->offset + ICE_AROUND_FAULT)
                    : NO_CHUNK;
    size_t plain = chunk_starting_at(served, read->offset);
    query->pattern.is_mapped |= at != NO_CHUNK && plain == NO_CHUNK;
    if (at == NO_CHUNK)
        at = plain;
    return at != NO_CHUNK ? at : ice_chunk_after(served, read->offset);
}

/* The cache drops what the kernel has, so no guess should bring it again. */
static void note_served(struct ice_column_prefetcher *self, size_t at, uint64_t start, uint64_t end)
{
    const struct ice_served_chunk *chunks = self->served->chunks;
    for (; at < self->served->chunk_count && chunks[at].offset < end; at++) {
        uint64_t *bytes = &self->chunks[at].bytes_served;
        *bytes += ICE_MIN(end, ice_chunk_end(&chunks[at])) - ICE_MAX(start, chunks[at].offset);
        self->is_taken[at] |= *bytes >= chunks[at].length;
    }
}

static void note_data_read(struct ice_column_prefetcher *self, struct ice_query *query,
                           const struct ice_kernel_read *read)
{
    const struct ice_served_file *served = self->served;
    struct data_read data = {self,
                             query,
                             read->offset,
                             read->offset + read->length,
                             ice_fetch_of(served, NULL),
                             .arrived_at = NO_CHUNK};
    size_t first = ice_chunk_after(served, data.start);
    note_served(self, first, data.start, data.end);
    if (first + 1 < served->chunk_count && served->chunks[first + 1].offset < data.end)
        ice_fetch_add(&data.needed, read->offset, read->length);
    size_t wanted = chunk_continued_by(self, read);
    for (size_t at = wanted == NO_CHUNK ? chunk_sought_by(served, query, read) : first;
         at < served->chunk_count && served->chunks[at].offset < data.end; at++)
        if (wanted == NO_CHUNK || !passes_for_overshoot(&data, at)) {
            note_read_of_chunk(&data, at);
            wanted = at;
        }
    if (wanted != NO_CHUNK && data.end > ice_chunk_end(&served->chunks[wanted]))
        note_overshoot(&data, wanted);
    ice_fetch_flush(&data.needed);
    if (data.arrived_at != NO_CHUNK)
        guess_after_arrival(&data);
}

/* Readers find the footer by reading the file's end, whatever chunks that begins in. */
static bool is_for_footer(const struct ice_served_file *served, const struct ice_kernel_read *read)
{
    uint64_t size = served->source.size;
    uint64_t tail = ICE_MIN(ice_chunk_end(&served->chunks[served->chunk_count - 1]),
                            size - ICE_MIN(size, ICE_OBJECT_TAIL_SIZE - ICE_AROUND_FAULT));
    return read->offset + read->length > tail &&
           read->offset + ICE_AROUND_FAULT + ice_kernel_page_size() >= tail;
}

static void note_footer_read(struct ice_column_prefetcher *self, const struct ice_kernel_read *read)
{
    struct ice_query *query = ice_prefetcher_lock(self->prefetcher);
    bool is_first = query->tail_length == 0 && query->pattern.row_groups.done == 0;
    if (is_first) {
        query->pattern.reads_at_once = read->length > ICE_KERNEL_READ_AHEAD;
        explore_row_group(self, query, 0, ice_join_is_being_planned() ? MOST_EXPLORED : 0);
    }
    uint64_t length = ICE_MIN(self->served->source.size - read->offset, ICE_KERNEL_LEAD);
    query->tail_length = ICE_MAX(query->tail_length, length);
    uint64_t table_size = query->table_size;
    ice_prefetcher_unlock(self->prefetcher);
    if (is_first)
        ice_join_add(&self->bound, table_size);
}

void ice_column_prefetcher_note_read(struct ice_column_prefetcher *self,
                                     const struct ice_kernel_read *read)
{
    if (!self->has_read_data && is_for_footer(self->served, read)) {
        note_footer_read(self, read);
        return;
    }
    self->has_read_data = true;
    ice_join_end();
    note_data_read(self, ice_prefetcher_lock(self->prefetcher), read);
    ice_prefetcher_unlock(self->prefetcher);
}
