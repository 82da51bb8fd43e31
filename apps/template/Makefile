# A plugin needs only the headers: the gale command lends it the API when it is loaded.
GALE ?= @GALE@
GALE_INCLUDE ?= @INCLUDE@
CFLAGS ?= -O2 -g -Wall -Wextra -Wno-missing-field-initializers

@KIND@.so: @KIND@.c
	$(CC) -std=gnu11 -shared -fPIC -fno-strict-aliasing -I"$(GALE_INCLUDE)" $(CFLAGS) -o $@ $^

test: @KIND@.so
	sh test.sh "$(GALE)"

clean:
	rm -f @KIND@.so

.PHONY: test clean
