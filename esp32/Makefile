# Host builds. PlatformIO builds the images: see docs/firmware.md.
BUILD := build
CORE := $(wildcard lib/mibes_core/src/*.cpp)
HEADERS := $(wildcard lib/mibes_core/src/*.h src/*.h host/*.h host/fakes/*.h test/core/*.h)
# char is unsigned on the ESP32.
FLAGS := -std=c++17 -Wall -Wextra -Werror -funsigned-char -Ilib/mibes_core/src -Ihost -Ihost/fakes -DEXAMPLES='"$(CURDIR)/test/examples.txt"'
CHECKED := -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
objects = $(patsubst %.cpp,$(BUILD)/%.o,$(1))

.PHONY: test boards
.SECONDARY:

test: $(BUILD)/core_tests boards
	$(BUILD)/core_tests

boards: $(BUILD)/tag $(BUILD)/anchor $(BUILD)/gateway

$(BUILD)/%.o: %.cpp $(HEADERS)
	@mkdir -p $(@D)
	@$(CXX) $(FLAGS) $(CHECKED) -c $< -o $@

$(BUILD)/core_tests: $(call objects,$(CORE) $(wildcard test/core/*.cpp))
	@$(CXX) $(CHECKED) $^ -lmbedcrypto -o $@

$(BUILD)/tag $(BUILD)/anchor $(BUILD)/gateway: $(BUILD)/%: $(BUILD)/src/%_main.o $(call objects,$(CORE) host/board.cpp)
	@$(CXX) $(CHECKED) $^ -lmbedcrypto -o $@

$(BUILD)/radio_path: host/radio_path.cpp $(CORE) $(HEADERS)
	@mkdir -p $(@D)
	@$(CXX) $(FLAGS) -O2 $< $(CORE) -lmbedcrypto -o $@
