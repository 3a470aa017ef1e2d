/* The compressed forms of debug information that libelf does not expand in every version. */
#include "symbols/elf_file.h"

#include "base/macros.h"

#include <lzma.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc names from 2.37. */
#define MAX_MINI_DEBUG_INFO (UINT64_C(1) << 30)

/* The compressed bytes of a section, and its size when expanded; NULL unless it uses zstd. */
static const uint8_t *zstd_section(const struct lap_elf *file, Elf_Scn *section, GElf_Shdr *header,
                                   uint64_t *expanded_size)
{
    Elf64_Chdr compression;

    if (!gelf_getshdr(section, header) || !(header->sh_flags & SHF_COMPRESSED) ||
        header->sh_size < sizeof compression || header->sh_size > file->size ||
        header->sh_offset > file->size - header->sh_size)
        return NULL;
    memcpy(&compression, file->data + header->sh_offset, sizeof compression);
    header->sh_size -= sizeof compression;
    *expanded_size = compression.ch_size;
    return compression.ch_type == COMPRESSED_WITH_ZSTD
               ? file->data + header->sh_offset + sizeof compression
               : NULL;
}

/* Appends the section's expanded bytes to the image, and points its header at them. */
static bool expand_section(const struct lap_elf *file, Elf_Scn *section, uint8_t **image,
                           size_t *size)
{
    GElf_Ehdr elf_header;
    GElf_Shdr header;
    uint64_t expanded_size;
    const uint8_t *bytes = zstd_section(file, section, &header, &expanded_size);

    if (!bytes)
        return true;

    size_t offset = LAP_ROUND_UP(*size ? *size : file->size, 16);
    /* A block of zstd, which takes 4 bytes or more, expands to 128 KiB at most. */
    uint8_t *grown =
        expanded_size >> 15 <= header.sh_size ? realloc(*image, offset + expanded_size) : NULL;
    if (!grown)
        return false;
    *image = *size ? grown : memcpy(grown, file->data, file->size);
    *size = offset + expanded_size;
    if (ZSTD_decompress(grown + offset, expanded_size, bytes, header.sh_size) != expanded_size ||
        !gelf_getehdr(file->elf, &elf_header))
        return false;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header.sh_offset = offset;
    header.sh_size = expanded_size;
    memcpy(grown + elf_header.e_shoff + elf_ndxscn(section) * sizeof header, &header,
           sizeof header);
    return true;
}

bool lap_elf_expand_zstd(const struct lap_elf *file, void **out, size_t *size)
{
    LAP_AUTO_FREE uint8_t *image = NULL;

    *size = 0;
    if (gelf_getclass(file->elf) == ELFCLASS64)
        for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
            if (!expand_section(file, section, &image, size))
                return false;
    *out = LAP_TAKE(image);
    return true;
}

struct lap_elf *lap_elf_open_mini_debug_info(const struct lap_elf *file)
{
    Elf_Data *packed = elf_getdata(lap_elf_section(file->elf, ".gnu_debugdata"), NULL);
    LAP_AUTO_FREE uint8_t *image = NULL;
    lzma_stream stream = LZMA_STREAM_INIT;

    if (!packed || !packed->d_buf)
        return NULL;

    lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    for (size_t room = 8 * packed->d_size + 1; status == LZMA_OK; room *= 2) {
        uint8_t *grown = room <= MAX_MINI_DEBUG_INFO ? realloc(image, room) : NULL;

        if (!grown)
            break;
        image = grown;
        stream.next_out = image + stream.total_out;
        stream.avail_out = room - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }

    size_t size = stream.total_out;
    lzma_end(&stream);
    return status == LZMA_STREAM_END ? lap_elf_open_image(LAP_TAKE(image), size, file->path) : NULL;
}
