#include "recycling.hpp"

#include "per_process.hpp"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <list>
#include <mutex>
#include <sys/mman.h>

namespace weft {
namespace {

constexpr size_t huge_page_bytes = 2 << 20, most_spare_mappings = 8;

class Mapping {
  public:
    /* It has an eighth to spare, since the next step's output may be a little longer. */
    explicit Mapping(size_t least)
        : bytes_((least + least / 8) / huge_page_bytes * huge_page_bytes + huge_page_bytes),
          start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
        TORCH_CHECK_WITH(OutOfMemoryError, start_ != MAP_FAILED, "Weft: out of memory for ", least, " bytes");
        madvise(start_, bytes_, MADV_HUGEPAGE);
    }
    ~Mapping() {
        munmap(start_, bytes_);
    }
    Mapping(const Mapping &) = delete;
    Mapping &operator=(const Mapping &) = delete;

    void *start() const {
        return start_;
    }
    bool suits(size_t bytes) const {
        return bytes <= bytes_ && bytes_ / 4 <= bytes;
    }

    /* Until they are written again, the kernel may take its pages. Returns false if it does not know how. */
    bool lend_to_kernel() const {
        return madvise(start_, bytes_, MADV_FREE) == 0;
    }

  private:
    size_t bytes_;
    void *start_;
};

struct SpareMappings {
    std::mutex lock;
    std::list<std::unique_ptr<Mapping>> latest_first;
};

/* The kernel can take the spares' pages, but not their share of the address space or of the commit limit. */
std::unique_ptr<Mapping> map_anew(size_t bytes, SpareMappings &spares) {
    try {
        return std::make_unique<Mapping>(bytes);
    } catch (const c10::OutOfMemoryError &) {
        spares.latest_first.clear();
        return std::make_unique<Mapping>(bytes);
    }
}

std::unique_ptr<Mapping> take_mapping(size_t bytes) {
    auto &spares = per_process<SpareMappings>();
    std::lock_guard held(spares.lock);
    auto found =
        std::ranges::find_if(spares.latest_first, [&](const auto &each) { return each->suits(bytes); });
    if (found == spares.latest_first.end()) return map_anew(bytes, spares);
    std::unique_ptr<Mapping> taken = std::move(*found);
    spares.latest_first.erase(found);
    return taken;
}

void keep_mapping(void *context) {
    std::unique_ptr<Mapping> mapping(static_cast<Mapping *>(context));
    if (!mapping->lend_to_kernel()) return;
    auto &spares = per_process<SpareMappings>();
    std::lock_guard held(spares.lock);
    spares.latest_first.push_front(std::move(mapping));
    if (spares.latest_first.size() > most_spare_mappings) spares.latest_first.pop_back();
}

struct RecyclingAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        if (bytes < huge_page_bytes) return c10::GetCPUAllocator()->allocate(bytes);
        Mapping *mapping = take_mapping(bytes).release();
        return {mapping->start(), mapping, keep_mapping, at::kCPU};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }
};

} // namespace

at::Tensor empty_recycled(at::IntArrayRef sizes, at::ScalarType type) {
    return at::detail::empty_generic(sizes, &per_process<RecyclingAllocator>(),
                                     c10::DispatchKeySet(c10::DispatchKey::CPU), type, std::nullopt);
}

} // namespace weft
