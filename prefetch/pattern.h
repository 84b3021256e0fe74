/* What a query reads of each row group, and whether it reads most row groups. Not thread-safe. */
#pragma once

#include "prefetch/chunks.h"
#include "prefetch/pace.h"

/* All zeros at first. Weights count row groups, and older ones for less. */
struct ice_read_pattern {
    struct ice_pace row_groups;
    double files_read;  /* the same row groups, each as its share of a file */
    uint64_t streak;    /* of row groups that each came after one that was read */
    bool is_scan;       /* more row groups have been read than skipped */
    bool is_glance;     /* it may want only the first rows; ends at the second row group */
    bool is_joined;     /* its narrow columns are expected, until it comes to a row group */
    bool has_explored;  /* a miss has brought the other small chunks of its row group */
    bool is_mapped;     /* the reader maps its files, so the kernel reads before a chunk too */
    bool reads_at_once; /* it took a footer in one long read, and so it will a chunk */
    float weight;
    uint32_t changes; /* counts the times that much more has come to be expected */
    uint32_t column_count;
    struct ice_column_pattern {
        float weight;
        uint32_t overshoot; /* the most that follows a chunk of it; 0 until that is known */
    } * columns;
};

void ice_pattern_clear(struct ice_read_pattern *pattern);

/* A reader has come to another row group of `file`, which ends `position` files into the query.
 * `continues` if the one before was read. */
void ice_pattern_note_row_group(struct ice_read_pattern *pattern,
                                const struct ice_served_file *file, double position,
                                bool continues);
/* A reader has skipped pages. */
void ice_pattern_note_skip(struct ice_read_pattern *pattern);
/* A reader has come for a chunk of `file`. */
void ice_pattern_note_chunk(struct ice_read_pattern *pattern, const struct ice_served_file *file,
                            const struct ice_served_chunk *chunk);
/* The kernel has read `length` bytes beyond such a chunk, or is apt to. */
void ice_pattern_note_overshoot(struct ice_read_pattern *pattern,
                                const struct ice_served_chunk *chunk, uint64_t length);

/* Readers begin with up to two row groups before they have shown all their columns. */
static inline bool ice_pattern_is_new(const struct ice_read_pattern *pattern)
{
    return pattern->row_groups.done <= 2;
}

bool ice_pattern_expects(const struct ice_read_pattern *pattern, uint32_t column);
/* How many row groups to fetch ahead, if memory allows. */
uint64_t ice_pattern_ahead(const struct ice_read_pattern *pattern);
/* The stored bytes that are expected of the row group whose first chunk is at `first`. */
uint64_t ice_pattern_bytes(const struct ice_read_pattern *pattern,
                           const struct ice_served_file *file, size_t first);

/* Adds the first `length` bytes of the chunk at `at`, from `offset` in the file on, and what the
 * kernel will read around them. */
void ice_pattern_fetch_part(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                            size_t at, uint64_t offset, uint64_t length);
/* The same, for as much of a chunk as its reader is likely to want. */
void ice_pattern_fetch_chunk(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                             size_t at, uint64_t offset);
/* Fetches what is expected of `count` row groups from the chunk at `first`. `is_taken` is NULL, or
 * says for each chunk whether to leave it out. */
void ice_pattern_fetch(const struct ice_read_pattern *pattern, struct ice_fetch *fetch,
                       size_t first, uint64_t count, const bool *is_taken);
