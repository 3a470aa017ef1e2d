/* How the reading libraries report a failure: what went wrong, and where. */
#ifndef LASTLAP_ERROR_H
#define LASTLAP_ERROR_H

#include <stdint.h>

#ifndef LAP_API
#define LAP_API __attribute__((visibility("default")))
#endif

/** Functions that take a struct lap_error return one of these on failure. More may be added. */
enum lap_status {
    LAP_OK = 0,
    LAP_BAD_DATA = -1,     /**< The input breaks its format's rules. */
    LAP_TRUNCATED = -2,    /**< The input ends too early. */
    LAP_UNSUPPORTED = -3,  /**< Valid, but beyond this build or this machine. */
    LAP_OVER_LIMIT = -4,   /**< Beyond a documented limit. */
    LAP_BAD_ARGUMENT = -5, /**< The caller's fault. */
    LAP_NO_MEMORY = -6,
    LAP_SYSTEM = -7, /**< A system call failed; see system_error. */
};

#define LAP_NO_OFFSET UINT64_MAX

/** Owned by the caller and filled in on failure. It holds no resources. */
struct lap_error {
    int status;       /**< An enum lap_status. */
    int system_error; /**< The errno of LAP_SYSTEM, else 0. */
    uint64_t offset;  /**< Bytes into the file, or LAP_NO_OFFSET. */
    char path[1024];  /**< The file, or empty. A longer path keeps its end. */
    char message[512];
};

#endif
