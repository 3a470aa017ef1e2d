/* x86-64 functions that leave a jump no easy room, or no room at all. Each returns %rdi + 1. */
#define FUNCTION(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define FILLER .fill 150, 1, 0xf8 /* clc: not padding, so that none is in a short jump's reach. */

    .text
/* A return that two branches lead to, with the next function right behind it. */
FUNCTION(cramped_shared_return)
    leaq 1(%rdi), %rax
    FILLER
    testq %rdi, %rdi
    jz 1f
    cmpq $1, %rdi
    je 1f
    movq %rax, %rdx
1:  ret
END(cramped_shared_return)

/* A branch without a long form among the first five bytes, and a loop back into them. */
FUNCTION(cramped_loop)
    xorl %eax, %eax
    xchgl %edi, %ecx
    jrcxz 2f
1:  incl %eax
    loop 1b
2:  incl %eax
    FILLER
    ret
END(cramped_loop)

/* The flags and the red zone are live across the hooks of its callee. */
FUNCTION(cramped_carry)
    stc
    FILLER
    stc
    ret
END(cramped_carry)

FUNCTION(cramped_flags)
    movq %rdi, %rax
    FILLER
    call cramped_carry
    adcq $0, %rax
    ret
END(cramped_flags)

/* A tail call that is a conditional branch. */
FUNCTION(cramped_conditional_tail)
    testq %rdi, %rdi
    FILLER
    jnz cramped_shared_return
    movl $1, %eax
    ret
END(cramped_conditional_tail)

/* A call is its first instruction, and the callee looks at its return address. */
FUNCTION(cramped_call_first)
    call return_address
1:  leaq 1b(%rip), %rdx
    subq %rdx, %rax
    leaq 1(%rax, %rdi), %rax
    FILLER
    ret
END(cramped_call_first)

/* Its return follows a call, so it cannot be freed, and it is one byte long. */
FUNCTION(cramped_trap)
    FILLER
    call cramped_shared_return
    ret
END(cramped_trap)

FUNCTION(return_address)
    movq (%rsp), %rax
    FILLER
    ret
END(return_address)

/* It jumps by arithmetic into a row of instructions. */
FUNCTION(cramped_computed)
    leaq 1f(%rip), %rdx
    xorl %eax, %eax
    movl $3, %ecx
    subl %edi, %ecx
    leaq (%rdx, %rcx, 2), %rdx
    jmp *%rdx
1:  incl %eax
    incl %eax
    incl %eax
    incl %eax
    ret
END(cramped_computed)

/* It reads a constant from among its own instructions. */
FUNCTION(cramped_data)
    movzbl 1f(%rip), %eax
    addq %rdi, %rax
    ret
1:  .byte 1, 0, 0, 0, 0, 0
END(cramped_data)

    .section .note.GNU-stack, "", @progbits
