#include "seal.h"

#include <mbedtls/md.h>

namespace mibes {
namespace {

constexpr size_t kSignatureBytes = 16;
using Ending = Text<2 + 2 * kSignatureBytes>;

Ending signature(View body, const Key& key) {
  const Key digest = hmac(key, body);
  Ending ending;
  ending << ",*";
  for (size_t i = 0; i < kSignatureBytes; ++i) ending.hex(digest[i], 2);
  return ending;
}

// CRC-16/CCITT-FALSE.
Ending checksum(View body) {
  uint32_t crc = 0xffff;
  for (const char symbol : body) {
    crc ^= static_cast<uint32_t>(static_cast<uint8_t>(symbol)) << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  Ending ending;
  (ending << ",*").hex(crc, 4);
  return ending;
}

template <typename Seal>
std::optional<View> opened(View line, Seal seal) {
  if (!line.empty() && line.back() == '\n') line.remove_suffix(1);
  const View body = line.substr(0, line.rfind(",*")), given = line.substr(body.size());
  const Ending expected = seal(body);
  if (given.size() != expected.size()) return std::nullopt;
  int difference = 0;  // in constant time
  for (size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ expected.view()[i];
  return difference ? std::nullopt : std::optional<View>(body);
}

}  // namespace

Key hmac(const Key& key, View message) {
  Key digest{};
  // This fails only when mbedTLS has no memory. A digest of zeros would let forgeries through.
  if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key.data(), key.size(),
                      reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                      digest.data())) {
    __builtin_trap();
  }
  return digest;
}

Key anchor_key(const Key& site_key, View anchor) {
  Text<64> label;
  return hmac(site_key, (label << "anchor:" << anchor).view());
}

void sign(Line& line, const Key& key) { line << signature(line.view(), key).view() << "\n"; }

void add_checksum(Line& line) { line << checksum(line.view()).view() << "\n"; }

std::optional<View> verified(View line, const Key& key) {
  return opened(line, [&key](View body) { return signature(body, key); });
}

std::optional<View> checked(View line) { return opened(line, checksum); }

}  // namespace mibes
