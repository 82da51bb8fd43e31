// SPDX-License-Identifier: BSD-3-Clause
// The cryptography of QUIC Initial packets, fingerprints and Community IDs, all of it OpenSSL's.
// Fetching an algorithm or making a context takes microseconds, so each task does so once.
#pragma once

#include <openssl/evp.h>

#include <gale/schema.h>

enum protocol_digest { DIGEST_SHA1, DIGEST_MD5, DIGEST_SHA256, DIGEST_COUNT };
enum quic_version { QUIC_V1, QUIC_V2, QUIC_VERSIONS };
enum { QUIC_SAMPLE_SIZE = 16, QUIC_TAG_SIZE = 16 };

// What protects a client's Initial packets (RFC 9001, section 5).
struct quic_keys {
	uint8_t key[16], iv[12], header_key[16];
};

struct protocol_crypto {
	EVP_MD_CTX *digests[DIGEST_COUNT];
	EVP_MAC_CTX *extract[QUIC_VERSIONS]; // each keyed with its version's salt
	EVP_MAC_CTX *expand;
	EVP_CIPHER_CTX *header_cipher, *payload_cipher;
};

// These prepare a zeroed struct for a use. They return NULL, or the algorithm that is missing.
const char *crypto_prepare_digest(struct protocol_crypto *crypto, enum protocol_digest digest);
const char *crypto_prepare_quic(struct protocol_crypto *crypto);
void crypto_free(struct protocol_crypto *crypto);

// If OpenSSL fails, which takes an exhausted heap, the result is zeros.
void crypto_digest(struct protocol_crypto *crypto, enum protocol_digest digest, gale_bytes data,
		   uint8_t result[EVP_MAX_MD_SIZE]);

bool crypto_quic_keys(struct protocol_crypto *crypto, enum quic_version version,
		      gale_bytes connection_id, struct quic_keys *keys);

// Computes the mask of a packet's header from a sample of its payload.
bool crypto_quic_mask(struct protocol_crypto *crypto, const struct quic_keys *keys,
		      const uint8_t sample[QUIC_SAMPLE_SIZE], uint8_t mask[QUIC_SAMPLE_SIZE]);

// Decrypts `payload` in place. Returns false if the tag does not match. A packet that was cut has
// no tag: pass NULL, and it is decrypted unchecked.
bool crypto_quic_decrypt(struct protocol_crypto *crypto, const struct quic_keys *keys,
			 uint32_t packet_number, gale_bytes header, uint8_t *payload, size_t size,
			 uint8_t *tag);
