// SPDX-License-Identifier: BSD-3-Clause
// Calls OpenSSL with contexts that are made once.
#include "crypto.h"

#include <openssl/core_names.h>
#include <openssl/sha.h>

static const char *const digest_names[] = {
	[DIGEST_SHA1] = "SHA1", [DIGEST_MD5] = "MD5", [DIGEST_SHA256] = "SHA256"
};

// From RFC 9001, section 5.2, and RFC 9369, section 3.3.
static const struct {
	uint8_t salt[20];
	const char *key, *iv, *header_key;
} quic_versions[] = {
	[QUIC_V1] = { "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f"
		      "\x0a",
		      "tls13 quic key", "tls13 quic iv", "tls13 quic hp" },
	[QUIC_V2] = { "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e"
		      "\xd9",
		      "tls13 quicv2 key", "tls13 quicv2 iv", "tls13 quicv2 hp" },
};

const char *crypto_prepare_digest(struct protocol_crypto *crypto, enum protocol_digest digest)
{
	EVP_MD *algorithm = EVP_MD_fetch(NULL, digest_names[digest], NULL);
	EVP_MD_CTX *context = crypto->digests[digest] = EVP_MD_CTX_new();
	const bool ready = algorithm && context && EVP_DigestInit_ex2(context, algorithm, NULL);
	EVP_MD_free(algorithm);
	return ready ? NULL : digest_names[digest];
}

static bool prepare_hmac(EVP_MAC_CTX **context, enum quic_version version)
{
	const OSSL_PARAM sha256[] = { OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
				      OSSL_PARAM_END };
	EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
	*context = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
	EVP_MAC_free(algorithm);
	return *context && EVP_MAC_init(*context, quic_versions[version].salt,
					sizeof(quic_versions[version].salt), sha256);
}

static bool prepare_cipher(EVP_CIPHER_CTX **context, const char *name, bool encrypts)
{
	EVP_CIPHER *algorithm = EVP_CIPHER_fetch(NULL, name, NULL);
	*context = EVP_CIPHER_CTX_new();
	const bool ready = algorithm && *context &&
			   EVP_CipherInit_ex2(*context, algorithm, NULL, NULL, encrypts, NULL);
	EVP_CIPHER_free(algorithm);
	return ready;
}

const char *crypto_prepare_quic(struct protocol_crypto *crypto)
{
	if (!prepare_hmac(&crypto->extract[QUIC_V1], QUIC_V1) ||
	    !prepare_hmac(&crypto->extract[QUIC_V2], QUIC_V2) ||
	    !prepare_hmac(&crypto->expand, QUIC_V1))
		return "HMAC-SHA256";
	if (!prepare_cipher(&crypto->header_cipher, "AES-128-ECB", true))
		return "AES-128-ECB";
	return prepare_cipher(&crypto->payload_cipher, "AES-128-GCM", false) ? NULL : "AES-128-GCM";
}

void crypto_free(struct protocol_crypto *crypto)
{
	for (size_t i = 0; i < DIGEST_COUNT; i++)
		EVP_MD_CTX_free(crypto->digests[i]);
	for (size_t i = 0; i < QUIC_VERSIONS; i++)
		EVP_MAC_CTX_free(crypto->extract[i]);
	EVP_MAC_CTX_free(crypto->expand);
	EVP_CIPHER_CTX_free(crypto->header_cipher);
	EVP_CIPHER_CTX_free(crypto->payload_cipher);
}

void crypto_digest(struct protocol_crypto *crypto, enum protocol_digest digest, gale_bytes data,
		   uint8_t result[EVP_MAX_MD_SIZE])
{
	EVP_MD_CTX *context = crypto->digests[digest];
	if (!EVP_DigestInit_ex2(context, NULL, NULL) ||
	    !EVP_DigestUpdate(context, data.data, data.size) ||
	    !EVP_DigestFinal_ex(context, result, NULL))
		memset(result, 0, EVP_MAX_MD_SIZE);
}

// With a NULL key, the context's last key is used again, which saves hashing it.
static bool hmac(EVP_MAC_CTX *context, const uint8_t *key, gale_bytes data,
		 uint8_t result[SHA256_DIGEST_LENGTH])
{
	size_t size;
	return EVP_MAC_init(context, key, key ? SHA256_DIGEST_LENGTH : 0, NULL) &&
	       EVP_MAC_update(context, data.data, data.size) &&
	       EVP_MAC_final(context, result, &size, SHA256_DIGEST_LENGTH);
}

// TLS 1.3's HKDF-Expand-Label, which for up to 32 bytes is a single HMAC. OpenSSL's EVP_KDF would
// fetch the algorithms and hash the key again for each label.
static bool expand_label(EVP_MAC_CTX *context, const uint8_t *secret, const char *label,
			 uint8_t *result, size_t size)
{
	uint8_t info[32] = { 0, (uint8_t)size, (uint8_t)strlen(label) };
	uint8_t block[SHA256_DIGEST_LENGTH];
	// The label's NUL serves as the length of the empty context. The block's number follows.
	uint8_t *number = (uint8_t *)stpcpy((char *)info + 3, label) + 1;
	*number = 1;
	if (!hmac(context, secret, (gale_bytes){ info, (size_t)(number + 1 - info) }, block))
		return false;
	memcpy(result, block, size);
	return true;
}

bool crypto_quic_keys(struct protocol_crypto *crypto, enum quic_version version,
		      gale_bytes connection_id, struct quic_keys *keys)
{
	uint8_t initial[SHA256_DIGEST_LENGTH], client[SHA256_DIGEST_LENGTH];
	EVP_MAC_CTX *context = crypto->expand;
	return hmac(crypto->extract[version], NULL, connection_id, initial) &&
	       expand_label(context, initial, "tls13 client in", client, sizeof(client)) &&
	       expand_label(context, client, quic_versions[version].key, keys->key,
			    sizeof(keys->key)) &&
	       expand_label(context, NULL, quic_versions[version].iv, keys->iv, sizeof(keys->iv)) &&
	       expand_label(context, NULL, quic_versions[version].header_key, keys->header_key,
			    sizeof(keys->header_key));
}

bool crypto_quic_mask(struct protocol_crypto *crypto, const struct quic_keys *keys,
		      const uint8_t sample[QUIC_SAMPLE_SIZE], uint8_t mask[QUIC_SAMPLE_SIZE])
{
	int size;
	return EVP_EncryptInit_ex2(crypto->header_cipher, NULL, keys->header_key, NULL, NULL) &&
	       EVP_EncryptUpdate(crypto->header_cipher, mask, &size, sample, QUIC_SAMPLE_SIZE);
}

bool crypto_quic_decrypt(struct protocol_crypto *crypto, const struct quic_keys *keys,
			 uint32_t packet_number, gale_bytes header, uint8_t *payload, size_t size,
			 uint8_t *tag)
{
	uint8_t nonce[sizeof(keys->iv)];
	memcpy(nonce, keys->iv, sizeof(nonce));
	for (size_t i = 0; i < sizeof(packet_number); i++)
		nonce[sizeof(nonce) - 1 - i] ^= (uint8_t)(packet_number >> 8 * i);
	EVP_CIPHER_CTX *context = crypto->payload_cipher;
	int written;
	if (!EVP_DecryptInit_ex2(context, NULL, keys->key, nonce, NULL) ||
	    !EVP_DecryptUpdate(context, NULL, &written, header.data, (int)header.size) ||
	    !EVP_DecryptUpdate(context, payload, &written, payload, (int)size))
		return false;
	return !tag ||
	       (EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, QUIC_TAG_SIZE, tag) > 0 &&
		EVP_DecryptFinal_ex(context, payload + size, &written) > 0);
}
