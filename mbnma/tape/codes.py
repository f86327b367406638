"""The instruction set that the recorder and the kernel share.

An instruction is (code, out, a, b, n) and writes n consecutive cells from `out`. Arithmetic reads n
consecutive cells from `a` and from `b`. A function of one argument also writes its n slopes after its
values. The indexed instructions read `b` records from position `a` of the index table.
"""

ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)
GATHER = 4  # record: source
REPEAT = 5  # record: source, number of copies
SUM = 6  # record: first source, number of consecutive sources
# Record: destination, left source, right source. A first record says in its middle for how many of the rest the
# right source varies; those come first.
DOT = 7
EXP, EXPM1, LOG, LOG1P, SQRT, ABS, TANH, SIGMOID, SOFTPLUS, EXPREL, LOG1MEXP, LOG_NDTR = range(8, 20)

# The cells of the header that tells the kernel what to play.
CELLS, ADJOINTS, CODE, INDEX, FIRST, LAST, INPUT, END, POINTS, OUTPUT, N_OUTPUTS, GRADIENT = range(12)
HEADER_SIZE = 12
