#include "topology/machine/xml.h"

#include "base/text.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 64, MOST_ELEMENTS = 1 << 20 };

struct builder {
    XML_Parser parser;
    struct weft_xml *xml;
    weft_status_t status;
    int open, depth;
    size_t element_room, string_room, string_bytes;
};

static void stop(struct builder *builder, weft_status_t status) {
    builder->status = status;
    XML_StopParser(builder->parser, XML_FALSE);
}

/* The array, moved if it had to grow; or NULL, with the old one still in place. */
static void *make_room(struct builder *builder, void *array, size_t *room, size_t bytes) {
    if (builder->status != WEFT_OK) return NULL;
    if (bytes <= *room) return array;
    void *grown = realloc(array, 2 * bytes);
    if (grown)
        *room = 2 * bytes;
    else
        stop(builder, weft_fail_memory("the document"));
    return grown;
}

static void append(struct builder *builder, const char *text, size_t length) {
    char *strings =
        make_room(builder, builder->xml->strings, &builder->string_room, builder->string_bytes + length + 1);
    if (!strings) return;
    builder->xml->strings = strings;
    memcpy(strings + builder->string_bytes, text, length);
    strings[builder->string_bytes + length] = '\0';
    builder->string_bytes += length + 1;
}

static void open_element(void *context, const char *name, const char **attributes) {
    struct builder *builder = context;
    struct weft_xml *xml = builder->xml;
    if (++builder->depth > MOST_DEPTH)
        stop(builder, weft_fail(WEFT_INVALID_ARGUMENT, "elements are nested more than %d deep", MOST_DEPTH));
    if (xml->nelements == MOST_ELEMENTS)
        stop(builder, weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d elements", MOST_ELEMENTS));
    struct weft_element *elements = make_room(builder, xml->elements, &builder->element_room,
                                              ((size_t)xml->nelements + 1) * sizeof *elements);
    if (!elements) return;
    xml->elements = elements;

    struct weft_element *element = &elements[xml->nelements];
    *element = (struct weft_element){.parent = builder->open,
                                     .line = (int)XML_GetCurrentLineNumber(builder->parser),
                                     .name = (unsigned)builder->string_bytes};
    builder->open = xml->nelements++;
    append(builder, name, strlen(name));
    for (int i = 0; i < XML_GetSpecifiedAttributeCount(builder->parser); i++)
        append(builder, attributes[i], strlen(attributes[i]));
    element->text = (unsigned)builder->string_bytes;
    append(builder, "", 0);
}

static void close_element(void *context, const char *name) {
    (void)name;
    struct builder *builder = context;
    if (builder->status != WEFT_OK) return;
    struct weft_element *element = &builder->xml->elements[builder->open];
    element->end = builder->xml->nelements;
    builder->open = element->parent;
    builder->depth--;
}

static void add_text(void *context, const char *text, int length) {
    struct builder *builder = context;
    if (builder->status != WEFT_OK || builder->open != builder->xml->nelements - 1) return;
    builder->string_bytes--; /* the text so far is the last string, and this continues it */
    append(builder, text, (size_t)length);
}

static void refuse_entity(void *context, const char *name, int is_parameter, const char *value, int length,
                          const char *base, const char *system_id, const char *public_id,
                          const char *notation) {
    (void)is_parameter, (void)value, (void)length, (void)base, (void)system_id, (void)public_id,
        (void)notation;
    stop(context,
         weft_fail(WEFT_INVALID_ARGUMENT, "it declares the entity \"%.40s\", and none is allowed", name));
}

static bool starts_with(const char *text, const char *end, const char *start) {
    return (size_t)(end - text) >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

/* XML allows nothing before its declaration, but that is where people paste comments and blank lines. */
static void blank_late_declaration(char *text, const char *end) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (starts_with(text, end, byte_order_mark)) text += strlen(byte_order_mark);
    char *next = text;
    while (next && next < end && (weft_is_space(*next) || starts_with(next, end, "<!--"))) {
        if (*next == '<' && (next = memmem(next, (size_t)(end - next), "-->", 3))) next += 2;
        if (next) next++;
    }
    if (!next || next == text || !starts_with(next, end, "<?xml ")) return;
    const char *close = memchr(next, '>', (size_t)(end - next));
    for (; close && next <= close; next++)
        if (!weft_is_space(*next)) *next = ' ';
}

static weft_status_t explain(const struct builder *builder) {
    enum XML_Error error = XML_GetErrorCode(builder->parser);
    bool ends_early = error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN ||
                      error == XML_ERROR_PARTIAL_CHAR || error == XML_ERROR_UNCLOSED_CDATA_SECTION;
    if (ends_early && builder->open >= 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "it is truncated: <%.40s> from line %d is never closed",
                         weft_xml_name(builder->xml, builder->open),
                         builder->xml->elements[builder->open].line);
    if (ends_early && builder->xml->nelements == 0)
        return weft_fail(WEFT_INVALID_ARGUMENT, "it is truncated or blank: it ends before its first element");
    return weft_fail(WEFT_INVALID_ARGUMENT, "it is not %sXML: %s",
                     builder->xml->nelements > 0 ? "well-formed " : "", XML_ErrorString(error));
}

weft_status_t weft_xml_parse(const char *origin, char *text, size_t length, struct weft_xml *xml) {
    *xml = (struct weft_xml){.origin = origin};
    struct builder builder = {.parser = XML_ParserCreate(NULL), .xml = xml, .open = -1};
    if (!builder.parser) return weft_fail_memory("an XML parser");
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, open_element, close_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    XML_SetEntityDeclHandler(builder.parser, refuse_entity);

    blank_late_declaration(text, text + length);
    if (XML_Parse(builder.parser, text, (int)length, XML_TRUE) != XML_STATUS_OK) {
        if (builder.status == WEFT_OK) builder.status = explain(&builder);
        weft_set_error("%s:%d: %s", origin, (int)XML_GetCurrentLineNumber(builder.parser), weft_error_text());
    }
    XML_ParserFree(builder.parser);
    return builder.status;
}

void weft_xml_free(struct weft_xml *xml) {
    free(xml->elements);
    free(xml->strings);
    *xml = (struct weft_xml){0};
}

const char *weft_xml_name(const struct weft_xml *xml, int element) {
    return xml->strings + xml->elements[element].name;
}

bool weft_xml_is(const struct weft_xml *xml, int element, const char *name) {
    return strcmp(weft_xml_name(xml, element), name) == 0;
}

const char *weft_xml_text(const struct weft_xml *xml, int element) {
    return xml->strings + xml->elements[element].text;
}

static const char *after(const char *string) {
    return string + strlen(string) + 1;
}

const char *weft_xml_get(const struct weft_xml *xml, int element, const char *attribute) {
    const char *end = weft_xml_text(xml, element);
    for (const char *name = after(weft_xml_name(xml, element)); name < end; name = after(after(name)))
        if (strcmp(name, attribute) == 0) return after(name);
    return "";
}

bool weft_xml_says(const struct weft_xml *xml, int element, const char *attribute, const char *words) {
    return weft_text_is(weft_text_trim(weft_xml_get(xml, element, attribute)), words);
}

int weft_xml_next(const struct weft_xml *xml, int parent, int previous, const char *name) {
    int child = previous == parent ? parent + 1 : xml->elements[previous].end;
    for (; child < xml->elements[parent].end; child = xml->elements[child].end)
        if (weft_xml_is(xml, child, name)) return child;
    return 0;
}

weft_status_t weft_xml_locate(const struct weft_xml *xml, int element, weft_status_t status) {
    if (status == WEFT_OK) return WEFT_OK;
    return weft_fail(status, "%s:%d: %s", xml->origin, xml->elements[element].line, weft_error_text());
}

weft_status_t weft_xml_refuse(const struct weft_xml *xml, int element, const char *attribute,
                              const char *wanted) {
    return weft_fail(WEFT_INVALID_ARGUMENT, "%s=\"%.60s\" in <%s> is not %s", attribute,
                     weft_xml_get(xml, element, attribute), weft_xml_name(xml, element), wanted);
}
