#include "prefetch/next_files.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/runtime/cancel.h"
#include "base/runtime/thread_pool.h"
#include "base/runtime/work_queue.h"
#include "iceberg/scan/served_file.h"
#include "iceberg/scan/sizes.h"
#include "prefetch/file_order.h"
#include "store/cache/object.h"

#define FILES_AT_ONCE 128
/* The threads and transfers that open a file take about a third of this. */
#define BUDGET_PER_OPENING ICE_MIB
/* How many files are opened ahead. */
#define FIRST_DEPTH 32
#define GREATEST_DEPTH (2 * FILES_AT_ONCE)
#define DEPTH_PER_HIT 16
/* With no guesses a reader waits for every file, so one that is right is worth several. */
#define PASSED_PER_HIT 5
/* A reader's first files are too few to show that guesses are wrong. */
#define TRIAL_FILES 4
/* Polars samples this many files, or up to the square root of their number if that is more. */
#define LEAST_SAMPLE 16
/* What a footer takes in memory. */
#define MEMORY_PER_CHUNK 512
/* A pause this long with no file open cancels a query's guesses, */
#define LEFT_MS 250
/* and one this long ends it. */
#define IDLE_MS 3000
/* After a run of this many opens in rising order of inode, that order is tried. */
#define RISING_RUN 2

struct file_state {
    bool is_opened : 1;
    bool is_being_read : 1;
    bool is_finished : 1; /* a reader has come to its last row group */
    struct requested {
        bool size : 1;
        bool footer : 1;
        bool is_queued : 1;
        uint8_t sixteenths; /* how much of its data */
        uint16_t changes;   /* of the pattern, at that time */
    } requested;
};

struct ice_file_prefetcher {
    struct ice_ref ref;
    struct ice_store *store;
    struct ice_scan_plan *plan;
    struct ice_work_queue *queue;
    struct {
        struct ice_lock lock;
        size_t open_count; /* with the opens and stats that are under way */
        int64_t active_ms;
        bool is_watched;    /* by watch_for_leaving() */
        size_t chunk_count; /* of the file that was opened last, or 0 */
        struct ice_partition_walk walk;
        /* A leaf that is listed before then was come to from the root. */
        int64_t recursive_until_ms;
        struct ice_file_order *by_digest;
        struct ice_file_order *order; /* may be NULL */
        size_t expected_count;        /* of the first files in it */

        /* The rest is forgotten between queries. */
        struct ice_query query;
        struct visits {
            struct file_state *files;
            bool listed; /* the query began with a listing */
            size_t files_seen;
            size_t large_files_seen;
            size_t last_file;
            unsigned rising_run;
            size_t depth;
            /* Of positions in the order. */
            struct course {
                struct ice_stride stride;
                size_t front; /* 1 more than the highest that was opened, or 0 */
                size_t open_count;
                size_t advance_count; /* of the opens that moved the front */
            } course;
        } visits;
    } locked;
};

struct task {
    struct ice_file_prefetcher *prefetcher;
    struct ice_guesses *guesses;
    size_t file;
    bool for_size;
};

struct ice_query *ice_prefetcher_lock(struct ice_file_prefetcher *prefetcher)
{
    ice_lock(&prefetcher->locked.lock);
    return &prefetcher->locked.query;
}

void ice_prefetcher_unlock(struct ice_file_prefetcher *prefetcher)
{
    ice_unlock(&prefetcher->locked.lock);
}

void ice_prefetcher_cancel_guesses_locked(struct ice_file_prefetcher *prefetcher)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    struct ice_query *query = &prefetcher->locked.query;
    struct ice_guesses *fresh = ice_guesses_new();
    if (!fresh)
        return;
    ice_guesses_cancel(query->guesses);
    ice_release(query->guesses);
    query->guesses = fresh;
    struct file_state *files = prefetcher->locked.visits.files;
    for (size_t file = 0; files && file < prefetcher->plan->count; file++)
        files[file].requested = (struct requested){0};
}

static void forget_query_locked(struct ice_file_prefetcher *prefetcher)
{
    struct ice_query *query = &prefetcher->locked.query;
    ice_free(prefetcher->locked.visits.files);
    prefetcher->locked.visits = (struct visits){.depth = FIRST_DEPTH};
    ice_prefetcher_cancel_guesses_locked(prefetcher);
    ice_pattern_clear(&query->pattern);
    *query = (struct ice_query){.guesses = query->guesses, .scan = 1};
}

static void destroy_prefetcher(void *object)
{
    struct ice_file_prefetcher *prefetcher = object;
    ice_free(prefetcher->locked.visits.files);
    ice_pattern_clear(&prefetcher->locked.query.pattern);
    ice_release(prefetcher->locked.query.guesses);
    ice_release(prefetcher->locked.by_digest);
    ice_release(prefetcher->locked.order);
    ice_partition_walk_clear(&prefetcher->locked.walk);
    ice_release(prefetcher->queue);
    ice_release(prefetcher->plan);
    ice_release(prefetcher->store);
    ice_lock_destroy(&prefetcher->locked.lock);
}

struct ice_file_prefetcher *ice_file_prefetcher_new(struct ice_store *store,
                                                    struct ice_scan_plan *plan)
{
    struct ice_file_prefetcher *prefetcher = ice_ref_new(sizeof *prefetcher, destroy_prefetcher);
    if (!prefetcher)
        return NULL;
    ice_lock_init(&prefetcher->locked.lock, ICE_LOCK_OBJECT);
    prefetcher->store = ice_retain(store);
    prefetcher->plan = ice_retain(plan);
    size_t at_once = ICE_MIN(ice_memory_budget() / BUDGET_PER_OPENING, FILES_AT_ONCE);
    prefetcher->queue = ice_work_queue_new(ice_store_is_local(store) ? 4 : at_once);
    prefetcher->locked.query = (struct ice_query){.guesses = ice_guesses_new(), .scan = 1};
    prefetcher->locked.visits.depth = FIRST_DEPTH;
    prefetcher->locked.expected_count = plan->count;
    if (prefetcher->queue && prefetcher->locked.query.guesses)
        return prefetcher;
    ice_release(prefetcher);
    return NULL;
}

/* By what the query has shown up to now, which may be more than when the task was queued. */
static void fetch_file_locked(const struct task *task, const struct ice_served_file *served,
                              struct file_state state)
{
    assert(ice_holds_lock(&task->prefetcher->locked.lock));
    const struct ice_query *query = &task->prefetcher->locked.query;
    uint64_t size = served->source.size;
    bool is_small = served->stored->size <= ICE_SMALL_OBJECT_SIZE;
    if (!state.is_opened && (served->as_stored || is_small))
        ice_object_guess_tail(served->stored, task->guesses);
    if (is_small)
        return;
    struct ice_fetch fetch = ice_fetch_of(served, task->guesses);
    uint64_t sixteenths = state.requested.sixteenths;
    if (!state.is_opened)
        ice_fetch_add(&fetch, size - ICE_MIN(query->tail_length, size), query->tail_length);
    ice_fetch_flush(&fetch); /* opening has fetched most tails, so nothing is to be joined to it */
    ice_fetch_add(&fetch, 0, query->head_length);
    if (query->whole_files.done > 0)
        ice_fetch_add(&fetch, 0, (size + 15) / 16 * sixteenths);
    else
        ice_pattern_fetch(&query->pattern, &fetch, 0,
                          (ice_row_group_count(served) * sixteenths + 15) / 16, NULL);
    ice_fetch_flush(&fetch);
}

static void open_and_fetch_file(const struct task *task, struct ice_error *err)
{
    struct ice_file_prefetcher *prefetcher = task->prefetcher;
    struct ice_served_file *served =
        ice_served_open(prefetcher->store, prefetcher->plan, task->file, err);
    bool is_current = ice_prefetcher_lock(prefetcher)->guesses == task->guesses;
    if (is_current && prefetcher->locked.visits.files && served && served->stored) {
        struct file_state *state = &prefetcher->locked.visits.files[task->file];
        state->requested.is_queued = false;
        if (!state->is_being_read)
            fetch_file_locked(task, served, *state);
    }
    ice_prefetcher_unlock(prefetcher);
    ice_release(served);
}

static void free_task(struct task *task)
{
    ice_release(task->guesses);
    ice_release(task->prefetcher);
    ice_free(task);
}

/* A failure is left for the reader to meet, if it does come to this file. */
static void run_prefetch_task(void *argument)
{
    struct task *task = argument;
    const struct ice_cancel *outer = ice_cancel_swap(&task->guesses->cancel);
    struct ice_error ignored;
    uint64_t size;
    bool is_wanted = !ice_cancel_check(&ignored);
    if (is_wanted && task->for_size)
        ice_ignore(ice_served_measure(task->prefetcher->store, task->prefetcher->plan, task->file,
                                      &size, &ignored));
    else if (is_wanted)
        open_and_fetch_file(task, &ignored);
    ice_cancel_swap(outer);
    free_task(task);
}

static void queue_task_locked(struct ice_file_prefetcher *prefetcher, size_t file, bool for_size)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    struct requested *requested = &prefetcher->locked.visits.files[file].requested;
    struct task *task = requested->is_queued ? NULL : ice_alloc(sizeof *task);
    if (!task)
        return;
    *task = (struct task){ice_retain(prefetcher), ice_retain(prefetcher->locked.query.guesses),
                          file, for_size};
    requested->size = true;
    requested->footer = requested->is_queued = !for_size;
    struct ice_error ignored;
    if (ice_work_queue_add(prefetcher->queue, run_prefetch_task, task, &ignored))
        free_task(task);
}

/* Takes over `order`. */
static void set_order_locked(struct ice_file_prefetcher *prefetcher, struct ice_file_order *order,
                             size_t expected_count)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    ice_release(prefetcher->locked.order);
    prefetcher->locked.order = order;
    prefetcher->locked.expected_count = expected_count;
    prefetcher->locked.visits.course = (struct course){0};
}

static bool is_idle_locked(const struct ice_file_prefetcher *prefetcher)
{
    return prefetcher->locked.open_count == 0 &&
           ice_now_ms() - prefetcher->locked.active_ms > IDLE_MS;
}

void ice_prefetcher_note_listing(struct ice_file_prefetcher *prefetcher,
                                 struct ice_partition_tree *partitions,
                                 const struct ice_partition_dir *leaf)
{
    struct ice_partition_walk *walk = &prefetcher->locked.walk;
    ice_lock(&prefetcher->locked.lock);
    bool is_in_use = prefetcher->locked.open_count > 0;
    /* A walk lists one leaf after another within one query, and does not come round again. */
    bool same_walk = leaf && walk->tree && !is_idle_locked(prefetcher) &&
                     (is_in_use || !walk->is_listed[leaf->number] || leaf->number == walk->last);
    if (!same_walk) {
        if (!is_in_use)
            forget_query_locked(prefetcher);
        ice_partition_walk_clear(walk);
        if (prefetcher->locked.order)
            set_order_locked(prefetcher, NULL, prefetcher->plan->count);
    }
    if (leaf) {
        walk->is_recursive |= ice_now_ms() < prefetcher->locked.recursive_until_ms;
        ice_partition_walk_note_listing(walk, partitions, leaf);
    }
    prefetcher->locked.visits.listed = true;
    prefetcher->locked.active_ms = ice_now_ms();
    ice_unlock(&prefetcher->locked.lock);
}

void ice_prefetcher_note_root_listing(struct ice_file_prefetcher *prefetcher)
{
    ice_lock(&prefetcher->locked.lock);
    prefetcher->locked.recursive_until_ms = ice_now_ms() + LEFT_MS;
    ice_unlock(&prefetcher->locked.lock);
}

bool ice_prefetcher_is_among_few(struct ice_file_prefetcher *prefetcher, size_t file, size_t count)
{
    const struct ice_partition_walk *walk = &prefetcher->locked.walk;
    ice_lock(&prefetcher->locked.lock);
    const struct ice_partition_dir *leaf =
        walk->listing_count == 1 && !walk->is_recursive ? walk->tree->leaves[walk->last] : NULL;
    bool is_among_few = leaf && leaf->file_count < count && ice_partition_has_file(leaf, file);
    ice_unlock(&prefetcher->locked.lock);
    return is_among_few;
}

/* False when out of memory. */
static bool note_activity_locked(struct ice_file_prefetcher *prefetcher)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    if (is_idle_locked(prefetcher))
        forget_query_locked(prefetcher);
    prefetcher->locked.active_ms = ice_now_ms();
    struct visits *visits = &prefetcher->locked.visits;
    if (!visits->files)
        visits->files = ice_calloc(prefetcher->plan->count, sizeof *visits->files);
    return visits->files != NULL;
}

/* The same, for a reader that comes to a file. */
static bool note_visit_locked(struct ice_file_prefetcher *prefetcher)
{
    if (ice_partition_walk_note_visit(&prefetcher->locked.walk)) {
        size_t expected_count = prefetcher->plan->count;
        struct ice_file_order *order = ice_file_order_by_partition(
            prefetcher->plan, &prefetcher->locked.walk, &expected_count);
        set_order_locked(prefetcher, order, expected_count);
    }
    return note_activity_locked(prefetcher);
}

static bool follows(const struct ice_file_order *order, size_t file, size_t previous)
{
    return ice_file_order_position(order, file) == ice_file_order_position(order, previous) + 1;
}

static void infer_order_locked(struct ice_file_prefetcher *prefetcher, size_t file)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    struct visits *visits = &prefetcher->locked.visits;
    size_t previous = visits->last_file, count = prefetcher->plan->count;
    visits->last_file = file;
    if (visits->files_seen == 0)
        return;
    bool rising = ice_scan_plan_file(prefetcher->plan, file).digest.high >
                  ice_scan_plan_file(prefetcher->plan, previous).digest.high;
    visits->rising_run = rising ? visits->rising_run + 1 : 0;
    if (follows(prefetcher->locked.order, file, previous))
        return;
    if (visits->rising_run >= RISING_RUN && visits->rising_run == visits->files_seen) {
        if (!prefetcher->locked.by_digest)
            prefetcher->locked.by_digest = ice_file_order_by_digest(prefetcher->plan);
        if (prefetcher->locked.by_digest && follows(prefetcher->locked.by_digest, file, previous))
            set_order_locked(prefetcher, ice_retain(prefetcher->locked.by_digest), count);
    } else if (!rising && prefetcher->locked.order &&
               prefetcher->locked.order == prefetcher->locked.by_digest) {
        set_order_locked(prefetcher, NULL, count);
    }
}

/* How far apart in the order the reader's files are. Any two make a stride, so it takes a third. */
static size_t step_locked(const struct ice_file_prefetcher *prefetcher)
{
    const struct ice_stride *stride = &prefetcher->locked.visits.course.stride;
    return stride->has_held ? stride->step : 1;
}

/* Moves the front to a file that is opened beyond it, and counts those on the way that the reader
 * was expected at. One that goes in no order seldom moves the front, and may yet come to them. */
static size_t advance_front_locked(struct ice_file_prefetcher *prefetcher, size_t position)
{
    struct visits *visits = &prefetcher->locked.visits;
    struct course *course = &visits->course;
    size_t front = course->front, step = ICE_MAX(course->stride.step, 1), passed = 0;
    course->front = ICE_MAX(front, position + 1);
    course->advance_count += position >= front;
    if (++course->open_count <= TRIAL_FILES || 3 * course->advance_count <= 2 * course->open_count)
        return 0;
    for (size_t at = front - 1 + step; at < position; at += step)
        passed += !visits->files[ice_file_order_at(prefetcher->locked.order, at)].is_opened;
    return passed;
}

/* Only opens show what was passed over: a `stat` of a size that is known is not noted. */
static void adapt_depth_locked(struct ice_file_prefetcher *prefetcher, size_t file, bool is_open)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    struct visits *visits = &prefetcher->locked.visits;
    size_t position = ice_file_order_position(prefetcher->locked.order, file);
    struct ice_stride *stride = &visits->course.stride;
    ice_stride_add(stride, position);
    bool is_hit = visits->files[file].requested.size;
    /* Guesses in steps of one are no use to a reader whose longer step is still in doubt. */
    bool is_steady = stride->has_held || stride->step <= 1;
    if (is_hit && is_steady)
        visits->depth = ICE_MIN(visits->depth + DEPTH_PER_HIT, GREATEST_DEPTH);
    else if (!is_hit && visits->files_seen > TRIAL_FILES)
        visits->depth = ICE_MAX(visits->depth / 2, stride->has_held ? 2 : 0);

    size_t passed = is_open ? advance_front_locked(prefetcher, position) : 0;
    size_t loss = passed * DEPTH_PER_HIT / PASSED_PER_HIT;
    /* Its first files may have been no part of its stride. */
    if (loss > visits->depth) {
        *stride = (struct ice_stride){0};
        ice_stride_add(stride, position);
    }
    visits->depth -= ICE_MIN(loss, visits->depth);
}

/* The position at which fetching ahead of `file` stops, so that the footers fit in memory and do
 * not crowd a slow link. A file whose size is estimated does not count, if only sizes are wanted.
 */
static size_t last_position_locked(const struct ice_file_prefetcher *prefetcher, size_t file,
                                   bool for_size)
{
    assert(ice_holds_lock(&prefetcher->locked.lock));
    const struct ice_scan_plan *plan = prefetcher->plan;
    const struct ice_file_order *order = prefetcher->locked.order;
    size_t position = ice_file_order_position(order, file);
    size_t expected_count = prefetcher->locked.expected_count, step = step_locked(prefetcher);
    size_t end = position < expected_count ? expected_count : plan->count;
    uint64_t window = ice_object_link_window(prefetcher->store), fetched = 0, kept = 0;
    for (size_t left = prefetcher->locked.visits.depth; left > 0 && position + step < end;
         position += step) {
        size_t next = ice_file_order_at(order, position + step);
        if (for_size && ice_size_needs_no_footer(&plan->sizes, &plan->tasks[next]))
            continue;
        left--;
        uint64_t size = ice_scan_plan_file(plan, next).recorded_size;
        uint64_t chunks = prefetcher->locked.chunk_count;
        if (chunks == 0)
            chunks = plan->sizes.expected.columns.count * ICE_MIN(size / ICE_MIB + 1, 100);
        uint64_t tail = ice_object_usual_tail(size);
        fetched += tail;
        kept += tail + chunks * MEMORY_PER_CHUNK;
        if (fetched > window || kept > ice_memory_budget() / 6)
            break;
    }
    return position;
}

static void fetch_footers_locked(struct ice_file_prefetcher *prefetcher, size_t file, bool for_size)
{
    struct visits *visits = &prefetcher->locked.visits;
    size_t position = ice_file_order_position(prefetcher->locked.order, file);
    for (size_t last = last_position_locked(prefetcher, file, for_size); position < last;) {
        position += step_locked(prefetcher);
        size_t next = ice_file_order_at(prefetcher->locked.order, position);
        struct file_state state = visits->files[next];
        bool is_known = for_size
                            ? state.requested.size || ice_served_known_size(prefetcher->plan, next)
                            : state.requested.footer;
        if (!is_known && !state.is_opened)
            queue_task_locked(prefetcher, next, for_size);
    }
}

/* Polars estimates a table's rows from the footers of a sample, which it reads one after another:
 * the first file, and others in even steps from the second to the end. Its third shows the step. */
static void fetch_sample_locked(struct ice_file_prefetcher *prefetcher, size_t third)
{
    const struct ice_file_order *order = prefetcher->locked.order;
    const struct file_state *files = prefetcher->locked.visits.files;
    size_t position = ice_file_order_position(order, third);
    if (position <= 2 || position >= prefetcher->locked.expected_count ||
        !files[ice_file_order_at(order, 0)].is_opened ||
        !files[ice_file_order_at(order, 1)].is_opened)
        return;
    size_t span = prefetcher->locked.expected_count - 1, steps = span / (position - 1);
    if (span / steps != position - 1 || (steps >= LEAST_SAMPLE && steps * steps > span))
        return;
    for (size_t step = 2; step < steps; step++) {
        size_t next = ice_file_order_at(order, 1 + step * span / steps);
        if (!files[next].requested.footer)
            queue_task_locked(prefetcher, next, false);
    }
}

void ice_prefetcher_note_stat(struct ice_file_prefetcher *prefetcher, size_t file)
{
    ice_lock(&prefetcher->locked.lock);
    if (note_visit_locked(prefetcher)) {
        adapt_depth_locked(prefetcher, file, false);
        fetch_footers_locked(prefetcher, file, true);
    }
    prefetcher->locked.open_count++;
    ice_unlock(&prefetcher->locked.lock);
}

void ice_prefetcher_note_open(struct ice_file_prefetcher *prefetcher, size_t file)
{
    struct visits *visits = &prefetcher->locked.visits;
    ice_lock(&prefetcher->locked.lock);
    if (note_visit_locked(prefetcher) && !visits->files[file].is_opened) {
        infer_order_locked(prefetcher, file);
        visits->files[file].is_opened = true;
        if (ice_scan_plan_file(prefetcher->plan, file).recorded_size > ICE_SMALL_OBJECT_SIZE)
            visits->large_files_seen++;
        else
            visits->files[file].is_finished = true;
        visits->files_seen++;
        adapt_depth_locked(prefetcher, file, true);
        if (visits->files_seen == 3)
            fetch_sample_locked(prefetcher, file);
        if (visits->files_seen > 1)
            fetch_footers_locked(prefetcher, file, false);
    }
    prefetcher->locked.open_count++;
    ice_unlock(&prefetcher->locked.lock);
}

void ice_prefetcher_attach(struct ice_file_prefetcher *prefetcher,
                           const struct ice_served_file *served)
{
    struct ice_query *query = ice_prefetcher_lock(prefetcher);
    prefetcher->locked.open_count++;
    prefetcher->locked.chunk_count = served->chunk_count;
    query->table_size =
        served->stored ? served->stored->size * prefetcher->locked.expected_count : 0;
    ice_prefetcher_unlock(prefetcher);
}

/* A reader that closes one file may be about to open the next. */
static void watch_for_leaving(void *argument)
{
    struct ice_file_prefetcher *prefetcher = argument;
    struct ice_error ignored;
    for (bool is_watched = true; is_watched;) {
        bool is_stopping = ice_sleep(LEFT_MS / 4, &ignored) != 0;
        ice_lock(&prefetcher->locked.lock);
        bool is_back = prefetcher->locked.open_count > 0;
        bool has_left = !is_back && ice_now_ms() - prefetcher->locked.active_ms >= LEFT_MS;
        if (has_left)
            ice_prefetcher_cancel_guesses_locked(prefetcher);
        is_watched = prefetcher->locked.is_watched = !is_back && !has_left && !is_stopping;
        ice_unlock(&prefetcher->locked.lock);
    }
    ice_release(prefetcher);
}

void ice_prefetcher_detach(struct ice_file_prefetcher *prefetcher)
{
    struct ice_error ignored;
    ice_lock(&prefetcher->locked.lock);
    assert(prefetcher->locked.open_count > 0);
    prefetcher->locked.active_ms = ice_now_ms();
    if (--prefetcher->locked.open_count == 0 && !prefetcher->locked.is_watched) {
        prefetcher->locked.is_watched =
            !ice_spawn(watch_for_leaving, ice_retain(prefetcher), &ignored);
        if (!prefetcher->locked.is_watched)
            ice_release(prefetcher);
    }
    ice_unlock(&prefetcher->locked.lock);
}

void ice_prefetcher_note_reading_locked(struct ice_file_prefetcher *prefetcher, size_t file)
{
    if (note_activity_locked(prefetcher))
        prefetcher->locked.visits.files[file].is_being_read = true;
}

static bool is_finished_locked(const struct ice_file_prefetcher *prefetcher, size_t position)
{
    size_t file = ice_file_order_at(prefetcher->locked.order, position);
    return prefetcher->locked.visits.files[file].is_finished;
}

void ice_prefetcher_note_row_group_locked(struct ice_file_prefetcher *prefetcher, size_t file,
                                          const struct ice_served_file *served, uint32_t row_group,
                                          bool continues)
{
    struct visits *visits = &prefetcher->locked.visits;
    if (!note_activity_locked(prefetcher))
        return;
    uint32_t groups = ice_row_group_count(served);
    visits->files[file].is_being_read = true;
    visits->files[file].is_finished |= row_group + 1 >= groups;
    size_t position = ice_file_order_position(prefetcher->locked.order, file);
    size_t step = step_locked(prefetcher);
    if (row_group == 0 && position >= step)
        continues = is_finished_locked(prefetcher, position - step);
    /* A file counts as skipped only if the reader has looked at its footer. */
    size_t files_before = ICE_MIN(position, ICE_MAX(visits->large_files_seen, 1) - 1);
    prefetcher->locked.query.whole_files = (struct ice_pace){0};
    ice_pattern_note_row_group(&prefetcher->locked.query.pattern, served,
                               (double)files_before + (row_group + 1.0) / groups, continues);
}

void ice_prefetcher_note_return_locked(struct ice_file_prefetcher *prefetcher)
{
    struct ice_query *query = &prefetcher->locked.query;
    size_t count = prefetcher->plan->count;
    /* In a table of a few row groups, the first scan may still be learning its columns. */
    if (!note_activity_locked(prefetcher) ||
        !is_finished_locked(prefetcher, prefetcher->locked.expected_count - 1) ||
        query->pattern.row_groups.done < 8)
        return;
    for (struct file_state *state = prefetcher->locked.visits.files; count-- > 0; state++)
        *state = (struct file_state){.is_opened = state->is_opened};
    ice_pattern_clear(&query->pattern);
    query->scan++;
}

void ice_prefetch_next_files_locked(struct ice_file_prefetcher *prefetcher, size_t file,
                                    uint64_t span)
{
    const struct visits *visits = &prefetcher->locked.visits;
    const struct ice_read_pattern *pattern = &prefetcher->locked.query.pattern;
    bool is_under_way = pattern->is_joined || pattern->row_groups.done > 1;
    if (!note_activity_locked(prefetcher) ||
        (visits->files_seen < 2 && !(visits->listed && is_under_way)))
        return;
    size_t position = ice_file_order_position(prefetcher->locked.order, file);
    for (size_t last = last_position_locked(prefetcher, file, false);
         position < last && span > 0;) {
        position += step_locked(prefetcher);
        size_t next = ice_file_order_at(prefetcher->locked.order, position);
        uint64_t size = ice_scan_plan_file(prefetcher->plan, next).recorded_size;
        uint8_t sixteenths = span >= size ? 16 : (uint8_t)(span / (size / 16 + 1));
        span -= ICE_MIN(size, span);
        struct requested *requested = &visits->files[next].requested;
        uint64_t had = requested->changes == (uint16_t)pattern->changes ? requested->sixteenths : 0;
        /* The window slides, and must not cut a file into slivers. */
        bool is_due = sixteenths > had && (sixteenths == 16 || size / 16 * (sixteenths - had) >=
                                                                   2 * ICE_ROUND_TRIP_BYTES);
        if (!is_due || visits->files[next].is_being_read || size <= ICE_SMALL_OBJECT_SIZE)
            continue;
        requested->sixteenths = sixteenths;
        requested->changes = (uint16_t)pattern->changes;
        queue_task_locked(prefetcher, next, false);
    }
}
