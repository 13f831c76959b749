"""What is asked and answered. Every client gets the same."""

import json

QUESTION = "What is the capital of France?"
ASKED = {"model": "demo", "messages": [{"role": "user", "content": QUESTION}]}
WORDS = ["Paris", "is", "the", "capital,", "naïve", "and", "large"]


def reply_text(kind, size):
    """Text that streams as `size` chunks."""
    text = " ".join(WORDS[n % len(WORDS)] for n in range(size))
    return text if kind in ("text", "live") else json.dumps({"words": text}, separators=(",", ":"), ensure_ascii=False)


def tools(count):
    properties = {
        "words": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "description": "How many results."},
        "order": {"type": "string", "enum": ["new", "old"]},
    }
    parameters = {"type": "object", "properties": properties, "required": ["words"]}
    described = [
        {"name": f"tool_{n}", "description": f"Search source {n}.", "parameters": parameters} for n in range(count)
    ]
    return [{"type": "function", "function": function} for function in described]


def history(count):
    """Rounds of four messages: a question, a call, its result and an answer. The last is a question."""
    rows = []
    for n in range(count // 4):
        function = {"name": f"tool_{n % 20}", "arguments": json.dumps({"words": f"topic {n}", "limit": 5})}
        rows += [
            {"role": "user", "content": f"Question {n}: {reply_text('text', 15)}"},
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": f"call_{n}", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"call_{n}", "content": reply_text("text", 40)},
            {"role": "assistant", "content": reply_text("text", 25)},
        ]
    rows[-1] = {"role": "user", "content": QUESTION}
    return rows


def agent_step():
    """The agent's request, for clients that take OpenAI's form."""
    return {"model": "demo", "messages": history(200), "tools": tools(20)}
