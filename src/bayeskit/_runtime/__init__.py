"""Exceptions, JIT compilation, SIMD, threads, memory limits and progress."""
