LUA ?= lua5.4
comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))

MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
PACKAGES := libuv libsodium $(MSGPACK) sqlite3 openssl libcurl jansson

CFLAGS ?= -O2 -g
PROJECT_CFLAGS := -std=c11 -D_GNU_SOURCE -I. -pthread -fno-plt -Wall -Wextra -Wshadow \
	-Wstrict-prototypes -Wno-unused-parameter -Wno-missing-field-initializers \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LUA) $(PACKAGES)))
LUA_LIBS := -Wl,--whole-archive -l:lib$(LUA).a -Wl,--no-whole-archive
LIBS := $(LUA_LIBS) $(shell pkg-config --libs $(PACKAGES)) -lm -ldl
ifdef SANITIZE
PROJECT_CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
else
LIBS := -Wl,--push-state,--no-as-needed -lmimalloc -Wl,--pop-state $(LIBS)
endif

SOURCE_DIRS := $(wildcard node harbor cluster lualib service)
SOURCES := $(sort $(shell find $(SOURCE_DIRS) -name '*.c'))
EMBEDDED := $(sort $(shell find $(filter lualib service,$(SOURCE_DIRS)) /dev/null -type f ! -name '*.[ch]'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/builtins.o
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

$(BUILD)/skyharbor: $(OBJECTS) node/exports.list
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--dynamic-list=node/exports.list -o $@ $(OBJECTS) $(LIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/builtins.o: scripts/builtins.sh $(SOURCES) $(EMBEDDED)
	@mkdir -p $(@D)
	@scripts/builtins.sh $(SOURCES) $(EMBEDDED) > $(BUILD)/builtins.c
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) -c -o $@ $(BUILD)/builtins.c

# A unit test links only the objects that it needs, and may define a function in place of one.
$(BUILD)/runtime.a: $(filter-out %/node/main.o,$(OBJECTS))
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/runtime.a
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(shell pkg-config --libs cmocka)

.SECONDARY:
-include $(OBJECTS:.o=.d) $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/obj/%.d)
