from types import SimpleNamespace

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from chatlane import run_tools
from chatlane.caches import InMemoryCache
from chatlane.exceptions import ModelError
from chatlane.integrations.opentelemetry import OpenTelemetryCallbackHandler
from tests.support.server import json_reply
from tests.support.wires import CHAT


@pytest.fixture
def otel():
    exporter, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    handler = OpenTelemetryCallbackHandler(tracer_provider=tracing, meter_provider=MeterProvider([reader]))
    return SimpleNamespace(
        handler=handler,
        config={"callbacks": [handler]},
        spans=exporter.get_finished_spans,
        reader=reader,
        tracer=tracing.get_tracer("app"),
    )


def look(word: str):
    return "private result"


@pytest.mark.parametrize("capture", [False, True])
def test_spans_nest_and_hold_content_only_on_request(server, call, otel, capture):
    server.answer(CHAT.says("private reply", (("look", '{"word": "private argument"}'),)))
    otel.handler.capture_content = capture
    with otel.tracer.start_as_current_span("request"):
        call(
            CHAT.model(server, temperature=0.5) | (lambda reply: run_tools(reply, [look])),
            "private prompt",
            otel.config,
        )
    spans = {span.name: span for span in otel.spans()}
    names = {span.context.span_id: name for name, span in spans.items()}
    assert {name: names[span.parent.span_id] for name, span in spans.items() if span.parent} == {
        "RunnableSequence": "request",
        "chat demo": "RunnableSequence",
        "RunnableLambda": "RunnableSequence",
        "execute_tool look": "RunnableLambda",
    }
    expected = {
        "provider.name": "openai",
        "request.temperature": 0.5,
        "response.model": "demo-1",
        "usage.input_tokens": 10,
        "response.finish_reasons": ("tool_calls",),
    }
    assert {key: spans["chat demo"].attributes[f"gen_ai.{key}"] for key in expected} == expected
    everything = "".join(span.to_json() for span in spans.values())
    assert [f"private {what}" in everything for what in ("prompt", "reply", "argument", "result")] == [capture] * 4


def test_metrics_count_errors_but_not_cache_hits(server, otel):
    server.answer(CHAT.says(), json_reply({"error": {"message": "private"}}, 400))
    model = CHAT.model(server, cache=InMemoryCache()).with_config(otel.config)
    model.invoke("a"), model.invoke("a")
    with pytest.raises(ModelError):
        model.invoke("b")
    metrics = {
        each.name: each.data.data_points
        for each in otel.reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }
    assert {point.attributes["gen_ai.token.type"]: point.sum for point in metrics["gen_ai.client.token.usage"]} == {
        "input": 10,
        "output": 5,
    }
    assert {
        point.attributes.get("error.type"): point.count for point in metrics["gen_ai.client.operation.duration"]
    } == {None: 1, "ModelInvalidRequestError": 1}
    assert (otel.spans()[-1].status.is_ok, "private" in otel.spans()[-1].to_json()) == (False, False)
