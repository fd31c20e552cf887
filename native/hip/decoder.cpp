#include "decoder.h"

#include "settings.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace hip {
namespace {

constexpr std::string_view BUNDLE_MAGIC = "__CLANG_OFFLOAD_BUNDLE__", COMPRESSED_MAGIC = "CCOB";
constexpr size_t HASH_DIGITS = 16;

template <class T>
T load(const char* place) {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

u64 elf_size(const char* start) {
    const auto header = load<Elf64_Ehdr>(start);
    u64 size = header.e_shoff + (u64{header.e_shnum} * sizeof(Elf64_Shdr));
    for (u64 n = 0; n < header.e_shnum; n++) {
        const auto section = load<Elf64_Shdr>(start + header.e_shoff + (n * sizeof(Elf64_Shdr)));
        if (section.sh_type != SHT_NOBITS) size = std::max(size, section.sh_offset + section.sh_size);
    }
    return size;
}

// After the magic and a count, each entry has an offset, a size and the length of its name, and then the name.
u64 bundle_size(const char* start) {
    const char* entry = start + BUNDLE_MAGIC.size() + 8;
    u64 size = 0;
    for (auto left = load<u64>(entry - 8); left; left--) {
        size = std::max(size, load<u64>(entry) + load<u64>(entry + 8));
        entry += 24 + load<u64>(entry + 16);
    }
    return std::max<u64>(size, entry - start);
}

std::string hash_of(std::string_view bytes) {
    char text[HASH_DIGITS + 1];
    std::snprintf(text, sizeof text, "%016zx", std::hash<std::string_view>()(bytes));
    return text;
}

// A file in the cache is a hash and a record. The hash covers the file's name too.
std::string checksum_of(const std::string& name, std::string_view record) { return hash_of(name + hash_of(record)); }

void store(const std::string& path, const std::string& contents) {
    std::string partial = path + "-XXXXXX";
    const int descriptor = mkostemp(partial.data(), O_CLOEXEC);
    if (descriptor < 0) return; // The cache only saves time.
    fchmod(descriptor, 0644);
    const bool is_whole = write(descriptor, contents.data(), contents.size()) == static_cast<ssize_t>(contents.size());
    close(descriptor);
    if (!is_whole || rename(partial.c_str(), path.c_str()) != 0) unlink(partial.c_str());
}

} // namespace

std::string_view image_at(const void* start) {
    const char* bytes = static_cast<const char*>(start);
    require(bytes != nullptr);
    const auto starts_with = [&](std::string_view magic) { return !std::strncmp(bytes, magic.data(), magic.size()); };
    if (starts_with(ELFMAG)) return {bytes, elf_size(bytes)};
    if (starts_with(BUNDLE_MAGIC)) return {bytes, bundle_size(bytes)};
    require(starts_with(COMPRESSED_MAGIC), hipErrorInvalidImage);
    const auto version = load<std::uint16_t>(bytes + 4);
    if (version != 2 && version != 3) not_modelled("compressed bundles of version " + std::to_string(version));
    return {bytes, version == 2 ? load<u32>(bytes + 8) : load<u64>(bytes + 8)};
}

std::optional<std::string> read_file(const std::string& path) {
    std::FILE* file = std::fopen(path.c_str(), "rbe");
    if (!file) return std::nullopt;
    std::string contents;
    char block[1 << 14];
    while (const size_t size = std::fread(block, 1, sizeof block, file)) contents.append(block, size);
    std::fclose(file);
    return contents;
}

std::string Decoder::key_of(std::string_view image) { return hash_of(image) + "-" + std::to_string(image.size()); }

std::string Decoder::record(std::string_view image, const std::string& key, const std::string& kernel) {
    const Report::Busy busy(report_);
    const Report::OwnWrites own_writes(report_);
    const std::string prefix = variable("REGRESS_HIP_CACHE"), name = "-" + key + "-" + hash_of(kernel);
    if (prefix.empty()) return decode(image, kernel);
    const std::string path = prefix + name;
    if (const auto cached = read_file(path); cached && cached->size() > HASH_DIGITS) {
        std::string record = cached->substr(HASH_DIGITS);
        utimensat(AT_FDCWD, path.c_str(), nullptr, 0); // Pruning keeps what was used recently.
        if (cached->starts_with(checksum_of(name, record))) return record;
    }
    std::string record = decode(image, kernel);
    store(path, checksum_of(name, record) + record);
    return record;
}

void Decoder::disconnect() {
    if (socket_ >= 0) close(socket_);
    socket_ = -1;
}

// The decoder leaves our family at once, and ends when the socket closes.
void Decoder::connect() {
    std::string command = variable("REGRESS_HIP_DECODER");
    if (command.empty()) broke_off("is unknown; run the program under `regress simulate`");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) broke_off("got no socket");
    socket_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    char shell[] = "/bin/sh", option[] = "-c";
    char *arguments[] = {shell, option, command.data(), nullptr}, *no_variables[] = {nullptr};
    pid_t child = 0;
    const int error = posix_spawn(&child, shell, &actions, nullptr, arguments, no_variables);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) broke_off(std::string("cannot start: ") + std::strerror(error));
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

std::string Decoder::decode(std::string_view image, const std::string& kernel) {
    if (socket_ < 0) connect();
    const u64 sizes[] = {kernel.size(), image.size()};
    send({reinterpret_cast<const char*>(sizes), sizeof sizes});
    send(kernel);
    send(image);
    struct {
        u64 status, size;
    } header{};
    receive(&header, sizeof header);
    if (header.status > hipErrorUnknown) broke_off("printed something else than a reply");
    std::string reply(header.size, '\0');
    receive(reply.data(), reply.size());
    const auto status = static_cast<hipError_t>(header.status);
    if (status != hipSuccess) fail(status, status == hipErrorUnknown ? EventKind::machine : EventKind::error, reply);
    return reply;
}

void Decoder::send(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) broke_off("ended early");
        if (sent > 0) bytes.remove_prefix(sent);
    }
}

void Decoder::receive(void* place, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t received = recv(socket_, static_cast<char*>(place) + done, size - done, 0);
        if (received == 0 || (received < 0 && errno != EINTR)) broke_off("ended early");
        if (received > 0) done += received;
    }
}

void Decoder::broke_off(const std::string& how) {
    disconnect();
    fail(hipErrorUnknown, EventKind::machine, "the simulator's decoder of device code " + how);
}

} // namespace hip
