"""Timings of mbnma, alone and beside other tools."""
