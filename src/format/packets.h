/* The fields by which readers know the events of network packets. */
#ifndef LAP_FORMAT_PACKETS_H
#define LAP_FORMAT_PACKETS_H

/* A pointer to the packet's struct rte_mbuf; or after an underscore, a reference to it. */
#define LAP_PACKET_MBUF "mbuf"
#define LAP_PACKET_MBUF_SIZE 128

/* What became of a packet that was given to a driver. */
#define LAP_PACKET_OUTCOME "outcome"
#define LAP_PACKET_SENT "sent"
#define LAP_PACKET_REFUSED "refused"
#define LAP_PACKET_OFFERED "offered" /* It is not known. */

#endif
