#include "dump.h"

#include "json.h"
#include "settings.h"

#include <cstdio>
#include <unistd.h>
#include <vector>

namespace hip {
namespace {

constexpr u64 MOST_DUMPED_LAUNCHES = 64, MOST_DUMPED_BYTES = u64{2} << 30;

bool write_file(const std::string& path, const std::vector<std::string_view>& parts) {
    std::FILE* file = std::fopen(path.c_str(), "wbe");
    if (!file) return false;
    bool is_whole = true;
    for (const std::string_view part : parts) is_whole &= std::fwrite(part.data(), 1, part.size(), file) == part.size();
    is_whole &= std::fclose(file) == 0;
    if (!is_whole) unlink(path.c_str());
    return is_whole;
}

std::string hex_digits(std::string_view bytes) {
    std::string digits;
    for (const unsigned char byte : bytes) digits += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    return digits;
}

} // namespace

void LaunchDumper::dump(const sim_launch& launch, Report& report, const Memory& memory) {
    const std::string folder = variable("REGRESS_HIP_DUMP");
    if (folder.empty() || launches_ >= MOST_DUMPED_LAUNCHES) return;
    if (const std::string only = variable("REGRESS_HIP_DUMP_KERNEL"); !only.empty() && only != launch.kernel) return;
    std::vector<std::string_view> contents;
    std::string allocations;
    u64 total = bytes_;
    for (const auto& [address, each] : memory.allocations()) {
        if (each.kind == Allocation::Kind::variable) continue;
        if (!contents.empty()) allocations += ",";
        allocations += object(field("name", each.name) + field("address", address) + field("size", each.size));
        contents.emplace_back(each.start, each.size);
        total += each.size;
    }
    if (total > MOST_DUMPED_BYTES) return;
    launches_++;
    bytes_ = total;
    const std::string description =
        object(field("kernel", launch.kernel) + triple_field("grid", launch.grid) +
               triple_field("block", launch.block) + triple_field("cluster", launch.cluster) +
               field("shared_bytes", launch.shared_bytes) + field("seed", launch.seed) +
               field("kernarg", hex_digits({static_cast<const char*>(launch.arguments), launch.argument_bytes})) +
               raw_field("allocations", "[" + allocations + "]"));
    const std::string stem =
        folder + "/" + std::to_string(getpid()) + "-" + std::to_string(report.counters().launches - 1);
    const Report::OwnWrites own_writes(report);
    if (write_file(stem + ".bin", contents)) write_file(stem + ".json", {description});
}

} // namespace hip
