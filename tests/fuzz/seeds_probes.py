"""A probe of each kind, with the names that the target's own function has."""

PROBES = [
    "f { $subject->number, s=str($subject->text, 4), $real, backtrace } if $1 && $real > 1.5e3",
    "\ufefflibz.so.1!a::b<int, char>.return { $return } # c\r\nparse.c:88\r\n",
    "f { ref($subject, fresh|keep_head(32)), bytes(&$subject->grid[1], 6), $subject->flag }",
    "f if $subject->next->text == \"a\\n\" || (u8)*(char *)($1 + 8) != 'x' && ~$2 % 3 >> 1",
    "f { $subject[$subject->number].status } if ((struct fuzzed *)$1)->status == LAP_OK",
    '"usdt:p:-4@8(%rax,%rbx,2) 8f@%xmm0 1@$5 8@[sp, 16]" { $1, $2, $3, $4 }',
    "net.*,-net.idle:errno,old=$subject->next->real",
]


def make(folder):
    for number, probe in enumerate(PROBES):
        (folder / str(number)).write_text(probe)
