"""Launches the kernels of shaders/llm on buffers. The callers check shapes."""
