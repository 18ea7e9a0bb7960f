"""A compiled loop that runs scalar instructions on a batch of points, step after step.

One kernel serves every model, so it is compiled once and cached. Importing this starts Numba.
"""

import math

import numpy as np
from numba import njit

from ....arrays import FloatArray, IntArray
from .unrolling import Code


@njit(cache=True, nogil=True, error_model="numpy")
def run(program: IntArray, memory: FloatArray, size: int, steps: int) -> None:
    """``memory`` is flat, with a row of ``size`` points for each scalar. An instruction is its
    code, and then a first row and a stride for its result and for each of three operands."""
    n = np.uint64(size)  # unsigned indices need no test for wrapping, so the loops vectorise
    for t in range(steps):
        for i in range(len(program)):
            code = program[i, 0]
            r = np.uint64((program[i, 1] + t * program[i, 2]) * size)
            a = np.uint64((program[i, 3] + t * program[i, 4]) * size)
            b = np.uint64((program[i, 5] + t * program[i, 6]) * size)
            if code == Code.MUL:
                for j in range(n):
                    memory[r + j] = memory[a + j] * memory[b + j]
            elif code == Code.ADD:
                for j in range(n):
                    memory[r + j] = memory[a + j] + memory[b + j]
            elif code == Code.SUB:
                for j in range(n):
                    memory[r + j] = memory[a + j] - memory[b + j]
            elif code == Code.COPY:
                for j in range(n):
                    memory[r + j] = memory[a + j]
            elif code == Code.DIV:
                for j in range(n):
                    memory[r + j] = memory[a + j] / memory[b + j]
            elif code == Code.SQRT:
                for j in range(n):
                    memory[r + j] = math.sqrt(memory[a + j])
            elif code == Code.MAX:
                for j in range(n):
                    x, y = memory[a + j], memory[b + j]
                    memory[r + j] = x if x > y or x != x else y
            elif code == Code.LESS:
                for j in range(n):
                    memory[r + j] = memory[a + j] < memory[b + j]
            elif code == Code.EQUAL:
                for j in range(n):
                    memory[r + j] = memory[a + j] == memory[b + j]
            elif code == Code.WHERE:
                c = np.uint64((program[i, 7] + t * program[i, 8]) * size)
                for j in range(n):
                    x, y = memory[b + j], memory[c + j]
                    memory[r + j] = x if memory[a + j] != 0 else y
            elif code == Code.EXP:
                for j in range(n):
                    memory[r + j] = math.exp(memory[a + j])
            elif code == Code.LOG:
                for j in range(n):
                    memory[r + j] = math.log(memory[a + j])
            else:
                for j in range(n):
                    memory[r + j] = _rare(code, memory[a + j], memory[b + j])


@njit(cache=True, nogil=True, error_model="numpy")
def _rare(code: int, x: float, y: float) -> float:
    if code == Code.POW:
        return math.pow(x, y)
    if code == Code.LOG1P:
        return math.log1p(x)
    if code == Code.EXPM1:
        return math.expm1(x)
    if code == Code.TANH:
        return math.tanh(x)
    if code == Code.SIN:
        return math.sin(x)
    if code == Code.COS:
        return math.cos(x)
    return math.erf(x) if code == Code.ERF else math.erfc(x)
