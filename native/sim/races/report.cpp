#include "races/report.h"

namespace sim {
namespace {

constexpr std::size_t MOST_REPORTED = 8; // An unrolled loop has many, and all tell the same story.

std::string workgroup_of(const sim_access& access) {
    return "workgroup " + describe({access.workgroup[0], access.workgroup[1], access.workgroup[2]});
}

std::string text_of(const Race& race, const sim_access& first, const sim_access& second) {
    const bool in_one_group = workgroup_of(first) == workgroup_of(second);
    const auto line = [&](const sim_access& access) {
        return "\n  wave " + std::to_string(access.wave) + (in_one_group ? "" : " of " + workgroup_of(access)) + " " +
               access.action + " it, " + access.instruction;
    };
    std::string what = race.name;
    if (race.space == Race::Space::lds) what = "LDS address " + hex(race.offset);
    if (race.space == Race::Space::global) what = "byte " + std::to_string(race.offset) + " of " + race.name;
    return "race on " + what + (in_one_group ? " in " + workgroup_of(first) : "") + ":" + line(first) +
           (race.overtook ? "\n  while this earlier access is still pending:" : "\n  and nothing orders that with:") +
           line(second);
}

} // namespace

void RaceReport::clear() {
    races.clear();
    texts_.clear();
}

sim_access RaceReport::access_of(const Race::Side& side, const Dispatch& dispatch) {
    const Triple position = dispatch.position_of(side.wave / dispatch.waves_per_group);
    return {{position[0], position[1], position[2]},
            side.wave % dispatch.waves_per_group,
            side.action,
            keep(dispatch.kernel.code->lines[side.line].describe())};
}

void RaceReport::fill(std::vector<Race> found, const Dispatch& dispatch) {
    constexpr std::array<const char*, 3> SPACES{"lds", "register", "global"};
    std::ranges::stable_partition(found, &Race::overtook);
    found.resize(std::min(found.size(), MOST_REPORTED));
    for (const Race& race : found) {
        const sim_access first = access_of(race.first, dispatch), second = access_of(race.second, dispatch);
        races.push_back({SPACES[static_cast<u32>(race.space)], keep(race.name), race.offset, first, second,
                         race.overtook, keep(text_of(race, first, second))});
    }
}

} // namespace sim
