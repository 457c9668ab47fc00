"""Process-level services: parallel execution, files, downloads, progress and JIT compilation."""
