/* What must hold of every processor's table. gdb and lldb check the values in tests/remote. */
#include "arch/arch.h"
#include "base/macros.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/procfs.h>

#include <cmocka.h>

#define NUMBER(UPPER, lower) LAP_ARCH_##UPPER,
static const enum lap_arch processors[] = {LAP_PROCESSORS(NUMBER)};

static void take_place(uint64_t *taken, unsigned place, unsigned places)
{
    assert_in_range(place, 0, places - 1);
    assert_false(*taken >> place & 1);
    *taken |= UINT64_C(1) << place;
}

static void each_register_has_places_of_its_own(void **state)
{
    (void)state;
    for (size_t i = 0; i < LAP_COUNT(processors); i++) {
        const struct lap_arch_info *arch = lap_arch_info(processors[i]);
        uint64_t prstatus = 0, sigcontext = 0, gdb = 0;

        assert_in_range(arch->register_count, 3, LAP_MAX_REGISTERS);
        assert_in_range(arch->prstatus_words, 1, LAP_MAX_PRSTATUS_WORDS);
        assert_in_range(arch->trap.size, 1, LAP_MAX_TRAP_SIZE);
        for (unsigned n = 0; n < arch->register_count; n++) {
            take_place(&prstatus, arch->registers[n].prstatus, arch->prstatus_words);
            take_place(&sigcontext, arch->registers[n].sigcontext, 64);
            take_place(&gdb, arch->registers[n].gdb, arch->register_count);
        }
        assert_int_equal(lap_arch_named(arch->name), processors[i]);
        assert_int_equal(lap_arch_of_elf(arch->elf_machine), processors[i]);
    }
}

static void arenas_keep_their_numbers_and_others_are_unknown(void **state)
{
    (void)state;
    assert_string_equal(lap_arch_info(1)->name, "x86_64");
    assert_string_equal(lap_arch_info(2)->name, "aarch64");
    assert_int_equal(lap_arch_info(LAP_COUNT(processors) + 1)->register_count, 0);
    assert_int_equal(lap_arch_named("m68k"), LAP_ARCH_UNKNOWN);
}

static void the_native_table_agrees_with_the_headers(void **state)
{
    uint64_t registers[LAP_MAX_REGISTERS];
    const struct lap_arch_info *arch = LAP_NATIVE;
    uint64_t needed = arch->callee_saved | UINT64_C(1) << arch->sp | UINT64_C(1) << arch->pc;

    (void)state;
    assert_int_equal(arch->prstatus_words, ELF_NGREG);
    assert_int_equal(arch->sp, LAP_DWARF_SP);
    assert_int_equal(arch->fp, LAP_DWARF_FP);
    assert_int_equal(arch->call_pushes, LAP_CALL_PUSHES);
    assert_int_equal(lap_native_save_registers(registers) & needed, needed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_register_has_places_of_its_own),
        cmocka_unit_test(arenas_keep_their_numbers_and_others_are_unknown),
        cmocka_unit_test(the_native_table_agrees_with_the_headers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
