/* How much of a file's end is fetched when its footer is needed.
 *
 * The usual tail, which is all of a small file, spares its reader a request. But it must still be
 * in memory by then, and engines `stat` every file before they open one. So a listing takes the
 * tails that will fit, and little more than the footers of the other files. A tail is longer than
 * usual where the manifest shows that the footer is. Thread-safe; nothing here waits. */
#pragma once

#include "iceberg/scan/scan_plan.h"

struct ice_tail {
    uint64_t enough; /* for ice_object_open() */
    bool is_kept;    /* else its bytes should give way once the footer has been read */
};

/* Call it once for each footer that is read. */
struct ice_tail ice_tails_choose(struct ice_scan_plan *plan,
                                 const struct ice_manifest_entry *entry);
/* A file of the plan is being opened, so its readers are using up what has been fetched. */
void ice_tails_note_open(struct ice_scan_plan *plan);
