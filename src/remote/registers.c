#include "remote/registers.h"

#include <elf.h>
#include <stdio.h>

/* One register, or `count` with the numbers from `first` on, `stride` bytes apart. */
struct run {
    const char *feature, *name, *type;
    unsigned size, set, offset;
    unsigned width; /* 0: the same as size. */
    unsigned count, first;
    int stride;
};

/*
 * Offsets are those of struct user_regs_struct and of the FXSAVE area, written out because a dump
 * may be served on a machine of the other kind. gdb refuses a feature that lacks a register, and
 * knows of shared libraries only if "linux" is there.
 */
static const struct run x86_64[] = {
    {"i386.core", "rax", "int64", 8, NT_PRSTATUS, 80},
    {"i386.core", "rbx", "int64", 8, NT_PRSTATUS, 40},
    {"i386.core", "rcx", "int64", 8, NT_PRSTATUS, 88},
    {"i386.core", "rdx", "int64", 8, NT_PRSTATUS, 96},
    {"i386.core", "rsi", "int64", 8, NT_PRSTATUS, 104},
    {"i386.core", "rdi", "int64", 8, NT_PRSTATUS, 112},
    {"i386.core", "rbp", "data_ptr", 8, NT_PRSTATUS, 32},
    {"i386.core", "rsp", "data_ptr", 8, NT_PRSTATUS, 152},
    {"i386.core", "r", "int64", 8, NT_PRSTATUS, 72, .count = 4, .first = 8, .stride = -8},
    {"i386.core", "r", "int64", 8, NT_PRSTATUS, 24, .count = 4, .first = 12, .stride = -8},
    {"i386.core", "rip", "code_ptr", 8, NT_PRSTATUS, 128},
    {"i386.core", "eflags", "int32", 4, NT_PRSTATUS, 144},
    {"i386.core", "cs", "int32", 4, NT_PRSTATUS, 136},
    {"i386.core", "ss", "int32", 4, NT_PRSTATUS, 160},
    {"i386.core", "ds", "int32", 4, NT_PRSTATUS, 184},
    {"i386.core", "es", "int32", 4, NT_PRSTATUS, 192},
    {"i386.core", "fs", "int32", 4, NT_PRSTATUS, 200},
    {"i386.core", "gs", "int32", 4, NT_PRSTATUS, 208},
    {"i386.core", "st", "i387_ext", 10, NT_PRFPREG, 32, .count = 8, .stride = 16},
    {"i386.core", "fctrl", "int", 4, NT_PRFPREG, 0, .width = 2},
    {"i386.core", "fstat", "int", 4, NT_PRFPREG, 2, .width = 2},
    {"i386.core", "ftag", "int", 4, NT_PRFPREG, 4, .width = 2},
    {"i386.core", "fiseg", "int", 4, NT_PRFPREG, 12},
    {"i386.core", "fioff", "int", 4, NT_PRFPREG, 8},
    {"i386.core", "foseg", "int", 4, NT_PRFPREG, 20},
    {"i386.core", "fooff", "int", 4, NT_PRFPREG, 16},
    {"i386.core", "fop", "int", 4, NT_PRFPREG, 6, .width = 2},
    {"i386.sse", "xmm", "vec128", 16, NT_PRFPREG, 160, .count = 16, .stride = 16},
    {"i386.sse", "mxcsr", "int", 4, NT_PRFPREG, 24},
    {"i386.linux", "orig_rax", "int64", 8, NT_PRSTATUS, 120},
    {"i386.segments", "fs_base", "int64", 8, NT_PRSTATUS, 168},
    {"i386.segments", "gs_base", "int64", 8, NT_PRSTATUS, 176},
    {0},
};

/* Of struct user_pt_regs and struct user_fpsimd_state. */
static const struct run aarch64[] = {
    {"aarch64.core", "x", "int64", 8, NT_PRSTATUS, 0, .count = 31, .stride = 8},
    {"aarch64.core", "sp", "data_ptr", 8, NT_PRSTATUS, 248},
    {"aarch64.core", "pc", "code_ptr", 8, NT_PRSTATUS, 256},
    {"aarch64.core", "cpsr", "int32", 4, NT_PRSTATUS, 264},
    {"aarch64.fpu", "v", "vec128", 16, NT_PRFPREG, 0, .count = 32, .stride = 16},
    {"aarch64.fpu", "fpsr", "int", 4, NT_PRFPREG, 512},
    {"aarch64.fpu", "fpcr", "int", 4, NT_PRFPREG, 516},
    {0},
};

void lap_registers_list(enum lap_arch arch, struct lap_gdb_registers *out)
{
    *out = (struct lap_gdb_registers){.arch = arch};
    for (const struct run *run = arch == LAP_ARCH_X86_64 ? x86_64 : aarch64; run->name; run++) {
        for (int i = 0; i < (int)LAP_MAX(run->count, 1); i++) {
            struct lap_register *next = &out->items[out->count++];

            *next = (struct lap_register){
                .feature = run->feature,
                .type = run->type,
                .size = run->size,
                .set = run->set,
                .offset = (size_t)((ptrdiff_t)run->offset + i * run->stride),
                .width = run->width ? run->width : run->size,
            };
            if (run->count)
                snprintf(next->name, sizeof(next->name), "%s%u", run->name, run->first + i);
            else
                snprintf(next->name, sizeof(next->name), "%s", run->name);
            if (strcmp(run->type, "code_ptr") == 0)
                out->pc = next;
        }
    }
}

const struct lap_register *lap_registers_find(const struct lap_gdb_registers *registers,
                                              const char *name)
{
    for (size_t i = 0; i < registers->count; i++)
        if (strcmp(registers->items[i].name, name) == 0)
            return &registers->items[i];
    return NULL;
}

static void describe_vector_type(struct lap_out *out)
{
    static const struct {
        const char *name, *element;
        unsigned count;
    } views[] = {
        {"v4_float", "ieee_single", 4}, {"v2_double", "ieee_double", 2}, {"v16_int8", "int8", 16},
        {"v8_int16", "int16", 8},       {"v4_int32", "int32", 4},        {"v2_int64", "int64", 2},
    };

    for (size_t i = 0; i < LAP_COUNT(views); i++)
        lap_out_format(out, "<vector id=\"%s\" type=\"%s\" count=\"%u\"/>\n", views[i].name,
                       views[i].element, views[i].count);
    lap_out_string(out, "<union id=\"vec128\">");
    for (size_t i = 0; i < LAP_COUNT(views); i++)
        lap_out_format(out, "<field name=\"%s\" type=\"%s\"/>", views[i].name, views[i].name);
    lap_out_string(out, "<field name=\"uint128\" type=\"uint128\"/></union>\n");
}

void lap_registers_describe(const struct lap_gdb_registers *registers, struct lap_out *out)
{
    lap_out_format(out,
                   "<?xml version=\"1.0\"?>\n<target version=\"1.0\">\n"
                   "<architecture>%s</architecture>\n<osabi>GNU/Linux</osabi>\n",
                   registers->arch == LAP_ARCH_X86_64 ? "i386:x86-64" : "aarch64");
    for (size_t i = 0; i < registers->count; i++) {
        const struct lap_register *item = &registers->items[i];

        if (i == 0 || strcmp(item->feature, item[-1].feature) != 0) {
            lap_out_format(out, "%s<feature name=\"org.gnu.gdb.%s\">\n", i ? "</feature>\n" : "",
                           item->feature);
            if (strcmp(item->type, "vec128") == 0)
                describe_vector_type(out);
        }
        lap_out_format(out, "<reg name=\"%s\" bitsize=\"%zu\" type=\"%s\" group=\"%s\"/>\n",
                       item->name, item->size * 8, item->type,
                       item->set == NT_PRSTATUS ? "general" : "float");
    }
    lap_out_string(out, "</feature>\n</target>\n");
}
