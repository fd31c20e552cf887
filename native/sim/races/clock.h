// What a wave knows to be complete: a vector clock over the waves of its cluster.
#pragma once

#include "basics.h"

#include <array>
#include <utility>

namespace sim {

// A wave's operations complete in order within each of these streams: one for each counter, and one for async stores.
constexpr u32 STREAMS = 8, ASYNC_STORE_STREAM = 6;

// For each stream of one wave, the number of the last operation that is complete together with all before it.
using Progress = std::array<u32, STREAMS>;

// Copies share their entries until one of them changes, so an operation can keep the clock that it was issued with.
class Clock {
public:
    // Between clusters there are no entries for each wave, only these two moments of `RaceDetector`.
    enum Moment : u8 {
        ACQUIRED,    // When it last read a flag that other workgroups can set.
        INVALIDATED, // The value of ACQUIRED when it last invalidated its cache.
    };

    Clock() = default;
    explicit Clock(u32 waves);
    Clock(const Clock& other) : words_(other.words_) {
        if (words_) words_[SHARERS]++;
    }
    Clock(Clock&& other) noexcept : words_(std::exchange(other.words_, nullptr)) {}
    Clock& operator=(Clock other) noexcept {
        std::swap(words_, other.words_);
        return *this;
    }
    ~Clock() {
        if (words_ && --words_[SHARERS] == 0) delete[] words_;
    }

    explicit operator bool() const { return words_ != nullptr; }
    [[nodiscard]] const u32* entries() const { return words_ + ENTRIES; } // STREAMS of them for each wave.
    [[nodiscard]] u32 moment(Moment which) const { return words_[MOMENTS + which]; }

    void join(const Clock& other); // Either may be empty.
    void advance(u32 wave, const Progress& progress);
    void advance(Moment which, u32 moment);

private:
    static constexpr u32 SHARERS = 0, LENGTH = 1, MOMENTS = 2, ENTRIES = 4;

    void stop_sharing();

    u32* words_ = nullptr;
};

} // namespace sim
