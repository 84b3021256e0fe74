/* The one allocator, and the one budget. Every byte from here counts against the budget. Passing
 * it fails no allocation: it makes the caches give memory back. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define ICE_KIB ((size_t)1 << 10)
#define ICE_MIB ((size_t)1 << 20)
#define ICE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ICE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ICE_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Each returns NULL only when out of memory, also for a size of 0. Free with ice_free(). */
ICE_MUST_CHECK void *ice_alloc(size_t size);
ICE_MUST_CHECK void *ice_calloc(size_t count, size_t size);
ICE_MUST_CHECK void *ice_realloc(void *old, size_t size);
ICE_MUST_CHECK char *ice_strdup(const char *text);
ICE_MUST_CHECK char *ice_strndup(const char *text, size_t length);
ICE_MUST_CHECK char *ice_format(const char *format, ...) ICE_PRINTF(1);
void ice_free(void *memory);

/* Makes room for `needed` items in the array whose address is `items`, by doubling. */
ICE_MUST_CHECK bool ice_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

void ice_memory_set_budget(size_t bytes);
size_t ice_memory_budget(void);
/* The part of the budget that is set aside for recycled blocks, which do not count as used. */
size_t ice_memory_spare_allowance(void);
size_t ice_memory_used(void);
/* Whether this many more bytes fit with no cache giving way. */
bool ice_memory_has_room(size_t bytes);
bool ice_memory_is_tight(void);
/* Accounts for memory that was mapped or unmapped elsewhere. */
void ice_memory_charge(ptrdiff_t bytes);

/* What is given back under pressure, cheapest first. */
enum ice_reclaim_tier {
    ICE_RECLAIM_READ_DATA,      /* stored ranges that have been read */
    ICE_RECLAIM_TRANSIENT_DATA, /* see ice_cache_get_transient() */
    ICE_RECLAIM_IDLE_DATA,      /* stored ranges that no reader has come for */
    ICE_RECLAIM_METADATA,       /* see ice_cache_get() */
    ICE_RECLAIM_UNREAD_DATA,    /* stored ranges that were prefetched and are not read yet */
    ICE_RECLAIM_TIERS
};

/* Frees one item of its tier, or returns false. Every tier is asked for what it can spare before
 * any is asked with `recent_too`, for what is likely to be wanted again at once. */
typedef bool ice_reclaimer(bool recent_too);
void ice_memory_set_reclaimer(enum ice_reclaim_tier tier, ice_reclaimer *release_one);
/* Releases cached items until use is within the budget. Runs destructors: hold no lock. */
void ice_memory_trim(void);
/* The same, until this many more bytes would be too. Call it before a large allocation. */
void ice_memory_make_room(size_t bytes);
/* Gives the system the pages of what was freed in the middle of the heap. It takes milliseconds. */
void ice_memory_return_free_pages(void);
/* Releases every cached item that nothing else refers to. Hold no lock. */
void ice_memory_drop_caches(void);
