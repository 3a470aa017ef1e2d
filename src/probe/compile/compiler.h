/*
 * What the files of the compiler share. It turns one field or condition, at one point, into
 * operations. A mistake is kept in `status` and compiling goes on, so it is checked once. A value
 * that cannot be had at this point is no mistake: it compiles to null.
 */
#ifndef LAP_PROBE_COMPILE_COMPILER_H
#define LAP_PROBE_COMPILE_COMPILER_H

#include "probe/agent/program.h"
#include "probe/compile/places.h"
#include "probe/compile/types.h"

struct lap_compiler {
    struct lap_probe_module *module;
    const struct lap_point *point;

    /* Looked up when the first name needs them. */
    bool has_scope;
    struct lap_scope scope;
    lap_variable_list variables;
    bool at_entry; /* The prologue has not run, so the frame holds nothing yet. */

    const struct lap_term *whole; /* The field or condition in hand. */
    LAP_VEC(struct lap_op) code;
    LAP_VEC(char) texts;
    const char *absence; /* Why a value is always null, as in "it is optimised out"; or NULL. */
    bool wants_hints;    /* A mistake may be shown, so the nearest names are worth looking for. */
    int status;
    struct lap_error *err;
};

/* Where a variable is: a DWARF expression, which may be in pieces; or a constant's bytes. */
struct lap_storage {
    struct lap_expression expression;
    const uint8_t *bytes;
    size_t size;
    uint64_t constant; /* If `bytes` is NULL and the size is not 0. */
    bool is_made;      /* By the calling convention, and not by the compiler. */
};

struct lap_operand {
    struct lap_probe_type type;
    enum {
        LAP_IN_VALUE,   /* The value is on the stack. */
        LAP_IN_MEMORY,  /* An address is on the stack, and the value lies `offset` past it. */
        LAP_IN_STORAGE, /* Nothing is on the stack, and the value is at `offset` in `storage`. */
    } where;
    uint64_t offset;
    unsigned first_bit, bits; /* Of a bit field. */
    bool is_own;              /* The memory is the frame or the module's data. */
    bool is_result;           /* It is part of $return. */
    struct lap_storage storage;
};

/* program.c */
void lap_compiler_release(struct lap_compiler *compiler);
void lap_emit_op(struct lap_compiler *compiler, enum lap_opcode code, unsigned size,
                 uint64_t operand);
void lap_emit_null(struct lap_compiler *compiler, const char *absence);
uint32_t lap_emit_text(struct lap_compiler *compiler, const char *text); /* Among the texts. */

/* Notes the first mistake, at the term or else at the whole. Gives an integer to go on with. */
struct lap_operand lap_compile_fail(struct lap_compiler *compiler, const struct lap_term *term,
                                    const char *format, ...) __attribute__((format(printf, 3, 4)));

/* expressions.c. The second gives a number or a pointer, in LAP_IN_VALUE. */
struct lap_operand lap_compile_term(struct lap_compiler *compiler, const struct lap_term *term);
struct lap_operand lap_compile_value(struct lap_compiler *compiler, const struct lap_term *term);
void lap_compile_truth(struct lap_compiler *compiler, const struct lap_term *term);

/* operands.c */
struct lap_operand lap_operand_value(struct lap_probe_type type);
struct lap_operand lap_operand_stored(struct lap_compiler *compiler, struct lap_probe_type type,
                                      struct lap_storage storage);
struct lap_operand lap_operand_load(struct lap_compiler *compiler, const struct lap_term *term,
                                    struct lap_operand operand);
struct lap_operand lap_operand_address(struct lap_compiler *compiler, const struct lap_term *term,
                                       struct lap_operand operand);
struct lap_operand lap_operand_follow(struct lap_compiler *compiler, const struct lap_term *term,
                                      struct lap_operand pointer);
struct lap_operand lap_operand_member(struct lap_compiler *compiler, const struct lap_term *term,
                                      struct lap_operand record);
struct lap_operand lap_operand_element(struct lap_compiler *compiler, const struct lap_term *term);
void lap_emit_extend(struct lap_compiler *compiler, const struct lap_probe_type *type);

/* names.c. `real` asks for the floating-point argument or result, where no type is known. */
void lap_compiler_enter_scope(struct lap_compiler *compiler);
struct lap_storage lap_variable_storage(struct lap_compiler *compiler, Dwarf_Die *variable);
struct lap_operand lap_compile_variable(struct lap_compiler *compiler, const struct lap_term *term);
struct lap_operand lap_compile_word(struct lap_compiler *compiler, const struct lap_term *term);
struct lap_operand lap_compile_argument(struct lap_compiler *compiler, const struct lap_term *term,
                                        const struct lap_probe_type *real);
struct lap_operand lap_compile_result(struct lap_compiler *compiler, const struct lap_term *term,
                                      const struct lap_probe_type *real);

/* locations.c. If all of it is in one place in memory, the first pushes that address. */
bool lap_storage_push_address(struct lap_compiler *compiler, const struct lap_storage *storage,
                              bool *is_own);
void lap_storage_push_bytes(struct lap_compiler *compiler, const struct lap_storage *storage,
                            uint64_t offset, unsigned size);
bool lap_expression_uses_frame(const struct lap_compiler *compiler,
                               const struct lap_expression *expression);

/* convention.c. Each storage is empty where the place is not certain. */
bool lap_convention_holds(struct lap_compiler *compiler);
struct lap_storage lap_convention_parameter(struct lap_compiler *compiler, Dwarf_Die *parameter);
struct lap_storage lap_convention_result(struct lap_compiler *compiler,
                                         const struct lap_probe_type *type);
struct lap_storage lap_convention_argument(struct lap_compiler *compiler, unsigned index,
                                           bool real);

/* markers.c */
struct lap_operand lap_compile_marker_argument(struct lap_compiler *compiler,
                                               const struct lap_term *term);

/* fields.c. The first pushes a string's address and how long it can be. */
void lap_compile_string(struct lap_compiler *compiler, const struct lap_term *term);
void lap_compile_field(struct lap_compiler *compiler, const struct lap_term *term,
                       struct lap_program_field *out, const char **detail);

#endif
