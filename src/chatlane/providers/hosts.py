"""Who serves each wire. A host that speaks a known wire is a row here, not a class."""

from typing import NamedTuple

from chatlane.language_models.profiles import ModelProfile
from chatlane.providers.endpoint import is_loopback, split_url


class Host(NamedTuple):
    """A vendor's address, key and, on Chat Completions, its quirks."""

    name: str
    base_url: str
    #: The environment variables that may hold its key.
    key_variables: tuple[str, ...] = ()
    #: The variables that may hold another address.
    url_variables: tuple[str, ...] = ()
    needs_key: bool = True
    #: The name under which it obeys a limit on the reply.
    max_tokens: str = "max_tokens"
    seed: str = "seed"
    #: Whether it takes `stream_options`.
    stream_options: bool = True
    #: Whether it wants `reasoning_content` on every assistant turn once there are tools.
    needs_reasoning: bool = False
    #: Whether `cache_control` marks may go to it.
    cache_marks: bool = False
    #: The tool-call ids that it accepts.
    call_id: str = r".{1,64}"
    #: What holds for all its models.
    profile: ModelProfile | None = None


def _row(name: str, url: str, *keys: str, **quirks: object) -> Host:
    variables = keys or (f"{name.upper()}_API_KEY",)
    return Host(name, url, variables, (f"{name.upper()}_BASE_URL",))._replace(**quirks)  # type: ignore[arg-type]  # any field


_JSON_MODE: ModelProfile = {"structured_output": False, "json_mode": True}

OPENAI = _row(
    "openai",
    "https://api.openai.com/v1",
    url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    max_tokens="max_completion_tokens",
    call_id=r".{1,40}",
)
AZURE = OPENAI._replace(
    name="azure", base_url="", key_variables=("AZURE_OPENAI_API_KEY",), url_variables=("AZURE_OPENAI_ENDPOINT",)
)
ANTHROPIC = _row(
    "anthropic",
    "https://api.anthropic.com",
    url_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
    call_id=r"[A-Za-z0-9_-]{1,128}",
    cache_marks=True,
)
GEMINI = _row(
    "google_genai",
    "https://generativelanguage.googleapis.com",
    *("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    url_variables=("GOOGLE_GEMINI_BASE_URL",),
)
OLLAMA = _row("ollama", "http://127.0.0.1:11434", url_variables=("OLLAMA_HOST",), needs_key=False)

#: The hosts of Chat Completions other than OpenAI and Azure, by provider name.
COMPATIBLE = {
    host.name: host
    for host in (
        _row("deepseek", "https://api.deepseek.com", needs_reasoning=True, profile=_JSON_MODE),
        _row(
            "qwen",
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            "DASHSCOPE_API_KEY",
            cache_marks=True,
            profile=_JSON_MODE,
        ),
        _row("moonshot", "https://api.moonshot.ai/v1", needs_reasoning=True, profile=_JSON_MODE),
        _row("zai", "https://api.z.ai/api/paas/v4", profile=_JSON_MODE),
        _row("groq", "https://api.groq.com/openai/v1", profile={"structured_output": False}),
        _row(
            "mistral", "https://api.mistral.ai/v1", seed="random_seed", stream_options=False, call_id="[A-Za-z0-9]{9}"
        ),
        _row("xai", "https://api.x.ai/v1"),
        _row("openrouter", "https://openrouter.ai/api/v1", call_id=r"[A-Za-z0-9_-]{1,40}", cache_marks=True),
        _row("together", "https://api.together.xyz/v1"),
        _row("cerebras", "https://api.cerebras.ai/v1", max_tokens="max_completion_tokens"),
        _row("vllm", "http://127.0.0.1:8000/v1", needs_key=False),
        _row("llamacpp", "http://127.0.0.1:8080/v1", needs_key=False),
        _row("lmstudio", "http://127.0.0.1:1234/v1", needs_key=False),
    )
}


def host_at(declared: Host, url: str, *, paired: bool) -> Host:
    """Who is at this address, and so whose key may go there. `paired` says that the host's own variable gave it."""
    if url == declared.base_url:
        return declared
    hostname, own = split_url(url)[0], declared.key_variables

    def serves(row: Host) -> bool:
        return bool(row.needs_key and row.base_url) and f".{hostname}".endswith(f".{split_url(row.base_url)[0]}")

    if serves(declared):
        return declared
    for row in (OPENAI, ANTHROPIC, GEMINI, *COMPATIBLE.values()):
        if serves(row):
            call_id = declared.call_id if declared is ANTHROPIC else row.call_id
            return row._replace(key_variables=row.key_variables + own * paired, call_id=call_id)
    if declared is not OPENAI and declared is not ANTHROPIC:
        return declared._replace(needs_key=not declared.base_url)
    # Many vendors speak these two wires, so an unknown address may be anybody's.
    return declared._replace(
        key_variables=own if paired or is_loopback(hostname) else (),
        needs_key=False,
        max_tokens=declared.max_tokens if hostname.endswith(".azure.com") else "max_tokens",
        cache_marks=True,
    )
