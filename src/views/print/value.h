/* C values, as debug information describes them, as text and as JSON. */
#ifndef LAP_VIEWS_PRINT_VALUE_H
#define LAP_VIEWS_PRINT_VALUE_H

#include "analysis/typed.h"
#include "views/json.h"

/* Lines after the first start with `indent` spaces. No newline at the end. */
void lap_value_write(struct lap_out *out, const struct lap_value *value, int indent);

/* The type's name and the value: whole lines, or nothing. */
void lap_typed_write(struct lap_out *out, const struct lap_reference *reference,
                     const struct lap_typed *typed, int indent);

/* Under the value's own name. Returns whether anything within it was left out. */
bool lap_json_value(struct lap_json *json, const struct lap_value *value);

#endif
