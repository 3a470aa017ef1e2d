from fuzz.ctf_seeds import ctf2_traces, write


def make(folder):
    write(folder, "ctf2", ctf2_traces())
