/* Reads frames from a pcap or pcapng file. Packets of other common links become Ethernet frames. */
#include "flowmeter.h"

#include <stdio.h>

#ifdef HAVE_PCAP
#include <pcap/pcap.h>
#include <string.h>

static pcap_t *capture;

/* The size of the link's own header, or -1 for a link that is not understood. */
static int link_header(void)
{
    switch (pcap_datalink(capture)) {
    case DLT_EN10MB:
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
        return 0;
    case DLT_NULL:
    case DLT_LOOP:
        return 4;
    case DLT_LINUX_SLL:
        return 16;
    case DLT_LINUX_SLL2:
        return 20;
    default:
        return -1;
    }
}

bool capture_open(const char *path)
{
    char error[PCAP_ERRBUF_SIZE];

    capture = pcap_open_offline(path, error);
    if (!capture) {
        fprintf(stderr, "flowmeter: cannot read %s: %s\n", path, error);
        return false;
    }
    if (link_header() < 0) {
        fprintf(stderr, "flowmeter: %s holds %s frames, not Ethernet or IP\n", path,
                pcap_datalink_val_to_description_or_dlt(pcap_datalink(capture)));
        return false;
    }
    return true;
}

bool capture_receive(struct packet *packet)
{
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    int status = pcap_next_ex(capture, &header, &bytes);

    if (status == PCAP_ERROR)
        fprintf(stderr, "flowmeter: the capture ends early: %s\n", pcap_geterr(capture));
    if (status != 1)
        return false;

    size_t skip = (size_t)link_header(), size = header->caplen > skip ? header->caplen - skip : 0;
    size_t start = 0;

    if (pcap_datalink(capture) != DLT_EN10MB) {
        start = ETHERNET_HEADER;
        memset(packet->data, 0, start);
        store16(packet->data + 12, size && bytes[skip] >> 4 == 6 ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4);
    }
    packet->length = start + size < FRAME_CAPACITY ? start + size : FRAME_CAPACITY;
    memcpy(packet->data + start, bytes + skip, packet->length - start);
    return true;
}

#else

bool capture_open(const char *path)
{
    fprintf(stderr, "flowmeter: cannot read %s: built without libpcap\n", path);
    return false;
}

bool capture_receive(struct packet *packet)
{
    (void)packet;
    return false;
}

#endif
