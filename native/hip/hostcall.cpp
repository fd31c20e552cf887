#include "hostcall.h"

#include <algorithm>
#include <cstdio>
#include <sys/mman.h>

namespace hip {
namespace {

constexpr u64 PACKETS =
    4096; // One for each wave that the simulator can hold. The device does not check for a shortage.
constexpr u64 HOSTCALL_ADDRESS = 0x2000'0000'0000;
constexpr u32 PRINTF_SERVICE = 2;
constexpr u64 FIRST_PART = 1, LAST_PART = 2;

} // namespace

struct Packet {
    u64 next, lanes;
    u32 service, is_waiting;
};

// `free` and `ready` are stacks of packets. A link holds a packet's index, with a count of its uses above that.
struct Hostcall::Shared {
    const void *packets_address, *payloads_address, *doorbell_address;
    u64 free, ready, index_mask;
    struct {
        u64 kind, value;
        const void* mailbox; // If there is one, the wave also sends an interrupt.
        u64 event;
    } doorbell;
    u64 mailbox;
    Packet packets[PACKETS];
    u64 payloads[PACKETS][64][8];
};

u64 Hostcall::prepare() {
    if (!shared_) {
        void* start = mmap(pointer_to(HOSTCALL_ADDRESS), sizeof(Shared), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED) throw std::bad_alloc();
        sim_map(device_, "the buffer for printf", address_of(start), start, sizeof(Shared), SIM_HOST_SERVICE);
        shared_ = static_cast<Shared*>(start);
    }
    if (Shared& shared = *shared_; !is_clean_) {
        shared.packets_address = shared.packets;
        shared.payloads_address = shared.payloads;
        shared.doorbell_address = &shared.doorbell;
        shared.doorbell.mailbox = &shared.mailbox;
        shared.index_mask = PACKETS - 1;
        shared.free = PACKETS;
        shared.ready = 0;
        for (u64 index = 0; index < PACKETS; index++) shared.packets[index].next = (index + 1) % PACKETS;
        messages_.clear();
        is_clean_ = true;
    }
    failed_assertion.clear();
    unknown_service = 0;
    return address_of(shared_);
}

bool Hostcall::serve() {
    std::vector<u64> waiting; // The newest comes first.
    for (u64 link = shared_->ready; link && waiting.size() < PACKETS; link = shared_->packets[link % PACKETS].next) {
        waiting.push_back(link % PACKETS);
    }
    shared_->ready = 0;
    std::ranges::reverse(waiting);
    for (const u64 index : waiting) {
        Packet& packet = shared_->packets[index];
        if (packet.service != PRINTF_SERVICE) unknown_service = packet.service;
        for (u32 lane = 0; lane < 64 && packet.service == PRINTF_SERVICE; lane++) {
            if ((packet.lanes >> lane) & 1) receive(shared_->payloads[index][lane]);
        }
        packet.is_waiting = 0;
    }
    return !waiting.empty();
}

// A row is a descriptor and up to seven words. The descriptor has their number in bits 5 to 7, and the message's id
// above them. The reply takes its place. A message's first word is 1 for stderr and 0 for stdout.
void Hostcall::receive(u64 (&row)[8]) {
    const u64 descriptor = row[0], id = descriptor & FIRST_PART ? next_id_++ : descriptor >> 8;
    std::vector<u64>& words = messages_[id];
    words.insert(words.end(), row + 1, row + 1 + ((descriptor >> 5) & 7));
    row[0] = id << 8;
    if (!(descriptor & LAST_PART) || words.empty()) return;
    const std::string text = formatted(words.data() + 1, words.size() - 1);
    std::FILE* stream = words[0] & 1 ? stderr : stdout;
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
    if (stream == stderr && failed_assertion.empty() && text.find("Device-side assertion") != std::string::npos) {
        failed_assertion = text.substr(0, text.find('\n'));
    }
    row[0] = text.size();
    messages_.erase(id);
}

} // namespace hip
