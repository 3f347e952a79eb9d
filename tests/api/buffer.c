#include "api/buffer.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

enum { FILLER = 0xa5, SCRIBBLE = 0x6b, GUARD = 0xc3 };

static unsigned char *obtain(size_t bytes, struct buffer_source source) {
    void *memory = NULL;
    if (source.pool) {
        EXPECT(bytes <= source.pool->bytes - source.pool->used);
        memory = source.pool->memory + source.pool->used;
        source.pool->used += bytes;
    } else if (source.shared) {
        EXPECT_OK(weft_mem_alloc(&memory, bytes));
    } else {
        memory = allocate(bytes);
    }
    return memory;
}

struct buffer buffer_open(size_t bytes, struct buffer_source source) {
    struct buffer buffer = {.bytes = bytes, .source = source, .expected = allocate(bytes)};
    buffer.allocation = obtain(source.misalignment + GUARD_BYTES + bytes + GUARD_BYTES, source);
    buffer.data = buffer.allocation + source.misalignment + GUARD_BYTES;
    memset(buffer.data - GUARD_BYTES, GUARD, GUARD_BYTES);
    memset(buffer.data, FILLER, bytes);
    memset(buffer.data + bytes, GUARD, GUARD_BYTES);
    memset(buffer.expected, FILLER, bytes);
    buffer.mirror =
        (unsigned char *)mirror_open(buffer.data - GUARD_BYTES, bytes + 2 * GUARD_BYTES) + GUARD_BYTES;
    buffer_upload(&buffer);
    return buffer;
}

void buffer_upload(const struct buffer *buffer) {
    if (buffer->data)
        mirror_write(buffer->mirror - GUARD_BYTES, buffer->data - GUARD_BYTES,
                     buffer->bytes + 2 * GUARD_BYTES);
}

void buffer_check_guards(const struct buffer *buffer, const char *what) {
    if (!buffer->data) return;
    mirror_read(buffer->data - GUARD_BYTES, buffer->mirror - GUARD_BYTES, buffer->bytes + 2 * GUARD_BYTES);
    unsigned char guard[GUARD_BYTES];
    memset(guard, GUARD, sizeof guard);
    if (memcmp(buffer->data - GUARD_BYTES, guard, sizeof guard) != 0) FAIL("a write before the %s", what);
    if (memcmp(buffer->data + buffer->bytes, guard, sizeof guard) != 0) FAIL("a write past the %s", what);
}

void buffer_check(const struct buffer *buffer, const char *what) {
    buffer_check_guards(buffer, what);
    if (!buffer->data || memcmp(buffer->data, buffer->expected, buffer->bytes) == 0) return;
    size_t first = 0, last = 0, wrong = 0;
    for (size_t i = 0; i < buffer->bytes; i++) {
        if (buffer->data[i] == buffer->expected[i]) continue;
        if (wrong++ == 0) first = i;
        last = i;
    }
    FAIL("%zu of the %s's %zu bytes are wrong, from %zu (0x%02x, not 0x%02x) to %zu", wrong, what,
         buffer->bytes, first, buffer->data[first], buffer->expected[first], last);
}

void buffer_scribble(struct buffer *buffer) {
    if (!buffer->data) return;
    memset(buffer->data, SCRIBBLE, buffer->bytes);
    memset(buffer->expected, SCRIBBLE, buffer->bytes);
}

void buffer_close(struct buffer *buffer) {
    if (!buffer->data) return;
    /* Unlike memset(), this is not dropped for coming before free(). */
    explicit_bzero(buffer->data, buffer->bytes);
    buffer_upload(buffer);
    mirror_close(buffer->mirror - GUARD_BYTES);
    if (!buffer->source.pool && buffer->source.shared) EXPECT_OK(weft_mem_free(buffer->allocation));
    if (!buffer->source.pool && !buffer->source.shared) free(buffer->allocation);
    free(buffer->expected);
    *buffer = (struct buffer){0};
}
