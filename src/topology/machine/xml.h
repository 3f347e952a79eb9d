/* An XML document, as expat reads it. */
#ifndef WEFT_TOPOLOGY_MACHINE_XML_H
#define WEFT_TOPOLOGY_MACHINE_XML_H

#include "base/status.h"

#include <stdbool.h>

/* Elements are numbered in the document's order, from 0 for the root. */
struct weft_element {
    int parent; /* -1 for the root */
    int end;    /* the first element that is not inside it */
    int line;
    unsigned name, text; /* in `strings`. Between them lie the attributes' names and values, by turns. */
};

struct weft_xml {
    const char *origin; /* for messages; borrowed */
    int nelements;
    struct weft_element *elements;
    char *strings;
};

/* It opens no other file, and may change `text`. The document needs freeing even after a failure. */
weft_status_t weft_xml_parse(const char *origin, char *text, size_t length, struct weft_xml *xml);

void weft_xml_free(struct weft_xml *xml);

const char *weft_xml_name(const struct weft_xml *xml, int element);

bool weft_xml_is(const struct weft_xml *xml, int element, const char *name);

/* An attribute's value, or "". */
const char *weft_xml_get(const struct weft_xml *xml, int element, const char *attribute);

/* Whether an attribute is one of `words`, which are as for weft_text_is(). */
bool weft_xml_says(const struct weft_xml *xml, int element, const char *attribute, const char *words);

/* The text before its first child. */
const char *weft_xml_text(const struct weft_xml *xml, int element);

/* The first child with this name after `previous`, which is the parent to start with; 0 if there is none. */
int weft_xml_next(const struct weft_xml *xml, int parent, int previous, const char *name);

/* Puts the element's file and line before the message of a failure, and returns `status`. */
weft_status_t weft_xml_locate(const struct weft_xml *xml, int element, weft_status_t status);

/* Sets the message for an attribute that is not `wanted`, such as "a PCI address". */
weft_status_t weft_xml_refuse(const struct weft_xml *xml, int element, const char *attribute,
                              const char *wanted);

#endif
