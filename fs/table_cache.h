/* A table over time: its state, kept no older than the ttl, and the scans that it showed lately.
 * Counted and thread-safe. Functions with an `err` may wait on the catalog, so hold no lock. */
#pragma once

#include "base/runtime/ttl_value.h"
#include "catalog/catalog.h"
#include "iceberg/scan/scan_spec.h"

/* A name that was in a row directory still opens there for this long. */
#define ICE_NAME_LIFETIME_MS (INT64_C(3600) * 1000)

struct ice_table_cache;

/* Retains `table`. Sends nothing. */
ICE_MUST_CHECK struct ice_table_cache *ice_table_cache_new(struct ice_table_handle *table,
                                                           int64_t ttl_ms, struct ice_error *err);
/* Borrowed. */
struct ice_ttl_value *ice_table_cache_ttl_value(struct ice_table_cache *cache);
/* Makes the next load forget all that is cached of the table. */
void ice_table_cache_invalidate(struct ice_table_cache *cache);

/* How long a lookup waits for the catalog before it makes do with an old answer. Each part of a
 * path may wait so long in an outage, before the request that reports it is even sent. */
int64_t ice_lookup_wait_ms(void);

enum ice_state_need {
    ICE_NEED_ANY,      /* the last state for reading data, however old; else a load */
    ICE_NEED_PROMPT,   /* a fresh state if that comes soon, else the last one */
    ICE_NEED_BEST,     /* a fresh state, or the last one if loading fails */
    ICE_NEED_FRESH,    /* a fresh state */
    ICE_NEED_DATA,     /* a fresh state that shows the data may be read */
    ICE_NEED_STEADY,   /* the same, but the same one throughout a walk: see below */
    ICE_NEED_RELOADED, /* a state loaded after this call began */
};

ICE_MUST_CHECK struct ice_table_state *
ice_table_cache_get(struct ice_table_cache *cache, enum ice_state_need need, struct ice_error *err);
/* The same, for a caller who will then plan all of the current snapshot. */
ICE_MUST_CHECK struct ice_table_state *ice_table_cache_get_for_scan(struct ice_table_cache *cache,
                                                                    enum ice_state_need need,
                                                                    struct ice_error *err);
/* ESTALE unless `store` is of the table that `state`, which has no `data_error`, describes. Another
 * may have had the name, and then the catalog has not said that it may be read. */
ICE_MUST_CHECK int ice_table_state_check_store(const struct ice_table_state *state,
                                               const struct ice_store *store,
                                               struct ice_error *err);
/* The last state or NULL, with no load. */
struct ice_table_state *ice_table_cache_peek(struct ice_table_cache *cache);
/* Until when what `state` says counts as fresh. */
int64_t ice_table_cache_valid_until(struct ice_table_cache *cache,
                                    const struct ice_table_state *state);

/* A walk through the partitions starts with a need of ICE_NEED_STEADY. It ends at the first pause
 * between its steps, however long each of those takes. After a ttl it also ends when it comes back
 * to its top directory, as the next glob does, or soon in any case. */
void ice_table_cache_begin_step(struct ice_table_cache *cache);
/* The step lists that directory. */
void ice_table_cache_note_listing(struct ice_table_cache *cache, struct ice_digest dir_key,
                                  size_t depth);
void ice_table_cache_end_step(struct ice_table_cache *cache);
/* Waits for as long as such a pause, if a walk is going on. 0 or EINTR. */
ICE_MUST_CHECK int ice_table_cache_await_pause(struct ice_table_cache *cache,
                                               struct ice_error *err);
/* Lets go of the state of a walk that has ended, and of scans that no name can need any more. */
void ice_table_cache_evict(struct ice_table_cache *cache);

/* Runs a read of the table's data: here, or if many are already waiting, on a worker later. So a
 * stalled table ties up few of the threads that take the kernel's requests. */
void ice_table_cache_run_read(struct ice_table_cache *cache, void (*run)(void *argument),
                              void *argument);

/* Enough to build a table scan again. Counted, immutable and small. */
struct ice_scan_source {
    struct ice_ref ref;
    struct ice_store *store;
    struct ice_scan_spec *spec;
};

/* Notes that `source` is shown now in the directories that `dir_key` stands for. */
void ice_table_cache_remember(struct ice_table_cache *cache, struct ice_digest dir_key,
                              struct ice_scan_source *source);
/* What they showed within a name's lifetime: the latest for a `rank` of 0, then older
 * ones, then NULL. */
struct ice_scan_source *ice_table_cache_recall(struct ice_table_cache *cache,
                                               struct ice_digest dir_key, size_t rank);
