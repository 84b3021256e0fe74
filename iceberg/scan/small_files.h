/* How much of a small file is fetched when its footer is needed.
 *
 * All of it spares its reader a request, but only if it is still in memory by then, and engines
 * `stat` every file before they open one. So a listing takes whole the files that will fit, and
 * only the footers of the others. Thread-safe; nothing here waits. */
#pragma once

#include "iceberg/scan/scan_plan.h"

/* The `enough` for ice_object_open(). Call it once for each footer that is read. */
uint64_t ice_small_files_tail(struct ice_scan_plan *plan, const struct ice_manifest_entry *entry);
/* A file of the plan is being opened, so its readers are using up what has been fetched. */
void ice_small_files_note_open(struct ice_scan_plan *plan);
