/* What is fetched for each way of reading, over a store that records its requests. */
#include <stdio.h>

#include "base/runtime/clock.h"
#include "base/runtime/thread_pool.h"
#include "iceberg/lake.h"
#include "iceberg/scan/served_file.h"
#include "prefetch/open_file.h"
#include "support/clock.h"

/* Each file has one row group, with a chunk of about 2 MB for each of two columns. */
enum { FILES = 4, ROWS = 250000, ID = 0, NAME = 1 };
/* Or there is one of 31 MB, which tests lay out anew. */
enum { LONG_ROWS = 2000000, MOST_CHUNKS = 4096 };
#define PAGE 4096

struct request {
    size_t file;
    uint64_t start;
    uint64_t end;
};

/* The lake's own store, passed off as a remote one. */
struct recording_store {
    struct ice_store store;
    atomic_size_t count;
    struct request requests[1024];
};

struct scene {
    struct lake *lake;
    struct recording_store *store;
    struct ice_scan_plan *plan;
    struct ice_file_prefetcher *prefetcher;
    /* The file that was opened last. All are laid out alike. */
    struct ice_open_file *file;
    struct ice_served_chunk chunks[MOST_CHUNKS];
    size_t column_count;
    uint64_t size;
};

static int record_read(struct ice_store *store, const char *location, struct ice_range_read *read,
                       struct ice_error *err)
{
    struct recording_store *self = (struct recording_store *)store;
    size_t file = strtoul(strrchr(location, '/') + 1, NULL, 10);
    size_t at = self->count++;
    if (at >= ICE_COUNT(self->requests))
        abort();
    self->requests[at] = (struct request){file, read->offset, read->offset + read->length};
    return store->inner->ops->read(store->inner, location, read, err);
}

static int set_up_files(void **state, int count, size_t rows)
{
    static const struct ice_store_ops ops = {.read = record_read};
    struct scene *scene = *state = ice_calloc(1, sizeof *scene);
    if (!scene || lake_setup((void **)&scene->lake))
        return -1;
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.parquet", i);
        lake_put_rows(scene->lake, name, 0, rows);
        lake_add(scene->lake, {.name = name});
    }
    lake_commit(scene->lake, "append");
    struct ice_error err;
    scene->plan = lake_plan(scene->lake);
    scene->store = ice_store_new(sizeof *scene->store, &ops, ice_digest_of("recording store"),
                                 scene->lake->store, &err);
    assert_ok(!scene->store, err);
    scene->store->store.is_local = false;
    scene->prefetcher = ice_file_prefetcher_new(&scene->store->store, scene->plan);
    stop_clock(); /* less is fetched for a reader that seems slow */
    return scene->prefetcher ? 0 : -1;
}

static int set_up(void **state)
{
    return set_up_files(state, FILES, ROWS);
}

static int set_up_long_file(void **state)
{
    return set_up_files(state, 1, LONG_ROWS);
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    restart_clock();
    ice_thread_pool_drain();
    ice_release(scene->file);
    ice_release(scene->prefetcher);
    ice_release(scene->plan);
    ice_release(scene->store);
    int rc = lake_teardown((void **)&scene->lake);
    ice_free(scene);
    return rc;
}

static void close_file(struct scene *scene)
{
    ice_release(scene->file);
    scene->file = NULL;
}

/* Closing a file starts a worker that sleeps, and so needs the clock. */
static void wait_for_watcher(void)
{
    restart_clock();
    ice_thread_pool_drain();
    stop_clock();
}

/* Each step waits for the fetches that it started. */
static void open_file(struct scene *scene, size_t index)
{
    struct ice_error err;
    close_file(scene);
    ice_prefetcher_note_open(scene->prefetcher, index);
    struct ice_served_file *served =
        ice_served_open(&scene->store->store, scene->plan, index, &err);
    assert_ok(!served, err);
    assert_true(served->as_stored);
    memcpy(scene->chunks, served->chunks, 2 * sizeof *scene->chunks);
    scene->size = served->source.size;
    scene->file = ice_open_file_new(scene->prefetcher, index, served);
    ice_prefetcher_detach(scene->prefetcher);
    ice_release(served);
    wait_for_watcher();
}

/* Opens the file as if it had row groups of chunks of these lengths, which end with a 0. */
static void open_laid_out(struct scene *scene, uint32_t groups, const uint64_t *lengths)
{
    struct ice_error err;
    ice_prefetcher_note_open(scene->prefetcher, 0);
    struct ice_served_file *served = ice_served_open(&scene->store->store, scene->plan, 0, &err);
    assert_ok(!served, err);
    uint64_t offset = 4;
    size_t count = 0;
    for (uint32_t group = 0; group < groups; group++) {
        for (uint32_t column = 0; lengths[column]; offset += lengths[column++])
            scene->chunks[count++] = (struct ice_served_chunk){.offset = offset,
                                                               .length = lengths[column],
                                                               .stored_offset = offset,
                                                               .stored_length = lengths[column],
                                                               .row_group = group,
                                                               .column = column,
                                                               .verbatim = true,
                                                               .is_seekable = true};
    }
    assert_true(count <= MOST_CHUNKS && offset + ICE_KERNEL_LEAD < served->source.size);
    served->chunks = scene->chunks;
    served->chunk_count = count;
    served->column_count = (uint32_t)(scene->column_count = count / groups);
    scene->size = served->source.size;
    scene->file = ice_open_file_new(scene->prefetcher, 0, served);
    ice_prefetcher_detach(scene->prefetcher);
    ice_release(served);
}

static void read_range(struct scene *scene, uint64_t offset, size_t length, bool footer_seen)
{
    struct ice_error err;
    struct ice_slices slices = {0};
    struct ice_kernel_read read = {offset, ICE_MIN(length, scene->size - offset), footer_seen};
    assert_ok(ice_open_file_read(scene->file, &read, &slices, &err), err);
    ice_slices_free(&slices);
    ice_thread_pool_drain();
}

/* As `cat` would. */
static void stream_to(struct scene *scene, uint64_t end)
{
    for (uint64_t offset = 0; offset < end; offset += ICE_KERNEL_WINDOW)
        read_range(scene, offset, ICE_KERNEL_WINDOW, false);
}

/* A Parquet reader's first read of a chunk. */
static void start_column(struct scene *scene, size_t column)
{
    read_range(scene, scene->chunks[column].offset / PAGE * PAGE, ICE_KERNEL_WINDOW, true);
}

/* How many bytes of that range were asked for, counting repeats. */
static uint64_t fetched(const struct scene *scene, size_t file, uint64_t start, uint64_t end)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < scene->store->count; i++) {
        struct request request = scene->store->requests[i];
        if (request.file == file && request.start < end && request.end > start)
            sum += ICE_MIN(request.end, end) - ICE_MAX(request.start, start);
    }
    return sum;
}

static uint64_t fetched_of_file(const struct scene *scene, size_t file)
{
    return fetched(scene, file, 0, UINT64_MAX);
}

static void read_chunk(struct scene *scene, size_t group, size_t column)
{
    struct ice_served_chunk chunk = scene->chunks[group * scene->column_count + column];
    uint64_t end = (chunk.offset + chunk.length + PAGE - 1) / PAGE * PAGE;
    for (uint64_t offset = chunk.offset / PAGE * PAGE; offset < end; offset += ICE_KERNEL_WINDOW)
        read_range(scene, offset, ICE_MIN(ICE_KERNEL_WINDOW, end - offset), true);
}

/* By a byte near its end, beyond any overshoot. */
static bool has_chunk(const struct scene *scene, size_t group, size_t column)
{
    struct ice_served_chunk chunk = scene->chunks[group * scene->column_count + column];
    uint64_t offset = chunk.offset + chunk.length - ICE_MIN(chunk.length, 2 * PAGE);
    return fetched(scene, 0, offset, offset + 1) > 0;
}

/* Of a chunk's edges, some comes with the footer or as the overshoot of its neighbour. */
static void assert_only_column_fetched(const struct scene *scene, size_t file, size_t column)
{
    struct ice_served_chunk wanted = scene->chunks[column];
    struct ice_served_chunk other = scene->chunks[column == ID ? NAME : ID];
    assert_int_equal(fetched(scene, file, wanted.offset, wanted.offset + wanted.length),
                     wanted.length);
    assert_int_equal(fetched(scene, file, other.offset + ICE_KERNEL_LEAD,
                             other.offset + other.length - ICE_KERNEL_LEAD),
                     0);
}

static void a_stream_is_fetched_ahead_by_more_than_it_has_read(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    stream_to(scene, 2 * ICE_KERNEL_WINDOW);
    assert_int_equal(fetched(scene, 0, 0, ICE_MIB / 2), ICE_MIB / 2);
    assert_int_equal(fetched(scene, 0, 5 * ICE_MIB, scene->size - ICE_KERNEL_WINDOW), 0);
}

static void a_slow_stream_is_fetched_ahead_by_what_it_reads_in_a_second(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    for (uint64_t offset = 0; offset < 2 * ICE_MIB; offset += ICE_KERNEL_WINDOW) {
        ice_clock_advance(125);
        read_range(scene, offset, ICE_KERNEL_WINDOW, false);
    }
    assert_in_range(fetched_of_file(scene, 0), 2 * ICE_MIB + ICE_KERNEL_LEAD, 4 * ICE_MIB);
}

static void a_whole_stream_fetches_each_byte_once_in_few_requests(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    stream_to(scene, scene->size);
    assert_int_equal(fetched_of_file(scene, 0), scene->size);
    assert_in_range(scene->store->count, 2, scene->size / ICE_KERNEL_WINDOW * 2 / 3);
    assert_int_equal(fetched_of_file(scene, 1), 0);
}

static void a_second_whole_file_brings_the_next_ones(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    stream_to(scene, scene->size);
    open_file(scene, 1);
    stream_to(scene, scene->size);
    assert_int_equal(fetched_of_file(scene, 2), scene->size);
}

static void a_head_fetches_nothing_ahead_in_its_file(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    read_range(scene, 0, 4 * PAGE, false);
    assert_int_equal(fetched(scene, 0, ICE_KERNEL_WINDOW, scene->size - ICE_KERNEL_WINDOW), 0);
    assert_int_equal(fetched_of_file(scene, 1), 0);
}

static void a_second_head_brings_the_heads_of_the_next_files(void **state)
{
    struct scene *scene = *state;
    for (size_t file = 0; file < 2; file++) {
        open_file(scene, file);
        read_range(scene, 0, 4 * PAGE, false);
    }
    assert_int_equal(fetched(scene, 3, 0, 4 * PAGE), 4 * PAGE);
    assert_int_equal(fetched(scene, 3, ICE_KERNEL_WINDOW, scene->size - ICE_KERNEL_WINDOW), 0);
}

static void the_start_of_a_chunk_brings_the_rest_and_no_other_file(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    start_column(scene, ID);
    assert_int_equal(fetched(scene, 0, 0, scene->chunks[NAME].offset), scene->chunks[NAME].offset);
    assert_int_equal(fetched_of_file(scene, 1), 0);
}

static void a_column_of_two_files_is_fetched_from_the_next_ones(void **state)
{
    struct scene *scene = *state;
    for (size_t file = 0; file < 2; file++) {
        open_file(scene, file);
        start_column(scene, NAME);
    }
    assert_only_column_fetched(scene, 2, NAME);
}

static void a_second_open_brings_the_next_footers(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    open_file(scene, 1);
    assert_in_range(fetched_of_file(scene, 3), 1, ICE_KERNEL_WINDOW);
}

static void a_pause_with_no_open_file_ends_the_query(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    start_column(scene, NAME);
    close_file(scene);
    ice_clock_advance(10000);
    open_file(scene, 1);
    assert_false(ice_pattern_expects(&ice_prefetcher_lock(scene->prefetcher)->pattern, NAME));
    ice_prefetcher_unlock(scene->prefetcher);
    assert_int_equal(fetched_of_file(scene, 2), 0);
}

static void guesses_are_cancelled_once_the_reader_has_left(void **state)
{
    struct scene *scene = *state;
    open_file(scene, 0);
    struct ice_guesses *guesses = ice_retain(ice_prefetcher_lock(scene->prefetcher)->guesses);
    ice_prefetcher_unlock(scene->prefetcher);
    open_file(scene, 1);
    ice_prefetcher_note_open(scene->prefetcher, 2); /* which fails */
    ice_prefetcher_detach(scene->prefetcher);
    assert_false(guesses->is_cancelled);
    close_file(scene);
    wait_for_watcher();
    assert_true(guesses->is_cancelled);
    ice_release(guesses);
}

#define MEDIUM (400 * ICE_KIB)
static const uint64_t three_columns[] = {MEDIUM, MEDIUM, MEDIUM, 0};

static void a_scan_brings_its_column_of_ever_more_row_groups(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, three_columns);
    read_chunk(scene, 0, 1);
    assert_true(has_chunk(scene, 1, 1));
    assert_false(has_chunk(scene, 3, 1));
    for (size_t group = 1; group < 4; group++)
        read_chunk(scene, group, 1);
    assert_true(has_chunk(scene, 6, 1));
    for (size_t group = 1; group < 24; group++)
        assert_false(has_chunk(scene, group, 0) || has_chunk(scene, group, 2));
}

static void a_first_miss_brings_the_small_chunks_of_its_row_group(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 2, (const uint64_t[]){MEDIUM, 8 * ICE_MIB, MEDIUM, 0});
    read_chunk(scene, 0, 0);
    assert_true(has_chunk(scene, 0, 2));
    assert_false(has_chunk(scene, 0, 1) || has_chunk(scene, 1, 2));
}

static void a_tiny_column_does_not_bring_its_neighbour(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 12, (const uint64_t[]){1000, 2 * ICE_MIB, 0});
    for (size_t group = 0; group < 4; group++)
        read_chunk(scene, group, 0);
    assert_true(has_chunk(scene, 5, 0));
    assert_in_range(fetched_of_file(scene, 0), 1, ICE_KERNEL_LEAD);
}

static void the_pages_that_chunks_share_take_no_requests_of_their_own(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, (const uint64_t[]){500100, 90100, 300100, 0});
    for (size_t group = 0; group < 24; group++)
        read_chunk(scene, group, 1);
    assert_true(scene->store->count >= 24);
    for (size_t i = 0; i < scene->store->count; i++)
        assert_true(scene->store->requests[i].end - scene->store->requests[i].start > 4 * PAGE);
}

static void a_reader_that_skips_row_groups_gets_only_those_it_comes_to(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, three_columns);
    read_chunk(scene, 5, 0);
    read_chunk(scene, 5, 2);
    read_chunk(scene, 6, 0);
    assert_true(has_chunk(scene, 6, 2));
    read_chunk(scene, 15, 0);
    for (size_t group = 0; group < 24; group++)
        assert_int_equal(has_chunk(scene, group, 0), group == 5 || group == 6 || group == 15);
}

static void a_scan_that_starts_late_is_fetched_ahead_too(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, three_columns);
    for (size_t group = 14; group < 18; group++)
        read_chunk(scene, group, 1);
    assert_true(has_chunk(scene, 19, 1));
    assert_false(has_chunk(scene, 22, 1));
}

static void a_reader_that_skips_pages_does_not_get_the_whole_chunk(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 2, (const uint64_t[]){14 * ICE_MIB, 0});
    read_range(scene, scene->chunks[1].offset / PAGE * PAGE, PAGE, true);
    read_range(scene, 22 * ICE_MIB, ICE_KERNEL_WINDOW, true);
    assert_in_range(fetched_of_file(scene, 0), 1, 3 * ICE_MIB);
}

static void a_column_of_one_row_group_is_not_fetched_from_later_ones(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, three_columns);
    for (size_t group = 0; group < 12; group++) {
        read_chunk(scene, group, 0);
        if (group == 8)
            read_chunk(scene, group, 2);
    }
    for (size_t group = 9; group < 24; group++)
        assert_false(has_chunk(scene, group, 2));
}

/* In short reads, which go on for `overshoot` bytes beyond the chunk. */
static void overshoot_chunk(struct scene *scene, size_t group, size_t column, uint64_t overshoot)
{
    struct ice_served_chunk chunk = scene->chunks[group * scene->column_count + column];
    uint64_t offset = chunk.offset / PAGE * PAGE;
    read_range(scene, offset, PAGE, true);
    for (offset += PAGE; offset < chunk.offset + chunk.length + overshoot; offset += 4 * PAGE)
        read_range(scene, offset, 4 * PAGE, true);
}

static void short_neighbours_within_the_overshoot_come_in_the_same_request(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, (const uint64_t[]){200100, 20100, 20100, 900100, 0});
    for (size_t group = 0; group < 24; group++)
        overshoot_chunk(scene, group, 0, 60000 + group % 3 * 2000);
    assert_in_range(scene->store->count, 24, 24 + 4);
    assert_false(ice_pattern_expects(&ice_prefetcher_lock(scene->prefetcher)->pattern, 1));
    ice_prefetcher_unlock(scene->prefetcher);
    struct ice_served_chunk last = scene->chunks[23 * scene->column_count];
    assert_int_equal(fetched(scene, 0, last.offset + last.length + 100000, last.offset + ICE_MIB),
                     0);
}

/* As the kernel does for a reader of short pages. */
static void read_in_steps(struct scene *scene, size_t group, uint64_t length)
{
    uint64_t start = scene->chunks[group * scene->column_count].offset / PAGE * PAGE;
    for (uint64_t offset = 0; offset < length; offset += ICE_KERNEL_READ_AHEAD)
        read_range(scene, start + offset, ICE_KERNEL_READ_AHEAD, true);
}

static void a_neighbour_that_shows_late_is_added_to_what_was_fetched_ahead(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 20, (uint64_t[]){120 * ICE_KIB, 120 * ICE_KIB, ICE_MIB, 0});
    for (size_t group = 0; group < 3; group++)
        read_in_steps(scene, group, 160 * ICE_KIB);
    assert_true(has_chunk(scene, 8, 0));
    assert_false(has_chunk(scene, 8, 1));
    for (size_t group = 3; group < 6; group++)
        read_in_steps(scene, group, 256 * ICE_KIB);
    assert_true(has_chunk(scene, 8, 1));
}

static void a_row_group_that_only_the_overshoot_enters_is_not_fetched(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 20, (uint64_t[]){32 * ICE_KIB, ICE_MIB, 0});
    read_in_steps(scene, 10, ICE_MIB + 128 * ICE_KIB);
    assert_true(has_chunk(scene, 10, 1));
    assert_false(has_chunk(scene, 11, 1));
}

static void a_reader_that_runs_on_beyond_the_kernels_lead_wants_the_next_column(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, three_columns);
    overshoot_chunk(scene, 0, 0, MEDIUM);
    assert_true(has_chunk(scene, 1, 1));
    assert_false(has_chunk(scene, 1, 2));
}

/* As for posix_fadvise(), which the kernel follows to the page. */
static void reads_that_are_cut_to_near_chunks_bring_those_and_no_overshoot(void **state)
{
    struct scene *scene = *state;
    open_laid_out(scene, 24, (const uint64_t[]){60100, 90100, 100100, 900100, 0});
    for (size_t group = 0; group < 4; group++) {
        read_chunk(scene, group, 0);
        read_chunk(scene, group, 2);
    }
    assert_true(ice_pattern_expects(&ice_prefetcher_lock(scene->prefetcher)->pattern, 2));
    ice_prefetcher_unlock(scene->prefetcher);
    assert_true(has_chunk(scene, 6, 0) && has_chunk(scene, 6, 2));
    struct ice_served_chunk next = scene->chunks[6 * scene->column_count + 3];
    assert_in_range(fetched(scene, 0, next.offset, next.offset + next.length), 0, 3 * PAGE);
}

/* Row groups of 100 columns, whose chunks have these two lengths in turn. */
static void open_wide(struct scene *scene, uint32_t groups, uint64_t even, uint64_t odd)
{
    uint64_t lengths[101] = {0};
    for (size_t column = 0; column < 100; column++)
        lengths[column] = column % 2 ? odd : even;
    open_laid_out(scene, groups, lengths);
}

/* As pyarrow does, in long reads that take no notice of where a chunk ends. */
static void read_columns(struct scene *scene, uint64_t start, uint64_t end)
{
    for (uint64_t offset = start; offset < end; offset += ICE_KERNEL_WINDOW)
        read_range(scene, offset, ICE_KERNEL_WINDOW, true);
}

static void a_scan_of_many_short_columns_is_fetched_far_ahead(void **state)
{
    struct scene *scene = *state;
    open_wide(scene, 40, 7000, 7000);
    read_columns(scene, 0, scene->chunks[6 * 100].offset);
    for (size_t column = 0; column < 100; column++)
        assert_true(has_chunk(scene, 30, column));
}

static void a_window_over_the_columns_of_a_row_group_moves_in_long_steps(void **state)
{
    struct scene *scene = *state;
    open_wide(scene, 1, 300000, 300000);
    read_columns(scene, 0, 100 * 300000);
    assert_in_range(scene->store->count, 1, 20);
}

static void columns_that_pass_for_overshoot_do_not_end_a_run(void **state)
{
    struct scene *scene = *state;
    open_wide(scene, 6, 45000, 45000);
    for (size_t at = 0; at < 6 * scene->column_count; at += 2)
        scene->chunks[at].verbatim = scene->chunks[at].is_seekable = false;
    uint64_t start = scene->chunks[400].offset / PAGE * PAGE;
    read_columns(scene, start, start + ICE_MIB);
    assert_true(has_chunk(scene, 4, 70));
    assert_false(has_chunk(scene, 5, 10));
}

static void the_gaps_between_small_chunks_count_against_their_share(void **state)
{
    struct scene *scene = *state;
    open_wide(scene, 6, 100, 100000);
    read_range(scene, (scene->size - 1) / PAGE * PAGE, PAGE, true);
    assert_in_range(fetched_of_file(scene, 0), 1, scene->size / 16);
}

static void a_miss_brings_the_columns_that_other_files_have_shown(void **state)
{
    struct scene *scene = *state;
    uint64_t length = 3 * ICE_MIB;
    open_laid_out(scene, 1, (const uint64_t[]){length, length, length, length, length, 0});
    read_chunk(scene, 0, 0);
    struct ice_served_file other = {.column_count = 5};
    struct ice_read_pattern *pattern = &ice_prefetcher_lock(scene->prefetcher)->pattern;
    ice_pattern_note_chunk(pattern, &other, &scene->chunks[2]);
    ice_pattern_note_chunk(pattern, &other, &scene->chunks[4]);
    ice_prefetcher_unlock(scene->prefetcher);
    read_chunk(scene, 0, 2);
    assert_true(has_chunk(scene, 0, 4));
    assert_false(has_chunk(scene, 0, 3));
}

#define long_file_test(test) cmocka_unit_test_setup_teardown(test, set_up_long_file, tear_down)
#define scene_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        long_file_test(a_stream_is_fetched_ahead_by_more_than_it_has_read),
        long_file_test(a_slow_stream_is_fetched_ahead_by_what_it_reads_in_a_second),
        long_file_test(a_scan_brings_its_column_of_ever_more_row_groups),
        long_file_test(a_first_miss_brings_the_small_chunks_of_its_row_group),
        long_file_test(a_tiny_column_does_not_bring_its_neighbour),
        long_file_test(the_pages_that_chunks_share_take_no_requests_of_their_own),
        long_file_test(a_reader_that_skips_row_groups_gets_only_those_it_comes_to),
        long_file_test(a_scan_that_starts_late_is_fetched_ahead_too),
        long_file_test(a_reader_that_skips_pages_does_not_get_the_whole_chunk),
        long_file_test(a_column_of_one_row_group_is_not_fetched_from_later_ones),
        long_file_test(short_neighbours_within_the_overshoot_come_in_the_same_request),
        long_file_test(a_neighbour_that_shows_late_is_added_to_what_was_fetched_ahead),
        long_file_test(a_row_group_that_only_the_overshoot_enters_is_not_fetched),
        long_file_test(a_reader_that_runs_on_beyond_the_kernels_lead_wants_the_next_column),
        long_file_test(reads_that_are_cut_to_near_chunks_bring_those_and_no_overshoot),
        long_file_test(a_scan_of_many_short_columns_is_fetched_far_ahead),
        long_file_test(a_window_over_the_columns_of_a_row_group_moves_in_long_steps),
        long_file_test(columns_that_pass_for_overshoot_do_not_end_a_run),
        long_file_test(the_gaps_between_small_chunks_count_against_their_share),
        long_file_test(a_miss_brings_the_columns_that_other_files_have_shown),
        scene_test(guesses_are_cancelled_once_the_reader_has_left),
        scene_test(a_whole_stream_fetches_each_byte_once_in_few_requests),
        scene_test(a_second_whole_file_brings_the_next_ones),
        scene_test(a_head_fetches_nothing_ahead_in_its_file),
        scene_test(a_second_head_brings_the_heads_of_the_next_files),
        scene_test(the_start_of_a_chunk_brings_the_rest_and_no_other_file),
        scene_test(a_column_of_two_files_is_fetched_from_the_next_ones),
        scene_test(a_second_open_brings_the_next_footers),
        scene_test(a_pause_with_no_open_file_ends_the_query),
    };
    return cmocka_run_group_tests_name("prefetch", tests, NULL, NULL);
}
