/* A stored object as a source of bytes, with the ranges fetched so far held in memory. Everyone who
 * opens the same one shares its ranges and its fetches. Thread-safe; hold no lock. */
#pragma once

#include "base/source.h"
#include "store/cache/guesses.h"
#include "store/store.h"

/* Opening fetches this many last bytes. Readers look for a Parquet footer in the last 64 KiB, and
 * the kernel reads a little before that for one that maps the file. */
#define ICE_OBJECT_TAIL_SIZE ((size_t)80 << 10)
/* Opening usually fetches all of an object up to this size, and any later miss does: a second
 * request would cost more. */
#define ICE_SMALL_OBJECT_SIZE ((size_t)256 << 10)
#define ICE_USUAL_TAIL UINT64_MAX

static inline uint64_t ice_object_usual_tail(uint64_t size)
{
    return size <= ICE_SMALL_OBJECT_SIZE ? size : ICE_OBJECT_TAIL_SIZE;
}

/* Fetches the object's last bytes (all of a small one), which settles its true size: manifests
 * misstate sizes, so `recorded_size` is a hint, and may be 0. Every later read is of the version
 * seen then, or fails. A writer may use a location again, so `commit` says which use is meant.
 * A caller who needs more than the usual tail, or expects some of it to be dropped unread, says how
 * many last bytes are `enough`. Others pass ICE_USUAL_TAIL. */
ICE_MUST_CHECK struct ice_source *ice_object_open(struct ice_store *store, const char *location,
                                                  struct ice_digest commit, uint64_t recorded_size,
                                                  uint64_t enough, struct ice_error *err);
/* The true size if the object was opened lately, else 0. Never waits. */
uint64_t ice_object_known_size(struct ice_store *store, const char *location,
                               struct ice_digest commit);
/* Fails unless storage has the version that `source` reads and lets it be read. A remote object is
 * asked for only if that was last done before `since_ms`. If it has been replaced, its store
 * forgets, as it does when a read finds that. */
ICE_MUST_CHECK int ice_object_confirm(struct ice_source *source, int64_t since_ms,
                                      struct ice_error *err);
/* The same, but this call's answer for another remote object of the store will do, so that a query
 * of cached files costs one request and not one for each. */
ICE_MUST_CHECK int ice_object_confirm_access(struct ice_source *source, int64_t since_ms,
                                             struct ice_error *err);

/* How many bytes of a store's objects are worth having under way. Opening is not held to that. */
uint64_t ice_object_link_window(const struct ice_store *store);

/* The rest take a source from ice_object_open(), and never wait. */

bool ice_object_is_remote(struct ice_source *source);
/* Identifies the version that this source reads. */
uint64_t ice_object_opened_version(const struct ice_source *source);
/* Queues fetches of a range that may be read later, behind what readers have asked for. They end if
 * `guesses`, which may be NULL, is cancelled. False if the budget had no room for all. */
bool ice_object_guess(struct ice_source *source, struct ice_guesses *guesses, uint64_t offset,
                      uint64_t length);
/* The same for the bytes that opening fetched, which may have been dropped since, unless the kernel
 * is thought to have them. */
void ice_object_guess_tail(struct ice_source *source, struct ice_guesses *guesses);
/* Whether the range is in memory or on its way. */
bool ice_object_has(struct ice_source *source, uint64_t offset, uint64_t length);
/* Says that the kernel has the range now. Nothing else frees bytes before memory is short. */
void ice_object_discard(struct ice_source *source, uint64_t offset, uint64_t length);
/* Says that its readers have left. What they expected is fetched no further, and what they read
 * from is the first to give way. The source stays usable. */
void ice_object_close(struct ice_source *source);
