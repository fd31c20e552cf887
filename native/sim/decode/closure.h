#pragma once

#include <cstddef>
#include <type_traits>

namespace sim {

// A copy of some bytes on the heap, aligned for any vector.
class HeapBytes {
public:
    HeapBytes() = default;
    HeapBytes(const void* bytes, std::size_t size);
    HeapBytes(HeapBytes&& other) noexcept;
    HeapBytes& operator=(HeapBytes&& other) noexcept;
    HeapBytes(const HeapBytes&) = delete;
    HeapBytes& operator=(const HeapBytes&) = delete;
    ~HeapBytes();

    [[nodiscard]] const void* get() const { return bytes_; }

private:
    void* bytes_ = nullptr;
};

// Like std::function, but only for callables of plain data. It compiles far faster, and there are thousands of them.
template <class Signature>
class Closure;

template <class Result, class Argument>
class Closure<Result(Argument)> {
public:
    Closure() = default;

    template <class Callable>
        requires std::is_trivially_copyable_v<Callable>
    Closure(const Callable& callable) // NOLINT(google-explicit-constructor)
        : call_(&call<Callable>), state_(&callable, sizeof callable) {}

    Result operator()(Argument argument) const { return call_(state_.get(), argument); }

private:
    template <class Callable>
    static Result call(const void* state, Argument argument) {
        return (*static_cast<const Callable*>(state))(argument);
    }

    Result (*call_)(const void*, Argument) = nullptr;
    HeapBytes state_;
};

} // namespace sim
