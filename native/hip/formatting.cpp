#include "hostcall.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <string_view>

namespace hip {
namespace {

// Missing arguments read as zeros and empty strings.
class PrintfArguments {
public:
    PrintfArguments(const u64* words, size_t count) : next_(words), end_(words + count) {}

    u64 word() { return next_ < end_ ? *next_++ : 0; }

    std::string text() {
        const char* start = reinterpret_cast<const char*>(next_);
        std::string text(start, strnlen(start, (end_ - next_) * sizeof(u64)));
        next_ += std::min<size_t>((text.size() / sizeof(u64)) + 1, end_ - next_);
        return text;
    }

private:
    const u64 *next_, *end_;
};

template <class Value>
std::string printed(const std::string& specification, Value value) {
    std::string text(std::max(0, std::snprintf(nullptr, 0, specification.c_str(), value)), '\0');
    std::snprintf(text.data(), text.size() + 1, specification.c_str(), value);
    return text;
}

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

// `given` is all that lies between the % and the conversion's letter.
std::string converted(std::string_view given, char letter, PrintfArguments& arguments) {
    std::string start = "%", shorts;
    bool is_long = false;
    for (const char each : given) {
        if (each == '*') {
            start += std::to_string(static_cast<int>(arguments.word()));
        } else if (each == 'h') {
            shorts += each;
        } else if (is_one_of(each, "ljztL")) {
            is_long = true;
        } else {
            start += each;
        }
    }
    if (const size_t negative = start.find(".-"); negative != std::string::npos) start.resize(negative);
    if (letter == 's') return printed(start + letter, arguments.text().c_str());
    const u64 word = arguments.word();
    if (letter == 'p') return printed(start + letter, static_cast<void*>(pointer_to(word)));
    if (letter == 'c') return printed(start + letter, static_cast<int>(word));
    if (is_one_of(letter, "aAeEfFgG")) return printed(start + letter, std::bit_cast<double>(word));
    if (!is_one_of(letter, "diouxX")) return "";
    return is_long ? printed(start + 'l' + letter, word) : printed(start + shorts + letter, static_cast<int>(word));
}

} // namespace

std::string formatted(const u64* words, size_t count) {
    PrintfArguments arguments(words, count);
    const std::string whole_format = arguments.text();
    std::string_view format = whole_format;
    std::string text;
    for (;;) {
        const size_t start = format.find('%');
        text += format.substr(0, start);
        if (start == std::string_view::npos) return text;
        const size_t end = format.find_first_not_of("-+ #0123456789.*hljztL", start + 1);
        if (end == std::string_view::npos) return text;
        text += format[end] == '%' ? "%" : converted(format.substr(start + 1, end - start - 1), format[end], arguments);
        format.remove_prefix(end + 1);
    }
}

} // namespace hip
