# Builds lib@prefix@.a and demo with CC, CFLAGS, LDFLAGS and AR.
# EMBED=1 adds the weights to the library, and POOL=1 a pool of threads.
# Exporting again replaces this file.

SOURCES := src/runtime.c @variants@
HEADERS := model.h $(wildcard src/*.h src/*/*)
FLAGS := -O2
ifeq ($(shell $(CC) $(CFLAGS) -dM -E -x c /dev/null | grep -w _WIN32),)
DEMO := demo
FLAGS += -fPIC -fno-asynchronous-unwind-tables
LIBRARIES := -lm
THREADS := -pthread
else
DEMO := demo.exe
endif
ifeq ($(EMBED),1)
SOURCES += src/embedded.c
FLAGS += -DMODEL_EMBEDDED
endif
ifeq ($(POOL),1)
SOURCES += src/pool.c
FLAGS += -DMODEL_HAS_POOL $(THREADS)
endif

# Some x86 processors run a loop a tenth slower if its branch crosses 32 bytes.
ALIGN := -mbranches-within-32B-boundaries
FLAGS += $(shell mkdir -p build; for flag in -Wa,$(ALIGN) $(ALIGN); do \
	echo "int x;" | $(CC) $(CFLAGS) -Werror $$flag -x c -c - -o build/probe.o 2>/dev/null \
	&& echo $$flag && break; done)
FLAGS += $(CPPFLAGS) $(CFLAGS)
OBJECTS := $(SOURCES:%.c=build/%.o)

.PHONY: all clean always
all: lib@prefix@.a demo
ifneq ($(DEMO),demo)
.PHONY: demo
demo: $(DEMO)
endif

lib@prefix@.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# From the objects, so that the host's ar need not understand the target's.
$(DEMO): build/demo.o $(OBJECTS)
	$(CC) $(filter-out %$(ALIGN),$(FLAGS)) $(LDFLAGS) $^ -o $@ $(LDLIBS) $(LIBRARIES)

build/%.o: %.c $(HEADERS) build/command
	$(CC) $(FLAGS) -c $< -o $@

# This file changes when the compiler or its flags do, and then everything is built again.
build/command: export COMMAND := $(CC) $(FLAGS) $(LDFLAGS) $(LDLIBS)
build/command: always
	@mkdir -p build/src/kernels
	@echo "$$COMMAND" | cmp -s - $@ || echo "$$COMMAND" > $@

clean:
	rm -f lib@prefix@.a demo demo.exe demo.pdb build/command build/*.o build/src/*.o build/src/kernels/*.o
