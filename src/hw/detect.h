/* Tells the forms of a hardware recording apart by their content. */
#ifndef LAP_HW_DETECT_H
#define LAP_HW_DETECT_H

#include "base/file.h"

enum lap_hw_form {
    LAP_FORM_NONE,
    LAP_FORM_PERF,
    LAP_FORM_COMPRESSED_PERF,
    LAP_FORM_BUNDLE,
};

enum lap_hw_form lap_hw_form_of(const struct lap_file *file);

/* The file that a folder's recording starts from, or else the path itself. To be freed. */
char *lap_hw_main_file(const char *path);

#endif
