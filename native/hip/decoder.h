// Turns device code into the simulator's records. They come from the cache, or from regress/hip_runtime/decoder.py.
#pragma once

#include "report.h"

#include <optional>
#include <string_view>

namespace hip {

// The whole code object or bundle that starts here. HIP's calls do not pass its size.
std::string_view image_at(const void* start);

std::optional<std::string> read_file(const std::string& path);

class Decoder {
public:
    explicit Decoder(Report& report) : report_(report) {}

    // Names an image in the cache.
    static std::string key_of(std::string_view image);
    // The code record of that kernel, or the module record if `kernel` is empty.
    std::string record(std::string_view image, const std::string& key, const std::string& kernel);
    void disconnect();

private:
    void connect();
    std::string decode(std::string_view image, const std::string& kernel);
    void send(std::string_view bytes);
    void receive(void* place, size_t size);
    [[noreturn]] void broke_off(const std::string& how);

    Report& report_;
    int socket_ = -1;
};

} // namespace hip
