"""Prints the fields of a trace's last event of each name, as libbabeltrace2 decodes them."""

import json
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral, Real

import bt2


def plain(field):
    if isinstance(field, Mapping):
        return {name: plain(member) for name, member in field.items()}
    if isinstance(field, Sequence):
        return [plain(element) for element in field]
    if isinstance(field, Real):
        return int(field) if isinstance(field, Integral) else float(field)
    return str(field)


events = {
    message.event.name: plain(message.event.payload_field)
    for message in bt2.TraceCollectionMessageIterator(sys.argv[1])
    if isinstance(message, bt2._EventMessageConst)
}
print(json.dumps(events))
