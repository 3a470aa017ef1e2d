/* Reads LLDB's trace bundles: a description in JSON, and the files that it names. */
#ifndef LAP_HW_BUNDLE_H
#define LAP_HW_BUNDLE_H

#include "hw/recording.h"

#define LAP_BUNDLE_DESCRIPTION "trace.json"
#define LAP_BUNDLE_TYPE "intel-pt"
#define LAP_BUNDLE_MAX_DESCRIPTION (16U << 20)

/* `folder`, empty or ending in a slash, is put before relative paths. A missing file is damage. */
int lap_bundle_read(const char *text, size_t size, const char *folder,
                    struct lap_problems *problems, struct lap_hw_recording *recording,
                    struct lap_error *err);

#endif
