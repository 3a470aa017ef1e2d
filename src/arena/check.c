#include "arena/check.h"

#include "arch/arch.h"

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
        known = lap_native_has_crc32c() ? PRESENT : ABSENT;
        atomic_store_explicit(&instruction, known, memory_order_relaxed);
    }
    return known == PRESENT ? lap_native_crc32c(data, size) : lap_crc32c_portable(data, size);
}

#define IS_TERMINATED(array) (memchr(array, 0, sizeof(array)) != NULL)

bool lap_identity_is_valid(const struct lap_identity *identity)
{
    return memcmp(identity->magic, LAP_ARENA_MAGIC, sizeof identity->magic) == 0 &&
           identity->version >= 1 && identity->version <= LAP_ARENA_VERSION &&
           identity->check == lap_identity_check(identity) && IS_TERMINATED(identity->boot_id) &&
           IS_TERMINATED(identity->hostname) && IS_TERMINATED(identity->program) &&
           IS_TERMINATED(identity->executable) && IS_TERMINATED(identity->path) &&
           IS_TERMINATED(identity->dump_dir) && IS_TERMINATED(identity->refs);
}
