#include "fs/table_cache.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/runtime/cancel.h"
#include "base/runtime/timeout.h"
#include "base/runtime/work_queue.h"
#include "iceberg/metadata/succession.h"
#include "prefetch/joins.h"

#define LEAST_PATIENCE_MS 500
#define MOST_PATIENCE_MS 2000
/* A waiting read holds a fetch and perhaps a rewritten page, so the budget limits their number. */
#define READS_AT_ONCE ICE_MIN(ICE_MAX(ice_memory_budget() / (8 * ICE_MIB), 8), 48)
/* While the data keeps proving unreadable, loads to try again start this far apart. An outage needs
 * no pause, since its retries take time, and its end must show at once. */
#define RETRY_PAUSE_MS 1000
/* A pause this long ends a walk through the partitions. */
#define WALK_PAUSE_MS 250
/* More than an hour of commits, at the default ttl. */
#define MAX_RECENT_SCANS 1024
/* A walk that is a ttl old gets this long to finish the glob that it is in. */
#define LAST_GLOB_MS 1000

struct recent_scan {
    struct recent_scan *prev;
    struct recent_scan *next;
    struct ice_digest dir_key;
    struct ice_scan_source *source;
    int64_t shown_ms;
};

struct ice_table_cache {
    struct ice_ref ref;
    struct ice_table_handle *table;
    int64_t ttl_ms;
    struct ice_ttl_value *state;
    atomic_bool wants_credentials;
    atomic_bool must_forget;
    _Atomic int64_t retry_ms;           /* until then, a state's data error stands */
    struct ice_predecessor last_loaded; /* for the loads, which take turns */
    bool was_loaded;
    atomic_uint direct_read_count;
    struct ice_work_queue *queued_reads;
    struct {
        struct ice_lock lock;
        struct ice_table_state *walked; /* the state that the last walk saw */
        int64_t walk_start_ms;
        struct ice_digest top_key; /* of the first of the highest directories that it listed */
        size_t top_depth;
        int64_t step_end_ms;
        unsigned steps_under_way;
        struct recent_scan *recent; /* the latest first */
        size_t recent_count;
    } locked;
};

static void forget_if_rewritten(struct ice_table_cache *cache,
                                const struct ice_table_state *previous,
                                const struct ice_table_state *state)
{
    /* With no previous state to take it from, unchanged metadata is read again too. */
    bool is_unchanged = previous && previous->metadata == state->metadata;
    bool is_rewritten = cache->was_loaded && !is_unchanged &&
                        !ice_metadata_succeeds(state->metadata, &cache->last_loaded, !previous);
    if (atomic_exchange(&cache->must_forget, false) || is_rewritten)
        ice_store_forget(state->store);
    cache->last_loaded = ice_predecessor_of(state->metadata);
    cache->was_loaded = true;
}

static void *load_table_state(void *owner, void *previous, struct ice_lifetime *lifetime,
                              struct ice_error *err)
{
    (void)lifetime;
    struct ice_table_cache *cache = owner;
    const struct ice_table_state *last = previous;
    if (!last)
        ice_join_note_wait();
    cache->retry_ms = last && last->data_error.code ? ice_now_ms() + RETRY_PAUSE_MS : 0;
    struct ice_table_state *state =
        ice_table_load(cache->table, cache->wants_credentials, last, err);
    if (state)
        forget_if_rewritten(cache, last, state);
    return state;
}

static void forget_scan_locked(struct ice_table_cache *cache, struct recent_scan *scan)
{
    assert(ice_holds_lock(&cache->locked.lock));
    DL_DELETE(cache->locked.recent, scan);
    cache->locked.recent_count--;
    ice_release(scan->source);
    ice_free(scan);
}

static void destroy_table_cache(void *object)
{
    struct ice_table_cache *cache = object;
    ice_lock(&cache->locked.lock);
    while (cache->locked.recent)
        forget_scan_locked(cache, cache->locked.recent);
    ice_unlock(&cache->locked.lock);
    ice_release(cache->locked.walked);
    ice_release(cache->queued_reads);
    ice_ttl_value_free(cache->state);
    ice_release(cache->table);
    ice_lock_destroy(&cache->locked.lock);
}

struct ice_table_cache *ice_table_cache_new(struct ice_table_handle *table, int64_t ttl_ms,
                                            struct ice_error *err)
{
    struct ice_table_cache *cache = ice_ref_new(sizeof *cache, destroy_table_cache);
    if (cache) {
        ice_lock_init(&cache->locked.lock, ICE_LOCK_TABLE);
        cache->table = ice_retain(table);
        cache->ttl_ms = ttl_ms;
        cache->locked.top_depth = SIZE_MAX;
        cache->queued_reads = ice_work_queue_new(READS_AT_ONCE);
        cache->state = ice_ttl_value_new(cache, load_table_state, ttl_ms);
        if (cache->queued_reads && cache->state)
            return cache;
    }
    ice_release(cache);
    ice_fail_memory(err);
    return NULL;
}

struct ice_ttl_value *ice_table_cache_ttl_value(struct ice_table_cache *cache)
{
    return cache->state;
}

void ice_table_cache_invalidate(struct ice_table_cache *cache)
{
    cache->must_forget = true;
}

int64_t ice_lookup_wait_ms(void)
{
    return ICE_MIN(ICE_MAX(ice_timeout_ms() / 16, LEAST_PATIENCE_MS), MOST_PATIENCE_MS);
}

/* Whether rows can be planned from it, or it is known that they may not be. */
static bool is_conclusive(const struct ice_table_state *state)
{
    int code = state->data_error.code;
    return state->asked_for_credentials && (!code || code == EACCES);
}

static struct ice_table_state *state_for_data(struct ice_table_cache *cache, struct ice_error *err)
{
    cache->wants_credentials = true;
    struct ice_table_state *state = ice_ttl_value_peek(cache->state);
    if (state && !is_conclusive(state) &&
        (!state->asked_for_credentials || state->data_error.is_outage ||
         ice_now_ms() >= cache->retry_ms))
        ice_ttl_value_expire(cache->state, state);
    ice_release(state);
    state = ice_ttl_value_get(cache->state, ICE_NEVER, err);
    /* A load that did not ask may have been under way. */
    for (int tries = 0; tries < 2 && state && !state->asked_for_credentials; tries++) {
        ice_ttl_value_expire(cache->state, state);
        ice_release(state);
        state = ice_ttl_value_get(cache->state, ICE_NEVER, err);
    }
    if (!state || !state->data_error.code)
        return state;
    *err = state->data_error;
    ice_release(state);
    return NULL;
}

static void end_walk_locked(struct ice_table_cache *cache)
{
    ice_release(cache->locked.walked);
    cache->locked.walked = NULL;
    cache->locked.top_depth = SIZE_MAX;
}

/* Whether a walk is going on. */
static bool check_walk_locked(struct ice_table_cache *cache)
{
    assert(ice_holds_lock(&cache->locked.lock));
    int64_t now = ice_now_ms();
    int64_t longest_ms = cache->ttl_ms + ICE_MIN(cache->ttl_ms, LAST_GLOB_MS);
    if (cache->locked.walked &&
        ((!cache->locked.steps_under_way && now - cache->locked.step_end_ms >= WALK_PAUSE_MS) ||
         now - cache->locked.walk_start_ms >= longest_ms))
        end_walk_locked(cache);
    return cache->locked.walked != NULL;
}

void ice_table_cache_begin_step(struct ice_table_cache *cache)
{
    ice_lock(&cache->locked.lock);
    check_walk_locked(cache);
    cache->locked.steps_under_way++;
    ice_unlock(&cache->locked.lock);
}

void ice_table_cache_note_listing(struct ice_table_cache *cache, struct ice_digest dir_key,
                                  size_t depth)
{
    ice_lock(&cache->locked.lock);
    assert(cache->locked.steps_under_way > 0);
    bool starts_glob =
        depth < cache->locked.top_depth || ice_digest_equal(dir_key, cache->locked.top_key);
    if (starts_glob && ice_now_ms() - cache->locked.walk_start_ms >= cache->ttl_ms)
        end_walk_locked(cache);
    if (starts_glob) {
        cache->locked.top_key = dir_key;
        cache->locked.top_depth = depth;
    }
    ice_unlock(&cache->locked.lock);
}

void ice_table_cache_end_step(struct ice_table_cache *cache)
{
    ice_lock(&cache->locked.lock);
    assert(cache->locked.steps_under_way > 0);
    cache->locked.steps_under_way--;
    cache->locked.step_end_ms = ice_now_ms();
    ice_unlock(&cache->locked.lock);
}

int ice_table_cache_await_pause(struct ice_table_cache *cache, struct ice_error *err)
{
    ice_lock(&cache->locked.lock);
    bool walking = check_walk_locked(cache);
    ice_unlock(&cache->locked.lock);
    return walking ? ice_sleep(WALK_PAUSE_MS, err) : 0;
}

/* The state of the walk that is going on. With none, one starts with `offered`, if not NULL. */
static struct ice_table_state *join_walk(struct ice_table_cache *cache,
                                         struct ice_table_state *offered)
{
    ice_lock(&cache->locked.lock);
    if (!check_walk_locked(cache)) {
        cache->locked.walked = ice_retain(offered);
        cache->locked.walk_start_ms = ice_now_ms();
    }
    struct ice_table_state *state = ice_retain(cache->locked.walked);
    ice_unlock(&cache->locked.lock);
    return state;
}

static struct ice_table_state *steady_state(struct ice_table_cache *cache, struct ice_error *err)
{
    struct ice_table_state *walked = join_walk(cache, NULL);
    if (walked)
        return walked;
    struct ice_table_state *latest = state_for_data(cache, err);
    walked = latest ? join_walk(cache, latest) : NULL;
    ice_release(latest);
    return walked;
}

int ice_table_state_check_store(const struct ice_table_state *state, const struct ice_store *store,
                                struct ice_error *err)
{
    assert(!state->data_error.code);
    if (ice_digest_equal(ice_store_identity(state->store), ice_store_identity(store)))
        return 0;
    return ice_fail(err, ESTALE, "the file is of another table, which had this one's name");
}

struct ice_table_state *ice_table_cache_peek(struct ice_table_cache *cache)
{
    return ice_ttl_value_peek(cache->state);
}

struct ice_table_state *ice_table_cache_get(struct ice_table_cache *cache, enum ice_state_need need,
                                            struct ice_error *err)
{
    struct ice_table_state *state;
    switch (need) {
    case ICE_NEED_ANY:
        state = ice_table_cache_peek(cache);
        if (state && is_conclusive(state))
            return state;
        ice_release(state);
        return state_for_data(cache, err);
    case ICE_NEED_PROMPT:
        return ice_ttl_value_get_or_last(cache->state, ice_lookup_wait_ms(), err);
    case ICE_NEED_BEST:
        return ice_ttl_value_get_or_last(cache->state, ICE_NEVER, err);
    case ICE_NEED_DATA:
        return state_for_data(cache, err);
    case ICE_NEED_STEADY:
        return steady_state(cache, err);
    case ICE_NEED_RELOADED:
        cache->wants_credentials =
            true; /* what a catalog's reply lacks may be in the metadata file */
        ice_ttl_value_expire(cache->state, NULL);
        break;
    case ICE_NEED_FRESH:
        break;
    }
    return ice_ttl_value_get(cache->state, ICE_NEVER, err);
}

struct ice_table_state *ice_table_cache_get_for_scan(struct ice_table_cache *cache,
                                                     enum ice_state_need need,
                                                     struct ice_error *err)
{
    ice_table_count_waiting_scan(cache->table, 1);
    struct ice_table_state *state = ice_table_cache_get(cache, need, err);
    ice_table_count_waiting_scan(cache->table, -1);
    return state;
}

int64_t ice_table_cache_valid_until(struct ice_table_cache *cache,
                                    const struct ice_table_state *state)
{
    return ice_ttl_value_valid_until(cache->state, state);
}

void ice_table_cache_run_read(struct ice_table_cache *cache, void (*run)(void *argument),
                              void *argument)
{
    /* Once the read is answered, the file may be closed and its table forgotten. */
    ice_retain(cache);
    struct ice_error ignored;
    if (cache->direct_read_count++ < READS_AT_ONCE ||
        ice_work_queue_add(cache->queued_reads, run, argument, &ignored))
        run(argument);
    cache->direct_read_count--;
    ice_release(cache);
}

static struct recent_scan *find_scan_locked(struct ice_table_cache *cache,
                                            struct ice_digest dir_key, size_t rank)
{
    assert(ice_holds_lock(&cache->locked.lock));
    struct recent_scan *scan = cache->locked.recent;
    while (scan && !(ice_digest_equal(scan->dir_key, dir_key) && rank-- == 0))
        scan = scan->next;
    return scan;
}

static bool is_same_source(const struct ice_scan_source *a, const struct ice_scan_source *b)
{
    return ice_digest_equal(a->spec->key, b->spec->key) && a->store == b->store;
}

static void forget_old_scans_locked(struct ice_table_cache *cache)
{
    assert(ice_holds_lock(&cache->locked.lock));
    int64_t since_ms = ice_now_ms() - ICE_NAME_LIFETIME_MS;
    while (cache->locked.recent) {
        struct recent_scan *oldest = cache->locked.recent->prev;
        if (cache->locked.recent_count <= MAX_RECENT_SCANS && oldest->shown_ms >= since_ms)
            break;
        forget_scan_locked(cache, oldest);
    }
}

void ice_table_cache_evict(struct ice_table_cache *cache)
{
    ice_lock(&cache->locked.lock);
    check_walk_locked(cache);
    forget_old_scans_locked(cache);
    ice_unlock(&cache->locked.lock);
}

void ice_table_cache_remember(struct ice_table_cache *cache, struct ice_digest dir_key,
                              struct ice_scan_source *source)
{
    struct recent_scan *scan = ice_alloc(sizeof *scan);
    if (!scan)
        return;
    ice_lock(&cache->locked.lock);
    *scan = (struct recent_scan){
        .dir_key = dir_key, .source = ice_retain(source), .shown_ms = ice_now_ms()};
    struct recent_scan *latest = find_scan_locked(cache, dir_key, 0);
    if (latest && is_same_source(latest->source, source))
        forget_scan_locked(cache, latest);
    DL_PREPEND(cache->locked.recent, scan);
    cache->locked.recent_count++;
    forget_old_scans_locked(cache);
    ice_unlock(&cache->locked.lock);
}

struct ice_scan_source *ice_table_cache_recall(struct ice_table_cache *cache,
                                               struct ice_digest dir_key, size_t rank)
{
    ice_lock(&cache->locked.lock);
    struct recent_scan *scan = find_scan_locked(cache, dir_key, rank);
    bool recent = scan && ice_now_ms() - scan->shown_ms <= ICE_NAME_LIFETIME_MS;
    struct ice_scan_source *source = recent ? ice_retain(scan->source) : NULL;
    ice_unlock(&cache->locked.lock);
    return source;
}
