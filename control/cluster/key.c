// SPDX-License-Identifier: BSD-3-Clause
// Makes and reads the key file: one line of a format name and 256 random bits.
#include "control/cluster/key.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/hmac.h>

#include "control/cluster/support.h"

#define FORMAT "gale-key-1:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool key_generate(const char *path, char **error)
{
	uint8_t secret[KEY_SIZE];
	char text[DIGEST_TEXT_SIZE];
	arc4random_buf(secret, sizeof(secret));
	to_hex(secret, sizeof(secret), text);

	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return set_error(error, "cannot create %s: %s", path, strerror(errno));
	bool written = dprintf(fd, FORMAT "%s\n", text) > 0 && fsync(fd) == 0;
	if (!written) {
		set_error(error, "cannot write %s: %s", path, strerror(errno));
		unlink(path);
	}
	close(fd);
	return written;
}

static bool parse(char *text, uint8_t secret[KEY_SIZE])
{
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]);)
		text[--end] = '\0';
	size_t size;
	return strncmp(text, FORMAT, strlen(FORMAT)) == 0 &&
	       OPENSSL_hexstr2buf_ex(secret, KEY_SIZE, &size, text + strlen(FORMAT), '\0') &&
	       size == KEY_SIZE;
}

static void authenticate(const uint8_t secret[KEY_SIZE], const char *text, uint8_t code[KEY_SIZE])
{
	if (!HMAC(EVP_sha256(), secret, KEY_SIZE, (const uint8_t *)text, strlen(text), code, NULL))
		abort();
}

bool key_load(const char *path, struct cluster_key *key, char **error)
{
	struct stat status;
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 077))
		return set_error(error,
				 "the key %s is open to other users (mode %03o); chmod 600 it",
				 path, status.st_mode & 0777);
	GALE_AUTO_BUFFER gale_buffer content = { 0 };
	uint8_t secret[KEY_SIZE];
	if (!read_file(path, 4096, &content, error))
		return false;
	if (!parse(gale_buffer_string(&content), secret))
		return set_error(error, "%s is not a cluster key; gale keygen makes one", path);
	authenticate(secret, "gale connections", key->connections);
	authenticate(secret, "gale records", key->records);
	authenticate(secret, "gale zookeeper", key->zookeeper);
	return true;
}

void key_sign(const struct cluster_key *key, const char *text, char signature[DIGEST_TEXT_SIZE])
{
	uint8_t code[KEY_SIZE];
	authenticate(key->records, text, code);
	to_hex(code, sizeof(code), signature);
}
