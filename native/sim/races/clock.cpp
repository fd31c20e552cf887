#include "races/clock.h"

#include <algorithm>

namespace sim {

Clock::Clock(u32 waves) : words_(new u32[ENTRIES + waves * STREAMS]()) {
    words_[SHARERS] = 1;
    words_[LENGTH] = ENTRIES + waves * STREAMS;
}

void Clock::stop_sharing() {
    if (words_[SHARERS] == 1) return;
    u32* own = new u32[words_[LENGTH]];
    std::copy_n(words_, words_[LENGTH], own);
    own[SHARERS] = 1;
    words_[SHARERS]--;
    words_ = own;
}

void Clock::join(const Clock& other) {
    if (!other.words_ || words_ == other.words_) return;
    const u32 length = other.words_[LENGTH];
    u32 knows_more = 0;
    if (words_) {
        for (u32 n = MOMENTS; n < length; n++) knows_more |= words_[n] > other.words_[n];
    }
    if (!knows_more) {
        *this = other;
        return;
    }
    stop_sharing();
    for (u32 n = MOMENTS; n < length; n++) words_[n] = std::max(words_[n], other.words_[n]);
}

void Clock::advance(u32 wave, const Progress& progress) {
    stop_sharing();
    u32* entries = words_ + ENTRIES + std::size_t{wave} * STREAMS;
    for (u32 stream = 0; stream < STREAMS; stream++) entries[stream] = std::max(entries[stream], progress[stream]);
}

void Clock::advance(Moment which, u32 moment) {
    if (moment <= words_[MOMENTS + which]) return;
    stop_sharing();
    words_[MOMENTS + which] = moment;
}

} // namespace sim
