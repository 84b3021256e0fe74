/* Reads the pages of a stored column chunk, and reads nothing outside it. One thread at a time. */
#pragma once

#include "base/runtime/reservation.h"
#include "parquet/encoding/page.h"
#include "parquet/format/footer.h"

/* Chunks that `open` reads, or that are prefetched, come in one request if they lie this close. */
#define ICE_PQ_CHUNK_GAP (128 * ICE_KIB)

struct ice_pq_held_page {
    uint64_t offset;
    struct ice_bytes *body;
};

struct ice_pq_page_reader {
    struct ice_source *source;
    const struct ice_pq_node *leaf;
    struct ice_pq_chunk chunk;
    /* Where the reader stands. These two may be set back to values that they had. */
    uint64_t offset;
    uint64_t values_seen;
    struct ice_pq_page page;
    bool reserves_memory;  /* set by the caller, as are the next */
    uint32_t served_width; /* of a value, if it may be wider than stored */
    /* Then a large dictionary, PLAIN page or page of delta-encoded byte arrays is loaded without
     * its values. They are in `stream`. */
    bool streams_large_pages;
    /* Then no more of a page is decompressed than those, and so its checksum is not verified. */
    bool wants_only_repetition_levels;
    /* With that, about how many of a page's first bytes hold them, if the rest is not to be
     * fetched. */
    size_t head_length;
    struct ice_reservation share; /* for the loaded page */
    struct ice_source *stream;
    uint64_t stream_values; /* where they start in it */
    bool has_streamed;

    struct ice_slice window;
    uint64_t window_offset;
    struct ice_slice stored_body;
    struct ice_bytes *body;
    /* While `room` lasts, decompressed pages are kept for a second pass. */
    struct {
        size_t room;
        uint64_t end; /* where the last of them ends in the file */
        struct ice_pq_held_page *items;
        size_t count;
        size_t capacity;
        size_t next;
    } held;
};

/* Most writers aim at pages of 1 MiB, and those neither wait for memory nor are streamed. */
#define ICE_PQ_SHORTEST_RESERVED (2 * ICE_MIB)
#define ICE_PQ_SHORTEST_STREAMED (8 * ICE_MIB)

/* Rewriting a page takes twice its size. So that many readers cannot pass the memory budget
 * together, large pages take turns: this waits for room to work on one of `length` bytes. A wait
 * for the network would then hold up others, so fetch first if that takes little memory. */
ICE_MUST_CHECK int ice_pq_page_reserve(size_t length, struct ice_reservation *share,
                                       struct ice_error *err);

void ice_pq_page_reader_open(struct ice_pq_page_reader *reader, const struct ice_pq_file *file,
                             const struct ice_pq_row_group *group, const struct ice_pq_node *leaf);
void ice_pq_page_reader_close(struct ice_pq_page_reader *reader);

static inline bool ice_pq_page_reader_has_more(const struct ice_pq_page_reader *reader)
{
    return reader->values_seen < reader->chunk.values;
}

/* Reads the header of the next page that holds values, or of the dictionary if that comes first. */
ICE_MUST_CHECK int ice_pq_page_reader_next(struct ice_pq_page_reader *reader,
                                           struct ice_error *err);
/* Fetches, verifies and decompresses that page; its values only if they are wanted. */
ICE_MUST_CHECK int ice_pq_page_reader_load(struct ice_pq_page_reader *reader, bool with_values,
                                           struct ice_error *err);
/* Frees the loaded page's stored and decompressed bytes, but for those that `wanted` lies in. */
void ice_pq_page_reader_keep_only(struct ice_pq_page_reader *reader, struct ice_span wanted);

/* Gives ICE_PQ_DATA_PAGE or ICE_PQ_DATA_PAGE_V2. Reads a page header, unless the footer tells. */
ICE_MUST_CHECK int ice_pq_find_data_page_type(const struct ice_pq_file *file,
                                              const struct ice_pq_chunk *chunk, int64_t *type,
                                              struct ice_error *err);
