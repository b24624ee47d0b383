# `make help` lists the targets and the variables.

.DEFAULT_GOAL := all
comma := ,
first_package = $(firstword $(foreach name,$1,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))

ifndef LUA
LUA := $(or $(call first_package,lua5.4 lua-5.4 lua54 lua),lua5.4)
endif
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
# A compiler cache cannot keep the work of LTO, so whoever uses one gets a quick link.
LTO ?= $(if $(SANITIZE)$(findstring ccache,$(CC)),0,1)
PREFIX ?= /usr/local
TESTS ?= tests
FUZZ_SECONDS ?= 10
CFLAGS ?= -O2 -g
JOBS := $(shell nproc)
# Most cases wait for most of their time, unless a sanitizer slows them.
TEST_JOBS ?= $(shell echo $$(($(JOBS) * $(if $(SANITIZE),2,4))))
VERSION := $(shell sed -n 's/.*SKYHARBOR_VERSION "\(.*\)"/\1/p' node/version.h)

PACKAGES := libuv libsodium $(or $(call first_package,msgpack-c),msgpack) sqlite3 openssl libcurl jansson
PROJECT_CFLAGS := -std=c11 -D_GNU_SOURCE -I. -pthread -fno-plt -Wall -Wextra -Wshadow \
	-Wstrict-prototypes -Wno-unused-parameter -Wno-missing-field-initializers \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LUA) $(PACKAGES) 2>/dev/null))

# Calls into a static Lua are faster. All of it is linked, because C modules may use any part.
STATIC_LUA := $(shell $(CC) -print-file-name=lib$(LUA).a 2>/dev/null)
ifeq ($(STATIC_LUA),lib$(LUA).a)
LUA_LIBS := $(shell pkg-config --libs $(LUA) 2>/dev/null)
else
# node/shared/modules.c stands in for these, so that C modules can read shared tables.
RENAMES := $(foreach name,lua_next lua_rawget lua_rawgeti lua_rawlen,$(name)=stock_$(name))
LUA_LIBS := -Wl,--whole-archive $(BUILD)/lua.a -Wl,--no-whole-archive
$(BUILD)/skyharbor $(BUILD)/runtime.a: | $(BUILD)/lua.a
endif
LIBS := $(LUA_LIBS) $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lm -ldl

ifdef SANITIZE
PROJECT_CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
# gcc's check for null pointers misfires on thread-locals once the linker has relaxed their access.
PROJECT_CFLAGS += -ftls-model=local-exec
else
LIBS := -Wl,--push-state,--no-as-needed -lmimalloc -Wl,--pop-state $(LIBS)
# See node/base/copy.c.
LIBS += -Wl,--wrap=memcpy,--undefined=__wrap_memcpy
endif
# Without it, a prefetch for writing is compiled as one for reading.
ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine)),)
PROJECT_CFLAGS += -mprfchw
endif
ifeq ($(LTO),1)
PROJECT_CFLAGS += -flto=auto
# Once it inlines across files, gcc takes both branches of message_free() for possible.
LINK_FLAGS := -Wno-free-nonheap-object
endif
ifeq ($(WERROR),1)
PROJECT_CFLAGS += -Werror
endif
COMPILE := $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS)
LINK := $(COMPILE) $(LINK_FLAGS) $(LDFLAGS)

find = $(sort $(shell find $(wildcard $1) /dev/null -type f $2))
SOURCES := $(call find,node harbor cluster lualib service,-name '*.c')
EMBEDDED := $(call find,lualib service types,! -name '*.[ch]' ! -name '*~' ! -name '.*.sw?')
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/builtins.o
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
# LTO would compile the whole runtime again for each unit test, so they get objects without it.
PLAIN := $(BUILD)/$(if $(filter 1,$(LTO)),plain,obj)
RUNTIME_OBJECTS := $(patsubst %.c,$(PLAIN)/%.o,$(filter-out node/main.c,$(SOURCES)))
SIM_OBJECTS := $(patsubst %.c,$(PLAIN)/%.o,$(wildcard tests/sim/*.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))
# C services and C modules that are built as a user would build them.
PLUGIN_SOURCES := $(filter-out tests/unit/% tests/fuzz/% tests/sim/%,$(call find,examples tests,-name '*.c'))
PLUGINS := $(PLUGIN_SOURCES:%.c=$(BUILD)/%.so)
C_FILES := $(call find,node harbor cluster lualib service examples tests,-name '*.[ch]')
SHELL_FILES := $(wildcard .ci/run) $(call find,scripts tests,-name '*.sh')

# These targets install what is missing, and then let a new make look for the libraries.
AGAIN := $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all run test bench chaos fuzz lint tidy typecheck format docs install uninstall deb clean \
	help test-programs run-fuzzers FORCE

all: $(BUILD)/skyharbor ## Build build/skyharbor.

run: ## Run the three-node example, until Ctrl-C.
	@scripts/dependencies.sh build
	+@$(AGAIN) all
	$(BUILD)/skyharbor up config/office.conf config/shop.conf config/street.conf

test: ## Run the C and Lua tests.
	@scripts/dependencies.sh build test
	+@$(AGAIN) test-programs
	@scripts/test.sh $(BUILD) $(TESTS) --jobs $(TEST_JOBS) $(TEST_OPTIONS)

bench: all ## Run the benchmarks.
	$(BUILD)/skyharbor test --jobs 1 $(wildcard tests/bench/*.lua) $(TEST_OPTIONS)

chaos: all ## Kill, freeze and partition a mesh under load. Needs root.
	@scripts/dependencies.sh test chaos
	$(BUILD)/skyharbor test --jobs 1 $(wildcard tests/chaos/*.lua) $(TEST_OPTIONS)

fuzz: ## Run each fuzzer for FUZZ_SECONDS, from FUZZ_SEED if set. Needs clang.
	+@$(AGAIN) CC=clang BUILD=build/fuzz SANITIZE=fuzzer-no-link,address,undefined run-fuzzers

lint: ## Check formatting, includes, Lua and shell, and run clang-tidy.
	@scripts/dependencies.sh build test lint
	scripts/check-includes.sh
	@clang-format --dry-run --Werror $(C_FILES)
	luacheck --quiet .
	shellcheck $(SHELL_FILES)
	+@$(AGAIN) --keep-going tidy

typecheck: ## Check the Lua source's types. Needs lua-language-server.
	scripts/typecheck.sh

format: ## Format the C source.
	@clang-format -i $(C_FILES)

docs: all ## Write config/reference.conf again from the declared keys.
	$(BUILD)/skyharbor check --reference > config/reference.conf

install: all ## Install under DESTDIR and PREFIX.
	scripts/install.sh $(BUILD)/skyharbor '$(DESTDIR)' '$(PREFIX)' $(VERSION) $(LUA)

uninstall: ## Remove what `make install` installed.
	cd '$(DESTDIR)$(PREFIX)' && rm -rf bin/skyharbor include/skyharbor share/skyharbor \
		share/doc/skyharbor share/man/man1/skyharbor.1 lib/pkgconfig/skyharbor.pc \
		lib/systemd/system/skyharbor@.service

deb: all ## Build a Debian package in build/.
	scripts/deb.sh $(BUILD) $(VERSION) $(LUA)

clean: ## Remove all that was built.
	rm -rf build

help: ## Show this.
	@sed -nE 's/^([a-z]+):.*## (.*)/\1\t\2/p' Makefile | expand -t 12 | sed 's/^/  make /'
	@echo
	@echo '  SANITIZE=address,undefined or thread   Builds in a folder of its own under build/.'
	@echo '  TESTS=PATH TEST_OPTIONS="-f TEXT -v"   Chooses tests and benchmarks.'
	@echo '  TEST_JOBS=N                            Test cases at a time.'
	@echo '  LUA=NAME                               The pkg-config name of Lua 5.4 or 5.5.'
	@echo '  LTO=0 WERROR=1 CC= CFLAGS= BUILD= PREFIX= DESTDIR='

# ---- Building

# Files that change only when their text does, so that new flags or a removed source rebuild.
$(BUILD)/flags: TEXT = $(COMPILE) $(LDFLAGS) $(LIBS)
$(BUILD)/inputs: TEXT = $(SOURCES) $(EMBEDDED)
$(BUILD)/flags $(BUILD)/inputs: FORCE
	@pkg-config --print-errors --exists $(LUA) $(PACKAGES) 'libuv >= 1.44' || \
		{ echo 'Libraries are missing: scripts/dependencies.sh installs them.' >&2; exit 1; }
	@mkdir -p $(@D)
	@echo '$(TEXT)' | cmp -s - $@ || echo '$(TEXT)' > $@

ifneq ($(V),1)
Q = @$(if $(findstring s,$(firstword -$(MAKEFLAGS))),,echo '  $@';)
endif

$(BUILD)/skyharbor: $(OBJECTS) node/exports.list
	$(Q)$(LINK) -Wl,--dynamic-list=node/exports.list -o $@ $(OBJECTS) $(LIBS)

# Each yield is a longjmp. The fortified one is slower, and ThreadSanitizer does not see it.
$(BUILD)/lua.a: $(STATIC_LUA) $(BUILD)/flags Makefile
	$(Q)objcopy $(RENAMES:%=--redefine-sym %) --redefine-sym __longjmp_chk=longjmp $< $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(Q)$(COMPILE) $(RENAMES:%=-D%) -MMD -MP -c -o $@ $<

# Its .incbin lines are hidden from LTO and from compiler caches, which would miss an edited file.
$(BUILD)/obj/builtins.o: scripts/builtins.sh $(SOURCES) $(EMBEDDED) $(BUILD)/flags $(BUILD)/inputs
	@mkdir -p $(@D)
	@scripts/builtins.sh $(SOURCES) $(EMBEDDED) > $(BUILD)/builtins.c
	$(Q)CCACHE_DISABLE=1 $(COMPILE) -fno-lto -c -o $@ $(BUILD)/builtins.c

$(BUILD)/%.so: %.c $(wildcard node/skynet*.h) $(BUILD)/flags
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -Inode -fPIC -shared -o $@ $<

# ---- Testing

test-programs: all $(PLUGINS) $(if $(filter tests tests/unit,$(TESTS)),$(UNIT_TESTS))

$(BUILD)/plain/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -fno-lto -O1 $(RENAMES:%=-D%) -MMD -MP -c -o $@ $<

# A unit test links only the objects that it needs, and may define a function in place of one.
$(BUILD)/runtime.a: $(RUNTIME_OBJECTS) $(BUILD)/obj/builtins.o
$(BUILD)/sim.a: $(SIM_OBJECTS)
$(BUILD)/runtime.a $(BUILD)/sim.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/tests/unit/%_test: $(PLAIN)/tests/unit/%_test.o $(BUILD)/sim.a $(BUILD)/runtime.a
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(LIBS) $(shell pkg-config --libs cmocka)

$(BUILD)/tests/fuzz/%_fuzz: $(PLAIN)/tests/fuzz/%_fuzz.o $(BUILD)/sim.a $(BUILD)/runtime.a
	@mkdir -p $(@D)
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

run-fuzzers: $(FUZZERS:=.run)
$(BUILD)/tests/fuzz/%.run: $(BUILD)/tests/fuzz/%
	@mkdir -p $<.corpus
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -seed=$(or $(FUZZ_SEED),0) -artifact_prefix=$<. $<.corpus \
		$(wildcard tests/fuzz/$(*:_fuzz=)_seeds) 2> $<.log || { tail -n 60 $<.log; exit 1; }

# The analyzer's default budget of paths for a function takes four times as long.
TIDY_FLAGS := $(filter-out -flto%,$(PROJECT_CFLAGS)) -Inode \
	-Xclang -analyzer-config -Xclang max-nodes=40000
tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES))
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) > $@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

.SECONDARY:
-include $(sort $(OBJECTS:.o=.d) $(RUNTIME_OBJECTS:.o=.d) $(SIM_OBJECTS:.o=.d))
-include $(patsubst $(BUILD)/%,$(PLAIN)/%.d,$(UNIT_TESTS) $(FUZZERS))
