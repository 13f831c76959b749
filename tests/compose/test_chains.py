import asyncio
import threading
from operator import itemgetter

import pytest

from chatlane.exceptions import IncompleteStreamError, ModelAPIError, ModelAuthenticationError
from chatlane.language_models import GenericFakeChatModel, ParrotFakeChatModel
from chatlane.messages import AIMessage, HumanMessage, SystemMessage
from chatlane.output_parsers import StrOutputParser
from chatlane.prompts import (
    ChatPromptTemplate,
    HumanMessagePromptTemplate,
    MessagesPlaceholder,
    PromptTemplate,
    SystemMessagePromptTemplate,
)
from chatlane.runnables import RunnableLambda, RunnableParallel, RunnablePassthrough
from tests.support.paths import Recorder
from tests.support.server import HANG, Reply, eventually, json_reply
from tests.support.wires import CHAT

PROMPT = ChatPromptTemplate([("system", "Be {tone}."), MessagesPlaceholder("history", optional=True), ("human", "{q}")])
NO_WAIT = {"wait_exponential_jitter": False}


def echo():
    return ParrotFakeChatModel() | StrOutputParser()


def test_a_stream_flows_through_chunk_by_chunk(stream):
    def shout(words):
        yield from map(str.upper, words)

    chain = PROMPT | echo() | RunnablePassthrough() | shout
    assert stream.chunks(chain, {"tone": "brief", "q": "a b"}) == ["A", " ", "B"]


def test_dicts_functions_assign_and_pick(call):
    async def length(values):
        return len(values["said"])

    chain = {"q": itemgetter("x"), "tone": lambda _: "brief"} | RunnablePassthrough.assign(said=PROMPT | echo()).assign(
        size=length
    )
    assert call(chain, {"x": "a b"}) == {"q": "a b", "tone": "brief", "said": "a b", "size": 3}
    assert call(chain.pick("said"), {"x": "a b"}) == "a b"


def test_branches_run_at_once_and_stream_by_key(call):
    both = threading.Barrier(2, timeout=20)
    branch = RunnableLambda(lambda text: (both.wait(), text)[1]) | echo()
    chain = echo() | RunnableParallel(a=branch, b=branch)
    assert call(chain, "x y") == {"a": "x y", "b": "x y"}
    assert len(call.chunks(chain, "x y")) == (6 if call.streams else 1)


def test_a_failing_branch_fails_the_step(call):
    with pytest.raises(ZeroDivisionError):
        call(RunnableParallel(a=echo(), b=lambda _: 1 / 0), "x")


def test_a_function_may_route_or_yield(call):
    def letters(text):
        yield from text

    assert call(RunnableLambda(lambda _: echo()), "a b") == call(RunnableLambda(letters), "a b") == "a b"


def test_config_and_parents_reach_every_step(call):
    handler, inner = Recorder(), ParrotFakeChatModel(name="inner")
    chain = PROMPT | {"a": lambda prompt: inner.invoke(prompt)} | itemgetter("a") | StrOutputParser()
    call(
        chain.with_config(run_name="outer", tags=["t"]),
        {"tone": "x", "q": "y"},
        {"callbacks": [handler], "metadata": {"m": 1}},
    )
    starts = {details["run_id"]: details for name, _, details in handler.events if name.endswith("start")}
    run = next(details for details in starts.values() if details["name"] == "inner")
    lineage = [run["name"]]
    while run := starts.get(run["parent_run_id"]):
        lineage.append(run["name"])
    assert lineage == ["inner", "RunnableLambda", "RunnableParallel<a>", "outer"]
    assert all((details["tags"], details["metadata"]["m"]) == (["t"], 1) for details in starts.values())
    assert sorted(details["run_id"] for name, _, details in handler.events if name.endswith("end")) == sorted(starts)


@pytest.mark.parametrize("shape", ["sequence", "parallel", "events"])
async def test_leaving_a_chain_closes_its_connection_and_runs(server, shape):
    server.answer(Reply([*CHAT.opening(), HANG]))
    handler = Recorder()
    chain = CHAT.model(server).with_retry() | StrOutputParser()
    chain = (RunnableParallel(a=chain) if shape == "parallel" else chain).with_config(callbacks=[handler])
    for _ in chain.stream("hi"):
        break
    outputs = chain.astream_events("hi", include_types=["parser"]) if shape == "events" else chain.astream("hi")
    await anext(outputs)
    await outputs.aclose()
    assert eventually(lambda: server.accepted == 2 and not server.open)
    count = lambda ending: sum(name.endswith(ending) for name in handler.names())  # noqa: E731
    assert eventually(lambda: count("start") == count("error") > 0)


def test_with_retry_has_one_budget(server, call):
    server.answer(json_reply({}, 500, retry_after="0"))
    with pytest.raises(ModelAPIError):
        call(
            (CHAT.model(server).with_retry(stop_after_attempt=2, **NO_WAIT) | StrOutputParser()).with_retry(
                stop_after_attempt=4, **NO_WAIT
            ),
            "hi",
        )
    assert len(server.requests) == 4


def test_with_retry_leaves_other_errors_to_the_model(server, call):
    server.answer(json_reply({}, 500, retry_after="0"), CHAT.says())
    assert call(CHAT.model(server).with_retry(retry_if_exception_type=(KeyError,)), "hi").text == "Hello there, world."


def test_with_retry_skips_a_bad_key(server, call):
    server.answer(json_reply({}, 401))
    with pytest.raises(ModelAuthenticationError):
        call(CHAT.model(server).with_retry(**NO_WAIT), "hi")
    assert len(server.requests) == 1


def test_with_retry_retries_functions_and_tells_handlers(call):
    answers, handler = iter([0, 0, 2]), Recorder()
    assert call(RunnableLambda(lambda n: n / next(answers)).with_retry(**NO_WAIT), 1, {"callbacks": [handler]}) == 0.5
    assert [state.attempt_number for state, _ in handler.of("retry")] == [1, 2]


def test_a_stream_is_not_replaced_after_its_first_chunk(server, stream):
    server.answer(Reply(CHAT.opening()), CHAT.says())
    model = CHAT.model(server)
    with pytest.raises(IncompleteStreamError):
        stream(model.with_retry(**NO_WAIT).with_fallbacks([model]), "hi")
    assert len(server.requests) == 1


def test_fallbacks_answer_or_report_every_attempt(call):
    def failing(error):
        return GenericFakeChatModel(messages=[error])

    assert call(failing(ModelAPIError("down")).with_fallbacks([ParrotFakeChatModel()]), "hi").text == "hi"
    with pytest.raises(ModelAPIError, match=r"(?s)down.*ModelAuthenticationError: bad key") as caught:
        call(failing(ModelAPIError("down")).with_fallbacks([failing(ModelAuthenticationError("bad key"))]), "hi")
    assert len(caught.value.attempts) == 2


async def test_events():
    chain = PROMPT | echo()
    events = [event async for event in chain.astream_events({"tone": "x", "q": "a b"}, version="v2")]
    assert [event["event"] for event in events if not event["event"].endswith("stream")] == [
        *("on_chain_start", "on_prompt_start", "on_prompt_end", "on_chat_model_start"),
        *("on_parser_start", "on_chat_model_end", "on_parser_end", "on_chain_end"),
    ]
    assert [event["data"]["chunk"].text for event in events if event["event"] == "on_chat_model_stream"] == [
        "a",
        " ",
        "b",
    ]
    assert (events[-1]["data"]["output"], events[1]["parent_ids"]) == ("a b", [events[0]["run_id"]])


async def test_events_stream_a_model_that_a_function_invokes_and_raise_its_errors():
    model = ParrotFakeChatModel()
    chain = RunnableLambda(lambda text: model.invoke(text)) | (lambda _: 1 / 0)
    seen = []
    with pytest.raises(ZeroDivisionError):
        async for event in chain.astream_events("a b", include_types=["chat_model"]):
            seen.append(event["event"].removeprefix("on_chat_model_"))
            await asyncio.sleep(0)
    assert seen == ["start", "stream", "stream", "stream", "end"]


def test_prompt_values_stay_text():
    messages = (
        PROMPT.partial(tone=lambda: "{q}").invoke({"q": "{tone.__class__}", "history": [("ai", "{x}")]}).to_messages()
    )
    assert messages == [SystemMessage("Be {q}."), AIMessage("{x}"), HumanMessage("{tone.__class__}")]
    assert PromptTemplate.from_template("{{{n:.1f}}}").invoke(2).to_string() == "{2.0}"
    assert (PROMPT + HumanMessage("{literal}") + ("ai", "{more}")).input_variables == ["more", "q", "tone"]
    image = ChatPromptTemplate([("user", [{"type": "image_url", "image_url": {"url": "{url}"}}])])
    assert image.format_messages(url="u")[0].content == [{"type": "image_url", "image_url": {"url": "u"}}]


@pytest.mark.parametrize("template", ["{a.b}", "{a[0]}", "{0}", "{}", "{a:{b.c}}", '{"json": 1}', "{a"])
def test_a_placeholder_is_only_a_name(template):
    for make in (PromptTemplate.from_template, ChatPromptTemplate.from_template):
        with pytest.raises(ValueError, match="literal braces"):
            make(template)


def test_message_templates():
    system = SystemMessagePromptTemplate(prompt=PromptTemplate.from_template("{a}{b}").partial(b="!"))
    prompt = system + HumanMessagePromptTemplate.from_template([{"text": "{a}"}])
    assert prompt.format_messages(a="x") == [SystemMessage("x!"), HumanMessage([{"type": "text", "text": "x"}])]


def test_a_returned_generator_is_a_value_and_other_config_keys_are_configurable(call):
    chain = RunnableLambda(lambda text, config: (word for word in text.split(config["configurable"]["gap"])))
    assert call(chain | (lambda words: {"words": list(words)}), "ab-cd", {"gap": "-"}) == {"words": ["ab", "cd"]}


def test_a_missing_variable_is_named():
    with pytest.raises(KeyError, match=r"missing the variables \['tone'\]"):
        PROMPT.invoke({"q": "x"})
