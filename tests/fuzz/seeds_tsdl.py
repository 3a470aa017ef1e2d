from fuzz.ctf_seeds import tsdl_traces, write


def make(folder):
    write(folder, "tsdl", tsdl_traces())
