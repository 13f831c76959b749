"""A model in this process: llama.cpp on loopback, spoken to by Chat Completions."""
