// SPDX-License-Identifier: BSD-3-Clause
// JA3 and JA4 of a ClientHello. The other fingerprints of the JA4+ family are left out on purpose,
// because their licence restricts commercial use.
#include <stdlib.h>

#include <gale/value.h>

#include "hello.h"

// A width that stands for a list of extensions, of which only the types count.
enum { EXTENSION_TYPES = 0 };
enum { JA4_HASH_SIZE = 12 };

static const char hex_digits[] = "0123456789abcdef";

// Takes the list's next value that is not GREASE. Returns false at its end.
static bool next_value(struct wire_cursor *list, unsigned width, uint16_t *value)
{
	while (list->size) {
		*value = (uint16_t)cursor_number(list, width == 1 ? 1 : 2);
		if (width == EXTENSION_TYPES)
			cursor_vector(list, 2);
		if (!list->failed && !is_grease(*value))
			return true;
	}
	return false;
}

// Writes the first `digits` hexadecimal digits of the text's digest.
static void write_digest(struct protocol_crypto *crypto, enum protocol_digest algorithm,
			 const gale_buffer *text, char *out, size_t digits)
{
	uint8_t digest[EVP_MAX_MD_SIZE];
	crypto_digest(crypto, algorithm, (gale_bytes){ (const uint8_t *)text->data, text->size },
		      digest);
	for (size_t i = 0; i < digits; i++)
		out[i] = hex_digits[i % 2 ? digest[i / 2] & 0xf : digest[i / 2] >> 4];
}

static void add_decimals(gale_buffer *text, struct wire_cursor list, unsigned width)
{
	gale_buffer_add_char(text, ',');
	const size_t start = text->size;
	for (uint16_t value; next_value(&list, width, &value);) {
		if (text->size > start)
			gale_buffer_add_char(text, '-');
		gale_format_text(text, GALE_U16, &value);
	}
}

void fingerprint_ja3(const struct tls_hello *hello, struct protocol_crypto *crypto,
		     gale_buffer *text, char ja3[JA3_SIZE])
{
	text->size = 0;
	gale_format_text(text, GALE_U16, &hello->legacy_version);
	add_decimals(text, hello->ciphers, 2);
	add_decimals(text, hello->extensions, EXTENSION_TYPES);
	add_decimals(text, hello->groups, 2);
	add_decimals(text, hello->point_formats, 1);
	write_digest(crypto, DIGEST_MD5, text, ja3, JA3_SIZE);
}

static void add_hex(gale_buffer *text, char separator, uint16_t value)
{
	if (text->size)
		gale_buffer_add_char(text, separator);
	for (int shift = 12; shift >= 0; shift -= 4)
		gale_buffer_add_char(text, hex_digits[value >> shift & 0xf]);
}

static int compare_values(const void *left, const void *right)
{
	return *(const uint16_t *)left - *(const uint16_t *)right;
}

// Sets `text` to the sorted values, and writes how many there are as two digits. The extensions
// for the server name and ALPN are counted but not listed.
static void list_sorted(struct wire_cursor list, unsigned width, gale_buffer *scratch,
			gale_buffer *text, char digits[2])
{
	scratch->size = text->size = 0;
	uint16_t *values = (uint16_t *)gale_buffer_room(scratch, list.size);
	size_t count = 0;
	for (uint16_t value; next_value(&list, width, &value);)
		values[count++] = value;
	qsort(values, count, sizeof(*values), compare_values);
	for (size_t i = 0; i < count; i++)
		if (width != EXTENSION_TYPES ||
		    (values[i] != EXTENSION_SERVER_NAME && values[i] != EXTENSION_ALPN))
			add_hex(text, ',', values[i]);
	count = MIN(count, 99);
	digits[0] = (char)('0' + count / 10);
	digits[1] = (char)('0' + count % 10);
}

static void write_ja4_hash(struct protocol_crypto *crypto, const gale_buffer *text, char *out)
{
	out[0] = '_';
	if (text->size)
		write_digest(crypto, DIGEST_SHA256, text, out + 1, JA4_HASH_SIZE);
	else
		memset(out + 1, '0', JA4_HASH_SIZE);
}

static bool is_alphanumeric(uint8_t byte)
{
	return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

// The first and last characters of the first protocol, or of its hexadecimal form.
static void write_alpn(struct wire_cursor list, char out[2])
{
	const struct wire_cursor protocol = cursor_vector(&list, 1);
	const uint8_t first = protocol.size ? protocol.data[0] : '0';
	const uint8_t last = protocol.size ? protocol.data[protocol.size - 1] : '0';
	const bool plain = is_alphanumeric(first) && is_alphanumeric(last);
	out[0] = (char)(plain ? first : hex_digits[first >> 4]);
	out[1] = (char)(plain ? last : hex_digits[last & 0xf]);
}

void fingerprint_ja4(const struct tls_hello *hello, bool quic, struct protocol_crypto *crypto,
		     gale_buffer *text, gale_buffer *list, char ja4[JA4_SIZE])
{
	enum { VERSION = 1, NAMED = 3, CIPHERS = 4, EXTENSIONS = 6, ALPN = 8, HASHES = 10 };
	static const char versions[][2] = { "s3", "10", "11", "12", "13" };
	const unsigned minor = hello->version - 0x0300U;
	ja4[0] = quic ? 'q' : 't';
	memcpy(ja4 + VERSION, minor < GALE_COUNT(versions) ? versions[minor] : "00", 2);
	ja4[NAMED] = hello->has_server_name ? 'd' : 'i';
	write_alpn(hello->alpn, ja4 + ALPN);

	list_sorted(hello->ciphers, 2, list, text, ja4 + CIPHERS);
	write_ja4_hash(crypto, text, ja4 + HASHES);

	list_sorted(hello->extensions, EXTENSION_TYPES, list, text, ja4 + EXTENSIONS);
	struct wire_cursor algorithms = hello->signature_algorithms;
	char separator = '_';
	for (uint16_t value; next_value(&algorithms, 2, &value); separator = ',')
		add_hex(text, separator, value);
	write_ja4_hash(crypto, text, ja4 + HASHES + 1 + JA4_HASH_SIZE);
}
