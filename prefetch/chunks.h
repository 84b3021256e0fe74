/* Turns ranges of a served file into fetches of its stored bytes. Nothing here waits. */
#pragma once

#include "parquet/splice/served.h"
#include "store/cache/guesses.h"

/* Fetching this many bytes that nobody reads is better than waiting for another round trip. */
#define ICE_ROUND_TRIP_BYTES ICE_MIB

static inline uint64_t ice_chunk_end(const struct ice_served_chunk *chunk)
{
    return chunk->offset + chunk->length;
}

/* The position of the first chunk that ends after `offset`, or the count of chunks. */
size_t ice_chunk_after(const struct ice_served_file *file, uint64_t offset);
/* The position after the last chunk of the row group that has the chunk at `at`. */
size_t ice_row_group_end(const struct ice_served_file *file, size_t at);
/* At least 1. */
uint32_t ice_row_group_count(const struct ice_served_file *file);

/* The steps in which a window of that many bytes moves on: a power of two. */
uint64_t ice_part_size(uint64_t window);

/* Collects ranges, so that near ones go in one request. */
struct ice_fetch {
    const struct ice_served_file *file;
    struct ice_guesses *guesses;
    struct ice_expectation pending; /* stored bytes that have not been asked for yet */
    bool is_refused;                /* the budget had no room, so the rest is dropped */
};

/* `guesses` is NULL if a reader is about to wait for the bytes. */
struct ice_fetch ice_fetch_of(const struct ice_served_file *file, struct ice_guesses *guesses);

/* Adds what that range of the served file is made from. */
void ice_fetch_add(struct ice_fetch *fetch, uint64_t offset, uint64_t length);
void ice_fetch_add_file(struct ice_fetch *fetch);
/* Asks for what has been added. False if the budget had no room for all. */
bool ice_fetch_flush(struct ice_fetch *fetch);

/* Says that the kernel now has that range of the served file. */
void ice_discard_served(const struct ice_served_file *file, uint64_t offset, uint64_t length);
