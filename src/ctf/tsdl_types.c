/* TSDL's compound types, declarators, and the names that are given to types. */
#include "ctf/tsdl.h"

#include "base/macros.h"

enum name_space {
    ALIASES,
    STRUCTS,
    VARIANTS,
    ENUMS,
};

enum {
    MAX_TYPE_NAME = 1024
};

typedef LAP_VEC(struct ctf_member) member_list;

static void define(struct tsdl_parser *parser, enum name_space space, const char *text,
                   const struct ctf_type *type)
{
    struct lap_pool *pool = &parser->metadata->pool;
    struct tsdl_name *name = lap_tsdl_need(parser, LAP_POOL_NEW(pool, struct tsdl_name, 1));
    uint64_t key = lap_hash(text, strlen(text), space);

    if (!name || !type)
        return;
    *name =
        (struct tsdl_name){key, text, type, lap_map_get(&parser->names, key), parser->newest_name};
    if (lap_map_put(&parser->names, key, name))
        parser->newest_name = name;
    else
        lap_tsdl_need(parser, NULL);
}

static const struct ctf_type *look_up(struct tsdl_parser *parser, enum name_space space,
                                      const char *text)
{
    static const char *const spaces[] = {"type", "struct", "variant", "enum"};
    const struct tsdl_name *name = lap_map_get(&parser->names, lap_hash(text, strlen(text), space));

    if (name && strcmp(name->text, text) == 0)
        return name->type;
    lap_tsdl_fail(parser, "%s '%s' is not declared", spaces[space], text);
    return NULL;
}

void lap_tsdl_leave_scope(struct tsdl_parser *parser, const struct tsdl_name *newest_outside)
{
    for (; parser->newest_name != newest_outside;
         parser->newest_name = parser->newest_name->older) {
        const struct tsdl_name *name = parser->newest_name;

        if (name->shadowed)
            lap_map_probe(&parser->names, name->key)->value = name->shadowed;
        else
            lap_map_remove(&parser->names, name->key);
    }
}

static bool at_name_part(const struct tsdl_parser *parser)
{
    return parser->token.kind == TSDL_WORD || lap_tsdl_at(parser, "*");
}

/*
 * An alias may be several words, as `unsigned long *` is. Where a field's name must follow, that is
 * the last of them, and goes to *declared.
 */
static const char *alias_name(struct tsdl_parser *parser, const char **declared)
{
    char words[MAX_TYPE_NAME + 1];
    size_t used = 0;

    while (at_name_part(parser)) {
        struct lap_text word = parser->token.text;

        lap_tsdl_advance(parser);
        if (declared && used && !at_name_part(parser)) {
            *declared = lap_pool_copy(&parser->metadata->pool, word.start, word.size);
            lap_tsdl_need(parser, (void *)*declared);
        } else if (word.size >= sizeof words - used) {
            lap_tsdl_fail(parser, "a type's name is longer than %d bytes", MAX_TYPE_NAME);
        } else if (!lap_text_is(word, "const")) {
            memcpy(words + used, word.start, word.size);
            used += word.size;
            words[used++] = ' ';
        }
    }
    if (!used) {
        lap_tsdl_unexpected(parser, "a type");
        return "";
    }

    char *name = lap_tsdl_need(parser, lap_pool_copy(&parser->metadata->pool, words, used - 1));
    return name ? name : "";
}

static struct ctf_location locate(struct tsdl_parser *parser, const char *dotted)
{
    static const char *const origins[CTF_SCOPE_COUNT] = {
        "trace.packet.header.",  "stream.packet.context.", "stream.event.header.",
        "stream.event.context.", "event.context.",         "event.fields.",
    };
    struct ctf_location location = {.origin = CTF_RELATIVE};
    size_t count = 1;

    for (enum ctf_scope scope = 0; scope < CTF_SCOPE_COUNT; scope++)
        if (strncmp(dotted, origins[scope], strlen(origins[scope])) == 0)
            location.origin = scope;
    if (location.origin != CTF_RELATIVE)
        dotted += strlen(origins[location.origin]);
    for (const char *at = dotted; *at; at++)
        count += *at == '.';

    char *rest = lap_tsdl_need(parser, lap_pool_string(&parser->metadata->pool, dotted));
    const char **path = LAP_POOL_NEW(&parser->metadata->pool, const char *, count);
    location.path = lap_tsdl_need(parser, path);
    while (path && rest)
        path[location.count++] = strsep(&rest, ".");
    return location;
}

static bool is_text_element(const struct ctf_type *type)
{
    return type->kind == CTF_INTEGER && type->is_character && type->bits == 8 &&
           type->alignment == 8 && !type->label_count;
}

/* Applies the `[length]` that follow a name; the first is the outermost. */
static const struct ctf_type *parse_dimensions(struct tsdl_parser *parser,
                                               const struct ctf_type *element, unsigned depth)
{
    if (depth > CTF_MAX_NESTING)
        lap_tsdl_fail(parser, "types are nested more than %d deep", CTF_MAX_NESTING);
    if (!lap_tsdl_accept(parser, "["))
        return element;

    struct tsdl_value length = lap_tsdl_value(parser);
    lap_tsdl_expect(parser, "]");
    element = parse_dimensions(parser, element, depth + 1);

    struct ctf_type *type = lap_tsdl_new_type(parser, CTF_ARRAY);
    if (!type || !element)
        return NULL;
    if (length.text)
        type->location = locate(parser, length.text);
    else
        type->length = lap_tsdl_unsigned(parser, "a length", length, UINT64_MAX);
    if (is_text_element(element)) {
        type->kind = CTF_TEXT;
        type->alignment = type->bits = 8;
    } else {
        type->element = element;
    }
    return lap_tsdl_seal(parser, type);
}

static const struct ctf_type *parse_specifier(struct tsdl_parser *parser, const char **declared);

/* TYPE NAME[LENGTH], NAME...; Without `members` the names become aliases. */
static void parse_declaration(struct tsdl_parser *parser, member_list *members)
{
    const char *name = NULL;
    const struct ctf_type *base = parse_specifier(parser, &name);

    /* `struct name { ... };` only declares the type. */
    if (!name && lap_tsdl_accept(parser, ";"))
        return;
    do {
        struct ctf_member member = {.name = name ? name : lap_tsdl_word(parser)};

        name = NULL;
        member.type = parse_dimensions(parser, base, 0);
        if (!member.type)
            return;
        if (!members)
            define(parser, ALIASES, member.name, member.type);
        else if (!LAP_VEC_PUSH(members, member))
            lap_tsdl_need(parser, NULL);
    } while (lap_tsdl_accept(parser, ","));
    lap_tsdl_expect(parser, ";");
}

static bool parse_alias(struct tsdl_parser *parser)
{
    if (lap_tsdl_accept(parser, "typedef")) {
        parse_declaration(parser, NULL);
        return true;
    }
    if (!lap_tsdl_accept(parser, "typealias"))
        return false;

    const struct ctf_type *type = parse_dimensions(parser, lap_tsdl_type(parser), 0);
    lap_tsdl_expect(parser, ":=");
    define(parser, ALIASES, alias_name(parser, NULL), type);
    lap_tsdl_expect(parser, ";");
    return true;
}

static void parse_members(struct tsdl_parser *parser, struct ctf_type *type)
{
    const struct tsdl_name *outside = parser->newest_name;
    member_list members = {0};

    while (lap_tsdl_more(parser, "}"))
        if (!parse_alias(parser))
            parse_declaration(parser, &members);
    lap_tsdl_leave_scope(parser, outside);
    type->members = lap_tsdl_need(parser, CTF_KEEP(&parser->metadata->pool, &members));
    type->member_count = members.count;
    LAP_VEC_FREE(&members);
}

static const char *optional_name(struct tsdl_parser *parser)
{
    return parser->token.kind == TSDL_WORD ? lap_tsdl_word(parser) : NULL;
}

static const struct ctf_type *named(struct tsdl_parser *parser, enum name_space space,
                                    const char *name)
{
    if (name)
        return look_up(parser, space, name);
    lap_tsdl_unexpected(parser, "a name or '{'");
    return NULL;
}

static struct ctf_type *copy_of(struct tsdl_parser *parser, const struct ctf_type *original)
{
    struct ctf_type *type = original ? lap_tsdl_new_type(parser, original->kind) : NULL;

    if (type)
        *type = *original;
    return type;
}

static const struct ctf_type *finish(struct tsdl_parser *parser, enum name_space space,
                                     const char *name, struct ctf_type *type)
{
    type->name = name;

    const struct ctf_type *sealed = lap_tsdl_seal(parser, type);
    if (name)
        define(parser, space, name, sealed);
    return sealed;
}

/* `align` may also be the name of the field that is being declared. */
static bool at_alignment(const struct tsdl_parser *parser)
{
    if (!lap_tsdl_at(parser, "align"))
        return false;

    struct tsdl_parser ahead = *parser;
    lap_tsdl_advance(&ahead);
    return lap_tsdl_at(&ahead, "(");
}

static void parse_alignment(struct tsdl_parser *parser, struct ctf_type *type)
{
    lap_tsdl_expect(parser, "align");
    lap_tsdl_expect(parser, "(");
    type->alignment =
        (uint32_t)lap_tsdl_unsigned(parser, "align", lap_tsdl_value(parser), CTF_MAX_ALIGNMENT);
    lap_tsdl_expect(parser, ")");
}

static const struct ctf_type *parse_struct(struct tsdl_parser *parser)
{
    const char *name = optional_name(parser);
    struct ctf_type *type;

    if (!lap_tsdl_accept(parser, "{")) {
        const struct ctf_type *known = named(parser, STRUCTS, name);

        if (!at_alignment(parser) || !(type = copy_of(parser, known)))
            return known;
        parse_alignment(parser, type);
        return lap_tsdl_seal(parser, type);
    }
    if (!(type = lap_tsdl_new_type(parser, CTF_STRUCT)))
        return NULL;
    parse_members(parser, type);
    if (at_alignment(parser))
        parse_alignment(parser, type);
    return finish(parser, STRUCTS, name, type);
}

static const struct ctf_type *parse_variant(struct tsdl_parser *parser)
{
    const char *name = optional_name(parser);
    struct ctf_location tag = {0};

    if (lap_tsdl_accept(parser, "<")) {
        tag = locate(parser, lap_tsdl_dotted_words(parser));
        lap_tsdl_expect(parser, ">");
    }

    bool has_body = lap_tsdl_accept(parser, "{");
    struct ctf_type *type = has_body ? lap_tsdl_new_type(parser, CTF_VARIANT)
                                     : copy_of(parser, named(parser, VARIANTS, name));
    if (!type)
        return NULL;
    if (tag.count)
        type->location = tag;
    if (!has_body)
        return type;
    parse_members(parser, type);
    return finish(parser, VARIANTS, name, type);
}

static const struct ctf_type *parse_enum(struct tsdl_parser *parser)
{
    const char *name = optional_name(parser);
    const struct ctf_type *base;

    if (lap_tsdl_accept(parser, ":"))
        base = lap_tsdl_type(parser);
    else if (lap_tsdl_at(parser, "{"))
        base = look_up(parser, ALIASES, "int");
    else
        return named(parser, ENUMS, name);

    struct ctf_type *type = copy_of(parser, base);
    if (!type)
        return NULL;
    if (type->kind != CTF_INTEGER)
        lap_tsdl_fail(parser, "an enumeration must be of integers");
    lap_tsdl_expect(parser, "{");
    lap_tsdl_enumerators(parser, type);
    return finish(parser, ENUMS, name, type);
}

static const struct ctf_type *parse_specifier(struct tsdl_parser *parser, const char **declared)
{
    static const struct {
        const char *keyword;
        const struct ctf_type *(*parse)(struct tsdl_parser *parser);
    } kinds[] = {
        {"integer", lap_tsdl_integer}, {"floating_point", lap_tsdl_float},
        {"string", lap_tsdl_string},   {"struct", parse_struct},
        {"variant", parse_variant},    {"enum", parse_enum},
    };

    if (parser->depth > CTF_MAX_NESTING)
        lap_tsdl_fail(parser, "types are nested more than %d deep", CTF_MAX_NESTING);
    lap_tsdl_accept(parser, "const");
    for (size_t i = 0; i < LAP_COUNT(kinds); i++)
        if (lap_tsdl_accept(parser, kinds[i].keyword)) {
            parser->depth++;
            const struct ctf_type *type = kinds[i].parse(parser);
            parser->depth--;
            return type;
        }
    return look_up(parser, ALIASES, alias_name(parser, declared));
}

const struct ctf_type *lap_tsdl_type(struct tsdl_parser *parser)
{
    return parse_specifier(parser, NULL);
}

static bool at_named_type(const struct tsdl_parser *parser)
{
    return lap_tsdl_at(parser, "struct") || lap_tsdl_at(parser, "variant") ||
           lap_tsdl_at(parser, "enum");
}

bool lap_tsdl_type_declaration(struct tsdl_parser *parser)
{
    if (!at_named_type(parser))
        return parse_alias(parser);
    while (at_named_type(parser))
        lap_tsdl_type(parser);
    lap_tsdl_expect(parser, ";");
    return true;
}
