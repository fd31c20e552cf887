// Races as the C interface gives them.
#pragma once

#include "races/detector.h"

namespace sim {

class RaceReport {
public:
    void clear();
    void fill(std::vector<Race> found, const Dispatch& dispatch);
    const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

    std::vector<sim_race> races;

private:
    sim_access access_of(const Race::Side& side, const Dispatch& dispatch);

    std::deque<std::string> texts_;
};

} // namespace sim
