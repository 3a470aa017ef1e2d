from fuzz.ctf_seeds import ctf2_traces, tsdl_traces, write


def make(folder):
    write(folder, "stream", tsdl_traces() + ctf2_traces())
