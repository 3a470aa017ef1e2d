#include "symbols/lines.h"

#include "base/cursor.h"
#include "base/search.h"

#include <dwarf.h>

/* The state machine of DWARF 5, section 6.2. */
struct machine {
    struct lap_line_table *table;
    uint64_t code_start;

    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    bool starts_as_statement;
    const uint8_t *operand_counts; /* By opcode less one. */

    struct lap_line_row row;
    size_t first_row; /* Of the sequence in progress. */
};

static uint64_t read_leb128(struct lap_cursor *in, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = lap_cursor_u8(in);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        return is_signed && byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    return value;
}

/* libdw has decompressed the section by now. */
static struct lap_cursor line_section(Dwarf *dwarf)
{
    Elf *elf = dwarf_getelf(dwarf);
    Elf_Scn *section = lap_elf_section(elf, ".debug_line");
    Elf_Data *data = elf_getdata(section ? section : lap_elf_section(elf, ".zdebug_line"), NULL);

    return data && data->d_buf ? lap_cursor_over(data->d_buf, data->d_size)
                               : lap_cursor_over("", 0);
}

/* Leaves *in as the program that follows the header. */
static bool read_header(struct lap_cursor *in, struct machine *machine)
{
    uint64_t length = lap_cursor_u32(in);
    size_t offset_size = length == UINT32_MAX ? 8 : 4;

    *in = lap_cursor_slice(in, offset_size == 8 ? lap_cursor_u64(in) : length);

    uint16_t version = lap_cursor_u16(in);
    lap_cursor_skip(in, version >= 5 ? 2 : 0); /* The sizes of addresses and segments. */

    struct lap_cursor header = lap_cursor_slice(in, lap_cursor_uint(in, offset_size));
    machine->instruction_size = lap_cursor_u8(&header);
    lap_cursor_skip(&header, version >= 4); /* Operations in an instruction: 1, but for VLIW. */
    machine->starts_as_statement = lap_cursor_u8(&header);
    machine->line_base = (int8_t)lap_cursor_u8(&header);
    machine->line_range = lap_cursor_u8(&header);
    machine->opcode_base = lap_cursor_u8(&header);
    machine->operand_counts = lap_cursor_take(&header, machine->opcode_base - 1U);
    return version >= 2 && version <= 5 && machine->line_range && !header.overrun;
}

static void begin_sequence(struct machine *machine)
{
    machine->first_row = machine->table->rows.count;
    machine->row = (struct lap_line_row){0, 1, 1, machine->starts_as_statement};
}

static bool end_sequence(struct machine *machine)
{
    struct lap_line_table *table = machine->table;

    machine->row.ends_sequence = true;
    if (!LAP_VEC_PUSH(&table->rows, machine->row))
        return false;

    uint64_t start = table->rows.items[machine->first_row].address, end = machine->row.address;
    if (start < machine->code_start || end <= start)
        table->rows.count = machine->first_row;
    else if (!lap_ranges_add(&table->sequences, start, end, machine->first_row,
                             table->rows.count - machine->first_row))
        return false;
    begin_sequence(machine);
    return true;
}

static bool run_extended(struct machine *machine, struct lap_cursor *in)
{
    struct lap_cursor operation = lap_cursor_slice(in, read_leb128(in, false));
    uint8_t opcode = lap_cursor_u8(&operation);

    if (opcode == DW_LNE_set_address && lap_cursor_left(&operation) <= 8)
        machine->row.address = lap_cursor_uint(&operation, lap_cursor_left(&operation));
    return opcode != DW_LNE_end_sequence || end_sequence(machine);
}

static void advance(struct machine *machine, uint64_t instructions)
{
    machine->row.address += instructions * machine->instruction_size;
}

/* False when out of memory. */
static bool run_one(struct machine *machine, struct lap_cursor *in)
{
    struct lap_line_row *row = &machine->row;
    uint8_t opcode = lap_cursor_u8(in);

    if (opcode >= machine->opcode_base) {
        opcode -= machine->opcode_base;
        advance(machine, opcode / machine->line_range);
        row->line += (uint32_t)(machine->line_base + opcode % machine->line_range);
        return LAP_VEC_PUSH(&machine->table->rows, *row);
    }
    switch (opcode) {
    case 0:
        return run_extended(machine, in);
    case DW_LNS_copy:
        return LAP_VEC_PUSH(&machine->table->rows, *row);
    case DW_LNS_advance_pc:
        advance(machine, read_leb128(in, false));
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)read_leb128(in, true);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)read_leb128(in, false);
        break;
    case DW_LNS_negate_stmt:
        row->is_statement = !row->is_statement;
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (UINT8_MAX - machine->opcode_base) / machine->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += lap_cursor_u16(in);
        break;
    default:
        for (unsigned i = 0; i < machine->operand_counts[opcode - 1]; i++)
            read_leb128(in, false);
    }
    return true;
}

void lap_line_table_read(struct lap_line_table *table, Dwarf_Die *unit, uint64_t code_start)
{
    struct lap_cursor in = line_section(dwarf_cu_getdwarf(unit->cu));
    struct machine machine = {table, code_start};
    Dwarf_Attribute attribute;
    Dwarf_Word offset;

    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
        !lap_cursor_seek(&in, offset) || !read_header(&in, &machine))
        return;
    begin_sequence(&machine);
    while (lap_cursor_left(&in) && !in.overrun && run_one(&machine, &in))
        ;
    table->rows.count = machine.first_row;
    lap_ranges_sort(&table->sequences);
}

void lap_line_table_free(struct lap_line_table *table)
{
    LAP_VEC_FREE(&table->rows);
    LAP_VEC_FREE(&table->sequences);
}

const struct lap_line_row *lap_line_table_find(const struct lap_line_table *table, uint64_t address)
{
    const struct lap_address_range *sequence = lap_ranges_find(&table->sequences, address);

    if (!sequence)
        return NULL;

    const struct lap_line_row *rows = &table->rows.items[sequence->item];
    size_t after = LAP_PARTITION(i, sequence->rank, rows[i].address <= address);
    return after ? &rows[after - 1] : NULL;
}
