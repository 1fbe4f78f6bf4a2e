// zlib's CRC-32, by carry-less multiplication.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns false, and computes nothing, on a processor without that instruction.
bool crc32_of(const uint8_t *bytes, size_t count, uint32_t *crc);
