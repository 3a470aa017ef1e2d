/* Probes: a place, its fields and a condition. */
#include "probe/script/parser.h"

#include "base/scope.h"

#include <stdio.h>

#define RETURN_SUFFIX ".return"
#define MARKER_PREFIX "usdt:"

static struct lap_text before(struct lap_text text, const char *at)
{
    return (struct lap_text){text.start, (size_t)(at - text.start)};
}

static struct lap_text from(struct lap_text text, const char *at)
{
    return (struct lap_text){at, text.size - (size_t)(at - text.start)};
}

static bool take_prefix(struct lap_text *text, const char *prefix)
{
    bool found = text->size >= strlen(prefix) &&
                 lap_text_is_keyword(before(*text, text->start + strlen(prefix)), prefix);

    if (found)
        *text = from(*text, text->start + strlen(prefix));
    return found;
}

static bool take_suffix(struct lap_text *text, const char *suffix)
{
    bool found =
        text->size >= strlen(suffix) &&
        lap_text_is_keyword(from(*text, text->start + text->size - strlen(suffix)), suffix);

    if (found)
        text->size -= strlen(suffix);
    return found;
}

/* The last colon that is not half of "::", nor in a string; NULL if there is none. */
static const char *last_colon(struct lap_text text)
{
    const char *found = NULL;

    for (size_t i = 0; i < text.size && text.start[i] != '"' && text.start[i] != '\''; i++) {
        if (text.start[i] == ':' && i + 1 < text.size && text.start[i + 1] == ':')
            i++;
        else if (text.start[i] == ':')
            found = text.start + i;
    }
    return found;
}

static void split_place(struct lap_parser *parser, struct lap_text place, struct lap_probe *probe)
{
    const char *bang = memchr(place.start, '!', place.size);
    struct lap_text module = before(place, bang ? bang : place.start), rest = module;
    uint64_t line = 0;

    if (bang && !take_suffix(&rest, "operator")) {
        probe->module = lap_parser_copy(parser, module);
        place = from(place, bang + 1);
    }
    if (take_prefix(&place, MARKER_PREFIX))
        probe->kind = LAP_PLACE_MARKER;
    else if (take_suffix(&place, RETURN_SUFFIX))
        probe->kind = LAP_PLACE_RETURN;

    const char *colon = last_colon(place);
    if (colon && probe->kind == LAP_PLACE_MARKER) {
        probe->provider = lap_parser_copy(parser, before(place, colon));
        place = from(place, colon + 1);
    } else if (colon && !memchr(place.start, '[', place.size)) { /* Not f[abi:cxx11]. */
        if (probe->kind == LAP_PLACE_RETURN || !lap_parse_uint(from(place, colon + 1), &line) ||
            line - 1 >= INT32_MAX)
            lap_parser_fail(parser, probe->position,
                            "'%.100s' is neither FILE:LINE nor usdt:PROVIDER:MARKER", probe->place);
        probe->kind = LAP_PLACE_LINE;
        probe->line = (unsigned)line;
        place = before(place, colon);
    }
    probe->name = lap_parser_copy(parser, place);
    if (!place.size || (probe->module && !module.size) || (probe->provider && !*probe->provider))
        lap_parser_fail(parser, probe->position, "a name is missing in '%.100s'", probe->place);
}

static void parse_place(struct lap_parser *parser, struct lap_probe *probe)
{
    const struct lap_token *token = &parser->token;
    bool quoted = token->kind == LAP_TOKEN_STRING;

    if (strchr("{}$,=()'", *token->text.start) || (*token->text.start == '"' && !quoted)) {
        lap_parser_expected(parser, "a function, FILE:LINE or usdt:PROVIDER:MARKER");
        return;
    }
    if (!quoted)
        lap_parser_widen(parser);

    struct lap_text place = {token->text.start + quoted, token->text.size - 2 * (size_t)quoted};
    probe->place = lap_parser_copy(parser, place);
    split_place(parser, place, probe);
    lap_parser_advance(parser);
}

/* The last word of a value, leaving out subscripts and lengths; NULL if it has none. */
static const char *last_word(struct lap_parser *parser, const struct lap_term *term)
{
    const char *word;

    switch (term->kind) {
    case LAP_TERM_INTEGER:
    case LAP_TERM_REAL:
    case LAP_TERM_STRING:
        return NULL;
    case LAP_TERM_ARGUMENT:
        return lap_pool_format(&parser->script->pool, "arg%u", (unsigned)term->integer);
    case LAP_TERM_RETURN:
        return "return";
    case LAP_TERM_WORD:
        word = lap_parser_copy(parser, lap_text_of(term->text));
        for (char *c = (char *)word; *c; c++)
            *c = *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c;
        return word;
    case LAP_TERM_VARIABLE:
    case LAP_TERM_MEMBER:
        word = strrchr(term->text, ':');
        return word ? word + 1 : term->text;
    case LAP_TERM_BINARY:
        word = last_word(parser, term->right);
        return word ? word : last_word(parser, term->left);
    default:
        return last_word(parser, term->left);
    }
}

static bool has_field(const struct lap_probe *probe, const char *name)
{
    for (size_t i = 0; i < probe->field_count; i++)
        if (probe->fields[i].name && strcmp(probe->fields[i].name, name) == 0)
            return true;
    return false;
}

/* Those without a name get one last, so that they take none that was given: len, len_2. */
static void name_fields(struct lap_parser *parser, struct lap_probe *probe)
{
    for (size_t i = 0; i < probe->field_count && parser->status == 0; i++) {
        struct lap_probe_field *field = &probe->fields[i];
        const char *word = field->name ? NULL : last_word(parser, field->value);
        char name[256];

        if (!field->name && (!word || !*word)) {
            lap_parser_fail(parser, field->value->position, "this field needs a name: NAME=VALUE");
        } else if (word) {
            snprintf(name, sizeof name, "%.200s", word);
            for (unsigned number = 2; has_field(probe, name); number++)
                snprintf(name, sizeof name, "%.200s_%u", word, number);
            field->name = lap_parser_copy(parser, lap_text_of(name));
        }
    }
}

static void parse_field(struct lap_parser *parser, struct lap_probe *probe)
{
    struct lap_token first = parser->token;
    struct lap_parser ahead = *parser;
    const char *name = NULL;

    lap_parser_advance(&ahead);
    if (first.kind == LAP_TOKEN_WORD && lap_parser_accept(&ahead, "=")) {
        parser->token = ahead.token;
        name = lap_parser_copy(parser, first.text);
        if (has_field(probe, name))
            lap_parser_fail(parser, first.position, "a second field is named '%.64s'", name);
    }
    if (probe->field_count == LAP_PROBE_FIELDS)
        lap_parser_fail(parser, first.position, "a probe has at most %d fields", LAP_PROBE_FIELDS);

    const struct lap_term *value = lap_parser_expression(parser);
    if (value)
        probe->fields[probe->field_count++] = (struct lap_probe_field){name, value};
}

/* Up to the closing brace, or without braces to the end. */
static void parse_fields(struct lap_parser *parser, struct lap_probe *probe, bool braced)
{
    const struct lap_token *token = &parser->token;
    bool separated = true;

    while (token->kind != LAP_TOKEN_END && !(braced && lap_text_is(token->text, "}"))) {
        if (lap_parser_accept(parser, ",") || lap_parser_accept(parser, ";")) {
            separated = true;
        } else if (separated || token->starts_line) {
            parse_field(parser, probe);
            separated = false;
        } else {
            lap_parser_expected(parser, braced ? "',' or '}'" : "','");
        }
    }
    if (braced && !lap_parser_accept(parser, "}"))
        lap_parser_expected(parser, "'}'");
    name_fields(parser, probe);
}

/* NULL when out of memory. */
static struct lap_probe *begin_probe(struct lap_parser *parser)
{
    struct lap_probe *probe = lap_parser_alloc(parser, sizeof *probe);

    parser->terms = 0;
    if (probe)
        probe->position = parser->token.position;
    return probe;
}

static void end_probe(struct lap_parser *parser, const struct lap_probe *probe)
{
    if (parser->status == 0 && !LAP_VEC_PUSH(&parser->script->probes, probe))
        parser->status = lap_fail_memory(parser->err);
}

static void parse_probe(struct lap_parser *parser)
{
    const struct lap_token *token = &parser->token;
    struct lap_probe *probe = begin_probe(parser);
    struct lap_text start = token->text;

    if (!probe)
        return;
    parse_place(parser, probe);

    bool has_fields = lap_parser_accept(parser, "{");
    if (has_fields)
        parse_fields(parser, probe, true);

    /* The next probe may be of if.c:12. */
    struct lap_parser ahead = *parser;
    lap_parser_widen(&ahead);
    if (!(token->starts_line && memchr(ahead.token.text.start, '.', ahead.token.text.size)) &&
        lap_parser_accept(parser, "if"))
        probe->condition = lap_parser_expression(parser);
    if (parser->status < 0)
        return;
    probe->source = lap_parser_copy(parser, before(start, parser->taken));
    if (probe->condition && lap_text_is(token->text, "="))
        lap_parser_fail(parser, token->position, "a probe cannot assign; to compare, write '=='");
    else if (probe->condition && lap_text_is(token->text, "{"))
        lap_parser_fail(parser, token->position, "the fields come before the condition");
    else if (token->kind != LAP_TOKEN_END && !token->starts_line && !lap_parser_accept(parser, ";"))
        lap_parser_expected(parser, probe->condition ? "an operator or a new line"
                                    : has_fields     ? "'if' or a new line"
                                                     : "'{', 'if' or a new line");
    end_probe(parser, probe);
}

int lap_script_add(struct lap_script *script, const char *origin, struct lap_text text,
                   struct lap_error *err)
{
    struct lap_parser parser = {.script = script, .err = err};

    text = text.size ? text : lap_text_of("");
    lap_parser_start(&parser, origin, text, text);
    while (parser.status == 0 && parser.token.kind != LAP_TOKEN_END)
        if (!lap_parser_accept(&parser, ";"))
            parse_probe(&parser);
    return parser.status;
}

LAP_DEFINE_AUTO(FILE, fclose)

int lap_script_add_file(struct lap_script *script, const char *path, struct lap_error *err)
{
    /* Read and not mapped, since it may be a pipe. */
    LAP_AUTO(fclose) FILE *file = fopen(path, "re");
    if (!file)
        return lap_fail_errno(err, path, "cannot open it");

    LAP_AUTO_FREE char *text = malloc(LAP_SCRIPT_BYTES + 1);
    if (!text)
        return lap_fail_memory(err);

    size_t size = fread(text, 1, LAP_SCRIPT_BYTES + 1, file);
    if (ferror(file))
        return lap_fail_errno(err, path, "cannot read it");
    if (size > LAP_SCRIPT_BYTES)
        return lap_fail_in(err, path,
                           lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                                    "a file of probes is at most %d MiB", LAP_SCRIPT_BYTES >> 20));
    return lap_script_add(script, path, (struct lap_text){text, size}, err);
}

struct lap_text lap_script_next_rule(struct lap_text *rules)
{
    struct lap_text rule = {rules->start, 0};

    for (bool quoted = false; rule.size < rules->size; rule.size++) {
        char c = rule.start[rule.size];

        if (c == '\n' || (c == ';' && !quoted))
            break;
        quoted ^= c == '"';
    }
    *rules = from(*rules, rule.start + rule.size + (rule.size < rules->size));
    return lap_text_trim(rule);
}

int lap_script_add_extra(struct lap_script *script, const char *origin, struct lap_text rules,
                         struct lap_text rule, struct lap_error *err)
{
    struct lap_parser parser = {.script = script, .err = err};
    const char *colon = last_colon(rule);

    lap_parser_start(&parser, origin, rules, rule);

    struct lap_probe *probe = begin_probe(&parser);
    if (!probe || parser.status < 0)
        return parser.status;
    if (!colon || colon == rule.start)
        return lap_mistake(err, probe->position, "expected EVENT:WHAT, such as net.*:backtrace");
    probe->kind = LAP_PLACE_TRACEPOINT;
    probe->source = lap_parser_copy(&parser, rule);
    probe->place = probe->name = lap_parser_copy(&parser, lap_text_trim(before(rule, colon)));
    if (strchr(probe->name, ':') && strchr(probe->name, ','))
        return lap_mistake(err, probe->position, "rules are separated by ';'");
    lap_parser_start(&parser, origin, rules, from(rule, colon + 1));
    parse_fields(&parser, probe, false);
    if (!probe->field_count)
        lap_parser_expected(&parser, "a field such as $name");
    end_probe(&parser, probe);
    return parser.status;
}

void lap_script_free(struct lap_script *script)
{
    LAP_VEC_FREE(&script->probes);
    lap_pool_free(&script->pool);
}
