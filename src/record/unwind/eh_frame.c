#include "record/unwind/eh_frame.h"

#include "base/search.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* Pointer encodings (DW_EH_PE_*): a format in the low half, what it is relative to in the high. */
enum {
    POINTER_NATIVE = 0x00,
    POINTER_ULEB = 0x01,
    POINTER_U16 = 0x02,
    POINTER_U32 = 0x03,
    POINTER_U64 = 0x04,
    POINTER_SLEB = 0x09,
    POINTER_I16 = 0x0a,
    POINTER_I32 = 0x0b,
    POINTER_I64 = 0x0c,
    POINTER_FORMAT = 0x0f,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_FROM_HEADER = 0x30,
    POINTER_BASE = 0x70,
    POINTER_OMITTED = 0xff,
};

static uint64_t read_leb(struct lap_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;

    do {
        byte = lap_cursor_u8(cursor);
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80);
    if (is_signed && shift < 64 && (byte & 0x40))
        value |= UINT64_MAX << shift;
    return value;
}

uint64_t lap_dwarf_uleb(struct lap_cursor *cursor)
{
    return read_leb(cursor, false);
}

int64_t lap_dwarf_sleb(struct lap_cursor *cursor)
{
    return (int64_t)read_leb(cursor, true);
}

int64_t lap_dwarf_signed(struct lap_cursor *cursor, size_t width)
{
    unsigned unused_bits = 64 - 8 * width;

    return (int64_t)(lap_cursor_uint(cursor, width) << unused_bits) >> unused_bits;
}

static uintptr_t address_of(const struct lap_cursor *cursor)
{
    return (uintptr_t)cursor->data + cursor->position;
}

uintptr_t lap_dwarf_pointer(struct lap_cursor *cursor, uint8_t encoding)
{
    uintptr_t base = (encoding & POINTER_BASE) == POINTER_FROM_ITSELF ? address_of(cursor) : 0;

    switch (encoding & POINTER_FORMAT) {
    case POINTER_NATIVE:
    case POINTER_U64:
    case POINTER_I64:
        return base + lap_cursor_u64(cursor);
    case POINTER_ULEB:
        return base + lap_dwarf_uleb(cursor);
    case POINTER_SLEB:
        return base + lap_dwarf_sleb(cursor);
    case POINTER_U16:
        return base + lap_cursor_u16(cursor);
    case POINTER_I16:
        return base + (int16_t)lap_cursor_u16(cursor);
    case POINTER_U32:
        return base + lap_cursor_u32(cursor);
    case POINTER_I32:
        return base + (int32_t)lap_cursor_u32(cursor);
    default:
        cursor->overrun = true;
        return 0;
    }
}

/* What follows a record's length. No linker writes the 64-bit form, which reads as empty. */
static struct lap_cursor record_at(uintptr_t address)
{
    uint32_t length;

    memcpy(&length, (const void *)address, sizeof(length));
    return lap_cursor_over((const void *)(address + sizeof(length)),
                           length == UINT32_MAX ? 0 : length);
}

static void parse_augmentation(const char *letters, struct lap_cursor data, struct lap_fde *fde)
{
    /* Others, such as AArch64's B and G, have no data. */
    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->address_encoding = lap_cursor_u8(&data);
        else if (*letters == 'P')
            lap_dwarf_pointer(&data, lap_cursor_u8(&data));
        else if (*letters == 'L')
            lap_cursor_u8(&data);
        else if (*letters == 'S')
            fde->signal_frame = true;
    }
}

static bool parse_common_entry(uintptr_t address, struct lap_fde *fde, bool *augmented)
{
    struct lap_cursor cursor = record_at(address);
    uint32_t id = lap_cursor_u32(&cursor);
    uint8_t version = lap_cursor_u8(&cursor);
    const char *letters = lap_cursor_string(&cursor);

    if (id != 0 || !letters || (letters[0] && letters[0] != 'z'))
        return false;
    if (version >= 4)
        lap_cursor_skip(&cursor, 2); /* The sizes of an address and of a segment selector. */
    fde->code_alignment = lap_dwarf_uleb(&cursor);
    fde->data_alignment = lap_dwarf_sleb(&cursor);
    fde->return_register = version == 1 ? lap_cursor_u8(&cursor) : lap_dwarf_uleb(&cursor);
    fde->address_encoding = POINTER_NATIVE;
    fde->signal_frame = false;
    *augmented = letters[0] == 'z';
    if (*augmented)
        parse_augmentation(letters + 1, lap_cursor_slice(&cursor, lap_dwarf_uleb(&cursor)), fde);
    fde->common_program = cursor;
    return !cursor.overrun;
}

/* False for a common entry too. */
static bool parse_fde(uintptr_t address, struct lap_fde *fde)
{
    struct lap_cursor cursor = record_at(address);
    uint32_t distance = lap_cursor_u32(&cursor);
    bool augmented;

    if (distance == 0 || !parse_common_entry((uintptr_t)cursor.data - distance, fde, &augmented))
        return false;
    fde->start = lap_dwarf_pointer(&cursor, fde->address_encoding);
    fde->size = lap_dwarf_pointer(&cursor, fde->address_encoding & POINTER_FORMAT);
    if (augmented)
        lap_cursor_skip(&cursor, lap_dwarf_uleb(&cursor));
    fde->program = cursor;
    return !cursor.overrun;
}

bool lap_fde_find(const struct lap_eh_index *index, uintptr_t address, struct lap_fde *out)
{
    size_t low =
        LAP_PARTITION(i, index->count, index->base + index->entries[i].function <= address);

    return low > 0 && parse_fde(index->base + index->entries[low - 1].record, out) &&
           address - out->start < out->size;
}

struct lap_eh_index lap_eh_index_of_header(uintptr_t header)
{
    enum {
        LONGEST_HEADER = 4 + 2 * 10
    };
    struct lap_cursor cursor = lap_cursor_over((const void *)header, header ? LONGEST_HEADER : 0);
    uint8_t version = lap_cursor_u8(&cursor);
    uint8_t section_encoding = lap_cursor_u8(&cursor);
    uint8_t count_encoding = lap_cursor_u8(&cursor);
    uint8_t table_encoding = lap_cursor_u8(&cursor);

    if (version != 1 || count_encoding == POINTER_OMITTED ||
        table_encoding != (POINTER_FROM_HEADER | POINTER_I32))
        return (struct lap_eh_index){0};
    lap_dwarf_pointer(&cursor, section_encoding);

    size_t count = lap_dwarf_pointer(&cursor, count_encoding);
    return (struct lap_eh_index){header, (const void *)address_of(&cursor),
                                 cursor.overrun ? 0 : count};
}

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

/* Section headers are not mapped, so this takes the file. */
static bool find_section(int fd, Elf64_Shdr *section)
{
    static const char wanted[] = ".eh_frame";
    Elf64_Ehdr file;
    Elf64_Shdr names;

    /* It is another file if the program was started by running the loader. */
    if (!read_at(fd, &file, sizeof(file), 0) || file.e_entry % 4096 != getauxval(AT_ENTRY) % 4096 ||
        !read_at(fd, &names, sizeof(names), file.e_shoff + file.e_shstrndx * sizeof(names)))
        return false;
    for (size_t i = 0; i < file.e_shnum; i++) {
        char name[sizeof(wanted)];

        if (read_at(fd, section, sizeof(*section), file.e_shoff + i * sizeof(*section)) &&
            read_at(fd, name, sizeof(name), names.sh_offset + section->sh_name) &&
            memcmp(name, wanted, sizeof(name)) == 0)
            return section->sh_flags & SHF_ALLOC;
    }
    return false;
}

static int compare_entries(const void *left, const void *right)
{
    const struct lap_eh_entry *a = left, *b = right;

    return (a->function > b->function) - (a->function < b->function);
}

struct lap_eh_index lap_eh_index_of_program(uintptr_t bias)
{
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    Elf64_Shdr section;
    bool found = fd >= 0 && find_section(fd, &section);

    if (fd >= 0)
        close(fd);
    if (!found)
        return (struct lap_eh_index){0};

    /* No record is smaller than its entry, and pages that stay untouched cost nothing. */
    struct lap_eh_entry *entries =
        mmap(NULL, section.sh_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (entries == MAP_FAILED)
        return (struct lap_eh_index){0};

    uintptr_t base = bias + section.sh_addr;
    struct lap_cursor cursor = lap_cursor_over((const void *)base, section.sh_size);
    size_t count = 0;

    while (lap_cursor_left(&cursor)) {
        size_t record = cursor.position;
        struct lap_fde fde;

        if (lap_cursor_skip(&cursor, lap_cursor_u32(&cursor)) && !cursor.overrun &&
            parse_fde(base + record, &fde) && fde.size)
            entries[count++] = (struct lap_eh_entry){(int32_t)(fde.start - base), (int32_t)record};
    }
    qsort(entries, count, sizeof(*entries), compare_entries);
    return (struct lap_eh_index){base, entries, count};
}
