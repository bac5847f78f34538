// Runs one of the Arduino programs as a process on this machine.
//
// Its serial port is standard input, and its flash the working folder. Its radio is the datagram socket
// whose descriptor is the first argument. A tag writes its interval (2 bytes) and its advert there. An
// anchor reads an RSSI, an address (1 byte each) and an advert. Files in the folder play the world:
// `pressed` holds the button, `no-wifi` takes the network away, and `stall` freezes the scan.
#include <Arduino.h>
#include <NimBLEDevice.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <random>

HardwareSerial Serial;
EspClass ESP;

namespace {

const auto booted = std::chrono::steady_clock::now();
char** arguments;
bool pulled_up[40];

void run_radio(int air) {
  static unsigned long sent_at = 0;
  const NimBLEAdvertising& advertising = NimBLEDevice::advertising;
  if (advertising.steps && millis() - sent_at >= advertising.steps * 5u / 8) {
    sent_at = millis();
    const std::string frame =
        std::string(reinterpret_cast<const char*>(&advertising.steps), 2) + advertising.bytes;
    send(air, frame.data(), frame.size(), MSG_DONTWAIT);
  }
  NimBLEScan& scan = NimBLEDevice::scan;
  scan.stalled = scan.stalled || !std::remove("stall");
  char frame[64];
  for (ssize_t size; (size = recv(air, frame, sizeof frame, MSG_DONTWAIT)) >= 2;) {
    NimBLEAdvertisedDevice device{{static_cast<uint8_t>(frame[1])}, "", static_cast<int8_t>(frame[0])};
    for (std::string rest(frame + 2, frame + size); rest.size() >= 2;
         rest.erase(0, static_cast<uint8_t>(rest[0]) + 1u)) {
      if (rest[1] == '\xff' && device.data.empty())
        device.data = rest.substr(2, static_cast<uint8_t>(rest[0]) - 1u);
    }
    if (scan.scanning && !scan.stalled) scan.callbacks->onResult(&device);
  }
}

}  // namespace

unsigned long millis() {
  return static_cast<unsigned long>((std::chrono::steady_clock::now() - booted) /
                                    std::chrono::milliseconds(1));
}
void delay(uint32_t ms) { usleep(ms * 1000); }
void pinMode(uint8_t pin, uint8_t mode) { pulled_up[pin] = mode == INPUT_PULLUP; }
int digitalRead(uint8_t pin) { return pin == 4 && pulled_up[pin] && access("pressed", F_OK) ? HIGH : LOW; }
void digitalWrite(uint8_t, uint8_t) {}
uint32_t analogReadMilliVolts(uint8_t) { return 1900; }
uint32_t esp_random() { return std::random_device()(); }
void enableLoopWDT() {}
void EspClass::restart() { execv(arguments[0], arguments); }

struct Queue {
  size_t length, item_size;
  std::deque<std::string> items;
};
QueueHandle_t xQueueCreate(unsigned length, unsigned item_size) { return new Queue{length, item_size, {}}; }
int xQueueSend(QueueHandle_t queue, const void* item, uint32_t) {
  if (queue->items.size() == queue->length) return 0;
  return queue->items.emplace_back(static_cast<const char*>(item), queue->item_size), pdTRUE;
}
int xQueueReceive(QueueHandle_t queue, void* item, uint32_t) {
  if (queue->items.empty()) return 0;
  queue->items.front().copy(static_cast<char*>(item), queue->item_size);
  return queue->items.pop_front(), pdTRUE;
}

int HardwareSerial::available() {
  int waiting = 0;
  return ioctl(0, FIONREAD, &waiting) ? 0 : waiting;
}
int HardwareSerial::read() {
  uint8_t byte;
  return ::read(0, &byte, 1) == 1 ? byte : -1;
}
int HardwareSerial::availableForWrite() {
  pollfd port{0, POLLOUT, 0};
  return poll(&port, 1, 0) == 1 && (port.revents & POLLOUT) ? 128 : 0;
}
size_t HardwareSerial::write(const uint8_t* bytes, size_t size) {
  return static_cast<size_t>(std::max<ssize_t>(::write(0, bytes, size), 0));
}

int main(int count, char** given) {
  arguments = given;
  const int air = count > 1 ? atoi(given[1]) : -1;
  fcntl(0, F_SETFL, O_NONBLOCK);
  for (setup();; loop()) run_radio(air);
}
