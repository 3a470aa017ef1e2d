/*
 * Decodes Intel PT with libipt's own instruction decoder, the peer of `lastlap hw flow`.
 *
 *     pt_reference MODEL CODE ADDRESS TRACE...
 *
 * CODE is a file that lies at ADDRESS. Each trace gives one line, with its instructions' addresses.
 * After an error, decoding goes on at the next PSB.
 */
#include <err.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void decode(struct pt_insn_decoder *decoder)
{
    for (int status; (status = pt_insn_sync_forward(decoder)) != -pte_eos;) {
        while (status >= 0) {
            struct pt_insn instruction = {0};
            struct pt_event event;

            if (status & pts_event_pending) {
                status = pt_insn_event(decoder, &event, sizeof event);
                continue;
            }
            if (status & pts_eos)
                return;
            status = pt_insn_next(decoder, &instruction, sizeof instruction);
            if (instruction.iclass != ptic_error && (status >= 0 || status == -pte_eos))
                printf("%" PRIx64 " ", instruction.ip);
        }
    }
}

int main(int argc, char **argv)
{
    static uint8_t trace[1 << 20];

    if (argc < 4)
        errx(2, "usage: pt_reference MODEL CODE ADDRESS TRACE...");
    for (int i = 4; i < argc; i++) {
        struct pt_config config = {.size = sizeof config, .begin = trace};
        FILE *file = fopen(argv[i], "r");

        if (!file)
            err(1, "%s", argv[i]);
        config.end = trace + fread(trace, 1, sizeof trace, file);
        config.cpu = (struct pt_cpu){pcv_intel, 6, (uint8_t)strtoul(argv[1], NULL, 0)};
        pt_cpu_errata(&config.errata, &config.cpu);
        fclose(file);

        struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
        if (!decoder || pt_image_add_file(pt_insn_get_image(decoder), argv[2], 0, UINT32_MAX, NULL,
                                          strtoull(argv[3], NULL, 0)) < 0)
            errx(1, "cannot decode against %s", argv[2]);
        decode(decoder);
        pt_insn_free_decoder(decoder);
        putchar('\n');
    }
    return 0;
}
