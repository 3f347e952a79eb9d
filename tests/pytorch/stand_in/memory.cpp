/* An allocator that takes every liberty of CUDA's caching one: it overwrites a freed block at once, in the
 * order of the stream that allocated it. */
#include "double.hpp"

#include <c10/core/DeviceGuard.h>
#include <map>
#include <mutex>

namespace stand_in {
namespace {

/* What a capture allocates is its graph's for good. */
using Pool = std::tuple<c10::DeviceIndex, cudaStream_t, unsigned long long /* capture */, size_t /* bytes */>;

struct Block {
    void *start;
    Pool pool;
    bool has_other_streams = false;
};

std::mutex lock;
std::multimap<Pool, void *> spares;

Pool pool_for(size_t bytes) {
    c10::Stream stream = current_stream();
    cudaStreamCaptureStatus status{};
    unsigned long long capture = 0;
    MUST(cudaStreamGetCaptureInfo, native(stream), &status, &capture, nullptr, nullptr, nullptr, nullptr);
    return {stream.device_index(), native(stream), capture, bytes};
}

void *take(const Pool &pool, size_t bytes) {
    std::lock_guard held(lock);
    if (auto spare = spares.extract(pool)) return spare.mapped();
    void *start = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    MUST(cudaThreadExchangeStreamCaptureMode, &mode);
    MUST(cudaMalloc, &start, bytes);
    MUST(cudaThreadExchangeStreamCaptureMode, &mode);
    return start;
}

/* One that other streams use is never reused, since waiting for them would hide a missing order. */
void give_back(void *context) {
    constexpr int poison = 0xff;
    std::unique_ptr<Block> block(static_cast<Block *>(context));
    if (block->has_other_streams) return;
    auto [index, stream, capture, bytes] = block->pool;
    c10::DeviceGuard on_gpu({kind, index});
    MUST(cudaMemsetAsync, block->start, poison, bytes, stream);
    std::lock_guard held(lock);
    spares.emplace(block->pool, block->start);
}

struct Allocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        c10::Device device = current_stream().device();
        if (bytes == 0) return {nullptr, device};
        Pool pool = pool_for(bytes);
        void *start = take(pool, bytes);
        return {start, new Block{start, pool}, give_back, device};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override {
        MUST(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, native(current_stream()));
    }
};

} // namespace

c10::Allocator *allocator() {
    static Allocator only;
    return &only;
}

void note_use(const c10::DataPtr &memory, c10::Stream stream) {
    if (auto *block = memory.cast_context<Block>(give_back))
        block->has_other_streams |= native(stream) != std::get<cudaStream_t>(block->pool);
}

} // namespace stand_in
