/* Overview
 *
 * The kernel forgets an inode only under memory pressure of its own, and icefs must keep a node for
 * as long as the kernel does. Left alone, a mount of a table that commits every minute would keep
 * every name that it ever showed. So once a second, ice_tree_evict() gives memory back:
 *
 * 1. The caches drop what has lain unused for the times below, and then whatever passes the budget.
 * 2. A few batches of nodes are swept, each node in its turn, and more if they are over their share
 *    of the budget ("crowded"). A directory that has been idle loses its TTL value, which is a
 *    table's state or a namespace's listing. A name that has gone from its directory, or that is
 *    cheap to look up again, is dropped: the kernel is asked to invalidate the dentry, it answers
 *    with FORGET if nothing else uses the inode, and only that frees the node.
 * 3. The heap's free pages go back to the system.
 *
 * A served file that is still in its directory goes last, because its page cache goes with it. A
 * directory that still exists stays, so that a shell inside one keeps its way, unless it is of a
 * plentiful kind and the nodes are crowded.
 *
 * Invalidating a dentry takes the kernel's lock on the directory, which a lookup holds until it is
 * answered. So this runs on a thread of its own, and passes over directories that are busy.
 *
 * `icefsctl refresh` is the same sweep, over all nodes under one directory whatever their age,
 * after their TTL values have been loaded again. */
#include "fs/node_eviction.h"

#include "base/block_pool.h"
#include "base/runtime/cache.h"
#include "base/runtime/cancel.h"
#include "base/runtime/parallel.h"
#include "base/runtime/ttl_value.h"
#include "fs/error_entries.h"
#include "fs/table_scan.h"
#include "store/cache/ranges.h"

#define BATCH 512
#define BATCHES_PER_ROUND 4
#define LOADS_AT_ONCE 16
#define TYPICAL_NAME_SIZE 96
#define OTHER_PARENT_SIZE 16
#define TRIM_PAUSE_MS 3000

/* How long each thing may lie unused. */
#define CROWDED_MS 1000                 /* anything, while memory is short */
#define DEAD_NAME_MS 5000               /* a name that its directory has lost */
#define OVERSPENT_MS 3000               /* what is dear to lose, while the budget is passed */
#define PIN_MS 30000                    /* a table scan's pin */
#define CHEAP_NAME_MS 60000             /* a link or a file with no rows */
#define CACHED_MS (INT64_C(900) * 1000) /* a table's state, and all that is cached */

struct sweep {
    struct ice_tree *tree;
    bool crowded;   /* there are too many nodes of the sort that is being swept */
    bool overspent; /* the caches have given what they can, and the budget is still passed */
    const struct ice_node *refreshed; /* if set, only what lies under it is swept, used or not */
};

static bool should_drop_name(const struct sweep *sweep, struct ice_node *dir,
                             const struct ice_node *node)
{
    int64_t unused_ms = sweep->refreshed ? ICE_NEVER : ice_now_ms() - node->used_ms;
    if (sweep->refreshed &&
        (node->ops->is_immutable_file || !ice_node_is_within(dir, sweep->refreshed)))
        return false;
    if (node->ops->type == S_IFDIR) {
        if (node->ops->is_plentiful_directory && sweep->crowded && unused_ms > OVERSPENT_MS)
            return true;
    } else if (!node->ops->is_immutable_file) {
        /* A metadata.json holds its whole text. */
        return unused_ms > (sweep->crowded || sweep->overspent ? CROWDED_MS : CHEAP_NAME_MS);
    } else if (sweep->crowded && unused_ms > CROWDED_MS) {
        return true;
    }
    return unused_ms > DEAD_NAME_MS && dir->ops->has_lost && dir->ops->has_lost(dir, node);
}

static void sweep_name(const struct sweep *sweep, struct ice_node *dir, struct ice_node *node)
{
    /* Dropping a name waits for the directory's requests, and one may be stalled. */
    if (!dir || (dir->busy_count > 0 && !sweep->refreshed) || !should_drop_name(sweep, dir, node))
        return;
    ice_node_leave_parent(node, dir);
    sweep->tree->drop_name(sweep->tree->context, dir, node->name);
}

static void sweep_ttl_value(const struct sweep *sweep, struct ice_node *dir)
{
    int64_t unused_ms = ice_now_ms() - dir->used_ms;
    if (unused_ms > (sweep->overspent ? OVERSPENT_MS : CACHED_MS) ||
        (ice_memory_is_tight() && unused_ms > CROWDED_MS && !ice_ttl_value_left_ms(dir->ttl_value)))
        ice_ttl_value_clear(dir->ttl_value);
    if (dir->table)
        ice_table_cache_evict(dir->table);
}

static void sweep_node(const struct sweep *sweep, struct ice_node *node)
{
    if (node->ttl_value)
        sweep_ttl_value(sweep, node);
    if (!sweep->tree->drop_name || node->locked.lookup_count == 0)
        return;
    size_t count;
    struct ice_node **others = ice_node_other_parents(node, sweep->crowded, &count);
    sweep_name(sweep, node->parent, node);
    for (size_t i = 0; i < count; i++) {
        if (others[i]->locked.lookup_count == 0)
            ice_node_leave_parent(node, others[i]);
        else
            sweep_name(sweep, others[i], node);
        ice_release(others[i]);
    }
    ice_free(others);
}

static int sweep_nodes(const struct sweep *sweep, bool directories, size_t most,
                       struct ice_error *err)
{
    size_t count;
    struct ice_node **nodes = ice_node_table_take(&sweep->tree->nodes, directories, most, &count);
    if (!nodes)
        return ice_fail_memory(err);
    int rc = 0;
    for (size_t i = 0; i < count; i++) {
        if (!rc)
            rc = ice_cancel_check(err);
        if (!rc)
            sweep_node(sweep, nodes[i]);
        ice_release(nodes[i]);
    }
    ice_free(nodes);
    return rc;
}

/* The files and the directories may each take a quarter of the budget, and less if nothing else can
 * give way. */
static void evict_nodes(struct ice_tree *tree, bool directories)
{
    bool is_tight = ice_memory_is_tight();
    size_t share = ice_memory_budget() / (is_tight ? 16 : 4);
    if (!directories)
        share -= ICE_MIN(share, tree->nodes.locked.other_parent_count * OTHER_PARENT_SIZE);
    size_t affordable = share / (sizeof(struct ice_node) + TYPICAL_NAME_SIZE);
    size_t count = ice_node_table_count(&tree->nodes, directories);
    struct sweep sweep = {.tree = tree,
                          .crowded = count > affordable,
                          .overspent = ice_memory_used() > ice_memory_budget()};
    size_t usual = (size_t)BATCHES_PER_ROUND * BATCH * (directories && is_tight ? 16 : 1);
    size_t surplus = sweep.crowded ? count - affordable : 0;
    size_t left = ICE_MIN(ICE_MAX(usual, surplus), count);
    struct ice_error ignored;
    while (left > 0 && !sweep_nodes(&sweep, directories, ICE_MIN(left, BATCH), &ignored))
        left -= ICE_MIN(left, BATCH);
}

/* The heap keeps the pages of what was freed in the middle of it, where the budget cannot see them.
 * Finding them takes time, so it is done now and then, and not at all on an idle mount. */
static void return_free_pages(struct ice_tree *tree)
{
    int64_t now = ice_now_ms();
    if (now - tree->trimmed_ms < TRIM_PAUSE_MS || ice_memory_used() == tree->used_when_trimmed)
        return;
    ice_memory_return_free_pages();
    tree->trimmed_ms = now;
    tree->used_when_trimmed = ice_memory_used();
}

void ice_tree_evict(struct ice_tree *tree)
{
    assert(ice_holds_no_lock());
    int64_t now = ice_now_ms();
    ice_table_scans_unpin(now - PIN_MS);
    ice_ranges_expire(now - CACHED_MS);
    ice_cache_expire(now - CACHED_MS);
    ice_memory_trim();
    ice_blocks_release_idle();
    evict_nodes(tree, false);
    evict_nodes(tree, true);
    return_free_pages(tree);
}

struct refresh {
    struct ice_node *top;
    struct ice_node **dirs;
};

static int reload_directory(void *context, size_t index, struct ice_error *err)
{
    const struct refresh *refresh = context;
    struct ice_node *dir = refresh->dirs[index];
    bool was_named = !ice_node_is_within(dir, refresh->top) || dir == refresh->top;
    /* What nobody has loaded stays unloaded. */
    void *last = ice_ttl_value_peek(dir->ttl_value);
    void *loaded = last || was_named ? ice_ttl_value_get(dir->ttl_value, ICE_NEVER, err) : NULL;
    bool failed = !loaded && (was_named || (last && err->code != ENOENT));
    ice_release(last);
    ice_release(loaded);
    /* So that the caller's own last look at partitions/ does not hold the table back. */
    if (!failed)
        return dir->table ? ice_table_cache_await_pause(dir->table, err) : 0;
    struct ice_buf path = {0};
    ice_node_add_path(&path, dir, NULL);
    int rc = ice_context(err, "%s", ice_buf_text(&path));
    ice_buf_free(&path);
    return rc;
}

int ice_tree_refresh(struct ice_tree *tree, struct ice_node *top, struct ice_error *err)
{
    while (ice_is_error_node(top))
        top = top->parent;
    size_t count;
    struct refresh refresh = {top, ice_node_table_take(&tree->nodes, true, SIZE_MAX, &count)};
    if (!refresh.dirs)
        return ice_fail_memory(err);
    size_t kept = 0;
    struct sweep sweep = {.tree = tree, .refreshed = top};
    for (size_t i = 0; i < count; i++) {
        struct ice_node *dir = refresh.dirs[i];
        bool is_own_table = top->table && dir->table == top->table;
        if (dir->ttl_value && (is_own_table || ice_node_is_within(dir, top))) {
            if (dir->table)
                ice_table_cache_invalidate(dir->table);
            ice_ttl_value_expire(dir->ttl_value, NULL);
            sweep.refreshed = is_own_table ? dir : sweep.refreshed;
            refresh.dirs[kept++] = dir;
        } else {
            ice_release(dir);
        }
    }
    int rc = ice_parallel(kept, LOADS_AT_ONCE, reload_directory, &refresh, err);
    /* All at once: between two batches, the thread that evicts would take some. */
    if (sweep_nodes(&sweep, true, SIZE_MAX, err) || sweep_nodes(&sweep, false, SIZE_MAX, err))
        rc = ice_error_code(err);
    while (kept > 0)
        ice_release(refresh.dirs[--kept]);
    ice_free(refresh.dirs);
    return rc;
}
