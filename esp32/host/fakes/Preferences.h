// Flash, as one file a key in the working folder.
#pragma once

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>

inline std::string contents_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class Preferences {
 public:
  bool begin(const char*, bool read_only) { return open_ = !read_only; }
  bool remove(const char* key) { return open_ && !std::remove(key); }
  size_t getBytes(const char* key, void* buffer, size_t most) {
    const std::string value = contents_of(key);
    return !open_ || value.size() > most ? 0 : value.copy(static_cast<char*>(buffer), most);
  }
  size_t putBytes(const char* key, const void* value, size_t size) {
    if (!open_ || !size) return 0;
    std::ofstream("writing", std::ios::binary)
        .write(static_cast<const char*>(value), static_cast<long>(size));
    return std::rename("writing", key) ? 0 : size;
  }
  uint32_t getUInt(const char* key, uint32_t value) { return getBytes(key, &value, sizeof value), value; }
  size_t putUInt(const char* key, uint32_t value) { return putBytes(key, &value, sizeof value); }

 private:
  bool open_ = false;
};
