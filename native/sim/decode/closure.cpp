#include "decode/closure.h"

#include <cstring>
#include <new>
#include <utility>

namespace sim {

constexpr std::align_val_t VECTOR_ALIGNMENT{64};

HeapBytes::HeapBytes(const void* bytes, std::size_t size) : bytes_(operator new(size, VECTOR_ALIGNMENT)) {
    std::memcpy(bytes_, bytes, size);
}

HeapBytes::HeapBytes(HeapBytes&& other) noexcept : bytes_(std::exchange(other.bytes_, nullptr)) {}

HeapBytes& HeapBytes::operator=(HeapBytes&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
}

HeapBytes::~HeapBytes() { operator delete(bytes_, VECTOR_ALIGNMENT); }

} // namespace sim
