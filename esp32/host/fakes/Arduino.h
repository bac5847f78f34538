// The parts of Arduino-ESP32 2.0.17 that the programs use, on a host. host/board.cpp says how to drive them.
#pragma once

#include <cstddef>
#include <cstdint>

// Macros in the real header, so that a clash with one of our names shows here too.
#define LOW 0x0
#define HIGH 0x1
#define OUTPUT 0x03
#define INPUT_PULLUP 0x05
#define pdTRUE 1
#define bit(b) (1UL << (b))
#define word(...) makeWord(__VA_ARGS__)

void setup();
void loop();
unsigned long millis();
void delay(uint32_t ms);
void pinMode(uint8_t pin, uint8_t mode);
int digitalRead(uint8_t pin);
void digitalWrite(uint8_t pin, uint8_t level);
uint32_t analogReadMilliVolts(uint8_t pin);
uint32_t esp_random();
void enableLoopWDT();

using QueueHandle_t = struct Queue*;
QueueHandle_t xQueueCreate(unsigned length, unsigned item_size);
int xQueueSend(QueueHandle_t queue, const void* item, uint32_t wait);
int xQueueReceive(QueueHandle_t queue, void* item, uint32_t wait);

extern struct HardwareSerial {
  size_t setRxBufferSize(size_t size) { return size; }
  void begin(unsigned long) {}
  int available();
  int read();
  int availableForWrite();
  size_t write(const uint8_t* bytes, size_t size);
} Serial;

extern struct EspClass {
  void restart();
} ESP;
