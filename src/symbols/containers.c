/*
 * The layouts are those that each library's ABI fixes. DWARF may not give them: clang only declares
 * std::string, and leaves its members to the library's own debug information.
 */
#include "symbols/containers.h"

#include "base/macros.h"
#include "symbols/binary.h"

#include <dwarf.h>

enum library {
    NEITHER,
    LIBSTDCXX,
    LIBSTDCXX_11, /* std::__cxx11, where its present string is. */
    LIBCXX,
};

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_named(Dwarf_Die *die, const char *name)
{
    const char *own = dwarf_diename(die);

    return own && strcmp(own, name) == 0;
}

static enum library library_of(Dwarf_Die *type)
{
    LAP_AUTO_FREE Dwarf_Die *scopes = NULL;
    int count = dwarf_getscopes_die(type, &scopes); /* The type first, and its unit last. */

    if (count < 3 || count > 4 || !is_named(&scopes[count - 2], "std"))
        return NEITHER;
    return count == 3                        ? LIBSTDCXX
           : is_named(&scopes[1], "__cxx11") ? LIBSTDCXX_11
           : is_named(&scopes[1], "__1")     ? LIBCXX
                                             : NEITHER;
}

static bool read_string(enum library library, struct lap_cursor *object, struct lap_contents *out)
{
    if (library == LIBSTDCXX_11) {
        out->address = lap_cursor_u64(object);
        out->count = lap_cursor_u64(object);
        return true;
    }
    if (library != LIBCXX)
        return false;

    /* The lowest bit says that the text is too long to lie in the object. */
    uint8_t first = lap_cursor_u8(object);
    if (!(first & 1)) {
        out->count = first >> 1;
        out->bytes = lap_cursor_take(object, out->count);
        return out->count < 23;
    }
    lap_cursor_seek(object, 8);
    out->count = lap_cursor_u64(object);
    out->address = lap_cursor_u64(object);
    return true;
}

static bool read_view(enum library library, struct lap_cursor *object, struct lap_contents *out)
{
    uint64_t first = lap_cursor_u64(object), second = lap_cursor_u64(object);

    out->address = library == LIBCXX ? first : second;
    out->count = library == LIBCXX ? second : first;
    return true;
}

static bool find_parameter(Dwarf_Die *type, int tag, Dwarf_Die *out)
{
    bool found = dwarf_child(type, out) == 0;

    while (found && dwarf_tag(out) != tag)
        found = dwarf_siblingof(out, out) == 0;
    return found;
}

static bool find_element(Dwarf_Die *type, struct lap_contents *out)
{
    Dwarf_Die parameter;

    return find_parameter(type, DW_TAG_template_type_parameter, &parameter) &&
           lap_die_type(&parameter, &out->element) &&
           dwarf_aggregate_size(&out->element, &out->element_size) == 0 && out->element_size;
}

static bool read_vector(Dwarf_Die *type, struct lap_cursor *object, struct lap_contents *out)
{
    uint64_t start = lap_cursor_u64(object), end = lap_cursor_u64(object);

    /* One that is larger has an allocator with state, which may come first. */
    if (dwarf_bytesize(type) != 24 || !find_element(type, out) || end < start ||
        lap_cursor_u64(object) < end || (end - start) % out->element_size)
        return false;
    out->address = start;
    out->count = (end - start) / out->element_size;
    return true;
}

static bool read_span(Dwarf_Die *type, struct lap_cursor *object, struct lap_contents *out)
{
    Dwarf_Die extent;

    if (!find_element(type, out) || !find_parameter(type, DW_TAG_template_value_parameter, &extent))
        return false;
    out->address = lap_cursor_u64(object);
    out->count = dwarf_bytesize(type) > 8 ? lap_cursor_u64(object)
                                          : lap_die_number(&extent, DW_AT_const_value, 0);
    return true;
}

bool lap_container_contents(Dwarf_Die *type, struct lap_cursor object, struct lap_contents *out)
{
    const char *name = dwarf_diename(type);
    bool is_string =
        starts_with(name, "basic_string<char, std::char_traits<char>, std::allocator<");
    bool is_view = starts_with(name, "basic_string_view<char,");
    bool is_vector = starts_with(name, "vector<") && !starts_with(name, "vector<bool,");

    if (!is_string && !is_view && !is_vector && !starts_with(name, "span<"))
        return false;

    enum library library = library_of(type);
    *out = (struct lap_contents){.is_text = is_string || is_view, .element_size = 1};
    return library != NEITHER &&
           (is_string   ? read_string(library, &object, out)
            : is_view   ? read_view(library, &object, out)
            : is_vector ? read_vector(type, &object, out)
                        : read_span(type, &object, out)) &&
           !object.overrun && out->count >> 40 == 0;
}

/* The replacement is no longer than what it replaces. */
static void splice(char *at, size_t length, const char *replacement)
{
    const char *rest = at + length;

    memmove(mempcpy(at, replacement, strlen(replacement)), rest, strlen(rest) + 1);
}

/* How long the template argument is that starts here, with its comma. */
static size_t argument_length(const char *at)
{
    size_t length = 1;

    for (int depth = 0; at[length] && (depth || !strchr(",>", at[length])); length++)
        depth += (at[length] == '<') - (at[length] == '>');
    return length;
}

void lap_container_simplify_name(char *name)
{
    static const char *const defaults[] = {
        ", std::allocator<", ", std::char_traits<",    ", std::less<",           ", std::hash<",
        ", std::equal_to<",  ", std::default_delete<", ", 18446744073709551615",
    };
    static const char *const synonyms[][2] = {
        {"std::__cxx11::", "std::"},
        {"basic_string<char>", "string"},
        {"basic_string_view<char>", "string_view"},
    };

    for (size_t i = 0; i < LAP_COUNT(defaults); i++)
        for (char *at; (at = strstr(name, defaults[i]));)
            splice(at, argument_length(at), "");
    for (size_t i = 0; i < LAP_COUNT(synonyms); i++)
        for (char *at; (at = strstr(name, synonyms[i][0]));)
            splice(at, strlen(synonyms[i][0]), synonyms[i][1]);
}
