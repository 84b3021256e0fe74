#include "base/runtime/thread_pool.h"

#include <signal.h>
#include <string.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/runtime/clock.h"
#include "base/runtime/timeout.h"

#define IDLE_MS 10000
#define STACK_SIZE ICE_MIB
/* About as much of it as a worker touches. */
#define STACK_IN_USE ((ptrdiff_t)(48 * ICE_KIB))

struct task {
    void (*run)(void *argument);
    void *argument;
    int64_t timeout_ms;
};

struct worker {
    struct worker *prev;
    struct worker *next;
    pthread_cond_t assigned;
    struct task task;
};

static struct {
    struct ice_lock lock;
    pthread_cond_t all_gone;
    struct worker *idle; /* the most recently busy first, so that the surplus ones time out */
    size_t worker_count;
    bool draining;
    /* Each worker that ends joins the one that ended before it. */
    pthread_t last_ended;
    bool has_last_ended;
} locked = {.lock = ICE_LOCK_INITIALIZER(ICE_LOCK_THREAD_POOL),
            .all_gone = PTHREAD_COND_INITIALIZER};

static bool await_task(struct worker *worker)
{
    struct timespec until = ice_monotonic_after(IDLE_MS);
    ice_lock(&locked.lock);
    worker->task.run = NULL;
    DL_PREPEND(locked.idle, worker);
    for (bool in_time = true; !worker->task.run && !locked.draining && in_time;)
        in_time = ice_lock_wait(&locked.lock, &worker->assigned, &until);
    bool assigned = worker->task.run != NULL;
    if (!assigned)
        DL_DELETE(locked.idle, worker);
    ice_unlock(&locked.lock);
    return assigned;
}

static void count_worker_out_locked(void)
{
    assert(ice_holds_lock(&locked.lock) && locked.worker_count > 0);
    if (--locked.worker_count == 0)
        pthread_cond_broadcast(&locked.all_gone);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    ice_memory_charge(STACK_IN_USE);
    do {
        ice_timeout_swap(worker->task.timeout_ms);
        worker->task.run(worker->task.argument);
    } while (await_task(worker));
    pthread_cond_destroy(&worker->assigned);
    ice_free(worker);
    ice_memory_charge(-STACK_IN_USE);

    ice_lock(&locked.lock);
    pthread_t previous = locked.last_ended;
    bool has_previous = locked.has_last_ended;
    locked.last_ended = pthread_self();
    locked.has_last_ended = true;
    count_worker_out_locked();
    ice_unlock(&locked.lock);
    if (has_previous)
        pthread_join(previous, NULL);
    return NULL;
}

int ice_thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument,
                     struct ice_error *err)
{
    sigset_t signals;
    sigfillset(&signals);
    sigset_t previous;
    pthread_sigmask(SIG_BLOCK, &signals, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int rc = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return rc ? ice_fail(err, ENOMEM, "cannot start a thread: %s", strerror(rc)) : 0;
}

static int start_worker(struct task task, struct ice_error *err)
{
    struct worker *worker = ice_alloc(sizeof *worker);
    if (!worker)
        return ice_fail_memory(err);
    *worker = (struct worker){.assigned = PTHREAD_COND_INITIALIZER, .task = task};
    pthread_t thread;
    int rc = ice_thread_start(&thread, run_worker, worker, err);
    if (rc)
        ice_free(worker);
    return rc;
}

int ice_spawn(void (*run)(void *argument), void *argument, struct ice_error *err)
{
    struct task task = {run, argument, ice_timeout_ms()};
    ice_lock(&locked.lock);
    struct worker *worker = locked.idle;
    if (worker) {
        DL_DELETE(locked.idle, worker);
        worker->task = task;
        pthread_cond_signal(&worker->assigned);
    } else {
        locked.worker_count++;
    }
    ice_unlock(&locked.lock);

    int rc = worker ? 0 : start_worker(task, err);
    if (rc) {
        ice_lock(&locked.lock);
        count_worker_out_locked();
        ice_unlock(&locked.lock);
    }
    return rc;
}

void ice_thread_pool_drain(void)
{
    ice_lock(&locked.lock);
    locked.draining = true;
    for (struct worker *worker = locked.idle; worker; worker = worker->next)
        pthread_cond_signal(&worker->assigned);
    while (locked.worker_count > 0)
        ice_lock_wait(&locked.lock, &locked.all_gone, NULL);
    pthread_t last = locked.last_ended;
    bool has_last = locked.has_last_ended;
    locked.has_last_ended = false;
    locked.draining = false;
    ice_unlock(&locked.lock);
    if (has_last)
        pthread_join(last, NULL);
}
