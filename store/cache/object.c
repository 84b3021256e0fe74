#include "store/cache/object.h"

#include <string.h>

#include "base/kernel_page.h"
#include "base/memory.h"
#include "base/runtime/cancel.h"
#include "store/cache/disk_folder.h"
#include "store/cache/range_fetch.h"

/* Of a range that is about to be read, this much is fetched whatever the budget says, */
#define MIN_EXPECTED ICE_MIB
/* and no more than this until the reader has moved on. */
#define MAX_EXPECTED (32 * ICE_MIB)

/* A local file's set of ranges stays empty: the kernel caches it and reads ahead in it. */
struct object {
    struct ice_source source;
    struct ice_range_set ranges;
    _Atomic int64_t confirmed_ms; /* when storage was last asked for it by name, and had it */
    /* One more than the store's `page_cache_misses` when the kernel took the tail, or 0. */
    _Atomic uint32_t tail_taken_at;
    char location[];
};

struct open_request {
    struct ice_store *store;
    uint64_t cache_owner;
    const char *location;
    uint64_t recorded_size;
    uint64_t enough;
};

static struct ice_range_set *ranges_of(struct ice_source *source)
{
    return &((struct object *)source)->ranges;
}

bool ice_object_is_remote(struct ice_source *source)
{
    return !ice_store_is_local(ranges_of(source)->store);
}

/* Reads on this thread. `info` is as in ice_range_read, and the result is short only at its end. */
static struct ice_bytes *read_uncached(struct ice_range_set *set, uint64_t offset, size_t length,
                                       struct ice_object_info *info, struct ice_error *err)
{
    struct ice_bytes *bytes = ice_bytes_new(length);
    if (!bytes) {
        ice_fail_memory(err);
        return NULL;
    }
    struct ice_range_read read = {set->location,         offset,       length, bytes->data,
                                  .target_owner = bytes, .info = *info};
    if (ice_store_read(set->store, &read, err)) {
        ice_range_set_note_failure(set, err);
        ice_release(bytes);
        return NULL;
    }
    *info = read.info;
    bytes->length = read.received;
    return bytes;
}

static int read_local_object(struct ice_source *source, uint64_t offset, size_t length,
                             struct ice_slices *out, struct ice_error *err)
{
    struct ice_object_info info = ranges_of(source)->info;
    struct ice_bytes *bytes = read_uncached(ranges_of(source), offset, length, &info, err);
    if (!bytes)
        return ice_error_code(err);
    assert(bytes->length == length);
    int rc = ice_slices_add(out, bytes, bytes->data, length, err);
    ice_release(bytes);
    return rc;
}

static uint64_t tail_offset(uint64_t size)
{
    return (size - ice_object_usual_tail(size)) / ICE_MIN_KERNEL_PAGE * ICE_MIN_KERNEL_PAGE;
}

/* The kernel does not say what it drops. One miss casts doubt on all that it took of the store. */
static bool kernel_has_tail(struct ice_source *source)
{
    uint32_t misses = ranges_of(source)->store->page_cache_misses;
    return ((struct object *)source)->tail_taken_at == misses + 1;
}

static int read_remote_object(struct ice_source *source, uint64_t offset, size_t length,
                              struct ice_slices *out, struct ice_error *err)
{
    struct ice_range_set *set = ranges_of(source);
    if (offset + length > tail_offset(source->size) && kernel_has_tail(source) &&
        !ice_range_set_covers(set, offset, length))
        set->store->page_cache_misses++;
    return ice_range_set_read(set, offset, length, out, err);
}

/* About `most` bytes of a range. The cut falls on a grid, so that a range which slides along is not
 * fetched in slivers, and leaves no sliver at the end either. */
static uint64_t leading_part(uint64_t offset, uint64_t length, uint64_t most)
{
    uint64_t step = most >= MAX_EXPECTED / 2 ? ICE_MAX_PART_SIZE / 2 : MIN_EXPECTED;
    uint64_t part = (offset + most + step / 2) / step * step - offset;
    return length < part + step / 2 ? length : part;
}

static void expect_remote_range(struct ice_source *source, uint64_t offset, uint64_t length)
{
    struct ice_range_set *set = ranges_of(source);
    uint64_t share = ice_read_ahead_share();
    uint64_t most = ICE_MAX(ICE_MIN(share, MAX_EXPECTED), MIN_EXPECTED);
    if (!ice_range_set_fetch(set, offset, leading_part(offset, length, most), ICE_FETCH_SOON, NULL))
        ice_range_set_fetch(set, offset, leading_part(offset, length, MIN_EXPECTED), ICE_FETCH_NOW,
                            NULL);
}

/* Learns the true size. If it was misstated, reads fetch the true tail when they need it. */
static int fetch_tail(struct ice_range_set *set, const struct open_request *request,
                      struct ice_error *err)
{
    bool plausible = request->recorded_size > 0 && request->recorded_size <= INT64_MAX;
    uint64_t size = plausible ? request->recorded_size : ICE_SMALL_OBJECT_SIZE;
    uint64_t offset = tail_offset(size), enough = ICE_MAX(request->enough, ICE_MIN_KERNEL_PAGE);
    /* The disk cache keeps what memory cannot, and has the usual tails of earlier mounts. */
    if (plausible && enough != ICE_USUAL_TAIL && !ice_disk_folder_is_open())
        offset = (size - ICE_MIN(enough, size)) / ICE_MIN_KERNEL_PAGE * ICE_MIN_KERNEL_PAGE;
    struct ice_bytes *bytes = read_uncached(set, offset, (size_t)(size - offset), &set->info, err);
    if (!bytes)
        return ice_error_code(err);
    set->tail_offset = tail_offset(set->info.size);
    bool is_tail = bytes->length > 0 && offset + bytes->length == set->info.size;
    int rc = is_tail ? ice_range_set_add_tail(set, offset, bytes, err) : 0;
    ice_release(bytes);
    return rc;
}

static void destroy_object(void *source)
{
    ice_range_set_free(ranges_of(source));
    ice_release(ranges_of(source)->store);
}

static void *load_object(void *context, struct ice_error *err)
{
    const struct open_request *request = context;
    size_t location_size = strlen(request->location) + 1;
    struct object *object = ice_ref_new(sizeof *object + location_size, destroy_object);
    if (!object) {
        ice_fail_memory(err);
        return NULL;
    }
    bool is_local = ice_store_is_local(request->store);
    object->source.name = memcpy(object->location, request->location, location_size);
    object->source.read = is_local ? read_local_object : read_remote_object;
    object->source.expect = is_local ? NULL : expect_remote_range;
    object->ranges.holder = object;
    object->ranges.store = ice_retain(request->store);
    object->ranges.location = object->location;
    object->ranges.cache_owner = request->cache_owner;
    int rc = is_local ? ice_store_stat(request->store, object->location, &object->ranges.info, err)
                      : fetch_tail(&object->ranges, request, err);
    if (rc) {
        ice_release(object);
        return NULL;
    }
    object->source.size = object->ranges.info.size;
    object->confirmed_ms = ice_now_ms();
    return object;
}

static struct ice_cache_key object_key(struct ice_store *store, const char *location,
                                       struct ice_digest commit)
{
    return ice_store_key(store, "object", ice_digest_add_text(commit, location));
}

struct ice_source *ice_object_open(struct ice_store *store, const char *location,
                                   struct ice_digest commit, uint64_t recorded_size,
                                   uint64_t enough, struct ice_error *err)
{
    struct ice_cache_key key = object_key(store, location, commit);
    struct open_request request = {store, key.owner, location, recorded_size, enough};
    return ice_cache_get(key, load_object, &request, err);
}

int ice_object_confirm(struct ice_source *source, int64_t since_ms, struct ice_error *err)
{
    struct object *object = (struct object *)source;
    struct ice_range_set *set = &object->ranges;
    int64_t now = ice_now_ms();
    if (ice_object_is_remote(source) && !set->is_denied && object->confirmed_ms > since_ms)
        return 0;
    struct ice_object_info info = {0};
    int rc = ice_store_stat(set->store, object->location, &info, err);
    if (!rc && info.version != set->info.version)
        rc = ice_fail_because(err, EIO, ICE_CAUSE_OBJECT_CHANGED,
                              "%s: the object has been replaced", object->location);
    if (rc)
        return ice_range_set_note_failure(set, err);
    set->is_denied = false;
    object->confirmed_ms = now;
    return 0;
}

int ice_object_confirm_access(struct ice_source *source, int64_t since_ms, struct ice_error *err)
{
    struct object *object = (struct object *)source;
    struct ice_store *store = object->ranges.store;
    bool is_vouched_for = ice_object_is_remote(source) && !object->ranges.is_denied &&
                          store->last_allowed_ms > since_ms;
    int rc = is_vouched_for ? 0 : ice_object_confirm(source, since_ms, err);
    if (!rc && object->confirmed_ms > store->last_allowed_ms)
        store->last_allowed_ms = object->confirmed_ms;
    return rc;
}

uint64_t ice_object_known_size(struct ice_store *store, const char *location,
                               struct ice_digest commit)
{
    struct ice_source *source = ice_cache_peek(object_key(store, location, commit));
    uint64_t size = source ? source->size : 0;
    ice_release(source);
    return size;
}

uint64_t ice_object_opened_version(const struct ice_source *source)
{
    return ((const struct object *)source)->ranges.info.version;
}

uint64_t ice_object_link_window(const struct ice_store *store)
{
    return ice_link_window(store->link);
}

bool ice_object_guess(struct ice_source *source, struct ice_guesses *guesses, uint64_t offset,
                      uint64_t length)
{
    return !ice_object_is_remote(source) ||
           ice_range_set_fetch(ranges_of(source), offset, length, ICE_FETCH_GUESS, guesses);
}

void ice_object_guess_tail(struct ice_source *source, struct ice_guesses *guesses)
{
    uint64_t offset = tail_offset(source->size);
    if (!kernel_has_tail(source))
        ice_object_guess(source, guesses, offset, source->size - offset);
}

bool ice_object_has(struct ice_source *source, uint64_t offset, uint64_t length)
{
    return !ice_object_is_remote(source) || ice_range_set_covers(ranges_of(source), offset, length);
}

void ice_object_discard(struct ice_source *source, uint64_t offset, uint64_t length)
{
    struct ice_range_set *set = ranges_of(source);
    uint64_t tail = tail_offset(source->size);
    /* Opening may have fetched only its end, and then the rest is no miss of the kernel's. */
    if (offset + length > tail && ice_range_set_covers(set, tail, source->size - tail))
        ((struct object *)source)->tail_taken_at = set->store->page_cache_misses + 1;
    ice_range_set_discard(set, offset, length);
}

void ice_object_close(struct ice_source *source)
{
    ice_range_set_close(ranges_of(source));
}
