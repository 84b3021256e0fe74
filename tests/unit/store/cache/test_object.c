#include "base/memory.h"
#include "base/runtime/clock.h"
#include "base/runtime/parallel.h"
#include "base/runtime/thread_pool.h"
#include "store/cache/object.h"
#include "store/cache/ranges.h"
#include "store/memory_store.h"

#define SIZE (12 * ICE_MIB + 100)

static struct ice_store *store;

static struct ice_source *open_object(void)
{
    struct ice_error err;
    store = memory_store_new(SIZE);
    struct ice_source *object =
        ice_object_open(store, "m://b/o", ice_digest_of(""), SIZE, ICE_USUAL_TAIL, &err);
    assert_ok(!object, err);
    return object;
}

static void close_object(struct ice_source *object)
{
    ice_thread_pool_drain();
    ice_release(object);
    ice_store_forget(store);
    ice_release(store);
}

static int read_and_compare(struct ice_source *object, uint64_t offset, size_t length,
                            struct ice_error *err)
{
    struct ice_slice slice;
    int rc = ice_source_get(object, offset, length, &slice, err);
    if (!rc)
        assert_stored_bytes(slice.data, offset, length);
    ice_slice_release(&slice);
    return rc;
}

static int read_at_random(void *object, size_t index, struct ice_error *err)
{
    unsigned seed = (unsigned)index;
    uint64_t offset = rand_r(&seed) % SIZE, length = 1 + rand_r(&seed) % (256 * ICE_KIB);
    ice_object_guess(object, NULL, rand_r(&seed) % (SIZE - ICE_MIB), ICE_MIB / 4);
    return read_and_compare(object, offset, ICE_MIN(length, SIZE - offset), err);
}

static int read_and_evict_at_random(void *object, size_t index, struct ice_error *err)
{
    if (index % 8 == 0)
        ice_ranges_expire(ICE_NEVER);
    struct ice_guesses *guesses = ice_guesses_new();
    ice_object_guess(object, guesses, index * 50000, ICE_MIB);
    ice_guesses_cancel(guesses);
    ice_release(guesses);
    ice_object_close(object);
    ice_object_discard(object, index * 40000, ICE_MIB / 4);
    return read_at_random(object, index, err);
}

static void readers_and_prefetches_fetch_each_byte_once(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    assert_ok(ice_parallel(100, 8, read_at_random, object, &err), err);
    assert_ok(read_and_compare(object, 0, SIZE, &err), err);
    assert_int_equal(storage.bytes_sent, SIZE);
    close_object(object);
}

static void eviction_and_cancelling_take_no_bytes_from_a_reader(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    assert_ok(ice_parallel(200, 8, read_and_evict_at_random, object, &err), err);
    close_object(object);
}

static void a_miss_fetches_a_small_object_whole(void **state)
{
    (void)state;
    struct ice_error err;
    store = memory_store_new(ICE_SMALL_OBJECT_SIZE);
    struct ice_source *object = ice_object_open(store, "m://b/o", ice_digest_of(""),
                                                ICE_SMALL_OBJECT_SIZE, ICE_USUAL_TAIL, &err);
    assert_ok(!object, err);
    ice_ranges_expire(ICE_NEVER);
    assert_ok(read_and_compare(object, ICE_SMALL_OBJECT_SIZE / 2, 100, &err), err);
    assert_ok(read_and_compare(object, 0, ICE_SMALL_OBJECT_SIZE, &err), err);
    assert_int_equal(storage.requests, 2);
    close_object(object);
}

static void a_demanded_range_is_split_over_requests(void **state)
{
    (void)state;
    struct ice_source *object = open_object();
    ice_source_expect(object, 0, 8 * ICE_MIB);
    ice_thread_pool_drain();
    assert_true(ice_object_has(object, 0, 8 * ICE_MIB));
    assert_in_range(storage.requests - 1, 4, 8);
    close_object(object);
}

static void small_cached_ranges_do_not_break_up_a_long_fetch(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    for (size_t i = 1; i < 16; i++)
        assert_ok(read_and_compare(object, i * 64 * ICE_KIB, 100, &err), err);
    ice_thread_pool_drain();
    storage.requests = 0;
    assert_true(ice_object_guess(object, NULL, 0, ICE_MIB));
    assert_ok(read_and_compare(object, 0, ICE_MIB, &err), err);
    assert_int_equal(storage.requests, 1);
    close_object(object);
}

static void no_sliver_is_left_between_two_fetches(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    size_t part = 256 * ICE_KIB, apart = part + 8 * ICE_KIB;
    const size_t offsets[] = {0, 2 * apart, apart};
    for (size_t i = 0; i < ICE_COUNT(offsets); i++)
        assert_ok(read_and_compare(object, offsets[i], part, &err), err);
    assert_true(ice_object_has(object, 0, 2 * apart + part));
    assert_false(ice_object_has(object, 2 * apart + part, 1));
    close_object(object);
}

static void cancelling_ends_guesses_but_not_what_was_demanded(void **state)
{
    (void)state;
    struct ice_source *object = open_object();
    struct ice_guesses *guesses = ice_guesses_new();
    storage.is_stalled = true;
    assert_true(ice_object_guess(object, guesses, 0, ICE_MIB));
    assert_true(ice_object_guess(object, guesses, 4 * ICE_MIB, ICE_MIB));
    ice_source_expect(object, 0, 100);
    ice_guesses_cancel(guesses);
    struct ice_error err;
    while (ice_object_has(object, 4 * ICE_MIB, 1))
        assert_ok(ice_sleep(1, &err), err);
    storage.is_stalled = false;
    ice_thread_pool_drain();
    assert_true(ice_object_has(object, 0, ICE_MIB));
    ice_release(guesses);
    close_object(object);
}

static void a_failed_fetch_fails_its_reader_and_is_not_kept(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    storage.failure = ENOENT;
    assert_int_equal(read_and_compare(object, 0, 100, &err), ENOENT);
    storage.failure = 0;
    assert_ok(read_and_compare(object, 0, 100, &err), err);
    assert_int_equal(storage.requests, 3);
    close_object(object);
}

static void a_replaced_object_makes_its_store_forget(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_source *object = open_object();
    uint64_t owner = ice_store_owner(store);
    storage.generation++;
    assert_int_equal(read_and_compare(object, 0, 100, &err), EIO);
    assert_int_equal(err.cause, ICE_CAUSE_OBJECT_CHANGED);
    assert_int_not_equal(ice_store_owner(store), owner);
    close_object(object);
}

static void reading_a_manifest_does_not_vouch_for_data_files(void **state)
{
    (void)state;
    struct ice_error err;
    struct ice_buf manifest = {0};
    struct ice_source *object = open_object();
    int64_t since_ms = ice_now_ms();
    ice_clock_advance(1000);
    assert_ok(ice_store_read_immutable(store, "m://b/m.avro", SIZE, &manifest, &err), err);
    storage.failure = EACCES;
    assert_int_equal(ice_object_confirm_access(object, since_ms, &err), EACCES);
    ice_buf_free(&manifest);
    close_object(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scene_test(readers_and_prefetches_fetch_each_byte_once),
        scene_test(eviction_and_cancelling_take_no_bytes_from_a_reader),
        scene_test(a_miss_fetches_a_small_object_whole),
        scene_test(a_demanded_range_is_split_over_requests),
        scene_test(small_cached_ranges_do_not_break_up_a_long_fetch),
        scene_test(no_sliver_is_left_between_two_fetches),
        scene_test(cancelling_ends_guesses_but_not_what_was_demanded),
        scene_test(a_failed_fetch_fails_its_reader_and_is_not_kept),
        scene_test(a_replaced_object_makes_its_store_forget),
        scene_test(reading_a_manifest_does_not_vouch_for_data_files),
    };
    return cmocka_run_group_tests_name("object", tests, NULL, NULL);
}
