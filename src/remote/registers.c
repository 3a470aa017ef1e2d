#include "remote/registers.h"

#include <elf.h>
#include <stdio.h>

static void add_dumped(const struct lap_arch_info *arch, unsigned number,
                       struct lap_gdb_registers *out)
{
    const struct lap_arch_register *from = &arch->registers[number];
    struct lap_register *item = &out->items[from->gdb];
    size_t size = number == arch->flags ? 4 : 8;

    *item = (struct lap_register){
        .feature = arch->gdb_feature,
        .type = from->gdb_type ? from->gdb_type : "int64",
        .size = size,
        .set = NT_PRSTATUS,
        .offset = from->prstatus * sizeof(uint64_t),
        .width = size,
        .number = number,
    };
    snprintf(item->name, sizeof(item->name), "%s", from->gdb_name ? from->gdb_name : from->name);
    out->count++;
}

static void add_others(const struct lap_arch_other_register *run, struct lap_gdb_registers *out)
{
    for (size_t i = 0; i < LAP_MAX(run->count, 1U); i++) {
        struct lap_register *item = &out->items[out->count++];

        *item = (struct lap_register){
            .feature = run->feature,
            .type = run->type,
            .size = run->size,
            .set = run->set,
            .offset = run->offset + i * run->stride,
            .width = run->width ? run->width : run->size,
            .number = LAP_MAX_REGISTERS,
        };
        if (run->count)
            snprintf(item->name, sizeof(item->name), "%s%u", run->name, (uint8_t)i);
        else
            snprintf(item->name, sizeof(item->name), "%s", run->name);
    }
}

void lap_registers_list(const struct lap_arch_info *arch, uint64_t signature_bits,
                        struct lap_gdb_registers *out)
{
    *out = (struct lap_gdb_registers){.arch = arch, .signature_bits = signature_bits};
    for (unsigned i = 0; i < arch->register_count; i++)
        add_dumped(arch, i, out);
    for (const struct lap_arch_other_register *run = arch->other_registers; run->name[0]; run++)
        add_others(run, out);
    out->pc = &out->items[arch->registers[arch->pc].gdb];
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
                   registers->arch->gdb_name);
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
