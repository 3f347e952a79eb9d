/* Address vectors, which are tables. */
#include "objects.h"

#include <stdlib.h>
#include <string.h>

fi_addr_t addresses_find(const struct address_vector *vector, const struct address *address) {
    for (size_t i = 0; i < vector->count; i++)
        if (memcmp(&vector->entries[i], address, sizeof *address) == 0) return i;
    return FI_ADDR_NOTAVAIL;
}

/* As on EFA, an address that is there already keeps its number. */
static fi_addr_t insert_one(struct address_vector *vector, const void *bytes) {
    struct address address;
    memcpy(&address, bytes, sizeof address);
    if (address.magic != ADDRESS_MAGIC || address.nic >= MOST_NICS) return FI_ADDR_NOTAVAIL;
    fi_addr_t known = addresses_find(vector, &address);
    if (known != FI_ADDR_NOTAVAIL) return known;
    vector->entries = resized(vector->entries, (vector->count + 1) * sizeof address);
    vector->entries[vector->count] = address;
    return vector->count++;
}

static int insert(struct fid_av *handle, const void *addresses, size_t count, fi_addr_t *numbers,
                  uint64_t flags, void *context) {
    (void)flags, (void)context;
    struct address_vector *vector = (struct address_vector *)handle;
    ENTER(vector->domain);
    int inserted = 0;
    for (size_t i = 0; i < count; i++) {
        fi_addr_t number = insert_one(vector, (const char *)addresses + i * sizeof(struct address));
        if (numbers) numbers[i] = number;
        inserted += number != FI_ADDR_NOTAVAIL;
    }
    return inserted;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libfabric fixes the type */
static int remove_entries(struct fid_av *handle, fi_addr_t *numbers, size_t count, uint64_t flags) {
    (void)flags;
    struct address_vector *vector = (struct address_vector *)handle;
    ENTER(vector->domain);
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] >= vector->count || !vector->entries[numbers[i]].magic) return -FI_EINVAL;
        vector->entries[numbers[i]] = (struct address){0};
    }
    return 0;
}

static int close_vector(struct fid *handle) {
    struct address_vector *vector = (struct address_vector *)handle;
    ENTER(vector->domain);
    DEMAND(!vector->users, "an address vector is closed before its endpoint");
    vector->domain->users--;
    free(vector->entries);
    free(vector);
    return 0;
}

int addresses_open(struct fid_domain *handle, struct fi_av_attr *attr, struct fid_av **opened,
                   void *context) {
    static struct fi_ops basics = {.size = sizeof basics, .close = close_vector};
    static struct fi_ops_av calls = {.size = sizeof calls, .insert = insert, .remove = remove_entries};
    struct domain *domain = (struct domain *)handle;
    ENTER(domain);
    if (attr->name || attr->flags) return -FI_ENOSYS;
    struct address_vector *vector = zeroed(sizeof *vector);
    vector->handle = (struct fid_av){{FI_CLASS_AV, context, &basics}, &calls};
    vector->domain = domain;
    domain->users++;
    *opened = &vector->handle;
    return 0;
}
