#include "base/memory.h"

#include "base/lock.h"
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_size_t on_heap, elsewhere;
static atomic_size_t heap_peak; /* since its free pages were last returned */
static atomic_size_t budget = 512 * ICE_MIB;
static ice_reclaimer *_Atomic reclaimers[ICE_RECLAIM_TIERS];

void ice_memory_charge(ptrdiff_t bytes)
{
    atomic_fetch_add_explicit(&elsewhere, (size_t)bytes, memory_order_relaxed);
}

static void charge_heap(ptrdiff_t bytes)
{
    atomic_fetch_add_explicit(&on_heap, (size_t)bytes, memory_order_relaxed);
}

static ptrdiff_t allocation_footprint(void *memory)
{
    return memory ? (ptrdiff_t)(malloc_usable_size(memory) + sizeof(size_t)) : 0;
}

static void *charge_allocation(void *memory)
{
    charge_heap(allocation_footprint(memory));
    return memory;
}

void *ice_alloc(size_t size)
{
    return charge_allocation(malloc(size ? size : 1));
}

void *ice_calloc(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    return charge_allocation(calloc(total ? total : 1, 1));
}

void *ice_realloc(void *old, size_t size)
{
    ptrdiff_t before = allocation_footprint(old);
    void *memory = realloc(old, size ? size : 1);
    if (memory)
        charge_heap(allocation_footprint(memory) - before);
    return memory;
}

void ice_free(void *memory)
{
    charge_heap(-allocation_footprint(memory));
    free(memory);
}

char *ice_strndup(const char *text, size_t length)
{
    length = strnlen(text, length);
    char *copy = ice_alloc(length + 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

char *ice_strdup(const char *text)
{
    return ice_strndup(text, strlen(text));
}

char *ice_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : ice_alloc((size_t)length + 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

bool ice_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return true;
    size_t count = ICE_MAX(ICE_MAX(needed, *capacity * 2), 4);
    if (count > PTRDIFF_MAX / item_size)
        return false;
    void *array;
    memcpy(&array, items, sizeof array);
    array = ice_realloc(array, count * item_size);
    if (!array)
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = count;
    return true;
}

void ice_memory_set_budget(size_t bytes)
{
    budget = bytes;
}

size_t ice_memory_budget(void)
{
    return budget;
}

size_t ice_memory_spare_allowance(void)
{
    return ICE_MIN(budget / 8, 32 * ICE_MIB);
}

size_t ice_memory_used(void)
{
    return atomic_load_explicit(&on_heap, memory_order_relaxed) +
           atomic_load_explicit(&elsewhere, memory_order_relaxed);
}

bool ice_memory_has_room(size_t bytes)
{
    size_t most = budget - ice_memory_spare_allowance();
    return bytes <= most && ice_memory_used() <= most - bytes;
}

bool ice_memory_is_tight(void)
{
    return !ice_memory_has_room(0);
}

void ice_memory_set_reclaimer(enum ice_reclaim_tier tier, ice_reclaimer *release_one)
{
    reclaimers[tier] = release_one;
}

static bool release_from_first_tier(bool recent_too)
{
    for (size_t tier = 0; tier < ICE_RECLAIM_TIERS; tier++) {
        ice_reclaimer *release_one = reclaimers[tier];
        if (release_one && release_one(recent_too))
            return true;
    }
    return false;
}

static bool release_cheapest(void)
{
    return release_from_first_tier(false) || release_from_first_tier(true);
}

void ice_memory_return_free_pages(void)
{
    heap_peak = on_heap;
    malloc_trim(0);
}

/* What the heap has lost stays resident, and is no use to blocks that are mapped in its place. */
static bool heap_has_shrunk(void)
{
    size_t now = on_heap, peak = heap_peak;
    if (now > peak)
        heap_peak = now;
    size_t loss = peak - ICE_MIN(now, peak);
    return loss > budget / 32 && !ice_memory_has_room(loss);
}

void ice_memory_make_room(size_t bytes)
{
    assert(ice_holds_no_lock());
    while (!ice_memory_has_room(bytes) && release_cheapest()) {
    }
    if (heap_has_shrunk())
        ice_memory_return_free_pages();
}

void ice_memory_trim(void)
{
    ice_memory_make_room(0);
}

void ice_memory_drop_caches(void)
{
    while (release_cheapest()) {
    }
}
