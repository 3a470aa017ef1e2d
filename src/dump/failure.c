#include "dump/failure.h"

#include "arena/check.h"
#include "base/macros.h"

void lap_failure_store(const struct lap_failure *failure, struct lap_fault *out)
{
    const struct lap_dump_thread *thread = &failure->thread;

    out->signal = failure->cause.signal;
    out->code = failure->cause.code;
    out->sender = failure->cause.sender;
    out->address = failure->cause.address;
    out->clock_ns = failure->time_ns;
    out->known = thread->known;
    memcpy(out->registers, thread->registers, sizeof out->registers);
    out->thread_pointer = thread->thread_pointer;
    out->error = thread->error;
    out->flags = thread->has_errno ? LAP_FAULT_HAS_ERRNO : 0;
    memcpy(out->comm, thread->comm, sizeof out->comm);
}

bool lap_failure_load(const struct lap_fault *fault, struct lap_failure *out)
{
    int32_t tid = fault->tid;

    if (!tid || fault->check != lap_fault_check(fault))
        return false;
    out->cause = (struct lap_dump_cause){
        .kind = fault->signal ? "signal"
                : fault->code ? "exit"
                              : "panic",
        .tid = tid,
        .signal = fault->signal,
        .code = fault->code,
        .sender = fault->sender,
        .address = fault->address,
        .message = memchr(fault->message, '\0', sizeof fault->message) ? fault->message : NULL,
    };
    out->thread = (struct lap_dump_thread){
        .tid = tid,
        .known = fault->known,
        .thread_pointer = fault->thread_pointer,
        .has_errno = fault->flags & LAP_FAULT_HAS_ERRNO,
        .error = fault->error,
    };
    memcpy(out->thread.comm, fault->comm, sizeof fault->comm - 1);
    memcpy(out->thread.registers, fault->registers, sizeof fault->registers);
    out->time_ns = fault->clock_ns;
    out->is_past = true;
    return true;
}

static void read_saved_stack(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    const struct lap_fault *fault = LAP_CONTAINER(self, struct lap_saved_stack, memory)->fault;
    uint64_t size = LAP_MIN(fault->saved.size, sizeof fault->stack);

    for (struct lap_read *read = reads; read < reads + count; read++) {
        uint64_t offset = read->address - fault->saved.start;

        read->got = offset < size ? LAP_MIN(read->size, size - offset) : 0;
        if (read->got)
            memcpy(read->into, fault->stack + offset, read->got);
    }
}

struct lap_saved_stack lap_saved_stack_of(const struct lap_fault *fault)
{
    return (struct lap_saved_stack){{read_saved_stack}, fault};
}
