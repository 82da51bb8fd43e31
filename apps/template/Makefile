# A plugin needs only the headers: the gale command lends it the API when it is loaded.
GALE_INCLUDE ?= @INCLUDE@
CFLAGS ?= -O2 -g -Wall -Wextra -Wno-missing-field-initializers

bolt.so: bolt.c
	$(CC) -std=gnu11 -shared -fPIC -fno-strict-aliasing -I"$(GALE_INCLUDE)" $(CFLAGS) -o $@ $^

clean:
	rm -f bolt.so

.PHONY: clean
