"""Run every benchmark at its defaults: mbnma beside its peers, and then stage by stage."""

from benchmarks import stages
from benchmarks.peers import __main__ as peers

if __name__ == "__main__":
    peers.main()
    stages.main([])
