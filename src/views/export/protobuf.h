/* The protocol buffer wire format, written to a lap_out in memory. */
#ifndef LAP_VIEWS_EXPORT_PROTOBUF_H
#define LAP_VIEWS_EXPORT_PROTOBUF_H

#include "base/out.h"

/* Also for bool, enum, int32 and int64 fields: convert a negative value to 64 bits first. */
void lap_protobuf_uint(struct lap_out *out, unsigned field, uint64_t value);
void lap_protobuf_fixed64(struct lap_out *out, unsigned field, uint64_t value);
void lap_protobuf_double(struct lap_out *out, unsigned field, double value);

/* Traced text, escaped as for a terminal, since a string field must be UTF-8. */
void lap_protobuf_text(struct lap_out *out, unsigned field, const char *text, size_t size);
void lap_protobuf_string(struct lap_out *out, unsigned field, const char *text);

/* What is written between these becomes the field's value: a message, or a string in pieces. */
size_t lap_protobuf_begin(struct lap_out *out, unsigned field);
void lap_protobuf_end(struct lap_out *out, size_t start);

#endif
