/* Overview: the range cache
 *
 * A remote object (object.h) holds the parts of itself that are in memory as a set of ranges, which
 * are sorted, do not overlap, and start and end on the kernel's pages. A range joins its set before
 * its fetch starts, so all who want the same bytes share one request:
 *
 *     QUEUED  ->  FETCHING  ->  READY, or FAILED, when it leaves the set for the next read to retry
 *
 * This file keeps the ranges. range_fetch.c fills them, in the order and at the pace of the store's
 * link (store/link.h), and wakes each reader as soon as its own bytes have come. A fetch that
 * nobody wants any more fails. Readers get counted slices, so eviction never takes bytes from under
 * one.
 *
 * Each range is also in one of four LRU lists, which all objects share. They only order what gives
 * way when the memory budget (base/memory.h) is full. Until then nothing is dropped, unless the
 * kernel has it.
 *
 *   served  Nearly all given to the kernel, which has a cache of its own. Only the newest are kept,
 *           so that a scan uses the same memory again and again.
 *   read    Read to its end, or in part by a reader that has left. These go first.
 *   idle    What may yet be read, though no reader is on its way: the tails that opening fetches
 *           (for a small object, all of it), guesses that nobody came for, and ranges with a little
 *           left. These go before metadata, which saves more requests for its size. The newest go
 *           after it, or old footers would push out small files just before their readers came.
 *   ahead   Fetched for a reader that is on its way. These go last. To keep room for them all, more
 *           is guessed only while they hold under a third of the budget.
 *
 * So if `ls -l` has fetched more small files than fit, a query that follows finds the later ones
 * still there: the files that it has read make way for those that it must fetch.
 *
 * One lock guards all sets and lists. It is held only to search and to link: threads are started,
 * memory is unmapped and readers wait outside it, and the HTTP client's thread never takes it. */
#include "store/cache/ranges.h"

#include <string.h>

#include "base/hash.h"
#include "base/kernel_page.h"
#include "base/runtime/reservation.h"
#include "base/sort.h"

#define MAX_READ_AHEAD_SHARE (128 * ICE_MIB)
#define MAX_SERVED_KEPT (32 * ICE_MIB)
/* A range is nearly read with this much of it left. */
#define MAX_UNREAD_END (256 * ICE_KIB)
/* One connection brings about this much in the time that a request takes to be answered. */
#define DEMANDED_PART_SIZE (2 * ICE_MIB)
#define MIN_PART_SIZE ICE_MIB
/* A long fetch takes in a range of up to this size again, to save the request for what follows. */
#define MAX_REFETCHED (64 * ICE_KIB)
#define LONG_FETCH (8 * MAX_REFETCHED)
/* No fetch leaves so little between itself and a neighbour: a reader of both would wait for it. */
#define MAX_SLIVER (16 * ICE_KIB)

/* How long a range must lie unused before it counts as: */
#define LEFT_MS 250       /* left by its reader, who often reads on or opens the file again */
#define ABANDONED_MS 2000 /* not ahead of any reader, if others need its place */
#define OLD_MS 30000      /* worth no more than any other */

struct lru_list {
    struct ice_cached_range *oldest_first;
    size_t bytes;
};

static struct ice_lock lock = ICE_LOCK_INITIALIZER(ICE_LOCK_CACHE);

static struct {
    struct lru_list served, read, idle, ahead;
    struct ice_cached_range *removed; /* to be released once the lock is given up */
} locked;

static atomic_int reader_count;

static size_t prefetch_allowance(void)
{
    return (ice_memory_budget() - ICE_MIN(ice_reserved(), ice_reservable())) / 3;
}

uint64_t ice_read_ahead_share(void)
{
    int readers = reader_count;
    return ICE_MIN(prefetch_allowance() / (size_t)ICE_MAX(readers, 1), MAX_READ_AHEAD_SHARE);
}

void ice_count_reader(int change)
{
    reader_count += change;
}

static void unlock_and_release_removed(void)
{
    struct ice_cached_range *removed = locked.removed;
    locked.removed = NULL;
    ice_unlock(&lock);
    while (removed) {
        struct ice_cached_range *next = removed->next;
        ice_release(removed);
        removed = next;
    }
}

static void destroy_range(void *object)
{
    struct ice_cached_range *range = object;
    ice_release(range->bytes);
    ice_release(range->guesses);
    ice_free(range->failure);
    ice_lock_destroy(&range->waiters.lock);
    pthread_cond_destroy(&range->waiters.changed);
}

static void move_to_list_locked(struct ice_cached_range *range, struct lru_list *list)
{
    assert(ice_holds_lock(&lock));
    if (range->list) {
        DL_DELETE(range->list->oldest_first, range);
        range->list->bytes -= range->length;
    }
    range->list = list;
    if (list) {
        DL_APPEND(list->oldest_first, range);
        list->bytes += range->length;
        range->used_ms = ice_now_ms();
    }
}

static int by_last_byte(const void *offset, const void *item)
{
    const struct ice_cached_range *range = *(struct ice_cached_range *const *)item;
    return ICE_ORDER(*(const uint64_t *)offset, range->offset + range->length - 1);
}

/* The index of the first range that ends after `offset`. */
static size_t search_locked(const struct ice_range_set *set, uint64_t offset)
{
    assert(ice_holds_lock(&lock));
    return ice_lower_bound(&offset, set->locked.by_offset, set->locked.count,
                           sizeof(struct ice_cached_range *), by_last_byte);
}

/* Borrowed, or NULL. */
static struct ice_cached_range *range_at_locked(const struct ice_range_set *set, uint64_t offset)
{
    size_t at = search_locked(set, offset);
    bool holds = at < set->locked.count && set->locked.by_offset[at]->offset <= offset;
    return holds ? set->locked.by_offset[at] : NULL;
}

/* Borrowed from the set; NULL when out of memory. */
static struct ice_cached_range *insert_locked(struct ice_range_set *set, uint64_t offset,
                                              size_t length)
{
    size_t at = search_locked(set, offset);
    assert(length > 0);
    assert(at == set->locked.count || set->locked.by_offset[at]->offset >= offset + length);
    if (!ice_grow(&set->locked.by_offset, &set->locked.capacity, set->locked.count + 1,
                  sizeof(struct ice_cached_range *)))
        return NULL;
    struct ice_cached_range *range = ice_ref_new(sizeof *range, destroy_range);
    if (!range)
        return NULL;
    range->set = set;
    range->offset = offset;
    range->length = range->turn.length = length;
    range->is_tail = offset >= set->tail_offset;
    range->waiters.wake_at = SIZE_MAX;
    ice_lock_init(&range->waiters.lock, ICE_LOCK_CACHE);
    pthread_cond_init(&range->waiters.changed, NULL);

    struct ice_cached_range **place = set->locked.by_offset + at;
    memmove(place + 1, place, (set->locked.count++ - at) * sizeof *place);
    *place = range;
    move_to_list_locked(range, range->is_tail ? &locked.idle : &locked.ahead);
    return range;
}

static void remove_locked(struct ice_cached_range *range)
{
    struct ice_range_set *set = range->set;
    size_t at = search_locked(set, range->offset);
    struct ice_cached_range **place = set->locked.by_offset + at;
    assert(at < set->locked.count && *place == range);
    memmove(place, place + 1, (--set->locked.count - at) * sizeof *place);
    move_to_list_locked(range, NULL);
    LL_PREPEND(locked.removed, range);
}

void ice_range_remove(struct ice_cached_range *range)
{
    ice_lock(&lock);
    if (range->list)
        remove_locked(range);
    unlock_and_release_removed();
}

/* The oldest READY range of a list if it was last used before `before_ms`, else NULL. */
static struct ice_cached_range *oldest_locked(const struct lru_list *list, int64_t before_ms)
{
    assert(ice_holds_lock(&lock));
    for (struct ice_cached_range *range = list->oldest_first; range && range->used_ms < before_ms;
         range = range->next) {
        if (range->state == ICE_RANGE_READY)
            return range;
    }
    return NULL;
}

static bool evict_locked(const struct lru_list *list, int64_t before_ms)
{
    struct ice_cached_range *range = oldest_locked(list, before_ms);
    if (range)
        remove_locked(range);
    return range != NULL;
}

static bool reclaim_read_range(bool recent_too)
{
    ice_lock(&lock);
    /* A fast reader would otherwise push out the very files that it comes to next. */
    bool plenty = recent_too || locked.read.bytes > ice_memory_budget() / 8;
    int64_t before_ms = plenty ? ICE_NEVER : ice_now_ms() - LEFT_MS;
    bool evicted = evict_locked(&locked.served, before_ms) || evict_locked(&locked.read, before_ms);
    unlock_and_release_removed();
    return evicted;
}

static bool reclaim_idle_range(bool recent_too)
{
    int64_t old_ms = ice_now_ms() - OLD_MS;
    ice_lock(&lock);
    bool plenty = recent_too || locked.idle.bytes > ice_memory_budget() / 4;
    bool evicted = evict_locked(&locked.ahead, old_ms) ||
                   evict_locked(&locked.idle, plenty ? ICE_NEVER : old_ms);
    unlock_and_release_removed();
    return evicted;
}

/* Metadata that is in use may fill the budget alone. Readers must still get their bytes. */
static bool reclaim_range_ahead(bool recent_too)
{
    ice_lock(&lock);
    bool plenty = recent_too && locked.ahead.bytes > ice_memory_budget() / 2;
    bool evicted = evict_locked(&locked.ahead, plenty ? ICE_NEVER : ice_now_ms() - ABANDONED_MS);
    unlock_and_release_removed();
    return evicted;
}

__attribute__((constructor)) static void register_reclaimers(void)
{
    ice_memory_set_reclaimer(ICE_RECLAIM_READ_DATA, reclaim_read_range);
    ice_memory_set_reclaimer(ICE_RECLAIM_IDLE_DATA, reclaim_idle_range);
    ice_memory_set_reclaimer(ICE_RECLAIM_UNREAD_DATA, reclaim_range_ahead);
}

void ice_ranges_expire(int64_t since_ms)
{
    int64_t served_since_ms = ICE_MAX(since_ms, ice_now_ms() - OLD_MS);
    ice_lock(&lock);
    while (evict_locked(&locked.served, served_since_ms) || evict_locked(&locked.read, since_ms) ||
           evict_locked(&locked.idle, since_ms) || evict_locked(&locked.ahead, since_ms))
        continue;
    unlock_and_release_removed();
}

/* Whether `count` bytes are all that anyone is likely to take of a range: pages are rounded, and
 * the kernel's overshoot is a guess. Half of a tail may be just its footer. */
static bool is_nearly_all_locked(const struct ice_cached_range *range, size_t count)
{
    assert(ice_holds_lock(&lock));
    size_t slack = ICE_MAX(ICE_MIN(range->length / 2, MAX_UNREAD_END), 2 * ICE_MIN_KERNEL_PAGE);
    return !range->is_tail && range->read_to + slack > range->length &&
           count + slack >= range->length;
}

void ice_range_note_read(struct ice_cached_range *range, size_t skip, size_t length)
{
    ice_lock(&lock);
    range->bytes_read += length;
    range->read_to = ICE_MAX(range->read_to, skip + length);
    struct lru_list *list = range->list;
    if ((list == &locked.ahead || list == &locked.idle) &&
        is_nearly_all_locked(range, range->bytes_read))
        list = range->read_to + ICE_MIN_KERNEL_PAGE > range->length ? &locked.read : &locked.idle;
    move_to_list_locked(range, list);
    unlock_and_release_removed();
}

bool ice_range_is_wanted(const struct ice_cached_range *range)
{
    return range->waiters.count > 0 || range->is_demanded ||
           (range->guesses && !range->guesses->is_cancelled);
}

/* Whether `length` more bytes may be fetched ahead. Sets aside what readers have abandoned. */
static bool make_room_locked(size_t length, enum ice_fetch_priority priority)
{
    assert(ice_holds_lock(&lock));
    /* Less is fetched ahead while other things hold more than their half of the budget. */
    size_t spare = ice_memory_spare_allowance() + ice_memory_budget() / 8;
    bool crowded = ice_memory_used() > ice_memory_budget() + spare;
    size_t allowance = prefetch_allowance() / (crowded ? 4 : 1);
    if (priority == ICE_FETCH_SOON)
        allowance += allowance / 4;
    while (locked.ahead.bytes + length > allowance) {
        /* What was guessed for a reader that has left need not wait to count as abandoned. */
        struct ice_cached_range *oldest = oldest_locked(&locked.ahead, ICE_NEVER);
        if (!oldest ||
            (ice_range_is_wanted(oldest) && ice_now_ms() - oldest->used_ms < ABANDONED_MS))
            return false;
        move_to_list_locked(oldest, &locked.idle);
    }
    return true;
}

/* How much of `length` missing bytes one request should fetch. Several must fit in the window. */
static size_t part_length(const struct ice_range_set *set, uint64_t length,
                          enum ice_fetch_priority priority)
{
    size_t most = priority == ICE_FETCH_GUESS ? ICE_MAX_PART_SIZE : DEMANDED_PART_SIZE;
    while (most > MIN_PART_SIZE && most > ice_link_window(set->store->link) / 4)
        most /= 2;
    /* A little over the largest part is better than a sliver in a request of its own. */
    return length > most + most / 4 ? ICE_MIN(most, ICE_MAX_PART_SIZE / 2) : (size_t)length;
}

/* Removes the small ranges, from the one at index `next` on, that would break up a fetch. */
static void clear_way_locked(struct ice_range_set *set, size_t next, uint64_t end)
{
    while (next < set->locked.count) {
        struct ice_cached_range *range = set->locked.by_offset[next];
        if (range->state != ICE_RANGE_READY || range->is_tail || range->length > MAX_REFETCHED ||
            range->offset + range->length >= end)
            return;
        remove_locked(range);
    }
}

/* Adds a range for the missing byte at `offset`. Borrowed, or NULL. */
static struct ice_cached_range *fill_gap_locked(struct ice_range_set *set, uint64_t offset,
                                                uint64_t end, enum ice_fetch_priority priority)
{
    size_t next = search_locked(set, offset);
    const struct ice_cached_range *previous = next ? set->locked.by_offset[next - 1] : NULL;
    uint64_t gap_start = previous ? previous->offset + previous->length : 0;
    if (offset >= set->tail_offset) {
        offset = ICE_MAX(set->tail_offset, gap_start);
        end = set->info.size;
    } else if (previous && offset - gap_start <= MAX_SLIVER) {
        offset = gap_start;
    }
    if (priority != ICE_FETCH_NOW && end - offset >= LONG_FETCH)
        clear_way_locked(set, next, offset + part_length(set, end - offset, priority));
    if (next < set->locked.count && set->locked.by_offset[next]->offset <= end + MAX_SLIVER)
        end = set->locked.by_offset[next]->offset;
    size_t length = part_length(set, end - offset, priority);
    bool fits = priority == ICE_FETCH_NOW || offset >= set->tail_offset ||
                make_room_locked(length, priority);
    return fits ? insert_locked(set, offset, length) : NULL;
}

struct ice_cached_range *ice_range_set_get(struct ice_range_set *set, uint64_t offset, uint64_t end,
                                           enum ice_fetch_priority priority,
                                           struct ice_guesses *guesses)
{
    const uint64_t page = ICE_MIN_KERNEL_PAGE;
    assert(offset < end && offset < set->info.size);
    assert(!guesses || priority == ICE_FETCH_GUESS);
    offset -= offset % page;
    end = ICE_MIN((end + page - 1) / page * page, set->info.size);

    ice_lock(&lock);
    struct ice_cached_range *range = range_at_locked(set, offset);
    if (range && guesses && range->received < range->length && !ice_range_is_wanted(range)) {
        remove_locked(range); /* its fetch is about to fail */
        range = NULL;
    }
    if (!range) {
        range = fill_gap_locked(set, offset, end, priority);
        if (range)
            range->guesses = ice_retain(guesses);
    } else if (priority != ICE_FETCH_NOW) {
        move_to_list_locked(range, range->is_tail ? &locked.idle : range->list);
    }
    if (range && !guesses)
        range->is_demanded = true;
    ice_retain(range);
    unlock_and_release_removed();
    return range;
}

int ice_range_set_add_tail(struct ice_range_set *set, uint64_t offset, struct ice_bytes *bytes,
                           struct ice_error *err)
{
    ice_lock(&lock);
    struct ice_cached_range *range = insert_locked(set, offset, bytes->length);
    int rc = range ? 0 : ice_fail_memory(err);
    if (range) {
        range->is_tail = true; /* even if it is longer than usual */
        move_to_list_locked(range, &locked.idle);
        range->bytes = ice_retain(bytes);
        range->received = range->length;
        range->state = ICE_RANGE_READY;
    }
    unlock_and_release_removed();
    return rc;
}

bool ice_range_set_covers(struct ice_range_set *set, uint64_t offset, uint64_t length)
{
    uint64_t end = offset + length;
    ice_lock(&lock);
    while (offset < end) {
        const struct ice_cached_range *range = range_at_locked(set, offset);
        if (!range)
            break;
        offset = range->offset + range->length;
    }
    ice_unlock(&lock);
    return offset >= end;
}

void ice_range_set_discard(struct ice_range_set *set, uint64_t offset, uint64_t length)
{
    ice_lock(&lock);
    for (uint64_t end = offset + length; offset < end;) {
        struct ice_cached_range *range = range_at_locked(set, offset);
        if (!range)
            break;
        range->bytes_discarded += (size_t)(ICE_MIN(end, range->offset + range->length) - offset);
        offset = range->offset + range->length;
        if (range->bytes_discarded >= range->length)
            remove_locked(range);
        else if (is_nearly_all_locked(range, range->bytes_discarded))
            move_to_list_locked(range, &locked.served);
    }
    size_t most_served = ICE_MIN(ice_memory_budget() / 8, MAX_SERVED_KEPT);
    while (locked.served.bytes > most_served && evict_locked(&locked.served, ICE_NEVER))
        continue;
    unlock_and_release_removed();
}

void ice_range_set_close(struct ice_range_set *set)
{
    ice_lock(&lock);
    for (size_t i = 0; i < set->locked.count; i++) {
        struct ice_cached_range *range = set->locked.by_offset[i];
        range->is_demanded = false;
        if (range->bytes_read > 0 && (range->list == &locked.ahead || range->list == &locked.idle))
            move_to_list_locked(range, &locked.read);
    }
    unlock_and_release_removed();
}

void ice_range_set_free(struct ice_range_set *set)
{
    ice_lock(&lock);
    while (set->locked.count > 0)
        remove_locked(set->locked.by_offset[set->locked.count - 1]);
    unlock_and_release_removed();
    ice_free(set->locked.by_offset);
}
