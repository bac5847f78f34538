// What ends a line: a signature over the network, or a checksum over the serial cable.
#pragma once

#include <array>
#include <optional>

#include "text.h"

namespace mibes {

using Key = std::array<uint8_t, 32>;

Key hmac(const Key& key, View message);
Key anchor_key(const Key& site_key, View anchor);

void sign(Line& line, const Key& key);
void add_checksum(Line& line);

// Each gives the line without its ending, or nothing if the ending is wrong.
std::optional<View> verified(View line, const Key& key);
std::optional<View> checked(View line);

}  // namespace mibes
