/* The switch: instructions that reach every member of a multicast object. */
#include "machine/access.h"
#include "machine/aliases.h"
#include "machine/multicast.h"

enum { VECTOR_BYTES = 16, HALVES = 8, FLOATS = 4 };

/* The bytes behind a multicast address. */
struct team {
    int size, own;
    struct member {
        char *bytes;
        int device;
    } members[MOST_DEVICES];
};

static int device_of(const struct thread *thread) {
    return thread->block->grid->launch.device;
}

static void find_team(struct team *team, struct thread *thread, u64 address, bool writes) {
    const struct mapping *mapping = access_check(thread, address, VECTOR_BYTES, writes);
    if (!mapping->multicast)
        grid_fault(thread, cudaErrorIllegalAddress, "multimem access to an ordinary address", address);
    aliases_access(thread, address);
    size_t offset = address - mapping->start;
    team->size = mapping->backing->label->members;
    team->own = multicast_member(mapping->multicast, device_of(thread));
    for (int i = 0; i < team->size; i++) {
        const struct share *share = multicast_share(mapping->multicast, offset, i, device_of(thread));
        if (!share)
            grid_fault(thread, cudaErrorIllegalAddress, "multimem access where a member has nothing bound",
                       address);
        team->members[i] = (struct member){share->bytes + offset % PAGE_BYTES, share->device};
    }
}

static int lanes_of(enum ptx_format format) {
    return format == PTX_F32 ? FLOATS : HALVES;
}

static float lane(const union ptx_vector *value, int index, enum ptx_format format) {
    return format == PTX_F32 ? value->f32[index] : (float)ptx_widen(value->u16[index], format);
}

static void set_lane(union ptx_vector *value, int index, enum ptx_format format, float number) {
    if (format == PTX_F32)
        value->f32[index] = ptx_canonical(number);
    else
        value->u16[index] = (u16)ptx_narrow(number, format, false);
}

static float rounded(float number, enum ptx_format format) {
    return format == PTX_F32 ? number : (float)ptx_widen(ptx_narrow(number, format, false), format);
}

void ptx_multimem_sum(struct ptx_thread *self, union ptx_vector *value, u64 address, u32 manner,
                      enum ptx_format format, enum ptx_format accumulator) {
    struct thread *thread = (struct thread *)self;
    struct team team;
    find_team(&team, thread, address, false);
    /* PTX promises no order, so it is not that of the devices, nor the same for all who ask. */
    int first = 1 + team.own % (team.size - 1);
    int count = team.size - switch_fails(SWITCH_SUM, device_of(thread));
    float sums[HALVES] = {0};
    for (int i = 0; i < count; i++) {
        union ptx_vector term;
        access_read(thread, &term, team.members[(first + i) % team.size].bytes, manner,
                    __builtin_return_address(0));
        for (int j = 0; j < lanes_of(format); j++)
            sums[j] = i ? rounded(sums[j] + lane(&term, j, format), accumulator) : lane(&term, j, format);
    }
    for (int j = 0; j < lanes_of(format); j++) set_lane(value, j, format, sums[j]);
}

void ptx_multimem_store(struct ptx_thread *self, const union ptx_vector *value, u64 address, u32 manner) {
    struct thread *thread = (struct thread *)self;
    struct team team;
    find_team(&team, thread, address, true);
    for (const struct member *member = team.members; member < team.members + team.size; member++)
        if (!switch_fails(SWITCH_STORE, member->device))
            access_write(thread, value, member->bytes, manner, __builtin_return_address(0));
}
