/* What the events of CTF traces mean: those of a dump, and those of tracers that we know. */
#ifndef LAP_CTF_ROLES_H
#define LAP_CTF_ROLES_H

#include "ctf/layout.h"

/* Sets the class's role and how it pairs, once its body is compiled. */
void lap_ctf_find_role(const struct ctf_metadata *metadata, struct ctf_event_class *event,
                       struct ctf_body *body);

#endif
