// UDP on loopback. As in the real class, parsePacket() gives nothing while earlier bytes are unread.
#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "WiFi.h"

class WiFiUDP {
 public:
  uint8_t begin(uint16_t port) {
    if (socket_ >= 0) close(socket_);
    socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    beginPacket({127, 0, 0, 1}, port);
    return !bind(socket_, reinterpret_cast<sockaddr*>(&remote_), sizeof remote_);
  }
  int beginPacket(IPAddress host, uint16_t port) {
    remote_ = {AF_INET, htons(port), {}, {}};
    std::memcpy(&remote_.sin_addr, host.bytes, 4);
    out_.clear();
    return host.bytes[0] == 127;
  }
  size_t write(const uint8_t* bytes, size_t size) { return out_.append(bytes, bytes + size), size; }
  int endPacket() {
    return sendto(socket_, out_.data(), out_.size(), 0, reinterpret_cast<sockaddr*>(&remote_),
                  sizeof remote_) >= 0;
  }
  int parsePacket() {
    if (available()) return 0;
    char bytes[1460];
    socklen_t size = sizeof remote_;
    const auto got = recvfrom(socket_, bytes, sizeof bytes, 0, reinterpret_cast<sockaddr*>(&remote_), &size);
    in_.assign(bytes, got > 0 ? static_cast<size_t>(got) : 0);
    return available();
  }
  int available() { return static_cast<int>(in_.size()); }
  int read(char* bytes, size_t most) {
    const size_t size = in_.copy(bytes, most);
    return in_.erase(0, size), static_cast<int>(size);
  }
  int read() {
    char byte;
    return read(&byte, 1) ? static_cast<uint8_t>(byte) : -1;
  }
  IPAddress remoteIP() { return {127, 0, 0, 1}; }
  uint16_t remotePort() { return ntohs(remote_.sin_port); }

 private:
  int socket_ = -1;
  sockaddr_in remote_{};
  std::string in_, out_;
};
