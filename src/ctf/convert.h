/* From the rarer ways of storing numbers and text to the ones that this machine uses. */
#ifndef LAP_CTF_CONVERT_H
#define LAP_CTF_CONVERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 1 to 64 bits that start `shift` bits, 0 to 7, into `bytes`. Reads nine bytes. */
uint64_t lap_ctf_bits(const uint8_t *bytes, unsigned shift, unsigned count, bool big_endian);

uint64_t lap_ctf_reverse_bits(uint64_t value, unsigned count);

/* An IEEE 754 number of up to 128 bits, whose sign is the top bit of `high`. */
double lap_ctf_float(uint64_t high, uint64_t low, unsigned exponent_bits);

/* Writes up to four bytes, and returns their end. What is no character becomes U+FFFD. */
char *lap_ctf_put_utf8(char *out, uint32_t point);

/* The bytes before the first code unit of `unit` bytes that is zero; `size` if none is. */
size_t lap_ctf_wide_length(const uint8_t *text, size_t size, unsigned unit);

/* UTF-16 or UTF-32 as UTF-8, of at most twice the size. Returns that size. */
size_t lap_ctf_wide_to_utf8(const uint8_t *text, size_t size, unsigned unit, bool big_endian,
                            char *out);

#endif
