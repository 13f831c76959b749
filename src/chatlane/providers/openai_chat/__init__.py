"""OpenAI's Chat Completions, which many other hosts speak too."""
