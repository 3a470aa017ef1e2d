#include "arena/check.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#define POLYNOMIAL 0x82f63b78U
#define BIT(crc) (((crc) >> 1) ^ ((crc)&1 ? POLYNOMIAL : 0))
#define NIBBLE(n) BIT(BIT(BIT(BIT(n##U))))

uint32_t lap_crc32c_portable(const void *data, size_t size)
{
    static const uint32_t table[16] = {
        NIBBLE(0),  NIBBLE(1),  NIBBLE(2),  NIBBLE(3),  NIBBLE(4),  NIBBLE(5),
        NIBBLE(6),  NIBBLE(7),  NIBBLE(8),  NIBBLE(9),  NIBBLE(10), NIBBLE(11),
        NIBBLE(12), NIBBLE(13), NIBBLE(14), NIBBLE(15),
    };
    uint32_t crc = ~0U;

    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

#ifdef __x86_64__

#define STEP_WORD(crc, word) __asm__("crc32q %1, %0" : "+r"(crc) : "r"(word))
#define STEP_BYTE(crc, byte) __asm__("crc32b %1, %k0" : "+r"(crc) : "q"(byte))

static bool has_instruction(void)
{
    unsigned a, b, c, d;

    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_SSE4_2);
}

#else

#define STEP_WORD(crc, word)                                                                       \
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word))
#define STEP_BYTE(crc, byte)                                                                       \
    __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte))

static bool has_instruction(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

#endif

uint32_t lap_crc32c(const void *data, size_t size)
{
    enum {
        UNKNOWN,
        ABSENT,
        PRESENT
    };
    static _Atomic int instruction;
    int known = atomic_load_explicit(&instruction, memory_order_relaxed);

    if (known == UNKNOWN) {
        known = has_instruction() ? PRESENT : ABSENT;
        atomic_store_explicit(&instruction, known, memory_order_relaxed);
    }
    if (known == ABSENT)
        return lap_crc32c_portable(data, size);

    const uint8_t *bytes = data;
    uint64_t crc = ~0U;
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word;

        memcpy(&word, bytes, 8);
        STEP_WORD(crc, word);
    }
    for (; size; size--, bytes++)
        STEP_BYTE(crc, *bytes);
    return ~(uint32_t)crc;
}

#define IS_TERMINATED(array) (memchr(array, 0, sizeof(array)) != NULL)

bool lap_identity_is_valid(const struct lap_identity *identity)
{
    return memcmp(identity->magic, LAP_ARENA_MAGIC, sizeof identity->magic) == 0 &&
           identity->version == LAP_ARENA_VERSION &&
           identity->check == lap_identity_check(identity) && IS_TERMINATED(identity->boot_id) &&
           IS_TERMINATED(identity->hostname) && IS_TERMINATED(identity->program) &&
           IS_TERMINATED(identity->executable) && IS_TERMINATED(identity->path) &&
           IS_TERMINATED(identity->dump_dir) && IS_TERMINATED(identity->refs);
}
